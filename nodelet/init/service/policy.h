/* What follows the end of a service's run. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A run that was ready, and lasted this long, wipes out the failures before it. */
#define POLICY_RESET_AFTER_MS 60000

struct policy {
    bool restarts_after_success, restarts_after_failure;
    uint64_t backoff_ms, max_backoff_ms; /* 0 < backoff_ms <= max_backoff_ms. */
    uint32_t max_restarts;               /* 0: no limit. */
};

struct run_outcome {
    bool succeeded, was_ready;
    uint64_t ran_ms;
};

struct sequel {
    enum { SEQUEL_RESTART, SEQUEL_FINISH, SEQUEL_FAIL, SEQUEL_GIVE_UP } action;
    uint64_t wait_ms;
    uint32_t streak; /* For the next decision. */
};

/* `streak` is the number of restarts since the last reset. */
struct sequel policy_decide(struct policy policy, uint32_t streak, struct run_outcome outcome);
