/* FileService/Watch. */
#include "tools/sdk/c/calls/request.h"

struct watcher {
    struct bothy *client;
    bothy_file_event_fn *on_event;
    void *context;
    bool in_place;
};

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__FileEvent *from = message;
    *(struct bothy_file_event *)item = (struct bothy_file_event){
        .type = result_word(pool, &bothy__v1__file_event_type__descriptor, (int)from->type),
        .path = result_os_text(pool, from->path),
        .old_path = result_os_text(pool, from->old_path),
        .directory = from->directory,
    };
}

static const struct result_type event_type = { sizeof(struct bothy_file_event), describe };

static int deliver(void *ctx, const void *message, struct err *err) {
    struct watcher *watcher = ctx;
    const Bothy__V1__FileServiceWatchResponse *response = message;
    if (!watcher->in_place) {
        watcher->in_place = true;
        client_allow(watcher->client, WORK_UNBOUNDED);
        if (result_handed(NULL, watcher->on_event(watcher->context, NULL), err) < 0) return -1;
    }
    for (size_t i = 0; i < response->n_events; i++) {
        const struct bothy_file_event *event = result_part(response->events[i], &event_type);
        if (result_handed(event, watcher->on_event(watcher->context, event), err) < 0) return -1;
    }
    return 0;
}

int bothy_file_watch(struct bothy *client, const char *workspace, const char *path,
                     const struct bothy_watch_options *given, bothy_file_event_fn *on_event, void *context,
                     struct bothy_error *error) {
    struct bothy_watch_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_end(client, -1, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__FileServiceWatchRequest request = BOTHY__V1__FILE_SERVICE_WATCH_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.path = request_text(&pool, path);
    request.user = request_text(&pool, options.user);
    request.recursive = options.recursive;
    request_set_strings(&pool, &request, "exclude", options.exclude);
    return client_stream(client, METHOD_FILE_WATCH, &request, deliver, &(struct watcher){ client, on_event, context },
                         error);
}
