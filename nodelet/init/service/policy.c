#include "nodelet/init/service/policy.h"

static uint64_t wait_after(struct policy policy, uint32_t streak) {
    bool is_capped = streak >= 64 || policy.backoff_ms > policy.max_backoff_ms >> streak;
    return is_capped ? policy.max_backoff_ms : policy.backoff_ms << streak;
}

struct sequel policy_decide(struct policy policy, uint32_t streak, struct run_outcome outcome) {
    /* A run that only sat out its readiness timeout has shown nothing, however long that was. */
    if (outcome.was_ready && outcome.ran_ms >= POLICY_RESET_AFTER_MS) streak = 0;
    if (!(outcome.succeeded ? policy.restarts_after_success : policy.restarts_after_failure))
        return (struct sequel){ outcome.succeeded ? SEQUEL_FINISH : SEQUEL_FAIL, 0, streak };
    if (policy.max_restarts && streak >= policy.max_restarts) return (struct sequel){ SEQUEL_GIVE_UP, 0, streak };
    return (struct sequel){ SEQUEL_RESTART, wait_after(policy, streak), streak + (streak < UINT32_MAX) };
}
