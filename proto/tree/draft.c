#include "proto/tree/draft.h"

#include "common/base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

static int choose_temporary(struct draft *draft) {
    uint64_t number;
    if (getrandom(&number, sizeof number, 0) != sizeof number) return -1;
    (void)snprintf(draft->temporary, sizeof draft->temporary, ".bothy-%016" PRIx64, number);
    return 0;
}

int draft_open_file(struct draft *draft, int dir_fd, bool large) {
    *draft = (struct draft){ .dir_fd = dir_fd, .fd = -1 };
    /* Giving such a file a name later takes /proc. */
    if (large && access("/proc/self/fd", F_OK) == 0)
        draft->fd = openat(dir_fd, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (draft->fd < 0 && choose_temporary(draft) == 0)
        draft->fd = openat(dir_fd, draft->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return draft->fd < 0 ? -1 : 0;
}

int draft_open_link(struct draft *draft, int dir_fd, const char *target) {
    *draft = (struct draft){ .dir_fd = dir_fd, .fd = -1 };
    return choose_temporary(draft) < 0 ? -1 : symlinkat(target, dir_fd, draft->temporary);
}

int draft_open_in_place(struct draft *draft, int dir_fd, const char *name) {
    /* O_NONBLOCK only for the open, which would wait for ever on a pipe that nobody reads. */
    int fd = openat(dir_fd, name, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    *draft = (struct draft){ .dir_fd = dir_fd, .fd = fd, .in_place = true };
    return fd < 0 ? -1 : fcntl(fd, F_SETFL, O_APPEND);
}

static int unless_unsupported(int rc) { return rc < 0 && errno != EPERM && errno != EOPNOTSUPP ? -1 : 0; }

int draft_set_attributes(int fd, struct draft_attributes attributes) {
    const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, attributes.modify_time };
    return unless_unsupported(fchmod(fd, attributes.mode)) < 0 ? -1 : unless_unsupported(futimens(fd, times));
}

static int finish_file(struct draft *draft, struct draft_attributes attributes) {
    if (!*draft->temporary) {
        char self[32];
        (void)snprintf(self, sizeof self, "/proc/self/fd/%d", draft->fd);
        if (choose_temporary(draft) < 0) return -1;
        if (linkat(AT_FDCWD, self, draft->dir_fd, draft->temporary, AT_SYMLINK_FOLLOW) < 0) return -1;
    }
    /* Network file systems report a failed write only at the close. */
    return draft_set_attributes(draft->fd, attributes) < 0 ? -1 : close(take_fd(&draft->fd));
}

static int finish_link(struct draft *draft, struct draft_attributes attributes) {
    const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, attributes.modify_time };
    return unless_unsupported(utimensat(draft->dir_fd, draft->temporary, times, AT_SYMLINK_NOFOLLOW));
}

int draft_publish(struct draft *draft, const char *name, struct draft_attributes attributes) {
    if (draft->in_place) return close(take_fd(&draft->fd));
    if ((draft->fd >= 0 ? finish_file(draft, attributes) : finish_link(draft, attributes)) < 0) return -1;
    if (renameat(draft->dir_fd, draft->temporary, draft->dir_fd, name) < 0) return -1;
    *draft->temporary = '\0';
    return 0;
}

void draft_discard(struct draft *draft) {
    drop_fd(&draft->fd);
    if (*draft->temporary) (void)unlinkat(draft->dir_fd, draft->temporary, 0);
    *draft->temporary = '\0';
}
