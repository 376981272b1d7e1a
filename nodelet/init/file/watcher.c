#include "nodelet/init/file/watcher.h"

#include "common/base/map.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "nodelet/init/file/place.h"
#include "proto/tree/draft.h"
#include "proto/tree/path.h"
#include "proto/tree/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/inotify.h>

/* Without IN_EXCL_UNLINK, writes to a file that has been removed would be reported under its old name. */
#define MASK \
    (IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR | \
     IN_EXCL_UNLINK)
#define READ_BYTES (32 * KIB)
#define REPORT_BYTES_MAX (sizeof(struct inotify_event) + NAME_MAX + 1)
/* The kernel reports a rename in two halves, and one that leaves what we watch has no second. */
#define SECOND_HALF_WAIT_MS 20

struct watcher {
    struct watcher_options options;
    char *directory; /* The root, or the directory that holds it if it is a file. */
    char *only_name; /* Of such a file, whose name is watched so that replacing it does not end the watch. */
    int fd, root_number, parent_number;
    struct map directories; /* From a watch's number, to its path beneath `directory`. */
    size_t len;
    _Alignas(struct inotify_event) uint8_t reports[2 * READ_BYTES];
};

static struct short_text key_of(int number) {
    struct short_text key;
    (void)snprintf(key.text, sizeof key.text, "%d", number);
    return key;
}

static bool is_hidden(const struct watcher *watcher, const char *path, bool directory) {
    if (watcher->only_name) return !text_equal(path, watcher->only_name);
    return draft_name_kind(tree_path_name(path)) || globs_match(watcher->options.exclude, path, directory);
}

static int emit(const struct watcher *watcher, struct watcher_event event, struct err *err) {
    if (watcher->only_name) event.path = "";
    return watcher->options.emit(watcher->options.ctx, &event, err);
}

static int too_many(const struct watcher *watcher, struct err *err) {
    return err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                   "cannot watch more than %zu directories in %.200s; `exclude` some, such as node_modules",
                   watcher->directories.count, watcher->directory);
}

/* 1 if the open directory is watched from now on, 0 if it was already, or -1. */
static int watch_directory(struct watcher *watcher, int fd, const char *path, struct err *err) {
    char self[32];
    (void)snprintf(self, sizeof self, "/proc/self/fd/%d", fd);
    int number = inotify_add_watch(watcher->fd, self, MASK);
    if (number < 0)
        return errno == ENOSPC ? too_many(watcher, err) : tree_path_fail(err, errno, "watch", watcher->directory);
    if (map_get(&watcher->directories, key_of(number).text)) return 0;
    if (watcher->directories.count == WATCH_DIRECTORIES_MAX) return too_many(watcher, err);
    (void)map_put(&watcher->directories, key_of(number).text, mem_strdup(path));
    if (!*path) watcher->root_number = number;
    return 1;
}

/* Watches the directory `top` and, if the watch is recursive, those beneath it. Each is watched before it is listed, so
 * nothing is missed. With `announce`, what is found in one that was not watched is reported as created. */
static int cover(struct watcher *watcher, const char *top, bool announce, struct err *err) {
    scoped(drop_mem) char *start = tree_path_join(watcher->directory, top);
    scoped(drop_walk) struct tree_walk *walk = tree_walk_new(AT_FDCWD, start, !*top);
    bool is_new[TREE_DEPTH_MAX + 1];
    int rc;
    for (struct tree_step step; (rc = tree_walk_next(walk, &step, err)) > 0;) {
        scoped(drop_mem) char *path = tree_path_join(top, step.beneath);
        bool directory = S_ISDIR(step.type);
        if (step.leaving || (step.depth > 0 && is_hidden(watcher, path, directory))) continue;
        if (step.depth > 0 && announce && is_new[step.depth - 1] &&
            emit(watcher, (struct watcher_event){ FILE_EVENT(CREATED), path, NULL, directory }, err) < 0)
            return -1;
        if (*path && (!directory || place_is_the_kernels(step.dir_fd, step.name))) continue;
        int fd = tree_walk_enter(walk);
        if (fd < 0 && *path && (errno == EACCES || errno == ENOENT || errno == ENOTDIR || errno == ELOOP)) continue;
        if (fd < 0) return tree_walk_fail(walk, errno, "watch", err);
        if ((rc = watch_directory(watcher, fd, path, err)) < 0) return -1;
        is_new[step.depth] = rc > 0;
        if (!watcher->options.recursive) return 0;
    }
    /* A new directory may have gone again. The reports of that are still to come. */
    bool gone = rc < 0 && *top &&
                (err->reason == ERR_FILE_NOT_FOUND || err->reason == ERR_NOT_A_DIRECTORY ||
                 err->reason == ERR_FILE_ACCESS_DENIED);
    return gone ? 0 : rc;
}

