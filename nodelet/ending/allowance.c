#include "nodelet/ending/allowance.h"

#include "proto/wire/message.h"

#include <sys/param.h>

static int read_duration(const void *request, const char *field, uint64_t *ret_ms, struct err *err) {
    return duration_to_ms(message_get_message(request, field), field, ret_ms, err);
}

int allowance_read(const void *request, struct allowance *ret_allowance, struct err *err) {
    struct allowance allowance = { .grace_ms = GRACE_DEFAULT_MS };
    if (read_duration(request, "timeout", &allowance.wall_ms, err) < 0 ||
        read_duration(request, "cpu_time_limit", &allowance.cpu_ms, err) < 0 ||
        read_duration(request, "grace_period", &allowance.grace_ms, err) < 0)
        return -1;
    if (allowance.grace_ms > GRACE_MAX_MS)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "`grace_period` is at most %d seconds; give the command a longer timeout instead",
                       GRACE_MAX_MS / 1000);
    *ret_allowance = allowance;
    return 0;
}

struct overrun allowance_judge(struct allowance allowance, struct time_used used) {
    if (allowance.cpu_ms && used.cpu_ms >= allowance.cpu_ms)
        return (struct overrun){ ERR_CPU_TIME_EXCEEDED, allowance.cpu_ms, used.cpu_ms };
    if (allowance.wall_ms && used.wall_ms >= allowance.wall_ms)
        return (struct overrun){ ERR_DEADLINE_EXCEEDED, allowance.wall_ms, used.wall_ms };
    return (struct overrun){ 0 };
}

uint64_t allowance_wait_ms(struct allowance allowance, struct time_used used) {
    if (allowance_judge(allowance, used).reason) return 0;
    uint64_t wait_ms = allowance.wall_ms ? allowance.wall_ms - used.wall_ms : ALLOWANCE_NEVER;
    if (!allowance.cpu_ms) return wait_ms;
    uint64_t soonest_ms = (allowance.cpu_ms - used.cpu_ms) / (allowance.millicores / 1000 + 1);
    return MIN(wait_ms, MIN(MAX(soonest_ms, CPU_LOOK_MIN_MS), CPU_LOOK_MAX_MS));
}
