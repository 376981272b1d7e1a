/* When a workspace counts as idle, and what its policy then does with it. Pure. */
#pragma once

#include "nodelet/workspace/lifecycle.h"

typedef Bothy__V1__IdleStep IdleStep;
#define IDLE_STEP(name) BOTHY__V1__IDLE_STEP__IDLE_STEP_##name

/* Each from the last activity; 0 is never. */
struct idle_policy {
    uint64_t sleep_ms, stop_ms, expire_ms;
};
struct idle_policy idle_policy_read(const Bothy__V1__IdlePolicy *policy); /* NULL has no steps. */

struct idle_plan {
    IdleStep step; /* UNSPECIFIED if none is left. */
    uint64_t after_ms;
};
/* The next step for a workspace that has been idle so long. Of those that are due, it is the one that goes furthest. */
struct idle_plan idle_plan(struct idle_policy policy, struct lifecycle life, uint64_t idle_ms);

/* CPU use is steady once it has been this share of a core, or a quarter of a small limit, in every look for this long.
 */
#define IDLE_BUSY_MILLICORES 50
#define IDLE_STEADY_MS 2500
#define IDLE_WINDOW_MS_MIN 200 /* A shorter one says too little, and is left to grow. */

/* Zeroed, it starts at its first look. */
struct cpu_watch {
    uint64_t looked_ms, used_us;
    uint64_t busy_since_ms; /* 0 if the last window was quiet. */
};
enum cpu_verdict { CPU_QUIET, CPU_UNDECIDED, CPU_STEADY };
/* `used_us` is a running total. */
enum cpu_verdict idle_judge_cpu(struct cpu_watch *watch, uint64_t now_ms, uint64_t used_us, uint32_t limit_millicores);

/* Taking a sleeping workspace's memory back, slice by slice. */
#define IDLE_RECLAIM_GAIN_BYTES_MIN (256 << 10)
#define IDLE_RECLAIM_MISSES_MAX 4
#define IDLE_RECLAIM_PAUSE_MS \
    250 /* After a miss, since pages on their way to the disk are freed once they are there. */

struct reclaim_progress {
    uint64_t lowest_bytes; /* Start with what is in use. */
    unsigned misses;
};
enum reclaim_verdict { RECLAIM_GO_ON, RECLAIM_PAUSE, RECLAIM_DONE };
enum reclaim_verdict idle_judge_reclaim(struct reclaim_progress *progress, uint64_t used_bytes);