static bool is_watched(const struct watcher *watcher, const char *path) {
    scoped(drop_mem) char *whole = tree_path_join(watcher->directory, path);
    int number = inotify_add_watch(watcher->fd, whole, MASK | IN_DONT_FOLLOW | IN_MASK_CREATE);
    if (number < 0) return errno == EEXIST;
    (void)inotify_rm_watch(watcher->fd, number);
    return false;
}

/* The directories at and beneath `from` are now at `to`, or out of sight if that is NULL. */
static void follow_move(struct watcher *watcher, const char *from, const char *to) {
    MAP_FOREACH(entry, &watcher->directories) {
        const char *rest = tree_path_beneath(from, entry->value);
        if (!rest) continue;
        scoped(drop_mem) char *old = entry->value;
        if (to) {
            entry->value = tree_path_join(to, rest);
            continue;
        }
        int number = (int)strtol(entry->key, NULL, 10);
        (void)inotify_rm_watch(watcher->fd, number);
        (void)map_remove(&watcher->directories, key_of(number).text);
    }
}

/* A directory hears of its own removal only once no process is in it. Its parent, if we may read that, hears at once.
 */
static void watch_parent(struct watcher *watcher) {
    scoped(drop_mem) char *parent = place_parent(watcher->directory);
    watcher->parent_number = inotify_add_watch(watcher->fd, parent, IN_DELETE | IN_MOVE | IN_MASK_CREATE);
}

