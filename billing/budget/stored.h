/* A tenant's budgets in the store, as one document. */
#pragma once

#include "billing/budget/gauge.h"
#include "common/store/store.h"

#define BUDGETS_FOLDER "budgets"

typedef Bothy__Internal__V1__StoredBudgets StoredBudgets;
typedef Bothy__Internal__V1__Cap Cap;

/* Of a hard one, which is still in force if `end_second` is 0. For message_free. */
Cap *stored_cap_of(const struct gauge *gauge, uint64_t end_second);
/* Every cap that was in force at some time in the interval, as `retired_caps`. For message_free. It blocks. */
StoredBudgets *stored_caps_during(struct store *store, const char *tenant, struct interval time, struct err *err);
