#include "nodelet/init/poller.h"

#include "common/base/clock.h"

#include <limits.h>

#define FAILURE_PAUSE_MS 10

void poller_watch(struct poller *poller, struct port *port, short events) {
    if (port->fd < 0) return;
    struct pollfd entry = { .fd = port->fd, .events = events };
    buf_append(&poller->fds, slice_of(&entry, sizeof entry));
    buf_append(&poller->ports, slice_of(&port, sizeof port));
}

void poller_wake_at(struct poller *poller, uint64_t monotonic_ms) {
    if (!poller->wake_ms || monotonic_ms < poller->wake_ms) poller->wake_ms = monotonic_ms;
}

static int timeout_ms(uint64_t wake_ms) {
    if (!wake_ms) return -1;
    uint64_t now_ms = clock_monotonic_ms();
    return wake_ms <= now_ms ? 0 : wake_ms - now_ms > INT_MAX ? INT_MAX : (int)(wake_ms - now_ms);
}

void poller_wait(struct poller *poller) {
    struct pollfd *fds = (struct pollfd *)poller->fds.ptr;
    struct port **ports = (struct port **)poller->ports.ptr;
    size_t count = poller->fds.len / sizeof *fds;
    /* A failure is an interruption or a moment without memory, or else root has lowered our limit on descriptors.
     * Nothing is ready, and the next turn tries again. */
    if (poll(fds, count, timeout_ms(poller->wake_ms)) < 0) (void)poll(NULL, 0, FAILURE_PAUSE_MS);
    for (size_t i = 0; i < count; i++) ports[i]->ready = fds[i].revents;
    poller->fds.len = poller->ports.len = 0;
    poller->wake_ms = 0;
}
