/* How tasks' traces and totals lie in Redis. proto/wire/shared_keys.h has the keys.
 *
 * A member of a tenant's traces is "TASK:TIME-ID:", the version, a space, which retry it is, "+" or "=" for whether
 * that changed the outcome, and a TraceItem. Tasks' ids sort newest first, so a set that is full loses the oldest
 * task's. "billing:failures:TENANT:TASK" has, by fingerprint, the calls that failed when they were last made. */
#pragma once

#include "billing/commit.h"
#include "billing/price/plan.h"
#include "bothy/internal/v1/record.pb-c.h"

#define TRACE_VERSION "1"
#define TRACE_ITEMS_MAX 10000 /* For each task. Later ones are only counted. */

/* Lua, which defines trace_put for a commit's script. */
extern const char trace_procedures[];

/* `entries_max` is for the tenant. A record that these refuse has changed nothing. */
int trace_put_call(const Bothy__Internal__V1__Trace *trace, uint64_t entries_max, struct commit *commit,
                   struct err *err);
int trace_put_egress(const Bothy__Internal__V1__Decisions *decisions, uint64_t entries_max, struct commit *commit,
                     struct err *err);
/* What a sample of a workspace that bears a task's id costs under that plan. */
void trace_put_usage(const Life *life, const struct sample *sample, const struct plan *plan, struct commit *commit);

/* "TIME-ID", which it borrows; and the item, for message_free. */
struct slice trace_position(struct slice member);
Bothy__V1__TraceItem *trace_unpack(struct slice member, struct err *err);
