#include "proto/bus/session.h"

#include "common/base/map.h"
#include "common/base/text.h"
#include "proto/wire/frame.h"

#include <inttypes.h>
#include <stdio.h>

#define SILENT_TICKS_MAX 10
#define CALLS_MAX 65536
/* What one side of a call may send before the other returns credit. Each message costs its length and a little. */
#define WINDOW_BYTES (256 * KIB)
#define MESSAGE_COST_BYTES 64
#define BATCH_MESSAGES_MAX 64

struct session {
    struct loop *loop;
    uint64_t id;
    uint32_t epoch;
    const struct session_events *events;
    void *ctx;
    uint64_t sent_number, received_number, last_call;
    unsigned silent_ticks;
    struct map channels;
    const char *break_cause;
    struct task report_break;
};

/* One call. A client's session holds its server end, and a server's session its client end. */
struct channel {
    struct session *session;
    uint64_t id;
    struct call *call;
    bool opened, finished;
    int64_t credit_bytes;
    size_t owed_bytes; /* Received, and not yet returned as credit. */
};

static bool is_client(const struct session *session) { return !session->events->opened; }

static void report_break(void *ctx) {
    struct session *session = ctx;
    session->events->broken(session->ctx, session->break_cause);
}

static void mark_broken(struct session *session, const char *cause) {
    if (!session->break_cause) session->break_cause = cause;
    task_schedule(&session->report_break);
}

static void transmit(struct session *session, BusFrame *frame) {
    if (session->break_cause) return;
    frame->session = session->id;
    frame->epoch = session->epoch;
    frame->number = ++session->sent_number;
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(frame, &packed);
    if (!session->events->transmit(session->ctx, buf_slice(&packed))) mark_broken(session, "it has disconnected");
}

static void transmit_close(struct session *session, uint64_t call, const struct err *err) {
    Bothy__Internal__V1__CallResult result = call_result_from_err(err);
    BusFrame frame = BOTHY__INTERNAL__V1__BUS_FRAME__INIT;
    frame.call = call;
    frame.close = &result;
    transmit(session, &frame);
}

static struct short_text key_of(uint64_t call) {
    struct short_text key;
    (void)snprintf(key.text, sizeof key.text, "%" PRIx64, call);
    return key;
}

static void channel_free(struct channel *channel, const struct err *result) {
    map_remove(&channel->session->channels, key_of(channel->id).text);
    call_close(channel->call, is_client(channel->session) ? result : NULL);
    free(channel);
}

/* Sends one frame of whatever is due. Returns whether more may be. */
static bool send_batch(struct channel *channel) {
    struct session *session = channel->session;
    BusFrame frame = BOTHY__INTERNAL__V1__BUS_FRAME__INIT;
    ProtobufCBinaryData messages[BATCH_MESSAGES_MAX];
    frame.call = channel->id;
    frame.messages = messages;

    struct method_path path;
    Bothy__Internal__V1__CallOpen open = BOTHY__INTERNAL__V1__CALL_OPEN__INIT;
    if (!channel->opened) {
        path = method_path(call_method(channel->call));
        open = call_open_describe(path.text, call_header(channel->call));
        frame.open = &open;
        channel->opened = true;
    }
    if (channel->owed_bytes >= WINDOW_BYTES / 2 && call_has_room(channel->call)) {
        frame.credit_bytes = (uint32_t)channel->owed_bytes;
        channel->owed_bytes = 0;
    }
    struct err err;
    enum call_event event = CALL_WAIT;
    for (struct slice bytes;
         !channel->finished && channel->credit_bytes > 0 && frame.n_messages < COUNT_OF(messages);) {
        if ((event = call_receive_bytes(channel->call, &bytes, &err)) != CALL_MESSAGE) break;
        messages[frame.n_messages++] = (ProtobufCBinaryData){ bytes.len, mem_copy(bytes.ptr, bytes.len) };
        channel->credit_bytes -= (int64_t)bytes.len + MESSAGE_COST_BYTES;
    }
    bool ended = event == CALL_DONE || event == CALL_FAILED;
    Bothy__Internal__V1__CallResult result = call_result_from_err(event == CALL_FAILED ? &err : NULL);
    if (ended && is_client(session)) frame.finish = channel->finished = true;
    if (ended && !is_client(session)) frame.close = &result;

    if (frame.open || frame.credit_bytes || frame.n_messages || ended) transmit(session, &frame);
    for (size_t i = 0; i < frame.n_messages; i++) free(messages[i].data);
    if (frame.close) channel_free(channel, NULL);
    return event == CALL_MESSAGE;
}

