/* EventService. */
#include "common/base/text.h"
#include "tools/sdk/c/calls/persist.h"

struct follower {
    struct bothy *client;
    Bothy__V1__EventServiceWatchRequest request; /* Owns its cursor, which moves with the stream. */
    bothy_event_fn *on_event;
    void *context;
    struct attempt attempt;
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
        .route = from->route,
        .volume = from->volume,
        .budget = from->budget,
        .node = from->node,
        .image = from->image,
        .build = from->build,
        .release = from->release,
        .task = from->task,
        .environment = from->environment,
        .time_us = result_time_us(from->time),
    };
}

static const struct result_type event_type = { sizeof(struct bothy_event), describe };

static int deliver(void *ctx, const void *message, struct err *err) {
    struct follower *follower = ctx;
    const Bothy__V1__EventServiceWatchResponse *response = message;
    bool first = !follower->attempt.resumable, moved = !text_equal(response->cursor, follower->request.cursor);
    attempt_note(&follower->attempt, moved);
    if (!follower->request.until_now) client_allow(follower->client, WORK_UNBOUNDED);
    if (!first && !moved && !response->event) return 0;
    free(follower->request.cursor);
    follower->request.cursor = mem_strdup(response->cursor);
    const struct bothy_event *event = response->event ? result_item(message_clone(response), &event_type) : NULL;
    return result_handed(event, follower->on_event(follower->context, event, response->cursor), err);
}

static int read_stream(void *ctx, struct err *err) {
    struct follower *follower = ctx;
    if (client_begin(follower->client, METHOD_EVENT_WATCH, &follower->request, err) < 0 ||
        client_each(follower->client, deliver, follower, err) < 0)
        return -1;
    if (follower->request.until_now) return 0;
    return err_set(err, ERR_UNAVAILABLE, 0, "the cluster ended the stream of events; check that it is up");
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
    int rc = persist(client, &follower.attempt, read_stream, &follower, error);
    free(follower.request.cursor);
    return rc;
}
