#include "scheduler/events.h"

#include "proto/wire/caller.h"
#include "scheduler/saving/saver.h"

#include <inttypes.h>
#include <stdio.h>

#define KEPT_FOR_TENANT 10000
#define KEPT_FOR_OPERATOR 100000
#define READ_COUNT 256
#define CURSOR_CHARS 20
#define CURSOR_START "00000000000000000000"

typedef Bothy__V1__EventServiceWatchResponse WatchResponse;

struct watcher {
    struct scheduler *scheduler;
    struct call *call;
    const Bothy__V1__EventServiceWatchRequest *request; /* The call's only message, so it lasts. */
    struct key key;                                     /* "tenant/serial" */
    struct short_text cursor;
    bool reading, behind;
};

struct key events_key(const char *tenant) {
    struct key key;
    (void)snprintf(key.text, sizeof key.text, "scheduler:events:%s", tenant);
    return key;
}

long long events_kept(const char *tenant) { return tenant[0] ? KEPT_FOR_TENANT : KEPT_FOR_OPERATOR; }

static void watcher_free(struct watcher *watcher, const struct err *err) {
    map_remove(&watcher->scheduler->event_watchers, watcher->key.text);
    call_close(watcher->call, err);
    free(watcher);
}

static void send_event(struct watcher *watcher, Event *event) {
    WatchResponse response = BOTHY__V1__EVENT_SERVICE_WATCH_RESPONSE__INIT;
    response.event = event;
    response.cursor = watcher->cursor.text;
    call_send(watcher->call, &response);
}

static bool is_wanted(const struct watcher *watcher, const Event *event) {
    const char *project = watcher->request->project, *workspace = watcher->request->workspace;
    return caller_reaches(call_header(watcher->call), event->tenant, event->project, event->workspace_id) &&
           (!project[0] || text_equal(project, event->project)) &&
           (!workspace[0] || text_equal(workspace, event->workspace) || text_equal(workspace, event->workspace_id));
}

Event *events_unpack(const redisReply *member, struct err *err) {
    struct slice packed = redis_bytes(member), id;
    (void)slice_take(&packed, CURSOR_CHARS, &id);
    return message_unpack(&bothy__v1__event__descriptor, packed, err);
}

static int send_members(struct watcher *watcher, const redisReply *members, struct err *err) {
    bool cursor_sent = true;
    for (size_t i = 0; i < members->elements; i++) {
        scoped(drop_message) Event *event = events_unpack(members->element[i], err);
        if (!event) return -1;
        text_copy(watcher->cursor.text, event->id);
        if ((cursor_sent = is_wanted(watcher, event))) send_event(watcher, event);
    }
    if (!cursor_sent) send_event(watcher, NULL); /* Or a filtered stream's cursor would expire. */
    return 0;
}

static void pump(void *ctx);

static void on_read(void *ctx, const redisReply *reply, const struct err *failure) {
    struct watcher *watcher = ctx;
    watcher->reading = false;
    if (failure) return watcher_free(watcher, failure);
    const char *tenant = call_header(watcher->call)->tenant;
    bool from_oldest = watcher->request->from_start && text_equal(watcher->cursor.text, CURSOR_START);
    struct err err = { ERR_CURSOR_EXPIRED, "the events after this cursor are no longer all kept; list the workspaces "
                                           "afresh, then watch with no cursor" };
    if (!from_oldest && reply->element[0]->integer >= events_kept(tenant) && reply->element[1]->integer == 0)
        return watcher_free(watcher, &err);
    if (send_members(watcher, reply->element[2], &err) < 0) return watcher_free(watcher, &err);
    if (reply->element[2]->elements == READ_COUNT)
        watcher->behind = true;
    else if (watcher->request->until_now)
        return watcher_free(watcher, NULL);
    call_watch(watcher->call, pump, watcher);
}

static void pump(void *ctx) {
    struct watcher *watcher = ctx;
    if (watcher->reading) return;
    if (call_peer_closed(watcher->call)) return watcher_free(watcher, NULL);
    if (!watcher->behind || !call_has_room(watcher->call)) return;
    watcher->reading = true;
    watcher->behind = false;
    struct redis *redis = saver_redis(watcher->scheduler->saver);
    struct key set = events_key(call_header(watcher->call)->tenant);
    /* An Event's first byte sorts before "~", so this lies between the cursor's event and the next. */
    scoped(drop_mem) char *bound = mem_printf("(%s~", watcher->cursor.text);
    scoped(drop_mem) char *count = mem_printf("%d", READ_COUNT);
    redis_call(redis, NULL, NULL, "MULTI");
    redis_call(redis, NULL, NULL, "ZCARD", set.text);
    redis_call(redis, NULL, NULL, "ZLEXCOUNT", set.text, "-", bound);
    redis_call(redis, NULL, NULL, "ZRANGEBYLEX", set.text, bound, "+", "LIMIT", "0", count);
    redis_call(redis, on_read, watcher, "EXEC");
}

static void wake_watchers(struct scheduler *scheduler, const char *tenant) {
    struct key prefix = state_key(tenant, "");
    MAP_FOREACH_PREFIX(entry, &scheduler->event_watchers, prefix.text) {
        struct watcher *watcher = entry->value;
        watcher->behind = true;
        call_watch(watcher->call, pump, watcher);
    }
}

void events_saved(struct scheduler *scheduler, const Transaction *step) {
    if (step->n_events) wake_watchers(scheduler, "");
    for (size_t i = 0; i < step->n_events; i++) wake_watchers(scheduler, step->events[i]->tenant);
}

void events_watch(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__EventServiceWatchRequest *request = message;
    struct short_text cursor =
        request->from_start ? (struct short_text){ CURSOR_START } : state_event_id(&scheduler->state);
    if (request->cursor[0]) {
        if (strlen(request->cursor) != CURSOR_CHARS || request->cursor[strspn(request->cursor, "0123456789abcdef")])
            return call_refuse(call, ERR_INVALID_ARGUMENT, "that is no cursor; give one from this stream's messages");
        text_copy(cursor.text, request->cursor);
    }
    struct watcher *watcher = mem_new(struct watcher);
    *watcher =
        (struct watcher){ .scheduler = scheduler, .call = call, .request = request, .cursor = cursor, .behind = true };
    scoped(drop_mem) char *serial = mem_printf("%" PRIu64, ++scheduler->waiter_serial);
    watcher->key = state_key(call_header(call)->tenant, serial);
    map_put(&scheduler->event_watchers, watcher->key.text, watcher);
    send_event(watcher, NULL);
    call_watch(call, pump, watcher);
}

void events_free(struct scheduler *scheduler) {
    MAP_FOREACH(entry, &scheduler->event_watchers) watcher_free(entry->value, NULL);
}
