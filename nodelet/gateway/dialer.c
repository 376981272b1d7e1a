#include "nodelet/gateway/dialer.h"

#include "common/net/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

struct dialer *dialer_new(struct guest *guest, struct target target, loop_fn *wake, void *ctx) {
    struct dialer *dialer = mem_new(struct dialer);
    dialer->guest = guest;
    dialer->target = (struct target){ .name = target.name, .port = target.port };
    dialer->lookup.task = dialer->proxy_lookup.task = dialer->question.task =
        (struct task){ .loop = guest->gateway->loop, .run = wake, .ctx = ctx };
    if (target.name[0]) return dialer;
    dialer->lookup.done = true;
    dialer->lookup.found = (struct addresses){ .items = { *target.address }, .count = 1 };
    return dialer;
}

void dialer_hush(struct dialer *dialer) {
    lookup_cancel(&dialer->lookup);
    lookup_cancel(&dialer->proxy_lookup);
    question_clear(&dialer->question);
}

void dialer_free(struct dialer *dialer) {
    if (!dialer) return;
    dialer_hush(dialer);
    port_free(dialer->port);
    free(dialer);
}

static uint64_t now_ms(const struct dialer *dialer) { return loop_now_ms(dialer->guest->gateway->loop); }

static int fail(struct dialer *dialer, int errnum, const char *what) {
    err_set(&dialer->failure, ERR_UNAVAILABLE, errnum, "%s", what);
    dialer->verdict = verdict_of(OUTCOME_UNREACHABLE, dialer->failure.text);
    port_free(take_ptr(&dialer->port));
    return -1;
}

static int watch_socket(struct dialer *dialer, int fd) {
    dialer->port = port_new(dialer->guest->gateway->ports, fd, dialer->lookup.task.run, dialer->lookup.task.ctx);
    return dialer->port ? 0 : fail(dialer, errno, "the gateway cannot watch another socket");
}

/* The law may have changed meanwhile. */
static int succeed(struct dialer *dialer) {
    dialer->verdict = guest_judge(dialer->guest, dialer->target);
    return dialer->verdict.outcome == OUTCOME_ALLOWED ? 1 : -1;
}

static int reach_peer(struct dialer *dialer) {
    struct question *question = &dialer->question;
    if (!question->gateway) {
        scoped(drop_mem) char *name = mem_copy(dialer->target.name, strlen(dialer->target.name) - strlen(PEER_SUFFIX));
        Bothy__Internal__V1__Question asked = BOTHY__INTERNAL__V1__QUESTION__INIT;
        asked.id = dialer->guest->id;
        asked.peer = name;
        asked.port = dialer->target.port;
        question_ask(question, dialer->guest->gateway, asked);
        dialer->deadline_ms = now_ms(dialer) + DIAL_PEER_MS;
    }
    if (!question->done) return now_ms(dialer) < dialer->deadline_ms ? 0 : fail(dialer, ETIMEDOUT, "cannot connect");
    if (question->fd < 0) return fail(dialer, 0, question->failure.text);
    if (watch_socket(dialer, take_fd(&question->fd)) < 0) return -1;
    dialer->port->is_shared = true;
    return succeed(dialer);
}

static const char *connecting(const struct dialer *dialer) {
    return dialer->via_proxy ? "cannot connect to the operator's proxy" : "cannot connect";
}

static int begin(struct dialer *dialer, bool is_last) {
    const struct gateway *gateway = dialer->guest->gateway;
    struct target target = dialer->target;
    dialer->has_tried = true;
    dialer->has_asked_proxy = false;
    dialer->deadline_ms = now_ms(dialer) + (is_last ? DIAL_LAST_MS : DIAL_ADDRESS_MS);
    dialer->via_proxy =
        !target.address || (gateway->chain.host && !law_is_opened(dialer->guest->law, &gateway->borders, target));
    const struct addresses *proxy = &dialer->proxy_lookup.found;
    if (dialer->via_proxy && !proxy->count) return fail(dialer, 0, "the operator's proxy is not found in DNS");
    union socket_address to;
    socklen_t len = dialer->via_proxy ? address_to_socket(proxy->items[0], gateway->chain.port, &to)
                                      : address_to_socket(*target.address, target.port, &to);
    scoped(drop_fd) int fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0) socket_no_delay(fd);
    if (fd >= 0) socket_hold_acknowledgement(fd);
    if (fd < 0 || (connect(fd, &to.any, len) < 0 && errno != EINPROGRESS))
        return fail(dialer, errno, connecting(dialer));
    return watch_socket(dialer, take_fd(&fd));
}

static int hear_proxy(struct dialer *dialer) {
    int fd = dialer->port->fd;
    if (!dialer->has_asked_proxy && chain_ask(&dialer->guest->gateway->chain, fd, dialer->target) < 0)
        return fail(dialer, errno, connecting(dialer));
    dialer->has_asked_proxy = true;
    int status = dialer->port->readable ? chain_read_status(fd) : 0;
    if (status == 0 || status / 100 == 2) return status != 0;
    scoped(drop_mem) char *sentence = mem_printf("the operator's proxy answered with status %d", status);
    return fail(dialer, 0, status < 0 ? "the operator's proxy did not answer in HTTP" : sentence);
}

static int go_on(struct dialer *dialer) {
    int cause = 0;
    if (dialer->port->failed)
        (void)getsockopt(dialer->port->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause });
    if (cause) return fail(dialer, cause, connecting(dialer));
    int rc = !dialer->port->writable ? 0 : dialer->via_proxy ? hear_proxy(dialer) : 1;
    return rc == 0 && now_ms(dialer) >= dialer->deadline_ms ? fail(dialer, ETIMEDOUT, connecting(dialer)) : rc;
}

/* False if there is none. That an open address failed says more than that another was closed. */
static bool choose_next(struct dialer *dialer) {
    const struct addresses *found = &dialer->lookup.found;
    if (!found->count) (void)fail(dialer, 0, found->problem);
    while (dialer->next < found->count) {
        struct target target = dialer->target;
        target.address = &found->items[dialer->next++];
        struct verdict verdict = guest_judge(dialer->guest, target);
        if (verdict.outcome == OUTCOME_ALLOWED || !dialer->has_tried) dialer->target = target;
        if (verdict.outcome == OUTCOME_ALLOWED) return true;
        if (!dialer->has_tried) dialer->verdict = verdict;
    }
    return false;
}

int dialer_advance(struct dialer *dialer) {
    struct gateway *gateway = dialer->guest->gateway;
    if (host_is_peer(dialer->target.name)) return reach_peer(dialer);
    if (gateway->chain.host && !resolver_find(gateway->resolver, gateway->chain.host, &dialer->proxy_lookup)) return 0;
    bool leaves_name = gateway->chain.host && gateway->chain.by_name && dialer->target.name[0];
    if (!leaves_name && !resolver_find(gateway->resolver, dialer->target.name, &dialer->lookup)) return 0;
    for (;;) {
        int rc = dialer->port ? go_on(dialer) : -1;
        if (rc >= 0) return rc ? succeed(dialer) : 0;
        if (leaves_name ? dialer->has_tried : !choose_next(dialer)) return -1;
        (void)begin(dialer, dialer->next == dialer->lookup.found.count);
    }
}
