/* Watches every budget as usage arrives, raises its alerts, and has the scheduler hold what an exhausted one covers.
 * Threads: the loop's only. */
#pragma once

#include "billing/billing.h"
#include "billing/usage/life.h"
#include "billing/usage/sample.h"

#define BUDGETS_MAX 100 /* For each tenant. */
/* Past this many hard budgets that were spent and then changed, in months that are not closed, no more are credited. */
#define RETIRED_CAPS_MAX 1000

struct budgets *budgets_new(struct billing *billing, struct err *err); /* Reads them from the store, and blocks. */
void budgets_free(struct budgets *budgets);                            /* After the jobs have stopped. Accepts NULL. */

/* Each sample, as it is put into a commit. */
void budgets_observe(void *budgets, const Life *life, const struct sample *sample);
/* After a commit that may have failed, or a change to the books. An empty tenant is every one. */
void budgets_recount(struct budgets *budgets, const char *tenant);

/* Each takes billing as its context. */
call_handler_fn api_budget_set, api_budget_list, api_budget_delete;