static void pump(void *ctx) {
    struct channel *channel = ctx;
    if (is_client(channel->session) && call_peer_closed(channel->call)) {
        if (channel->opened) transmit_close(channel->session, channel->id, NULL);
        return channel_free(channel, NULL);
    }
    while (send_batch(channel)) {
    }
}

static void channel_new(struct session *session, uint64_t id, struct call *call) {
    struct channel *channel = mem_new(struct channel);
    *channel = (struct channel){
        .session = session, .id = id, .call = call, .opened = !is_client(session), .credit_bytes = WINDOW_BYTES
    };
    map_put(&session->channels, key_of(id).text, channel);
    call_watch(call, pump, channel);
}

void session_carry(struct session *session, struct call *server) {
    static const struct err full = { ERR_RESOURCE_EXHAUSTED, "too many calls are under way; try again", 1000 };
    if (session->channels.count >= CALLS_MAX) return call_close(server, &full);
    channel_new(session, ++session->last_call, server);
}

static void accept_call(struct session *session, const BusFrame *frame) {
    if (is_client(session) || map_get(&session->channels, key_of(frame->call).text) ||
        session->channels.count >= CALLS_MAX)
        return mark_broken(session, "it opened a call out of turn");
    struct err err;
    const struct method *method = call_open_method(frame->open, &err);
    if (!method) return transmit_close(session, frame->call, &err);
    struct call *server;
    channel_new(session, frame->call, call_open(session->loop, method->id, frame->open->header, &server));
    session->events->opened(session->ctx, server);
}

static void deliver(struct channel *channel, const BusFrame *frame) {
    struct session *session = channel->session;
    size_t bytes_max = is_client(session) ? MESSAGE_BYTES_MAX : call_method(channel->call)->request_bytes_max;
    struct err err;
    for (size_t i = 0; i < frame->n_messages; i++) {
        if (channel->owed_bytes >= WINDOW_BYTES) return mark_broken(session, "it sent more than its credit");
        if (frame->messages[i].len > bytes_max) {
            err_set(&err, ERR_TOO_BIG, 0, "a message is over the limit of %s", text_size(bytes_max).text);
            transmit_close(session, channel->id, &err);
            return channel_free(channel, &err);
        }
        call_send_bytes(channel->call, slice_of_bytes(frame->messages[i]));
        channel->owed_bytes += frame->messages[i].len + MESSAGE_COST_BYTES;
    }
    if (frame->close) return channel_free(channel, call_result_to_err(frame->close, &err) < 0 ? &err : NULL);
    if (frame->finish && !is_client(session)) call_finish(channel->call);
    channel->credit_bytes += frame->credit_bytes;
    call_watch(channel->call, pump, channel);
}

void session_receive(struct session *session, const BusFrame *frame) {
    if (session->break_cause) return;
    if (frame->reset) return mark_broken(session, "it has restarted");
    if (frame->number != ++session->received_number) return mark_broken(session, "a message was lost");
    session->silent_ticks = 0;
    if (frame->open) accept_call(session, frame);
    struct channel *channel = map_get(&session->channels, key_of(frame->call).text);
    if (channel && !session->break_cause) deliver(channel, frame); /* No channel: a heartbeat, or a call we closed. */
}

void session_heartbeat(struct session *session) { transmit(session, &(BusFrame)BOTHY__INTERNAL__V1__BUS_FRAME__INIT); }

void session_tick(struct session *session) {
    if (++session->silent_ticks > SILENT_TICKS_MAX) mark_broken(session, "it has gone silent");
    session_heartbeat(session);
}

struct session *session_new(struct loop *loop, uint64_t id, uint32_t epoch, const struct session_events *events,
                            void *ctx) {
    struct session *session = mem_new(struct session);
    *session = (struct session){ .loop = loop,
                                 .id = id,
                                 .epoch = epoch,
                                 .events = events,
                                 .ctx = ctx,
                                 .report_break = { .loop = loop, .run = report_break, .ctx = session } };
    return session;
}

bool session_is_silent(const struct session *session) { return session->silent_ticks > SILENT_TICKS_MAX; }

uint64_t session_id(const struct session *session) { return session->id; }

void session_free(struct session *session, const struct err *why) {
    if (!session) return;
    MAP_FOREACH(entry, &session->channels) channel_free(entry->value, why);
    task_cancel(&session->report_break);
    free(session);
}
