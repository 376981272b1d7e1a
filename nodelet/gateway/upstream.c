#include "nodelet/gateway/upstream.h"

#include "common/net/socket.h"

#include <stdlib.h>

#define HANDSHAKE_MS 15000

static void count(struct upstream *upstream) {
    if (!upstream->client) return;
    struct upstreams *set = upstream->set;
    struct http_traffic now = http_client_traffic(upstream->client);
    uint64_t sent = now.sent_bytes - upstream->counted.sent_bytes,
             received = now.received_bytes - upstream->counted.received_bytes;
    upstream->counted = now;
    set->sent_bytes += sent;
    set->received_bytes += received;
    set->guest->sent_bytes += sent;
    set->guest->received_bytes += received;
}

void upstreams_count(struct upstreams *set) {
    struct upstream *upstream;
    LIST_FOREACH(upstream, &set->all, link) count(upstream);
}

static void upstream_free(void *ctx) {
    struct upstream *upstream = ctx;
    count(upstream);
    LIST_REMOVE(upstream, link);
    if (!LIST_EMPTY(&upstream->set->all)) guest_return_connection(upstream->set->guest);
    http_client_free(upstream->client);
    dialer_free(upstream->dialer);
    free(upstream);
}

void upstreams_free(struct upstreams *set) {
    for (struct upstream *upstream = LIST_FIRST(&set->all), *next; upstream; upstream = next) {
        next = LIST_NEXT(upstream, link);
        upstream_free(upstream);
    }
}

struct upstream *upstream_take(struct upstreams *set, int version, loop_fn *wake, void *ctx,
                               struct verdict *ret_verdict) {
    struct upstream *upstream;
    LIST_FOREACH(upstream, &set->all, link) {
        if (upstream->is_busy || upstream->version != version || !http_client_ready(upstream->client)) continue;
        http_client_watch(upstream->client, NULL, NULL);
        upstream->is_busy = upstream->is_reused = true;
        return upstream;
    }
    if (!LIST_EMPTY(&set->all) && (*ret_verdict = guest_take_connection(set->guest)).outcome != OUTCOME_ALLOWED)
        return NULL;
    upstream = mem_new(struct upstream);
    *upstream = (struct upstream){
        .dialer = dialer_new(set->guest, set->target, wake, ctx), .set = set, .version = version, .is_busy = true
    };
    LIST_INSERT_HEAD(&set->all, upstream, link);
    return upstream;
}

int upstream_connect(struct upstream *upstream) {
    struct upstreams *set = upstream->set;
    if (upstream->client) return 1;
    int rc = dialer_advance(upstream->dialer);
    const struct address *address = upstream->dialer->target.address;
    if (rc != 0 && (set->has_address = address)) set->last_address = *address;
    if (rc <= 0) return rc;
    /* The dialer stays for its address, and must wake nobody. */
    dialer_hush(upstream->dialer);
    int fd = port_release(take_ptr(&upstream->dialer->port));
    socket_acknowledge(fd);
    socket_keep_alive(fd);
    const struct gateway *gateway = set->guest->gateway;
    upstream->client =
        http_client_secure(gateway->loop, fd, upstream->version, gateway->upstream_tls, set->target.name, HANDSHAKE_MS);
    return 1;
}

void upstream_release(struct upstream *upstream) {
    if (!upstream) return;
    if (!upstream->client || !http_client_ready(upstream->client)) return upstream_free(upstream);
    upstream->is_busy = false;
    http_client_watch(upstream->client, upstream_free, upstream);
}

struct verdict upstreams_judge(const struct upstreams *set) {
    struct verdict verdict = guest_judge(set->guest, set->target);
    const struct upstream *upstream;
    LIST_FOREACH(upstream, &set->all, link)
        if (verdict.outcome == OUTCOME_ALLOWED && upstream->client)
            verdict = guest_judge(set->guest, upstream->dialer->target);
    return verdict;
}
