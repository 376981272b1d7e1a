#include "nodelet/workspace/idle.h"

#include "common/base/mem.h"
#include "proto/wire/message.h"

#include <sys/param.h>

/* The scheduler has checked them, and one that is not valid turns its step off. */
static uint64_t read_time(const Google__Protobuf__Duration *duration) {
    uint64_t ms = 0;
    struct err invalid;
    (void)duration_to_ms(duration, "idle", &ms, &invalid);
    return ms;
}

struct idle_policy idle_policy_read(const Bothy__V1__IdlePolicy *policy) {
    if (!policy) return (struct idle_policy){ 0 };
    return (struct idle_policy){ read_time(policy->sleep_after), read_time(policy->stop_after),
                                 read_time(policy->expire_after) };
}

struct idle_plan idle_plan(struct idle_policy policy, struct lifecycle life, uint64_t idle_ms) {
    const struct idle_plan steps[] = {
        { IDLE_STEP(SLEEP), lifecycle_is_awake(life) ? policy.sleep_ms : 0 },
        { IDLE_STEP(STOP), life.mode != MODE_STOPPED ? policy.stop_ms : 0 },
        { IDLE_STEP(EXPIRE), policy.expire_ms },
    };
    struct idle_plan plan = { IDLE_STEP(UNSPECIFIED), 0 };
    /* A suspended tenant cannot use its workspaces, so their clocks mean nothing. */
    for (size_t i = 0; life.goal == GOAL_RUN && i < COUNT_OF(steps); i++)
        if (steps[i].after_ms && (!plan.after_ms || steps[i].after_ms <= MAX(plan.after_ms, idle_ms))) plan = steps[i];
    return plan;
}

enum cpu_verdict idle_judge_cpu(struct cpu_watch *watch, uint64_t now_ms, uint64_t used_us, uint32_t limit_millicores) {
    /* Until a whole window has been seen, it may be busy. */
    if (!watch->looked_ms) *watch = (struct cpu_watch){ now_ms, used_us, now_ms };
    uint64_t window_ms = now_ms - watch->looked_ms;
    if (window_ms >= IDLE_WINDOW_MS_MIN) {
        uint64_t busy_us = window_ms * MAX(MIN(IDLE_BUSY_MILLICORES, limit_millicores / 4), 1);
        bool busy = used_us >= watch->used_us + busy_us;
        *watch = (struct cpu_watch){ now_ms, used_us, busy ? watch->busy_since_ms ?: watch->looked_ms : 0 };
    }
    if (!watch->busy_since_ms) return CPU_QUIET;
    return watch->looked_ms - watch->busy_since_ms >= IDLE_STEADY_MS ? CPU_STEADY : CPU_UNDECIDED;
}

enum reclaim_verdict idle_judge_reclaim(struct reclaim_progress *progress, uint64_t used_bytes) {
    if (used_bytes + IDLE_RECLAIM_GAIN_BYTES_MIN > progress->lowest_bytes)
        return ++progress->misses < IDLE_RECLAIM_MISSES_MAX ? RECLAIM_PAUSE : RECLAIM_DONE;
    *progress = (struct reclaim_progress){ .lowest_bytes = used_bytes };
    return RECLAIM_GO_ON;
}
