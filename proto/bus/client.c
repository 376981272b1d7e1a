#include "proto/bus/client.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/crypto.h"
#include "proto/bus/session.h"
#include "proto/bus/socket.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#define RECONNECT_MS 25
#define SPARE_RECONNECT_MS 100 /* To a standby, while another server leads. */
#define CONNECT_MS 1000
#define REFUSED_RECONNECT_MS 2000
#define WAIT_MS 2000
#define WAITING_MAX 4096

/* A call that came while the server was away. */
struct waiter {
    STAILQ_ENTRY(waiter) link;
    struct call *call;
    uint64_t deadline_ms;
};

/* To one server. */
struct line {
    struct bus_client *client;
    char *address;
    struct bus_socket *dealer, *monitor;
    struct timer *retry;
    struct session *session;
    /* ZeroMQ does not dial again by itself once its key is turned away, nor give up on a connection that is silent. */
    bool must_redial, is_outdated;
};

struct bus_client {
    struct loop *loop;
    char *server_name, *epoch_file;
    void *context;
    struct line lines[BUS_SERVERS_MAX];
    size_t line_count;
    struct line *leader; /* It has answered in its session, with the highest epoch. Or NULL. */
    uint64_t epoch;
    struct timer *tick;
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

static void end_session(struct line *line, const char *cause) {
    struct bus_client *client = line->client;
    struct err err;
    err_set(&err, ERR_UNAVAILABLE, 0, "lost %s (%s); try again", client->server_name, cause);
    session_free(take_ptr(&line->session), &err);
    if (client->leader == line) client->leader = NULL;
    timer_start(line->retry, client->leader ? SPARE_RECONNECT_MS : RECONNECT_MS);
}

static bool transmit(void *ctx, struct slice frame) {
    struct line *line = ctx;
    return bus_socket_send(line->dealer, &frame, 1);
}

static void on_broken(void *ctx, const char *cause) {
    struct line *line = ctx;
    line->must_redial |= session_is_silent(line->session);
    end_session(line, cause);
}

static void begin_session(void *ctx) {
    static const struct session_events events = { .transmit = transmit, .broken = on_broken };
    struct line *line = ctx;
    if (line->must_redial) {
        (void)zmq_disconnect(bus_socket_raw(line->dealer), line->address);
        line->must_redial = zmq_connect(bus_socket_raw(line->dealer), line->address) < 0;
    }
    uint64_t id;
    crypto_random(&id, sizeof id);
    line->session = session_new(line->client->loop, id, 0, &events, line);
    session_heartbeat(line->session);
}

/* It blocks, but only once for each leader, and before anything of that leader's is obeyed. */
static void raise_epoch(struct bus_client *client, uint32_t epoch) {
    client->epoch = epoch;
    scoped(drop_mem) char *text = mem_printf("%" PRIu32 "\n", epoch);
    struct err err;
    if (client->epoch_file && fs_replace(AT_FDCWD, client->epoch_file, slice_str(text), 0600, &err) < 0)
        log_warn("%s", err.text);
}

static void follow(struct line *line, uint32_t epoch) {
    struct bus_client *client = line->client;
    if (epoch < client->epoch && !line->is_outdated)
        log_warn("%s at %s has epoch %" PRIu32 ", after one with %" PRIu64 ", so it is not heeded", client->server_name,
                 line->address, epoch, client->epoch);
    if ((line->is_outdated = epoch < client->epoch) || (client->leader && epoch == client->epoch)) return;
    if (epoch > client->epoch) raise_epoch(client, epoch);
    if (client->leader && client->leader != line) end_session(client->leader, "another has taken over");
    client->leader = line;
    while (client->waiter_count) session_carry(line->session, pop_waiter(client));
}

static void on_message(void *ctx, zmq_msg_t *parts, size_t count) {
    struct line *line = ctx;
    struct err err;
    scoped(drop_message) BusFrame *frame =
        message_unpack(&bothy__internal__v1__bus_frame__descriptor, bus_part(&parts[0]), &err);
    if (!frame) return log_warn("%s sent a bad frame: %s", line->client->server_name, err.text);
    if (!line->session || frame->session != session_id(line->session)) return;
    session_receive(line->session, frame);
    if (!frame->reset) follow(line, frame->epoch);
}

static void on_socket_event(void *ctx, zmq_msg_t *parts, size_t count) {
    struct line *line = ctx;
    uint16_t event;
    memcpy(&event, zmq_msg_data(&parts[0]), sizeof event);
    if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) {
        log_warn("%s refuses our key; list an edge's in its `edges`, or have a node join", line->client->server_name);
        line->must_redial = true;
    }
    end_session(line, "it has disconnected");
    if (line->must_redial) timer_start(line->retry, REFUSED_RECONNECT_MS);
}

static void on_tick(void *ctx) {
    struct bus_client *client = ctx;
    for (size_t i = 0; i < client->line_count; i++)
        if (client->lines[i].session) session_tick(client->lines[i].session);
    while (client->waiter_count && STAILQ_FIRST(&client->waiters)->deadline_ms <= clock_monotonic_ms())
        refuse(client, pop_waiter(client));
}

