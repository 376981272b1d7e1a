/* One turn of init's loop: everything says what it waits for, then poller_wait sleeps. Interest is declared afresh
 * each turn, so nothing has to be unregistered, and a forked child shares no state with the loop.
 * Borrows: each watched port, until poller_wait returns. A zeroed poller is ready. */
#pragma once

#include "common/base/buf.h"

#include <poll.h>

struct port {
    int fd;      /* Non-blocking, or -1 once closed. */
    short ready; /* What the last wait found. */
};

struct poller {
    struct buf fds, ports;
    uint64_t wake_ms; /* 0: never. */
};

void poller_watch(struct poller *poller, struct port *port, short events); /* Ignores a closed port. */
void poller_wake_at(struct poller *poller, uint64_t monotonic_ms);
static inline void poller_wake_now(struct poller *poller) { poller_wake_at(poller, 1); }
void poller_wait(struct poller *poller);

static inline short port_take_ready(struct port *port) {
    short ready = port->ready;
    port->ready = 0;
    return ready;
}
