/* BuildService/Watch. Each call sends the logs from their start, so after a break what has been had is skipped. */
#include "proto/wire/job.h"
#include "tools/sdk/c/calls/build.h"
#include "tools/sdk/c/calls/persist.h"

#include <sys/param.h>

typedef Bothy__V1__BuildServiceWatchResponse Response;

struct watcher {
    struct bothy *client;
    Bothy__V1__BuildServiceWatchRequest *request;
    bothy_build_news_fn *on_news;
    void *context;
    struct attempt attempt;
    Response *last; /* That had the build. */
    uint64_t had_bytes[BUILD_STEPS_MAX];
    bool is_in_this_call[BUILD_STEPS_MAX];
};

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Response *from = message;
    *(struct bothy_build_news *)item =
        (struct bothy_build_news){ result_member(pool, from->build, &build_type), from->step_index,
                                   from->log.len ? (void *)from->log.data : "", from->log.len, from->offset_bytes };
}

static const struct result_type news_type = { sizeof(struct bothy_build_news), describe };

static void skip_repeated(struct watcher *watcher, Response *part) {
    if (part->step_index >= BUILD_STEPS_MAX) return;
    uint64_t *had_bytes = &watcher->had_bytes[part->step_index];
    if (part->offset_bytes == 0 && watcher->is_in_this_call[part->step_index]) *had_bytes = 0;
    watcher->is_in_this_call[part->step_index] = true;
    size_t repeated = MIN(part->log.len, *had_bytes - MIN(*had_bytes, part->offset_bytes));
    if (repeated) part->log = (ProtobufCBinaryData){ part->log.len - repeated, part->log.data + repeated };
    part->offset_bytes += repeated;
    *had_bytes = MAX(*had_bytes, part->offset_bytes + part->log.len);
}

static int deliver(void *ctx, const void *message, struct err *err) {
    struct watcher *watcher = ctx;
    Response part = *(const Response *)message;
    if (!watcher->request->until_now) client_allow(watcher->client, WORK_UNBOUNDED);
    if (part.build) {
        message_free(watcher->last);
        watcher->last = message_clone(&part);
    } else {
        skip_repeated(watcher, &part);
    }
    attempt_note(&watcher->attempt, part.log.len > 0);
    if (!watcher->on_news || (!part.build && !part.log.len)) return 0;
    const struct bothy_build_news *news = result_part(&part, &news_type);
    return result_handed(news, watcher->on_news(watcher->context, news), err);
}

static int watch_once(void *ctx, struct err *err) {
    struct watcher *watcher = ctx;
    memset(watcher->is_in_this_call, 0, sizeof watcher->is_in_this_call);
    if (client_begin(watcher->client, METHOD_BUILD_WATCH, watcher->request, err) < 0 ||
        client_each(watcher->client, deliver, watcher, err) < 0)
        return -1;
    if (watcher->last && (watcher->request->until_now || watcher->last->build->end_time)) return 0;
    return err_set(err, ERR_UNAVAILABLE, 0, "the stream ended before the build did; watch it again");
}

const struct bothy_build *bothy_build_watch(struct bothy *client, const char *build,
                                            const struct bothy_build_watch_options *given, bothy_build_news_fn *on_news,
                                            void *context, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    struct bothy_build_watch_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    struct watcher watcher = { client, request_of(&pool, METHOD_BUILD_WATCH, build), on_news, context };
    watcher.request->no_logs = options.no_logs || !on_news;
    watcher.request->until_now = options.until_now;
    if (persist(client, &watcher.attempt, watch_once, &watcher, error) == 0)
        return result_item(watcher.last, &build_type);
    message_free(watcher.last);
    return NULL;
}
