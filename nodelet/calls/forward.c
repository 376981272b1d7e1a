#include "nodelet/calls/forward.h"

#include "common/base/fs.h"
#include "proto/pump.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>

#define REST_AFTER_MS 250

struct forward {
    struct hold *hold;
    struct call *call;
    int fd;
    struct pump *pump;
    struct timer *rest;
    bool is_resting;
    char detail[sizeof "port 65535"];
};

static void on_ended(void *ctx, const struct err *err) {
    struct forward *forward = ctx;
    pump_free(forward->pump);
    if (err) fs_reset_at_close(forward->fd, true);
    drop_fd(&forward->fd);
    call_close(forward->call, err);
    hold_release(forward->hold);
    timer_free(forward->rest);
    free(forward);
}

static void on_silence(void *ctx) {
    struct forward *forward = ctx;
    forward->is_resting = true;
    hold_rest(forward->hold);
}

static void on_moved(void *ctx, bool to_app, size_t bytes) {
    struct forward *forward = ctx;
    hold_count_traffic(forward->hold, to_app ? bytes : 0, to_app ? 0 : bytes);
    /* What an app had sent before a sleep or a stop undoes neither. */
    struct err unused;
    bool is_frozen = hold_is_frozen(forward->hold);
    if (is_frozen ? !to_app : forward->is_resting && hold_ready(forward->hold, &unused) <= 0) return;
    if (forward->is_resting || is_frozen) hold_use(forward->hold, HOLD_CALL, forward->detail);
    forward->is_resting = false;
    timer_start(forward->rest, REST_AFTER_MS);
}

static void ignore(void *ctx) {}

void forward_start(struct hold *hold, struct call *call, int fd, uint16_t port) {
    struct forward *forward = mem_new(struct forward);
    *forward = (struct forward){ .hold = hold, .call = call, .fd = fd };
    (void)snprintf(forward->detail, sizeof forward->detail, "port %u", port);
    forward->rest = timer_new(call_loop(call), on_silence, forward);
    bool for_route = call_header(call)->for_route;
    timer_start(forward->rest, for_route ? 0 : REST_AFTER_MS);
    hold_watch(hold, ignore, NULL);
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    call_send(call, &(Bothy__V1__PortServiceForwardResponse)BOTHY__V1__PORT_SERVICE_FORWARD_RESPONSE__INIT);
    struct err err;
    struct pump_events events = { for_route ? NULL : on_moved, on_ended, forward };
    if (!(forward->pump = pump_new(call, PUMP_SERVER, fd, events, &err))) on_ended(forward, &err);
}