static int start(struct watcher *watcher, struct err *err) {
    drop_fd(&watcher->fd);
    map_clear(&watcher->directories, free);
    watcher->len = 0;
    if ((watcher->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0)
        return err_set(
            err, ERR_RESOURCE_EXHAUSTED, 0,
            "cannot watch %.200s: the user has as many inotify instances as the kernel allows; end some watches",
            watcher->options.root);
    if (cover(watcher, "", false, err) < 0) return -1;
    watch_parent(watcher);
    return 0;
}

static struct inotify_event *report_at(struct watcher *watcher, size_t at) {
    void *report = watcher->reports + at; /* The kernel pads each to the alignment of the next. */
    return report;
}

static size_t after(struct watcher *watcher, size_t at) {
    return at + sizeof(struct inotify_event) + report_at(watcher, at)->len;
}

static bool read_more(struct watcher *watcher, size_t bytes_max) {
    size_t room = sizeof watcher->reports - watcher->len;
    ssize_t n = read(watcher->fd, watcher->reports + watcher->len, room < bytes_max ? room : bytes_max);
    if (n > 0) watcher->len += (size_t)n;
    return n > 0;
}

/* Another process's changes can come between the halves, but few: so it is awaited only near the end of what we have.
 */
static struct inotify_event *find_second_half(struct watcher *watcher, size_t first_at) {
    uint32_t cookie = report_at(watcher, first_at)->cookie;
    for (size_t at = after(watcher, first_at), tries = 0;; at = after(watcher, at)) {
        if (at == watcher->len) {
            if (tries++ || at - first_at > 4 * REPORT_BYTES_MAX) return NULL;
            (void)poll(&(struct pollfd){ .fd = watcher->fd, .events = POLLIN }, 1, SECOND_HALF_WAIT_MS);
            if (!read_more(watcher, 4 * REPORT_BYTES_MAX)) return NULL;
        }
        struct inotify_event *report = report_at(watcher, at);
        if ((report->mask & IN_MOVED_TO) && report->cookie == cookie) return report;
    }
}

/* NULL if it is about a directory that we watch no more, or about something hidden. The caller frees it. */
static char *visible_path(const struct watcher *watcher, const struct inotify_event *report) {
    const char *directory = map_get(&watcher->directories, key_of(report->wd).text);
    scoped(drop_mem) char *path = directory ? tree_path_join(directory, report->name) : NULL;
    return path && !is_hidden(watcher, path, report->mask & IN_ISDIR) ? take_ptr(&path) : NULL;
}

static int emit_and_cover(struct watcher *watcher, struct watcher_event event, struct err *err) {
    if (emit(watcher, event, err) < 0) return -1;
    return event.directory && watcher->options.recursive ? cover(watcher, event.path, true, err) : 0;
}

static int on_move(struct watcher *watcher, size_t at, struct err *err) {
    const struct inotify_event *first = report_at(watcher, at);
    struct inotify_event *second = find_second_half(watcher, at);
    bool directory = first->mask & IN_ISDIR;
    scoped(drop_mem) char *from = visible_path(watcher, first), *to = second ? visible_path(watcher, second) : NULL;
    if (second) second->mask = 0;
    if (from && directory) follow_move(watcher, from, to);
    if (!to) return from ? emit(watcher, (struct watcher_event){ FILE_EVENT(REMOVED), from, NULL, directory }, err) : 0;
    bool rewritten = !directory && draft_name_kind(first->name) == DRAFT_NAME_REPLACING;
    Bothy__V1__FileEventType type = from ? FILE_EVENT(MOVED) : rewritten ? FILE_EVENT(MODIFIED) : FILE_EVENT(CREATED);
    return emit_and_cover(watcher, (struct watcher_event){ type, to, from, directory }, err);
}

static int on_root_gone(const struct watcher *watcher, struct err *err) {
    if (!watcher->only_name && emit(watcher, (struct watcher_event){ FILE_EVENT(REMOVED), "", NULL, true }, err) < 0)
        return -1;
    return err_set(err, ERR_FILE_NOT_FOUND, 0, "the watch is over, because %.300s was removed or moved away",
                   watcher->directory);
}

/* The kernel gives a file that has no name, such as a large draft, a made-up one of this form. */
static bool is_nameless(const struct watcher *watcher, const char *path) {
    const char *number = text_after(tree_path_name(path), "#");
    if (!number || number[strspn(number, "0123456789")]) return false;
    scoped(drop_mem) char *whole = tree_path_join(watcher->directory, path);
    return faccessat(AT_FDCWD, whole, F_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) < 0;
}

/* Of any other directory, the watch on its parent says the same. */
static int on_own_report(struct watcher *watcher, const struct inotify_event *report, struct err *err) {
    if (report->mask & IN_IGNORED) free(map_remove(&watcher->directories, key_of(report->wd).text));
    if (report->wd != watcher->root_number) return 0;
    struct watcher_event event = { FILE_EVENT(ATTRIBUTES_CHANGED), "", NULL, true };
    if (report->mask & IN_ATTRIB) return watcher->only_name ? 0 : emit(watcher, event, err);
    return report->mask & (IN_DELETE_SELF | IN_MOVE_SELF | IN_IGNORED) ? on_root_gone(watcher, err) : 0;
}

static int on_report(struct watcher *watcher, size_t at, struct err *err) {
    const struct inotify_event *report = report_at(watcher, at);
    if (report->wd == watcher->parent_number)
        return report->len && text_equal(report->name, tree_path_name(watcher->directory)) ? on_root_gone(watcher, err)
                                                                                           : 0;
    if (report->len == 0) return on_own_report(watcher, report, err);
    if (report->mask & IN_MOVED_FROM) return on_move(watcher, at, err);
    scoped(drop_mem) char *path = report->mask ? visible_path(watcher, report) : NULL;
    if (!path || ((report->mask & (IN_MODIFY | IN_ATTRIB)) && is_nameless(watcher, path))) return 0;
    struct watcher_event event = { .path = path, .directory = report->mask & IN_ISDIR };
    event.type = report->mask & (IN_CREATE | IN_MOVED_TO) ? FILE_EVENT(CREATED)
                 : report->mask & IN_DELETE               ? FILE_EVENT(REMOVED)
                 : report->mask & IN_MODIFY               ? FILE_EVENT(MODIFIED)
                                                          : FILE_EVENT(ATTRIBUTES_CHANGED);
    /* A new mode may let us into a directory. To tell costs a walk, so only one that is not watched gets it. */
    bool may_be_new = event.type == FILE_EVENT(CREATED) ||
                      (event.type == FILE_EVENT(ATTRIBUTES_CHANGED) && event.directory && !is_watched(watcher, path));
    return may_be_new ? emit_and_cover(watcher, event, err) : emit(watcher, event, err);
}

int watcher_read(struct watcher *watcher, struct err *err) {
    watcher->len = 0;
    (void)read_more(watcher, READ_BYTES);
    for (size_t at = 0; at < watcher->len; at = after(watcher, at)) {
        /* We have missed directories too. The caller lists the files again, so it is told once we see them all. */
        if (report_at(watcher, at)->mask & IN_Q_OVERFLOW) {
            struct watcher_event event = { FILE_EVENT(OVERFLOWED), "", NULL, !watcher->only_name };
            return start(watcher, err) < 0 ? -1 : emit(watcher, event, err);
        }
        if (on_report(watcher, at, err) < 0) return -1;
    }
    return 0;
}

struct watcher *watcher_new(const struct watcher_options *options, struct err *err) {
    struct stat status;
    scoped(drop_mem) char *real = realpath(options->root, NULL);
    if (!real || stat(real, &status) < 0) {
        tree_path_fail(err, errno, "watch", options->root);
        return NULL;
    }
    scoped(drop_watcher) struct watcher *watcher = mem_new(struct watcher);
    watcher->options = *options;
    watcher->fd = -1;
    watcher->options.recursive &= S_ISDIR(status.st_mode);
    watcher->directory = S_ISDIR(status.st_mode) ? mem_strdup(real) : place_parent(real);
    watcher->only_name = S_ISDIR(status.st_mode) ? NULL : mem_strdup(tree_path_name(real));
    return start(watcher, err) < 0 ? NULL : take_ptr(&watcher);
}

int watcher_fd(const struct watcher *watcher) { return watcher->fd; }

void drop_watcher(struct watcher **watcher) {
    if (!*watcher) return;
    drop_fd(&(*watcher)->fd);
    map_clear(&(*watcher)->directories, free);
    free((*watcher)->directory);
    free((*watcher)->only_name);
    free(take_ptr(watcher));
}
