#include "edge/proxy/presence.h"

static const struct presence_word silence;

static struct presence_word tell(struct presence *presence, bool wakes, bool in_flight, uint64_t now_ms) {
    presence->told_ms = now_ms;
    presence->told_to_wake = wakes;
    presence->told_in_flight = in_flight;
    if (wakes) presence->owes_wake = false;
    return (struct presence_word){ true, wakes, in_flight };
}

static bool is_recent(uint64_t then_ms, uint64_t within_ms, uint64_t now_ms) {
    return then_ms && now_ms - then_ms < within_ms;
}

static struct presence_word use(struct presence *presence, bool wakes, uint64_t now_ms) {
    if (is_recent(presence->told_ms, PRESENCE_QUIET_MS, now_ms) && (presence->told_to_wake || !wakes)) return silence;
    return tell(presence, wakes, presence->told_in_flight, now_ms);
}

static bool client_waits(const struct presence *presence, uint64_t now_ms) {
    return presence->requests > 0 || is_recent(presence->asked_ms, PRESENCE_DOUBT_MS, now_ms);
}

struct presence_word presence_after(struct presence *presence, enum presence_event event, uint64_t now_ms) {
    switch (event) {
    case PRESENCE_REQUEST: presence->requests++; return use(presence, true, now_ms);
    case PRESENCE_END:
        presence->asked_ms = 0;
        if (--presence->requests == 0 && presence->told_in_flight) return tell(presence, false, false, now_ms);
        return use(presence, false, now_ms);
    case PRESENCE_FROM_CLIENT: presence->asked_ms = now_ms; return use(presence, true, now_ms);
    case PRESENCE_FROM_APP: presence->asked_ms = 0; return use(presence, false, now_ms);
    case PRESENCE_TICK:
        if (presence->requests == 0 && !presence->owes_wake) return silence;
        return tell(presence, true, presence->requests > 0, now_ms);
    case PRESENCE_ASLEEP:
        /* The news may have crossed a request, which would wait for ever. */
        presence->told_ms = 0;
        return client_waits(presence, now_ms) ? use(presence, true, now_ms) : silence;
    case PRESENCE_CUT_OFF:
        /* Not at once, or a node that is away would be tried without pause. */
        presence->owes_wake |= client_waits(presence, now_ms) ||
                               (presence->told_to_wake && is_recent(presence->told_ms, PRESENCE_DOUBT_MS, now_ms));
        presence->told_ms = 0;
        return silence;
    }
    return silence;
}
