/* Watcher: turns inotify's reports about a file, a directory or a tree into the events of Watch.
 * Owns: the inotify descriptor, and the path of each directory that it watches. Borrows: what its options point to. */
#pragma once

#include "bothy/v1/file.pb-c.h"
#include "common/base/err.h"
#include "nodelet/init/file/globs.h"

#define WATCH_DIRECTORIES_MAX 32768

#define FILE_EVENT(name) BOTHY__V1__FILE_EVENT_TYPE__FILE_EVENT_TYPE_##name

/* Its paths are the kernel's bytes beneath the root, whose own is "". */
struct watcher_event {
    Bothy__V1__FileEventType type;
    const char *path;
    const char *old_path; /* NULL but for MOVED. */
    bool directory;
};

struct watcher_options {
    const char *root;
    bool recursive;
    const struct globs *exclude;
    int (*emit)(void *ctx, const struct watcher_event *event, struct err *err);
    void *ctx;
};

struct watcher;

/* Every change after this has returned is reported. */
struct watcher *watcher_new(const struct watcher_options *options, struct err *err);
/* Readable when there is something to report. It may be another after each watcher_read. */
int watcher_fd(const struct watcher *watcher);
/* Emits what has happened. After the removal of the root it fails with ERR_FILE_NOT_FOUND. */
int watcher_read(struct watcher *watcher, struct err *err);
void drop_watcher(struct watcher **watcher); /* For scoped(). Accepts NULL. */
