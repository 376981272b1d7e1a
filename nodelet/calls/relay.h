/* Carries one call to a container's init and its answers back, with back-pressure both ways, in the manner that
 * manner.c gives its method. It wakes the container and waits for it, fills in the first request's defaults, passes on
 * only answers that pass the audit, and adds to a failure the limit that explains it. */
#pragma once

#include "nodelet/calls/line.h"

/* A call that has waited this long for its client no longer keeps the workspace awake, unless it carries a command. */
#define RELAY_REST_AFTER_MS 1000
/* A repeatable call that has lost its init looks for the next so many times, this far apart. */
#define RELAY_REPEATS_MAX 10
#define RELAY_REPEAT_AFTER_MS 100

struct relay_options {
    const CallHeader *init_header; /* Copied; may be NULL. Init is never given the call's. */
    struct ticket ticket;          /* Taken. */
    size_t kept_bytes_max;         /* How much of the answers the client's end keeps in our memory until the end. */
};

/* Takes the hold and the server's end. */
void relay_serve(struct hold *hold, struct call *call, struct relay_options options);
/* The client's end of such a call, for the nodelet's own use. */
struct call *relay_open(struct loop *loop, const struct hold *hold, enum method_id method,
                        const CallHeader *init_header);
