#include "scheduler/builds/watch.h"

#include "scheduler/builds/blobs.h"
#include "scheduler/builds/jobs.h"

#include <inttypes.h>
#include <sys/param.h>

#define PART_BYTES (128 * KIB)

typedef Bothy__V1__BuildServiceWatchResponse Response;

struct watcher {
    struct scheduler *scheduler;
    struct call *call;
    char *key; /* The build's, a slash, and a number. */
    struct short_text id;
    bool no_logs, until_now;
    struct timer *timer;
    Build *sent;            /* As it was last sent. */
    uint32_t attempt;       /* Whose logs those below are. */
    uint64_t ending_number; /* The change number at which it was first seen to have ended. */
    struct progress {
        uint64_t sent_bytes;
        bool is_whole;
    } logs[BUILD_STEPS_MAX];
    /* Of the log that is coming from the store. */
    struct blob_reader *reader;
    size_t read_index;
    uint64_t read_bytes;
};

Bothy__V1__App *watch_show_app(const Bothy__V1__App *app, const CallHeader *caller) {
    if (!app) return NULL;
    Bothy__V1__App shown = *app;
    if (!(caller->scopes & SCOPE_EXEC)) shown.n_env = 0; /* It may hold secrets. */
    return message_clone(&shown);
}

Build *watch_show_build(const Build *build, const CallHeader *caller) {
    Build shown = *build;
    scoped(drop_message) Bothy__V1__App *app = shown.app = watch_show_app(build->app, caller);
    return message_clone(&shown);
}

static void watcher_free(struct watcher *watcher, const struct err *err) {
    map_remove(&watcher->scheduler->build_watchers, watcher->key);
    call_close(watcher->call, err);
    blob_reader_free(watcher->reader);
    timer_free(watcher->timer);
    message_free(watcher->sent);
    free(watcher->key);
    free(watcher);
}

static void send_build(struct watcher *watcher, const Build *build) {
    Response response = BOTHY__V1__BUILD_SERVICE_WATCH_RESPONSE__INIT;
    message_free(watcher->sent);
    watcher->sent = message_clone(build);
    scoped(drop_message) Build *shown = response.build = watch_show_build(build, call_header(watcher->call));
    call_send(watcher->call, &response);
}

/* Whatever of those bytes, which lie at that offset, has not been sent; or as much of it as one message takes. */
static bool send_part(struct watcher *watcher, size_t index, uint64_t offset, struct slice bytes) {
    uint64_t *sent_bytes = &watcher->logs[index].sent_bytes;
    if (offset + bytes.len <= *sent_bytes) return false;
    size_t skipped = *sent_bytes - offset;
    Response response = BOTHY__V1__BUILD_SERVICE_WATCH_RESPONSE__INIT;
    response.step_index = (uint32_t)index;
    response.offset_bytes = *sent_bytes;
    response.log = bytes_of_slice(slice_of(bytes.ptr + skipped, MIN(bytes.len - skipped, PART_BYTES)));
    call_send(watcher->call, &response);
    *sent_bytes += response.log.len;
    return true;
}

static void wake(void *ctx);

/* These return 1 when all that there is has been sent, 0 to wait, or -1. */

static int send_read(struct watcher *watcher, struct err *err) {
    struct slice bytes;
    enum call_event event = CALL_WAIT;
    while (call_has_room(watcher->call) && (event = blob_reader_next(watcher->reader, &bytes, err)) == CALL_MESSAGE) {
        send_part(watcher, watcher->read_index, watcher->read_bytes, bytes);
        watcher->read_bytes += bytes.len;
    }
    if (event != CALL_DONE) return event == CALL_FAILED ? -1 : 0;
    blob_reader_free(take_ptr(&watcher->reader));
    return watcher->logs[watcher->read_index].is_whole = true;
}

static int send_log(struct watcher *watcher, const StoredBuild *stored, size_t index, struct err *err) {
    const char *digest = stored->build->steps[index]->log_digest;
    const StoredBlob *blob = state_get(&watcher->scheduler->state, KIND_BLOB, state_key(stored->tenant, digest).text);
    if (!blob) {
        struct slice live = jobs_live_log(watcher->scheduler, stored, index);
        while (call_has_room(watcher->call) && send_part(watcher, index, 0, live)) continue;
        return call_has_room(watcher->call);
    }
    if (watcher->logs[index].is_whole || watcher->logs[index].sent_bytes >= blob->size_bytes) return 1;
    watcher->read_index = index;
    watcher->read_bytes = 0;
    if ((watcher->reader = blob_reader_new(watcher->scheduler, stored->tenant, digest, wake, watcher, err)))
        return send_read(watcher, err);
    timer_start(watcher->timer, err->retry_after_ms);
    return 0;
}

static int advance(struct watcher *watcher, struct err *err) {
    const struct state *state = &watcher->scheduler->state;
    const StoredBuild *stored = build_find(state, call_header(watcher->call), watcher->id.text, err);
    int rc = !stored ? -1 : watcher->reader ? send_read(watcher, err) : call_has_room(watcher->call);
    if (rc <= 0) return rc;
    const Build *build = stored->build;
    if (build->end_time && !watcher->ending_number) watcher->ending_number = state->change_number;
    if (watcher->ending_number > state->saved_number) {
        timer_start(watcher->timer, 50);
        return 0;
    }
    if (watcher->attempt != stored->attempt) memset(watcher->logs, 0, sizeof watcher->logs);
    watcher->attempt = stored->attempt;
    /* A step is known before its log, and its log comes before its end where that can be. */
    if (!watcher->sent || watcher->sent->n_steps < build->n_steps) send_build(watcher, build);
    for (size_t i = 0; i < MIN(build->n_steps, BUILD_STEPS_MAX) && !watcher->no_logs; i++)
        if ((rc = send_log(watcher, stored, i, err)) <= 0) return rc;
    bool is_over = build->end_time || watcher->until_now;
    if (is_over || !message_equal(build, watcher->sent)) send_build(watcher, build);
    return is_over;
}

static void wake(void *ctx) {
    struct watcher *watcher = ctx;
    struct err err;
    int rc = call_peer_closed(watcher->call) ? 1 : advance(watcher, &err);
    if (rc) watcher_free(watcher, rc < 0 ? &err : NULL);
}

void watch_handle(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__BuildServiceWatchRequest *request = message;
    struct err err;
    const StoredBuild *stored = build_find(&scheduler->state, call_header(call), request->build, &err);
    if (!stored) return call_close(call, &err);
    struct watcher *watcher = mem_new(struct watcher);
    *watcher = (struct watcher){
        .scheduler = scheduler,
        .call = call,
        .key = mem_printf("%s/%s/%" PRIu64, stored->tenant, stored->name, ++scheduler->waiter_serial),
        .no_logs = request->no_logs,
        .until_now = request->until_now,
        .timer = timer_new(scheduler->loop, wake, watcher),
    };
    text_copy(watcher->id.text, stored->name);
    map_put(&scheduler->build_watchers, watcher->key, watcher);
    call_watch(call, wake, watcher);
}

void watch_wake(struct scheduler *scheduler, const char *build_key) {
    struct key prefix = state_key(build_key, "");
    MAP_FOREACH_PREFIX(entry, &scheduler->build_watchers, prefix.text)
        call_watch(((struct watcher *)entry->value)->call, wake, entry->value);
}

void watch_free_all(struct scheduler *scheduler) {
    MAP_FOREACH(entry, &scheduler->build_watchers) watcher_free(entry->value, NULL);
}