void bus_client_carry(struct bus_client *client, struct call *server) {
    if (client->leader) return session_carry(client->leader->session, server);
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

static int dial(struct line *line, const struct bus_client_options *options, struct err *err) {
    struct bus_client *client = line->client;
    scoped(drop_mem) char *monitor = mem_printf("inproc://monitor%zu", client->line_count);
    struct bus_key_pair pair;
    uint8_t secret[BUS_KEY_BYTES], public[BUS_KEY_BYTES], server_key[BUS_KEY_BYTES];
    if (bus_key_parse(options->server_key, server_key, err) < 0)
        return err_wrap(err, "the key of %s", options->server_name);
    if (bus_key_load(options->secret_key_file, &pair, err) < 0 || bus_key_parse(pair.secret_hex, secret, err) < 0 ||
        bus_key_parse(pair.public_hex, public, err) < 0 ||
        !(line->dealer = bus_socket_new(client->loop, client->context, ZMQ_DEALER, on_message, line, err)) ||
        !(line->monitor = bus_socket_new(client->loop, client->context, ZMQ_PAIR, on_socket_event, line, err)))
        return -1;
    struct bus_socket *dealer = line->dealer;
    char route[ID_CHARS + 1];
    crypto_random_word(route, ID_CHARS);
    /* ZMQ_IMMEDIATE: nothing queues while disconnected, to arrive stale later. */
    if (!bus_socket_set(dealer, ZMQ_ROUTING_ID, slice_str(route)) || !bus_socket_set_int(dealer, ZMQ_IMMEDIATE, 1) ||
        !bus_socket_set_int(dealer, ZMQ_CONNECT_TIMEOUT, CONNECT_MS) ||
        !bus_socket_set_int(dealer, ZMQ_HANDSHAKE_IVL, 5 * CONNECT_MS) ||
        !bus_socket_set_int(dealer, ZMQ_RECONNECT_IVL, RECONNECT_MS) ||
        !bus_socket_set_int(dealer, ZMQ_RECONNECT_IVL_MAX, 8 * RECONNECT_MS) ||
        !bus_socket_set(dealer, ZMQ_CURVE_SERVERKEY, slice_of(server_key, sizeof server_key)) ||
        !bus_socket_set(dealer, ZMQ_CURVE_PUBLICKEY, slice_of(public, sizeof public)) ||
        !bus_socket_set(dealer, ZMQ_CURVE_SECRETKEY, slice_of(secret, sizeof secret)) ||
        zmq_socket_monitor(bus_socket_raw(dealer), monitor, ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) <
            0 ||
        zmq_connect(bus_socket_raw(line->monitor), monitor) < 0 ||
        zmq_connect(bus_socket_raw(dealer), line->address) < 0)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "cannot connect to %s at %s: %s", options->server_name,
                       line->address, zmq_strerror(errno));
    return 0;
}

static int open_lines(struct bus_client *client, const struct bus_client_options *options, struct err *err) {
    scoped(drop_mem) char *addresses = mem_strdup(options->address);
    for (char *rest = addresses, *address; (address = strsep(&rest, ","));) {
        if (client->line_count == BUS_SERVERS_MAX)
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "give at most %d addresses for %s", BUS_SERVERS_MAX,
                           options->server_name);
        struct line *line = &client->lines[client->line_count++];
        *line = (struct line){ .client = client,
                               .address = mem_strdup(address + strspn(address, " ")),
                               .retry = timer_new(client->loop, begin_session, line) };
        if (dial(line, options, err) < 0) return -1;
        timer_start(line->retry, 0);
    }
    return 0;
}

static int read_epoch(struct bus_client *client, struct err *err) {
    scoped(drop_mem) char *text = client->epoch_file ? fs_read_line(client->epoch_file, err) : NULL;
    if (!text) return client->epoch_file && err->reason != ERR_FILE_NOT_FOUND ? -1 : 0;
    if (text_parse_u64(text, &client->epoch)) return 0;
    return err_set(err, ERR_DATA_LOSS, 0, "%s is damaged; remove it", client->epoch_file);
}

struct bus_client *bus_client_new(struct loop *loop, const struct bus_client_options *options, struct err *err) {
    struct bus_client *client = mem_new(struct bus_client);
    *client = (struct bus_client){ .loop = loop,
                                   .server_name = mem_strdup(options->server_name),
                                   .epoch_file = options->epoch_file ? mem_strdup(options->epoch_file) : NULL,
                                   .context = zmq_ctx_new(),
                                   .tick = timer_new(loop, on_tick, client) };
    STAILQ_INIT(&client->waiters);
    if (read_epoch(client, err) < 0 || open_lines(client, options, err) < 0) {
        bus_client_free(client);
        return NULL;
    }
    timer_repeat(client->tick, SESSION_TICK_MS);
    return client;
}

static void close_line(struct line *line) {
    end_session(line, "this program is stopping");
    timer_free(line->retry);
    /* The monitor stops first: ZeroMQ's thread blocks on an event that has no reader. */
    if (line->dealer) (void)zmq_socket_monitor(bus_socket_raw(line->dealer), NULL, 0);
    bus_socket_free(line->monitor);
    bus_socket_free(line->dealer);
    free(line->address);
}

void bus_client_free(struct bus_client *client) {
    if (!client) return;
    for (size_t i = 0; i < client->line_count; i++) close_line(&client->lines[i]);
    while (client->waiter_count) refuse(client, pop_waiter(client));
    timer_free(client->tick);
    bus_context_free(client->context);
    free(client->server_name);
    free(client->epoch_file);
    free(client);
}

struct loop *bus_client_loop(const struct bus_client *client) { return client->loop; }

const char *bus_client_server_name(const struct bus_client *client) { return client->server_name; }

bool bus_client_is_up(const struct bus_client *client) { return client->leader; }
