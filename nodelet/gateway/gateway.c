#include "nodelet/gateway/gateway.h"

#include "common/base/log.h"
#include "common/daemon/daemon.h"
#include "common/net/tls.h"
#include "nodelet/gateway/border_watch.h"
#include "nodelet/gateway/forge.h"
#include "nodelet/gateway/guest.h"
#include "nodelet/gateway/question.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

typedef Bothy__Internal__V1__Admission Admission;

void gateway_report(struct gateway *gateway, const GatewayReport *report) {
    if (gateway->nodelet) channel_send(gateway->nodelet, report, CHANNEL_NO_FDS);
}

static void admit(struct gateway *gateway, const Admission *admission, struct channel_fds *fds) {
    struct guest *guest = map_get(&gateway->guests, admission->id);
    if (fds->fd[1] >= 0) {
        guest_free(guest);
        guest = guest_new(gateway, admission, take_fd(&fds->fd[0]), take_fd(&fds->fd[1]));
    }
    if (guest && admission->terms) guest_set_terms(guest, admission->terms);
    if (guest) guest_set_task(guest, admission->task);
}

static void dismiss(struct gateway *gateway, char *id) {
    struct guest *guest = map_get(&gateway->guests, id);
    if (guest) guest_end_flows(guest);
    Bothy__Internal__V1__Tally tally = BOTHY__INTERNAL__V1__TALLY__INIT;
    tally.id = id;
    tally.last = true;
    guest_send_tally(gateway, guest, &tally);
    guest_free(guest);
}

static void judge_all_again(void *ctx) {
    struct guest *guest;
    LIST_FOREACH(guest, &((struct gateway *)ctx)->active, link) guest_judge_again(guest);
}

static void on_order(void *ctx, const void *message, struct channel_fds *fds) {
    struct gateway *gateway = ctx;
    const GatewayOrder *order = message;
    switch (order->order_case) {
    case GATEWAY_ORDER(AUTHORITY): return forge_set_authority(gateway->forge, order->authority);
    case GATEWAY_ORDER(CLUSTER): return border_watch_set_cluster(gateway->border_watch, order->cluster);
    case GATEWAY_ORDER(ADMIT): return admit(gateway, order->admit, fds);
    case GATEWAY_ORDER(DISMISS): return dismiss(gateway, order->dismiss);
    case GATEWAY_ORDER(ANSWER): return questions_answer(gateway, order->answer, &fds->fd[0]);
    default: log_error("ignored an order of an unknown kind; upgrade this gateway");
    }
}

static void on_nodelet_gone(void *ctx) {
    struct gateway *gateway = ctx;
    log_info("the nodelet has gone; %zu containers keep their network", gateway->guests.count);
    channel_free(take_ptr(&gateway->nodelet));
    questions_fail(gateway);
}

static void call_roll(struct gateway *gateway) {
    scoped(drop_mem) Admission *admissions = mem_alloc(gateway->guests.count + 1, sizeof *admissions);
    scoped(drop_mem) Admission **pointers = mem_alloc(gateway->guests.count + 1, sizeof *pointers);
    Bothy__Internal__V1__Roll roll = BOTHY__INTERNAL__V1__ROLL__INIT;
    roll.admissions = pointers;
    MAP_FOREACH(entry, &gateway->guests) {
        Admission *admission = pointers[roll.n_admissions] = &admissions[roll.n_admissions];
        bothy__internal__v1__admission__init(admission);
        admission->id = entry->key;
        admission->start_time_us = ((const struct guest *)entry->value)->start_time_us;
        roll.n_admissions++;
    }
    GatewayReport report = GATEWAY_REPORT_INIT;
    report.report_case = GATEWAY_REPORT(ROLL);
    report.roll = &roll;
    gateway_report(gateway, &report);
}

