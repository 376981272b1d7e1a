/* How access logs lie in Redis: a stream for each tenant, whose entries have the field "1", the version, and as its
 * value a Visit. The oldest go when there are too many or they are too old. */
#pragma once

#include "billing/commit.h"
#include "bothy/internal/v1/record.pb-c.h"

#define KEY_VISITS "billing:visits:%s"
#define VISITS_VERSION "1"

struct visit_bounds {
    uint64_t entries, retention_ms;
};

/* A record that it refuses has changed nothing. */
int visits_put(const Bothy__Internal__V1__Visits *visits, struct visit_bounds bounds, int64_t now_us,
               struct commit *commit, struct err *err);
