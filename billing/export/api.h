/* UsageService, as jobs. A header without a tenant exports every tenant's. */
#pragma once

#include "billing/job.h"

job_fn api_usage_export, api_usage_get_cost;
