#include "scheduler/state/policy.h"

#include <sys/param.h>

#define MINUTE_MS UINT64_C(60000)
#define DAY_MS (MINUTE_MS * 60 * 24)
#define SLEEP_AFTER_DEFAULT_MS (15 * MINUTE_MS)
#define STOP_AFTER_DEFAULT_MS DAY_MS
#define POLICY_MS_MAX (3650 * DAY_MS)

typedef Google__Protobuf__Duration Duration;

/* An absent one leaves *ms as it was, and 0 is off. */
static int read_time(const Duration *time, const char *name, uint64_t *ms, struct err *err) {
    if (!time) return 0;
    *ms = 0;
    if (duration_to_ms(time, name, ms, err) < 0) return -1;
    if (*ms == 0 || (*ms >= 1000 && *ms <= POLICY_MS_MAX)) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "`%s` must be between a second and %d days, or 0 for never", name,
                   (int)(POLICY_MS_MAX / DAY_MS));
}

struct idle_times {
    uint64_t sleep_ms, stop_ms, expire_ms;
};

static int read_idle(const Bothy__V1__IdlePolicy *idle, struct idle_times *times, struct err *err) {
    if (!idle) return 0;
    if (read_time(idle->sleep_after, "sleep_after", &times->sleep_ms, err) < 0) return -1;
    /* Whoever asks for no sleep, or a late one, would be surprised by a stop that came first. */
    if (idle->sleep_after && times->stop_ms)
        times->stop_ms = times->sleep_ms ? MAX(times->stop_ms, times->sleep_ms) : 0;
    if (read_time(idle->stop_after, "stop_after", &times->stop_ms, err) < 0) return -1;
    return read_time(idle->expire_after, "expire_after", &times->expire_ms, err);
}

static Duration *keep(Duration *room, uint64_t ms) {
    *room = duration_from_ms(ms);
    return room;
}

int policy_apply(Placement *draft, const Bothy__V1__IdlePolicy *idle, const Bothy__V1__Retention *retention,
                 struct policies *room, struct err *err) {
    struct idle_times times = { SLEEP_AFTER_DEFAULT_MS, STOP_AFTER_DEFAULT_MS, 0 };
    uint64_t max_age_ms = 0;
    retention = retention ?: draft->retention;
    if (read_idle(draft->idle, &times, err) < 0 || read_idle(idle, &times, err) < 0 ||
        (retention && read_time(retention->max_age, "max_age", &max_age_ms, err) < 0))
        return -1;
    *room = (struct policies){ .idle = BOTHY__V1__IDLE_POLICY__INIT, .retention = BOTHY__V1__RETENTION__INIT };
    room->idle.sleep_after = keep(&room->idle_times[0], times.sleep_ms);
    room->idle.stop_after = keep(&room->idle_times[1], times.stop_ms);
    room->idle.expire_after = keep(&room->idle_times[2], times.expire_ms);
    room->retention.max_count = retention ? retention->max_count : 0;
    room->retention.max_age = max_age_ms ? keep(&room->max_age, max_age_ms) : NULL;
    draft->idle = &room->idle;
    draft->retention = &room->retention;
    return 0;
}

int policy_limit_time(Placement *draft, const Bothy__V1__TimeLimit *limit, int64_t now_us, struct err *err) {
    if (!limit) return 0;
    uint64_t after_ms = 0;
    if (read_time(limit->after, "time_limit", &after_ms, err) < 0) return -1;
    if (!protobuf_c_enum_descriptor_get_value(&bothy__v1__idle_step__descriptor, (int)limit->step))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a time limit's `step` must be SLEEP, STOP or EXPIRE");
    draft->limit_time_us = after_ms ? now_us + (int64_t)after_ms * 1000 : 0;
    draft->limit_step = after_ms ? limit->step ?: BOTHY__V1__IDLE_STEP__IDLE_STEP_EXPIRE : 0;
    return 0;
}

static bool differs(const Duration *wanted, const Duration *had) {
    uint64_t wanted_ms = 0, had_ms = 0;
    struct err bad;
    return wanted && (read_time(wanted, "", &wanted_ms, &bad) < 0 || read_time(had, "", &had_ms, &bad) < 0 ||
                      wanted_ms != had_ms);
}

const char *policy_difference(const Placement *existing, const Bothy__V1__IdlePolicy *idle,
                              const Bothy__V1__Retention *retention) {
    const Bothy__V1__IdlePolicy *had = existing->idle ?: &(Bothy__V1__IdlePolicy)BOTHY__V1__IDLE_POLICY__INIT;
    const Bothy__V1__Retention *kept = existing->retention ?: &(Bothy__V1__Retention)BOTHY__V1__RETENTION__INIT;
    if (idle && (differs(idle->sleep_after, had->sleep_after) || differs(idle->stop_after, had->stop_after) ||
                 differs(idle->expire_after, had->expire_after)))
        return "idle policy";
    if (retention && ((retention->max_count && retention->max_count != kept->max_count) ||
                      differs(retention->max_age, kept->max_age)))
        return "retention of snapshots";
    return NULL;
}
