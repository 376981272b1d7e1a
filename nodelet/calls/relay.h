/* Carries one call of ProcessService or FileService to a container's init and its answers back, with back-pressure both
 * ways. It waits for the container, fills in the first request's defaults, passes on only answers that pass the audit,
 * and adds to a failure the limit that explains it. */
#pragma once

#include "nodelet/calls/line.h"

/* How long init may keep a call waiting, other than for a command that runs. */
#define RELAY_SILENCE_MS_MAX 120000
/* How long after a command's timeout and grace period init may take to report it, having a fork loop to kill. */
#define RELAY_TIMEOUT_SLACK_MS 20000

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
