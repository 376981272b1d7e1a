#include "proto/bus/client.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/crypto.h"
#include "proto/bus/session.h"
#include "proto/bus/socket.h"

#include <errno.h>

#define RECONNECT_MS 25
#define REFUSED_RECONNECT_MS 2000
#define WAIT_MS 2000
#define WAITING_MAX 4096

/* A call that came while the server was away. */
struct waiter {
    STAILQ_ENTRY(waiter) link;
    struct call *call;
    uint64_t deadline_ms;
};

struct bus_client {
    struct loop *loop;
    char *address, *server_name;
    void *context;
    struct bus_socket *dealer, *monitor;
    struct timer *tick, *retry;
    struct session *session;
    bool up;      /* The server has answered in this session. */
    bool refused; /* It turned our key away, after which ZeroMQ does not dial again by itself. */
    STAILQ_HEAD(, waiter) waiters;
    size_t waiter_count;
};

static struct call *pop_waiter(struct bus_client *client) {
    scoped(drop_mem) struct waiter *waiter = STAILQ_FIRST(&client->waiters);
    STAILQ_REMOVE_HEAD(&client->waiters, link);
    client->waiter_count--;
    return waiter->call;
}

static void refuse(struct bus_client *client, struct call *call) {
    call_refuse(call, ERR_UNAVAILABLE, "%s is not answering; try again, or check `bothy status`", client->server_name);
}

static void end_session(struct bus_client *client, const char *cause) {
    struct err err;
    err_set(&err, ERR_UNAVAILABLE, 0, "lost %s (%s); try again", client->server_name, cause);
    session_free(take_ptr(&client->session), &err);
    client->up = false;
    timer_start(client->retry, client->refused ? REFUSED_RECONNECT_MS : RECONNECT_MS);
}

static bool transmit(void *ctx, struct slice frame) {
    struct bus_client *client = ctx;
    return bus_socket_send(client->dealer, &frame, 1);
}

static void on_broken(void *ctx, const char *cause) { end_session(ctx, cause); }

static void begin_session(void *ctx) {
    static const struct session_events events = { .transmit = transmit, .broken = on_broken };
    struct bus_client *client = ctx;
    if (client->refused) {
        (void)zmq_disconnect(bus_socket_raw(client->dealer), client->address);
        client->refused = zmq_connect(bus_socket_raw(client->dealer), client->address) < 0;
    }
    uint64_t id;
    crypto_random(&id, sizeof id);
    client->session = session_new(client->loop, id, &events, client);
    session_heartbeat(client->session);
}

static void on_message(void *ctx, zmq_msg_t *parts, size_t count) {
    struct bus_client *client = ctx;
    struct err err;
    scoped(drop_message) BusFrame *frame =
        message_unpack(&bothy__internal__v1__bus_frame__descriptor, bus_part(&parts[0]), &err);
    if (!frame) return log_warn("%s sent a bad frame: %s", client->server_name, err.text);
    if (!client->session || frame->session != session_id(client->session)) return;
    session_receive(client->session, frame);
    if (frame->reset) return;
    client->up = true;
    while (client->waiter_count) session_carry(client->session, pop_waiter(client));
}

static void on_socket_event(void *ctx, zmq_msg_t *parts, size_t count) {
    struct bus_client *client = ctx;
    uint16_t event;
    memcpy(&event, zmq_msg_data(&parts[0]), sizeof event);
    if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) {
        log_warn("%s refuses our key; add the public key to its configuration", client->server_name);
        client->refused = true;
    }
    end_session(client, "it has disconnected");
}

static void on_tick(void *ctx) {
    struct bus_client *client = ctx;
    if (client->session) session_tick(client->session);
    while (client->waiter_count && STAILQ_FIRST(&client->waiters)->deadline_ms <= clock_monotonic_ms())
        refuse(client, pop_waiter(client));
}

void bus_client_carry(struct bus_client *client, struct call *server) {
    if (client->up) return session_carry(client->session, server);
    if (client->waiter_count >= WAITING_MAX) return refuse(client, server);
    struct waiter *waiter = mem_new(struct waiter);
    *waiter = (struct waiter){ .call = server, .deadline_ms = clock_monotonic_ms() + WAIT_MS - SESSION_TICK_MS };
    call_watch(server, NULL, NULL);
    STAILQ_INSERT_TAIL(&client->waiters, waiter, link);
    client->waiter_count++;
}

