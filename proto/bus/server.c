#include "common/base/log.h"
#include "common/base/text.h"
#include "proto/bus/bus.h"
#include "proto/bus/session.h"
#include "proto/bus/socket.h"

#include "proto/observe.h"
#include <errno.h>
#include <sys/queue.h>
#include <sys/stat.h>

/* Without it CURVE admits every key whenever no handler is bound. Its macro is in the draft API only. */
#define OPTION_ZAP_ENFORCE_DOMAIN 93
#define ROUTE_BYTES_MAX 32
#define SESSIONS_PER_KEY_MAX 256 /* Each of an edge's workers has one. */

struct identity {
    struct bus_peer peer;
    unsigned session_count;
    char key[2 * BUS_KEY_BYTES + 1];
    SLIST_ENTRY(identity) link;
    char name[];
};

struct peer {
    struct bus_server *server;
    struct identity *identity;
    struct session *session;
    struct buf route;
    char route_hex[2 * ROUTE_BYTES_MAX + 1];
};

struct bus_server {
    struct loop *loop;
    void *context;
    struct bus_socket *zap, *router;
    struct timer *tick;
    struct map identities; /* By public key. */
    SLIST_HEAD(, identity) retired;
    uint32_t epoch;
    struct map peers; /* By route_hex. */
    bus_accept_fn *accept;
    void *ctx;
};

/* ZAP (RFC 27): version, request id, domain, address, routing id, mechanism, key. */
static void on_handshake(void *ctx, zmq_msg_t *parts, size_t count) {
    struct bus_server *server = ctx;
    char key[2 * BUS_KEY_BYTES + 1] = "";
    if (count == 7 && slice_equal(bus_part(&parts[5]), slice_str("CURVE")) && bus_part(&parts[6]).len == BUS_KEY_BYTES)
        text_hex(bus_part(&parts[6]), key);
    bool known = map_get(&server->identities, key);
    struct slice none = slice_str("");
    struct slice reply[] = { slice_str("1.0"),
                             count > 1 ? bus_part(&parts[1]) : none,
                             slice_str(known ? "200" : "400"),
                             none,
                             known ? slice_str(key) : none,
                             none };
    if (!known) log_warn("refused the unknown key %s; list an edge's under `edges`, or invite the node", key);
    (void)bus_socket_send(server->zap, reply, COUNT_OF(reply));
}

static void peer_free(struct peer *peer) {
    map_remove(&peer->server->peers, peer->route_hex);
    peer->identity->session_count--;
    session_free(peer->session, NULL);
    buf_free(&peer->route);
    free(peer);
}

static bool transmit(void *ctx, struct slice frame) {
    struct peer *peer = ctx;
    return bus_socket_send(peer->server->router, (struct slice[]){ buf_slice(&peer->route), frame }, 2);
}

static void on_call(void *ctx, struct call *call) {
    struct peer *peer = ctx;
    const struct method *method = call_method(call);
    call_observe(call, observe_call);
    if (method->role & peer->identity->peer.role)
        peer->server->accept(peer->server->ctx, call, peer->identity->peer);
    else
        call_refuse(call, ERR_PERMISSION_DENIED, "%s may not call %s", peer->identity->name, method_path(method).text);
}

static void on_broken(void *ctx, const char *cause) {
    struct peer *peer = ctx;
    log_info("lost %s: %s", peer->identity->name, cause);
    peer_free(peer);
}

static struct peer *peer_new(struct bus_server *server, struct identity *identity, struct slice route, uint64_t id) {
    static const struct session_events events = { transmit, on_call, on_broken };
    struct peer *peer = mem_new(struct peer);
    *peer = (struct peer){ .server = server, .identity = identity };
    peer->session = session_new(server->loop, id, server->epoch, &events, peer);
    buf_append(&peer->route, route);
    text_hex(route, peer->route_hex);
    map_put(&server->peers, peer->route_hex, peer);
    identity->session_count++;
    session_heartbeat(peer->session);
    return peer;
}

static void send_reset(struct bus_server *server, struct slice route, uint64_t session) {
    BusFrame frame = BOTHY__INTERNAL__V1__BUS_FRAME__INIT;
    frame.session = session;
    frame.reset = true;
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(&frame, &packed);
    (void)bus_socket_send(server->router, (struct slice[]){ route, buf_slice(&packed) }, 2);
}

/* The peer chooses its route, so who it is comes from the key that ZAP saw. */
static void on_message(void *ctx, zmq_msg_t *parts, size_t count) {
    struct bus_server *server = ctx;
    if (count != 2 || bus_part(&parts[0]).len > ROUTE_BYTES_MAX) return;
    const char *key = zmq_msg_gets(&parts[1], "User-Id");
    struct identity *identity = key ? map_get(&server->identities, key) : NULL;
    if (!identity) return;
    struct err err;
    scoped(drop_message) BusFrame *frame =
        message_unpack(&bothy__internal__v1__bus_frame__descriptor, bus_part(&parts[1]), &err);
    if (!frame) return log_warn("%s sent a bad frame: %s", identity->name, err.text);

    struct slice route = bus_part(&parts[0]);
    char route_hex[2 * ROUTE_BYTES_MAX + 1];
    text_hex(route, route_hex);
    struct peer *peer = map_get(&server->peers, route_hex);
    if (peer && (peer->identity != identity || session_id(peer->session) != frame->session)) peer_free(take_ptr(&peer));
    if (!peer && frame->number == 1 && identity->session_count < SESSIONS_PER_KEY_MAX)
        peer = peer_new(server, identity, route, frame->session);
    peer ? session_receive(peer->session, frame) : send_reset(server, route, frame->session);
}

