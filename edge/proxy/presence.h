/* When to tell a node that a workspace is in use. Only the edge sees what passes through a connection that it has been
 * handed, and the node must hear of it: to keep the workspace awake, and at once if that is frozen. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Further use within this is not told, so the node's idle clock can be behind by as much. */
#define PRESENCE_QUIET_MS 200
/* What was sent this shortly before bad news may not have arrived. */
#define PRESENCE_DOUBT_MS 1000

enum presence_event {
    PRESENCE_REQUEST,     /* One begins. */
    PRESENCE_END,         /* It is over, or has become a connection that may be silent. */
    PRESENCE_FROM_CLIENT, /* Bytes have passed. */
    PRESENCE_FROM_APP,
    PRESENCE_TICK,    /* A few times a second. */
    PRESENCE_ASLEEP,  /* The node says so. */
    PRESENCE_CUT_OFF, /* It may have missed what it was told, or failed to say that. */
};

/* One workspace's. Start with it zeroed. */
struct presence {
    unsigned requests; /* In flight. */
    uint64_t asked_ms; /* When a client last sent bytes, if the app has sent none since. */
    uint64_t told_ms;  /* 0 if the next use must be told. */
    bool told_to_wake, told_in_flight;
    bool owes_wake;
};

/* As in ProxyServiceAttendRequest. */
struct presence_word {
    bool tell, wakes, in_flight;
};
struct presence_word presence_after(struct presence *presence, enum presence_event event, uint64_t now_ms);
