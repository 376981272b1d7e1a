/* What the tests of usage share. */
#pragma once

#include "billing/usage/meter.h"
#include "common/base/mem.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

#define NOON_S 1772366400LL /* 2026-03-01T12:00:00Z */
#define NOON_HOUR (NOON_S / SECONDS_PER_HOUR)

/* From 0 to bound - 1. Seed it with srand48. */
static inline uint64_t random_below(uint64_t bound) {
    return ((uint64_t)lrand48() << 31 | (uint64_t)lrand48()) % bound;
}

struct test_life {
    Life life;
    Bothy__Internal__V1__Placement placement;
    Bothy__V1__Resources resources;
};

static inline void test_life_init(struct test_life *test) {
    *test = (struct test_life){ BOTHY__INTERNAL__V1__LIFE__INIT, BOTHY__INTERNAL__V1__PLACEMENT__INIT,
                                BOTHY__V1__RESOURCES__INIT };
    test->resources.cpu_millicores = 500;
    test->resources.memory_bytes = 4096;
    test->placement.id = "id1";
    test->placement.name = "web";
    test->placement.tenant = "acme";
    test->placement.project = "shop";
    test->placement.resources = &test->resources;
    test->life.placement = &test->placement;
    test->life.state = BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_RUNNING;
}
