#include "nodelet/tree/program/archive/nest.h"

#include "common/base/text.h"
#include "nodelet/tree/program/archive/entry.h"
#include "nodelet/tree/program/archive/format.h"
#include "nodelet/tree/program/overlay/marks.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

struct nest *nest_new(int disk_fd, const struct stack *image) {
    struct nest *nest = mem_new(struct nest);
    nest->levels[0] = (struct nest_level){ .fd = disk_fd, .image = *image, .modify_time.tv_nsec = UTIME_OMIT };
    return nest;
}

/* Down to `enter`, failures return -1 with errno set. */

static int make_directory(const struct nest_level *parent, const char *name, struct nest_level *level) {
    struct stack_entry lower;
    int found = stack_find(&parent->image, name, &lower);
    struct stat like = found > 0 && S_ISDIR(lower.status.st_mode)
                           ? lower.status
                           : (struct stat){ .st_mode = 0755, .st_mtim.tv_nsec = UTIME_NOW };
    level->modify_time = like.st_mtim;
    if (found < 0 || fchown(level->fd, like.st_uid, like.st_gid) < 0) return -1;
    return fchmod(level->fd, like.st_mode & ALLPERMS);
}

static int reopen_directory(struct nest_level *level) {
    static char acl[XATTR_SIZE_MAX];
    struct stat status;
    if (fstat(level->fd, &status) < 0) return -1;
    level->modify_time = status.st_mtim;
    ssize_t size = entry_read_xattr(level->fd, NEST_DEFAULT_ACL, acl);
    if (size < 0) return errno == ENODATA || errno == EOPNOTSUPP ? 0 : -1;
    buf_append(&level->default_acl, slice_of(acl, (size_t)size));
    return fremovexattr(level->fd, NEST_DEFAULT_ACL);
}

static int open_level(const struct nest_level *parent, const char *name, struct nest_level *level) {
    bool made = mkdirat(parent->fd, name, 0700) == 0;
    if (!made && errno != EEXIST) return -1;
    if ((level->fd = openat(parent->fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0 ||
        (made ? make_directory(parent, name, level) : reopen_directory(level)) < 0 ||
        stack_enter(&parent->image, name, &level->image) < 0)
        return -1;
    if (level->image.count == 0) return 0;
    if (made) return marks_make_merged(level->fd);
    int opaque = marks_is_opaque(level->fd);
    if (opaque > 0) stack_close(&level->image);
    return opaque < 0 ? -1 : 0;
}

static int enter(struct nest *nest, const char *name, struct err *err) {
    const struct nest_level *parent = nest_top(nest);
    if (trail_push(&nest->trail, name, err) < 0) return -1;
    *nest_top(nest) = (struct nest_level){ .fd = -1 };
    if (open_level(parent, name, nest_top(nest)) == 0) return 0;
    if (errno != ENOTDIR && errno != ELOOP) return trail_fail(&nest->trail, "make", err);
    return format_refuse(err, "uses %.300s as a directory, and as something else; remove one of them",
                         nest->trail.text);
}

static int settle(struct nest *nest, struct err *err) {
    const struct nest_level *level = nest_top(nest);
    const struct buf *acl = &level->default_acl;
    if (acl->len && fsetxattr(level->fd, NEST_DEFAULT_ACL, acl->ptr, acl->len, 0) < 0)
        return errno == EINVAL || errno == EOPNOTSUPP
                   ? format_refuse(err, "gives %.300s a bad " NEST_DEFAULT_ACL "; remove it", trail_path(&nest->trail))
                   : trail_fail(&nest->trail, "finish", err);
    if (futimens(level->fd, (struct timespec[]){ level->modify_time, level->modify_time }) == 0) return 0;
    return trail_fail(&nest->trail, "finish", err);
}

static void pop(struct nest *nest) {
    struct nest_level *level = nest_top(nest);
    drop_fd(&level->fd);
    stack_close(&level->image);
    buf_free(&level->default_acl);
    trail_pop(&nest->trail);
}

int nest_go(struct nest *nest, const char *path, struct err *err) {
    const char *rest;
    while (!(rest = text_after(path, nest->trail.text)) || (*rest && *rest != '/')) {
        if (settle(nest, err) < 0) return -1;
        pop(nest);
    }
    while (*rest++ == '/') {
        scoped(drop_mem) char *name = mem_copy(rest, strcspn(rest, "/"));
        if (enter(nest, name, err) < 0) return -1;
        rest += strlen(name);
    }
    return 0;
}

int nest_finish(struct nest *nest, struct err *err) { return nest_go(nest, "", err) < 0 ? -1 : settle(nest, err); }

void nest_free(struct nest *nest) {
    while (nest->trail.depth > 0) pop(nest);
    buf_free(&nest->levels[0].default_acl);
    free(nest);
}