struct call *bus_client_call(struct bus_client *client, enum method_id method, const CallHeader *header) {
    struct call *server, *call = call_open(client->loop, method, header, &server);
    bus_client_carry(client, server);
    return call;
}

static int dial(struct bus_client *client, const struct bus_client_options *options, struct err *err) {
    struct bus_key_pair pair;
    uint8_t secret[BUS_KEY_BYTES], public[BUS_KEY_BYTES], server_key[BUS_KEY_BYTES];
    if (bus_key_parse(options->server_key, server_key, err) < 0)
        return err_wrap(err, "the key of %s", options->server_name);
    if (bus_key_load(options->secret_key_file, &pair, err) < 0 || bus_key_parse(pair.secret_hex, secret, err) < 0 ||
        bus_key_parse(pair.public_hex, public, err) < 0 ||
        !(client->dealer = bus_socket_new(client->loop, client->context, ZMQ_DEALER, on_message, client, err)) ||
        !(client->monitor = bus_socket_new(client->loop, client->context, ZMQ_PAIR, on_socket_event, client, err)))
        return -1;
    struct bus_socket *dealer = client->dealer;
    char route[ID_CHARS + 1];
    crypto_random_word(route, ID_CHARS);
    /* ZMQ_IMMEDIATE: nothing queues while disconnected, to arrive stale later. */
    if (!bus_socket_set(dealer, ZMQ_ROUTING_ID, slice_str(route)) || !bus_socket_set_int(dealer, ZMQ_IMMEDIATE, 1) ||
        !bus_socket_set_int(dealer, ZMQ_RECONNECT_IVL, RECONNECT_MS) ||
        !bus_socket_set_int(dealer, ZMQ_RECONNECT_IVL_MAX, 8 * RECONNECT_MS) ||
        !bus_socket_set(dealer, ZMQ_CURVE_SERVERKEY, slice_of(server_key, sizeof server_key)) ||
        !bus_socket_set(dealer, ZMQ_CURVE_PUBLICKEY, slice_of(public, sizeof public)) ||
        !bus_socket_set(dealer, ZMQ_CURVE_SECRETKEY, slice_of(secret, sizeof secret)) ||
        zmq_socket_monitor(bus_socket_raw(dealer), "inproc://monitor",
                           ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) < 0 ||
        zmq_connect(bus_socket_raw(client->monitor), "inproc://monitor") < 0 ||
        zmq_connect(bus_socket_raw(dealer), options->address) < 0)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "cannot connect to %s at %s: %s", options->server_name,
                       options->address, zmq_strerror(errno));
    return 0;
}

struct bus_client *bus_client_new(struct loop *loop, const struct bus_client_options *options, struct err *err) {
    struct bus_client *client = mem_new(struct bus_client);
    *client = (struct bus_client){ .loop = loop,
                                   .address = mem_strdup(options->address),
                                   .server_name = mem_strdup(options->server_name),
                                   .context = zmq_ctx_new(),
                                   .tick = timer_new(loop, on_tick, client),
                                   .retry = timer_new(loop, begin_session, client) };
    STAILQ_INIT(&client->waiters);
    if (dial(client, options, err) < 0) {
        bus_client_free(client);
        return NULL;
    }
    timer_repeat(client->tick, SESSION_TICK_MS);
    timer_start(client->retry, 0);
    return client;
}

void bus_client_free(struct bus_client *client) {
    if (!client) return;
    end_session(client, "this program is stopping");
    while (client->waiter_count) refuse(client, pop_waiter(client));
    timer_free(client->tick);
    timer_free(client->retry);
    /* The monitor stops first: ZeroMQ's thread blocks on an event that has no reader. */
    if (client->dealer) (void)zmq_socket_monitor(bus_socket_raw(client->dealer), NULL, 0);
    bus_socket_free(client->monitor);
    bus_socket_free(client->dealer);
    bus_context_free(client->context);
    free(client->address);
    free(client->server_name);
    free(client);
}

struct loop *bus_client_loop(const struct bus_client *client) { return client->loop; }

const char *bus_client_server_name(const struct bus_client *client) { return client->server_name; }

bool bus_client_is_up(const struct bus_client *client) { return client->up; }
