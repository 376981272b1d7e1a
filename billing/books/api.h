/* PlanService and AccountService, as jobs. */
#pragma once

#include "billing/job.h"

job_fn api_plan_create, api_plan_list, api_plan_compare;
job_fn api_account_get, api_account_update, api_account_assign_plan, api_account_grant_credit;

/* Returns a deleted tenant to the default plan from now on, so that no minimum is charged to it. It blocks. */
int account_retire(struct books *books, const char *tenant, struct err *err);

static inline uint64_t second_now(void) { return (uint64_t)clock_wall_us() / US_PER_S; }
