#include "common/base/log.h"
#include "common/base/text.h"
#include "proto/bus/client.h"

#define POLL_MS 20
#define REOPEN_MS 100

struct bus_stream {
    struct bus_client *client;
    enum method_id method;
    const struct bus_stream_events *events;
    void *ctx;
    struct call *call;
    struct timer *reopen;
    bool restarting;
    struct err logged; /* The last break, until the server answers again. */
};

static void on_break(struct bus_stream *stream, const struct err *err) {
    if (!text_equal(err->text, stream->logged.text))
        log_warn("%s broke: %s", method_path(method_get(stream->method)).text, err->text);
    stream->logged = *err;
    stream->restarting = false;
    stream->events->closed(stream->ctx);
    call_close(take_ptr(&stream->call), NULL);
    timer_start(stream->reopen, REOPEN_MS);
}

static void pump(void *ctx) {
    struct bus_stream *stream = ctx;
    struct err err = { ERR_ABORTED, "it was ended, to begin afresh" };
    const void *response;
    enum call_event event = CALL_DONE;
    while (!stream->restarting && (event = call_receive(stream->call, &response, &err)) == CALL_MESSAGE) {
        if (stream->logged.reason) log_info("%s answers again", bus_client_server_name(stream->client));
        stream->logged = (struct err){ 0 };
        stream->events->received(stream->ctx, response);
    }
    if (event != CALL_WAIT)
        on_break(stream, &err);
    else if (stream->events->has_room && call_has_room(stream->call))
        stream->events->has_room(stream->ctx);
}

static void try_to_open(void *ctx) {
    struct bus_stream *stream = ctx;
    if (!bus_client_is_up(stream->client)) return timer_start(stream->reopen, POLL_MS);
    stream->call = bus_client_call(stream->client, stream->method, NULL);
    call_watch(stream->call, pump, stream);
    stream->events->opened(stream->ctx, stream->call);
}

struct bus_stream *bus_stream_new(struct bus_client *client, enum method_id method,
                                  const struct bus_stream_events *events, void *ctx) {
    struct bus_stream *stream = mem_new(struct bus_stream);
    *stream = (struct bus_stream){ .client = client, .method = method, .events = events, .ctx = ctx };
    stream->reopen = timer_new(bus_client_loop(client), try_to_open, stream);
    timer_start(stream->reopen, 0);
    return stream;
}

void bus_stream_restart(struct bus_stream *stream) {
    if (!stream->call) return;
    stream->restarting = true;
    call_watch(stream->call, pump, stream);
}

void bus_stream_free(struct bus_stream *stream) {
    if (!stream) return;
    call_close(stream->call, NULL);
    timer_free(stream->reopen);
    free(stream);
}
