/* EventService. */
#include "common/base/clock.h"
#include "tools/sdk/c/calls/resume.h"
#include "tools/sdk/c/core/client.h"

/* A stream that lasted this long was sound, even if nothing happened. Its first message shows less: the scheduler sends
 * that before it has read anything. */
#define SOUND_STREAM_MS 1000

struct follower {
    struct bothy *client;
    Bothy__V1__EventServiceWatchRequest request; /* Owns its cursor, which moves with the stream. */
    bothy_event_fn *on_event;
    void *context;
    bool started; /* Some stream has given a message. */
    bool worked;  /* The last one moved the cursor, or lasted. */
};

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Event *from = message;
    *(struct bothy_event *)item = (struct bothy_event){
        .id = from->id,
        .type = from->type,
        .tenant = from->tenant,
        .project = from->project,
        .workspace = from->workspace,
        .workspace_id = from->workspace_id,
        .reason = from->reason,
        .message = from->message,
        .port = from->port,
        .time_us = result_time_us(from->time),
    };
}

static const struct result_type event_type = { sizeof(struct bothy_event), describe };

static int deliver(struct follower *follower, const Bothy__V1__EventServiceWatchResponse *response, struct err *err) {
    bool moved = !text_equal(response->cursor, follower->request.cursor);
    if (follower->started && !moved && !response->event) return 0;
    follower->started = true;
    follower->worked |= moved;
    free(follower->request.cursor);
    follower->request.cursor = mem_strdup(response->cursor);
    const struct bothy_event *event = response->event ? result_item(message_clone(response), &event_type) : NULL;
    int stop = follower->on_event(follower->context, event, response->cursor);
    bothy_free(event);
    return stop ? err_set(err, ERR_CANCELED, 0, "the program's callback cancelled the watch") : 0;
}

static int read_stream(struct follower *follower, struct err *err) {
    struct bothy *client = follower->client;
    follower->worked = false;
    if (client_begin(client, METHOD_EVENT_WATCH, &follower->request, err) < 0) return -1;
    call_finish(client_call(client));
    const Bothy__V1__EventServiceWatchResponse *response;
    uint64_t opened_ms = 0;
    int got;
    while ((got = client_receive(client, &response, err)) > 0) {
        opened_ms = opened_ms ?: clock_monotonic_ms();
        if (!follower->request.until_now) client_allow(client, WORK_UNBOUNDED);
        if (deliver(follower, response, err) < 0) return -1;
    }
    follower->worked |= opened_ms && clock_monotonic_ms() - opened_ms >= SOUND_STREAM_MS;
    if (got < 0 || follower->request.until_now) return got;
    return err_set(err, ERR_UNAVAILABLE, 0, "the cluster ended the stream of events; check that it is up");
}

static int follow(struct follower *follower, struct bothy_error *error) {
    struct bothy *client = follower->client;
    struct resume resume = { .patience_ms = client_timeout_ms(client) };
    struct err err;
    while (client_end(client, read_stream(follower, &err), &err, error) < 0) {
        /* A cluster that was never reached is more likely a wrong address than an outage. */
        unsigned pause_ms = follower->started ? resume_after(&resume, &err, follower->worked, clock_monotonic_ms()) : 0;
        if (!pause_ms) return -1;
        if (client_pause(client, pause_ms, &err) < 0) return error_publish(&err, error);
    }
    return 0;
}

int bothy_event_watch(struct bothy *client, const struct bothy_event_query *given, bothy_event_fn *on_event,
                      void *context, struct bothy_error *error) {
    struct bothy_event_query query;
    struct err err;
    if (options_read(&query, given, &err) < 0) return client_end(client, -1, &err, error);
    struct follower follower = { client, BOTHY__V1__EVENT_SERVICE_WATCH_REQUEST__INIT, on_event, context };
    follower.request.cursor = mem_strdup(query.cursor ?: "");
    follower.request.from_start = query.from_start;
    follower.request.until_now = query.until_now;
    follower.request.project = (char *)query.project;
    follower.request.workspace = (char *)query.workspace;
    int rc = follow(&follower, error);
    free(follower.request.cursor);
    return rc;
}
