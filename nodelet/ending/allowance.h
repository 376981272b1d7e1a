/* How much time a command is allowed, and when to look at it again. Init applies this in a workspace, and the nodelet
 * in a sandbox. Pure. */
#pragma once

#include "common/base/err.h"

#include <stdint.h>

#define GRACE_DEFAULT_MS 2000
#define GRACE_MAX_MS 60000
/* Between two readings of CPU time. The longer bound is for a workspace that is given more cores meanwhile. */
#define CPU_LOOK_MIN_MS 50
#define CPU_LOOK_MAX_MS 1000
#define ALLOWANCE_NEVER UINT64_MAX

struct allowance {
    uint64_t wall_ms, cpu_ms; /* 0: no limit. */
    uint64_t grace_ms;
    uint32_t millicores; /* How fast the container can spend CPU time. */
};

struct time_used {
    uint64_t wall_ms, cpu_ms;
};

struct overrun {
    enum err_reason reason; /* ERR_DEADLINE_EXCEEDED, ERR_CPU_TIME_EXCEEDED or ERR_NONE. */
    uint64_t limit_ms, used_ms;
};

/* From any request that names a command. Sets all but `millicores`. */
int allowance_read(const void *request, struct allowance *ret_allowance, struct err *err);
struct overrun allowance_judge(struct allowance allowance, struct time_used used);
/* How long it is safe not to look, or ALLOWANCE_NEVER. */
uint64_t allowance_wait_ms(struct allowance allowance, struct time_used used);
