/* What tasks have spent: billing's totals, the agent's reports and the clock, taken together. */
#pragma once

#include "common/base/decimal.h"
#include "scheduler/state/task.h"

#define TASK_GROUPS_MAX 1000

typedef Bothy__Internal__V1__TaskTotals TaskTotals;

/* Billing's, as they are in Redis now. None goes down, since Redis may have lost some. A task that is running keeps
 * them in memory only, as they change each second. */
void spend_take_totals(struct state *state, const StoredTask *stored, const struct map *totals, const char *currency);
TaskTotals *spend_totals(const struct state *state, const StoredTask *stored); /* The newest, or NULL. */

Bothy__V1__TaskSpend *spend_describe(const struct state *state, const StoredTask *stored, int64_t now_us); /* Clones. */
uint64_t spend_time_left_ms(const StoredTask *stored, int64_t now_us);
uint64_t spend_add_counts(uint64_t a, uint64_t b); /* It stops at the largest. */

/* Which limit of that budget it has reached: a `stop_reason`, with a sentence in *err; or NULL. */
const char *spend_find_limit(const struct state *state, const StoredTask *stored, const TaskBudget *budget,
                             int64_t now_us, struct err *err);

/* For message_free. */
Bothy__V1__TaskServiceCompareResponse *spend_compare(const struct state *state, const CallHeader *caller,
                                                     const Bothy__V1__TaskServiceCompareRequest *request,
                                                     int64_t now_us, struct err *err);
