#include "proto/tree/draft.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#define PREFIX ".bothy-"
#define DIGITS 16
#define REPLACING_SUFFIX "~"

struct draft draft_for(int dir_fd, const char *name) {
    struct stat status;
    bool taken = fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    return (struct draft){ .dir_fd = dir_fd, .fd = -1, .replaces = taken };
}

int draft_reserve(struct draft *draft) {
    uint64_t number;
    if (getrandom(&number, sizeof number, 0) != sizeof number) return -1;
    (void)snprintf(draft->temporary, sizeof draft->temporary, PREFIX "%0*" PRIx64 "%s", DIGITS, number,
                   draft->replaces ? REPLACING_SUFFIX : "");
    return 0;
}

enum draft_name draft_name_kind(const char *name) {
    const char *digits = text_after(name, PREFIX);
    if (!digits || strspn(digits, "0123456789abcdef") != DIGITS) return DRAFT_NAME_NONE;
    if (!digits[DIGITS]) return DRAFT_NAME_NEW;
    return text_equal(digits + DIGITS, REPLACING_SUFFIX) ? DRAFT_NAME_REPLACING : DRAFT_NAME_NONE;
}

int draft_open_file(struct draft *draft, bool large) {
    /* Giving such a file a name later takes /proc. */
    if (large && access("/proc/self/fd", F_OK) == 0)
        draft->fd = openat(draft->dir_fd, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (draft->fd < 0 && draft_reserve(draft) == 0)
        draft->fd = openat(draft->dir_fd, draft->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return draft->fd < 0 ? -1 : 0;
}

int draft_open_link(struct draft *draft, const char *target) {
    return draft_reserve(draft) < 0 ? -1 : symlinkat(target, draft->dir_fd, draft->temporary);
}

int draft_open_hard_link(struct draft *draft, int from_dir_fd, const char *from_name) {
    if (draft_reserve(draft) < 0 || linkat(from_dir_fd, from_name, draft->dir_fd, draft->temporary, 0) < 0) return -1;
    draft->hard_link = true;
    return 0;
}

int draft_open_in_place(struct draft *draft, const char *name) {
    /* O_NONBLOCK only for the open, which would wait for ever on a pipe that nobody reads. */
    draft->fd = openat(draft->dir_fd, name, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    draft->in_place = true;
    draft->replaces = false;
    return draft->fd < 0 ? -1 : fcntl(draft->fd, F_SETFL, O_APPEND);
}

static int unless_unsupported(int rc) { return rc < 0 && errno != EPERM && errno != EOPNOTSUPP ? -1 : 0; }

int draft_set_attributes(int fd, struct draft_attributes attributes) {
    const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, attributes.modify_time };
    return unless_unsupported(fchmod(fd, attributes.mode)) < 0 ? -1 : unless_unsupported(futimens(fd, times));
}

mode_t draft_inherit_owner(int fd, const struct stat *original) {
    if (fchown(fd, original->st_uid, original->st_gid) == 0) return original->st_mode & ALLPERMS;
    bool group_kept = fchown(fd, (uid_t)-1, original->st_gid) == 0;
    return original->st_mode & ALLPERMS & ~(mode_t)(S_ISUID | (group_kept ? 0 : S_ISGID));
}

static int finish_file(struct draft *draft, struct draft_attributes attributes, bool sync) {
    if (!*draft->temporary) {
        char self[32];
        (void)snprintf(self, sizeof self, "/proc/self/fd/%d", draft->fd);
        if (draft_reserve(draft) < 0) return -1;
        if (linkat(AT_FDCWD, self, draft->dir_fd, draft->temporary, AT_SYMLINK_FOLLOW) < 0) return -1;
    }
    if (draft_set_attributes(draft->fd, attributes) < 0 || (sync && fsync(draft->fd) < 0)) return -1;
    /* Network file systems report a failed write only at the close. */
    return close(take_fd(&draft->fd));
}

int draft_finish(struct draft *draft, struct draft_attributes attributes, bool sync) {
    if (draft->hard_link) return 0;
    if (draft->in_place) return close(take_fd(&draft->fd));
    if (draft->fd >= 0) return finish_file(draft, attributes, sync);
    const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, attributes.modify_time };
    return unless_unsupported(utimensat(draft->dir_fd, draft->temporary, times, AT_SYMLINK_NOFOLLOW));
}

int draft_publish(struct draft *draft, const char *name, bool exclusive) {
    if (draft->in_place) return 0;
    if (renameat2(draft->dir_fd, draft->temporary, draft->dir_fd, name, exclusive ? RENAME_NOREPLACE : 0) < 0)
        return -1;
    /* Renaming one name of a file to another of the same succeeds, and leaves both. */
    if (draft->hard_link && draft->replaces) draft_discard(draft);
    *draft->temporary = '\0';
    return 0;
}

void draft_discard(struct draft *draft) {
    int cause = errno;
    drop_fd(&draft->fd);
    if (*draft->temporary) (void)unlinkat(draft->dir_fd, draft->temporary, 0);
    *draft->temporary = '\0';
    errno = cause;
}