static void on_nodelet(void *ctx, unsigned events) {
    static const struct channel_events channel_events = { &bothy__internal__v1__gateway_order__descriptor, on_order,
                                                          on_nodelet_gone };
    struct gateway *gateway = ctx;
    scoped(drop_fd) int fd = accept4(gateway->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct ucred peer;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) < 0 || peer.uid != 0)
        return;
    if (gateway->nodelet) on_nodelet_gone(gateway);
    struct err err;
    gateway->nodelet = channel_new(gateway->loop, take_fd(&fd), &channel_events, gateway, &err);
    gateway->nodelet ? call_roll(gateway) : log_error("%s", err.text);
}

/* So a policy that was changed before a connection was made is the one that judges it. */
static void hear_nodelet(void *ctx) {
    struct gateway *gateway = ctx;
    if (gateway->nodelet) channel_poll(gateway->nodelet);
}

static void on_tick(void *ctx) {
    struct gateway *gateway = ctx;
    for (struct guest *guest = LIST_FIRST(&gateway->active), *next; guest; guest = next) {
        next = LIST_NEXT(guest, link);
        guest_tick(guest);
    }
    if (LIST_EMPTY(&gateway->active)) timer_stop(gateway->tick);
}

static int listen_for_nodelet(struct gateway *gateway, const char *text, struct err *err) {
    struct sockaddr_un address;
    if (channel_address(text, &address, err) < 0) return -1;
    (void)unlink(address.sun_path);
    if ((gateway->listen_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) < 0 ||
        bind(gateway->listen_fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        chmod(address.sun_path, 0600) < 0 || listen(gateway->listen_fd, 4) < 0)
        return err_set(err, ERR_FAILED_PRECONDITION, errno, "cannot listen on %s", text);
    if (!(gateway->listener = watch_new(gateway->loop, gateway->listen_fd, on_nodelet, gateway, err))) return -1;
    watch_set(gateway->listener, WATCH_READ);
    return 0;
}

static int open_parts(struct gateway *gateway, const struct settings *settings, struct err *err) {
    struct loop *loop = gateway->loop;
    struct rlimit files;
    /* It holds tenants' secrets, which belong in no core file. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot set the gateway's process up");
    gateway->descriptors_max = files.rlim_cur;
    if (chain_parse(settings->proxy, settings->proxy_target, &gateway->chain, err) < 0 ||
        !(gateway->border_watch = border_watch_new(loop, &gateway->borders, &settings->open, &settings->closed,
                                                   judge_all_again, gateway, err)) ||
        !(gateway->ports = ports_new(loop, hear_nodelet, gateway, err)) ||
        !(gateway->resolver = resolver_new(loop, settings->dns_servers, err)) || !(gateway->forge = forge_new(err)) ||
        !(gateway->upstream_tls = tls_client_new(settings->ca_file, err)))
        return -1;
    return listen_for_nodelet(gateway, settings->listen, err);
}

void *gateway_start(struct loop *loop, const void *settings, struct err *err) {
    struct gateway *gateway = mem_new(struct gateway);
    *gateway = (struct gateway){ .loop = loop, .listen_fd = -1, .tick = timer_new(loop, on_tick, gateway) };
    if (open_parts(gateway, settings, err) < 0) {
        gateway_stop(gateway);
        return NULL;
    }
    daemon_ready();
    return gateway;
}

void gateway_stop(void *ctx) {
    struct gateway *gateway = ctx;
    MAP_FOREACH(entry, &gateway->guests) {
        guest_end_flows(entry->value);
        guest_tick(entry->value); /* Which reports them. */
        guest_free(entry->value);
    }
    channel_free(gateway->nodelet);
    watch_free(gateway->listener);
    drop_fd(&gateway->listen_fd);
    timer_free(gateway->tick);
    tls_free(gateway->upstream_tls);
    forge_free(gateway->forge);
    resolver_free(gateway->resolver);
    ports_free(gateway->ports);
    border_watch_free(gateway->border_watch);
    pipes_free(&gateway->pipes);
    chain_free(&gateway->chain);
    free(gateway);
}
