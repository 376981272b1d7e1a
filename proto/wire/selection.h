/* Which workspaces a budget or a query is about, and which are held for being over a budget. Pure. */
#pragma once

#include "bothy/internal/v1/placement.pb-c.h"
#include "common/base/err.h"

#include <stdbool.h>

typedef Bothy__Internal__V1__Selection Selection;
typedef Bothy__Internal__V1__BudgetHold BudgetHold;
typedef Bothy__Internal__V1__BudgetHolds BudgetHolds;

/* An absent selection matches all. */
bool selection_matches(const Selection *selection, const Bothy__Internal__V1__Placement *placement);
/* The first that covers it, or NULL. `holds` may be NULL. */
const BudgetHold *holds_find(const BudgetHolds *holds, const Bothy__Internal__V1__Placement *placement);