static void on_tick(void *ctx) {
    struct bus_server *server = ctx;
    MAP_FOREACH(entry, &server->peers) session_tick(((struct peer *)entry->value)->session);
}

static int admit_one(struct bus_server *server, const char *name, const char *public_hex, enum role role,
                     struct err *err) {
    uint8_t key[BUS_KEY_BYTES];
    char hex[2 * BUS_KEY_BYTES + 1];
    if (bus_key_parse(public_hex, key, err) < 0) return err_wrap(err, "%s", name);
    text_hex(slice_of(key, sizeof key), hex);
    if (map_get(&server->identities, hex))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s shares its key with another program; give each its own", name);
    size_t size = strlen(name) + 1;
    struct identity *identity = mem_alloc(1, sizeof *identity + size);
    identity->peer = (struct bus_peer){ role, memcpy(identity->name, name, size), identity->key };
    text_copy(identity->key, hex);
    map_put(&server->identities, hex, identity);
    return 0;
}

static int admit(struct bus_server *server, const struct map *keys, enum role role, struct err *err) {
    if (!keys) return 0;
    MAP_FOREACH(entry, keys)
        if (admit_one(server, entry->key, entry->value, role, err) < 0) return -1;
    return 0;
}

void bus_server_set_nodes(struct bus_server *server, const struct map *names) {
    MAP_FOREACH(entry, &server->identities) {
        struct identity *identity = entry->value;
        if (identity->peer.role != ROLE_NODELET || text_equal(map_get(names, entry->key) ?: "", identity->name))
            continue;
        MAP_FOREACH(each, &server->peers)
            if (((struct peer *)each->value)->identity == identity) peer_free(each->value);
        map_remove(&server->identities, identity->key);
        SLIST_INSERT_HEAD(&server->retired, identity, link);
    }
    struct err err;
    MAP_FOREACH(entry, names)
        if (!map_get(&server->identities, entry->key) &&
            admit_one(server, entry->value, entry->key, ROLE_NODELET, &err) < 0)
            log_warn("%s", err.text);
}

static int listen_on(struct bus_server *server, const struct bus_server_options *options, struct err *err) {
    struct bus_key_pair pair;
    uint8_t secret[BUS_KEY_BYTES];
    if (bus_key_load(options->secret_key_file, &pair, err) < 0 || bus_key_parse(pair.secret_hex, secret, err) < 0 ||
        !(server->zap = bus_socket_new(server->loop, server->context, ZMQ_REP, on_handshake, server, err)) ||
        !(server->router = bus_socket_new(server->loop, server->context, ZMQ_ROUTER, on_message, server, err)))
        return -1;
    struct bus_socket *router = server->router;
    const char *path = text_after(options->address, "ipc://");
    /* Handover is safe because clients choose routes that nobody can guess. The keys guard the socket, not its mode. */
    if (zmq_bind(bus_socket_raw(server->zap), "inproc://zeromq.zap.01") < 0 ||
        !bus_socket_set(router, ZMQ_ZAP_DOMAIN, slice_str("bothy")) ||
        !bus_socket_set_int(router, OPTION_ZAP_ENFORCE_DOMAIN, 1) || !bus_socket_set_int(router, ZMQ_CURVE_SERVER, 1) ||
        !bus_socket_set(router, ZMQ_CURVE_SECRETKEY, slice_of(secret, sizeof secret)) ||
        !bus_socket_set_int(router, ZMQ_ROUTER_MANDATORY, 1) || !bus_socket_set_int(router, ZMQ_ROUTER_HANDOVER, 1) ||
        zmq_bind(bus_socket_raw(router), options->address) < 0 || (path && chmod(path, 0666) < 0))
        return err_set(err, errno == EADDRINUSE ? ERR_ADDRESS_IN_USE : ERR_INTERNAL, 0, "cannot listen on %s: %s",
                       options->address, zmq_strerror(errno));
    return 0;
}

struct bus_server *bus_server_new(struct loop *loop, const struct bus_server_options *options, struct err *err) {
    struct bus_server *server = mem_new(struct bus_server);
    *server = (struct bus_server){ .loop = loop,
                                   .context = zmq_ctx_new(),
                                   .tick = timer_new(loop, on_tick, server),
                                   .epoch = options->epoch,
                                   .accept = options->accept,
                                   .ctx = options->ctx };
    if (admit(server, options->edges, ROLE_EDGE, err) < 0 ||
        (options->billing_key && admit_one(server, "billing", options->billing_key, ROLE_BILLING, err) < 0) ||
        (options->worker_key && admit_one(server, "a worker", options->worker_key, ROLE_WORKER, err) < 0) ||
        listen_on(server, options, err) < 0) {
        bus_server_free(server);
        return NULL;
    }
    timer_repeat(server->tick, SESSION_TICK_MS);
    return server;
}

void bus_server_free(struct bus_server *server) {
    if (!server) return;
    MAP_FOREACH(entry, &server->peers) peer_free(entry->value);
    map_clear(&server->identities, free);
    for (struct identity *identity; (identity = SLIST_FIRST(&server->retired)); free(identity))
        SLIST_REMOVE_HEAD(&server->retired, link);
    timer_free(server->tick);
    bus_socket_free(server->router);
    bus_socket_free(server->zap);
    bus_context_free(server->context);
    free(server);
}
