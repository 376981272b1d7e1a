#include "edge/proxy/dialer.h"

#include "proto/pump.h"

#include <sys/socket.h>

static const struct err out_of_files = { ERR_UNAVAILABLE,
                                         "the edge has too many open files; ask the operator to raise its limit" };

struct dialer {
    struct loop *loop;
    struct nodes *nodes;
    LIST_HEAD(, dialing) lingering;
};

struct dialing {
    struct dialer *dialer;
    struct call *call;
    dialed_fn *done;
    void *ctx;
    int pumped_fd;
    struct pump *pump;
    bool was_cut;
    struct timer *linger; /* Once it has been released. */
    LIST_ENTRY(dialing) link;
};

static void hang_up(struct dialing *dialing) {
    pump_free(take_ptr(&dialing->pump));
    drop_fd(&dialing->pumped_fd);
    call_close(take_ptr(&dialing->call), NULL);
}

static void dialing_free(void *ctx) {
    struct dialing *dialing = ctx;
    hang_up(dialing);
    if (dialing->linger) LIST_REMOVE(dialing, link);
    timer_free(dialing->linger);
    free(dialing);
}

static void finish(struct dialing *dialing, int fd, const struct err *failure) {
    struct err err = failure ? *failure : out_of_files; /* The kernel drops a descriptor for which we have no room. */
    if (!dialing->pump) hang_up(dialing);
    dialing->done(dialing->ctx, fd, fd < 0 ? &err : NULL);
}

static void on_handed_over(void *ctx, const void *response, const struct err *err) {
    struct dialing *dialing = ctx;
    finish(dialing, err ? -1 : call_take_fd(dialing->call), err);
}

static void on_pumped(void *ctx, const struct err *err) {
    struct dialing *dialing = ctx;
    dialing->was_cut = err;
    dialing->linger ? dialing_free(dialing) : hang_up(dialing);
}

static void on_relay_answer(void *ctx) {
    struct dialing *dialing = ctx;
    struct slice first;
    struct err err = { ERR_UNAVAILABLE, "the node ended the connection at once; try again" };
    enum call_event event = call_receive_bytes(dialing->call, &first, &err);
    if (event == CALL_WAIT) return;
    if (event != CALL_MESSAGE) return finish(dialing, -1, &err);
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) < 0) return finish(dialing, -1, NULL);
    dialing->pumped_fd = fds[1];
    dialing->pump =
        pump_new(dialing->call, PUMP_CLIENT, fds[1], (struct pump_events){ NULL, on_pumped, dialing }, &err);
    if (!dialing->pump) drop_fd(&fds[0]);
    finish(dialing, fds[0], &err);
}

struct dialing *dialing_start(struct dialer *dialer, const WorkspaceListing *workspace, uint16_t port, dialed_fn *done,
                              void *ctx, struct err *err) {
    struct link_client *link = nodes_link(dialer->nodes, workspace->node, err);
    if (!link) return NULL;
    struct dialing *dialing = mem_new(struct dialing);
    *dialing = (struct dialing){ .dialer = dialer, .done = done, .ctx = ctx, .pumped_fd = -1 };
    CallHeader header = CALL_HEADER_INIT;
    header.tenant = workspace->tenant;
    header.workspace_id = workspace->id;
    header.generation = workspace->generation;
    header.for_route = link_client_is_remote(link);
    dialing->call = link_client_call(link, header.for_route ? METHOD_PORT_FORWARD : METHOD_PROXY_DIAL, &header);
    if (header.for_route) {
        Bothy__V1__PortServiceForwardRequest request = BOTHY__V1__PORT_SERVICE_FORWARD_REQUEST__INIT;
        request.port = port;
        call_send(dialing->call, &request);
        call_watch(dialing->call, on_relay_answer, dialing);
    } else {
        Bothy__Internal__V1__ProxyServiceDialRequest request = BOTHY__INTERNAL__V1__PROXY_SERVICE_DIAL_REQUEST__INIT;
        request.port = port;
        call_ask(dialing->call, &request, on_handed_over, dialing);
    }
    return dialing;
}

bool dialing_was_cut(const struct dialing *dialing) { return dialing->was_cut; }

void dialing_release(struct dialing *dialing) {
    if (!dialing->pump) return dialing_free(dialing);
    dialing->linger = timer_new(dialing->dialer->loop, dialing_free, dialing);
    timer_start(dialing->linger, DIALER_LINGER_MS);
    LIST_INSERT_HEAD(&dialing->dialer->lingering, dialing, link);
}

struct dialer *dialer_new(struct loop *loop, struct nodes *nodes) {
    struct dialer *dialer = mem_new(struct dialer);
    *dialer = (struct dialer){ .loop = loop, .nodes = nodes };
    return dialer;
}

void dialer_free(struct dialer *dialer) {
    for (struct dialing *dialing = LIST_FIRST(&dialer->lingering), *next; dialing; dialing = next) {
        next = LIST_NEXT(dialing, link);
        dialing_free(dialing);
    }
    free(dialer);
}
