/* Watch. */
#include "common/base/text.h"
#include "nodelet/init/file/handlers.h"
#include "nodelet/init/file/place.h"
#include "nodelet/init/file/watcher.h"
#include "proto/tree/path.h"

/* After a change, so that the kernel can fold a run of writes to one file into one report. */
#define GATHER_MS 10

typedef Bothy__V1__FileServiceWatchResponse WatchResponse;

struct watch {
    struct file_job *job;
    const char *root;
};

static char *api_path(const struct watch *watch, const char *beneath) {
    scoped(drop_mem) char *path = tree_path_join(watch->root, beneath);
    return text_from_os(path);
}

static int emit(void *ctx, const struct watcher_event *change, struct err *err) {
    const struct watch *watch = ctx;
    scoped(drop_mem) char *path = api_path(watch, change->path);
    scoped(drop_mem) char *old_path = change->old_path ? api_path(watch, change->old_path) : mem_strdup("");
    Bothy__V1__FileEvent event = BOTHY__V1__FILE_EVENT__INIT;
    event.type = change->type;
    event.path = path;
    event.old_path = old_path;
    event.directory = change->directory;
    WatchResponse response = BOTHY__V1__FILE_SERVICE_WATCH_RESPONSE__INIT;
    response.events = (Bothy__V1__FileEvent *[]){ &event };
    response.n_events = 1;
    return file_job_batch(watch->job, &response, err);
}

static void wait_for_changes(const struct file_job *job, const struct watcher *watcher) {
    struct pollfd waits[] = { { .fd = job->peer->port.fd, .events = POLLRDHUP },
                              { .fd = watcher_fd(watcher), .events = POLLIN } };
    if (poll(waits, COUNT_OF(waits), 0) > 0) return;
    (void)poll(waits, COUNT_OF(waits), -1);
    (void)poll(waits, 1, GATHER_MS);
}

int file_watch(struct file_job *job, const void *message, struct err *err) {
    const Bothy__V1__FileServiceWatchRequest *request = message;
    scoped(drop_mem) char *root = place_resolve(request->path, NULL, err);
    if (!root) return -1;
    scoped(globs_free) struct globs exclude = globs_parse(request->exclude, request->n_exclude, false);
    struct watch watch = { job, root };
    scoped(drop_watcher) struct watcher *watcher =
        watcher_new(&(struct watcher_options){ root, request->recursive, &exclude, emit, &watch }, err);
    const WatchResponse nothing = BOTHY__V1__FILE_SERVICE_WATCH_RESPONSE__INIT;
    if (!watcher || file_job_send(job, &nothing, err) < 0) return -1;
    for (;;) {
        wait_for_changes(job, watcher);
        if (file_job_check(job, err) < 0) return -1;
        int rc = watcher_read(watcher, err);
        if ((job->batch.len > 0 && file_job_send(job, &nothing, err) < 0) || rc < 0) return -1;
    }
}
