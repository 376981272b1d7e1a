#include "nodelet/init/file/copy.h"

#include "nodelet/init/file/place.h"
#include "proto/tree/path.h"
#include "proto/tree/twins.h"
#include "proto/tree/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

struct copy {
    struct file_job *job;
    struct tree_walk *walk;
    struct twins twins;
    struct flush flush;
    const char *top_name;
    /* Where the entries of each depth go. The first is borrowed. */
    int dir_fds[TREE_DEPTH_MAX + 2];
    size_t open_count;
    char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
};

static void drop_copy(struct copy **variable) {
    struct copy *copy = *variable;
    while (copy->open_count > 1) drop_fd(&copy->dir_fds[--copy->open_count]);
    drop_walk(&copy->walk);
    twins_free(&copy->twins);
    flush_free(&copy->flush);
    free(copy);
}

/* All but the last function return -1 with errno set. */

static int copy_extended_attributes(struct copy *copy, int from_fd, int to_fd) {
    ssize_t len = flistxattr(from_fd, copy->names, sizeof copy->names);
    for (const char *name = copy->names; name < copy->names + len; name += strlen(name) + 1) {
        ssize_t n = fgetxattr(from_fd, name, copy->value, sizeof copy->value);
        if (n >= 0 && fsetxattr(to_fd, name, copy->value, (size_t)n, 0) < 0 && (errno == EDQUOT || errno == ENOSPC))
            return -1;
    }
    return 0;
}

/* The owner comes first, because changing it clears setuid bits and capabilities. */
static int finish_open(struct copy *copy, int from_fd, int to_fd) {
    struct stat status;
    if (fstat(from_fd, &status) < 0) return -1;
    mode_t mode = draft_inherit_owner(to_fd, &status);
    if (copy_extended_attributes(copy, from_fd, to_fd) < 0) return -1;
    return draft_set_attributes(to_fd, (struct draft_attributes){ mode, status.st_mtim });
}

static bool may_go_on(void *job) {
    struct err ignored;
    return file_job_check(job, &ignored) == 0;
}

static int copy_file(struct copy *copy, const struct tree_step *step, int dir_fd, const char *name) {
    struct stat status;
    scoped(drop_fd) int from_fd = tree_open_regular(step->dir_fd, step->name, false, &status);
    if (from_fd < 0) return -1;
    scoped(drop_mem) char *first = twins_meet(&copy->twins, &status, step->beneath);
    if (first) return linkat(copy->dir_fds[1], first, dir_fd, name, 0);
    scoped(drop_fd) int to_fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to_fd < 0 || flush_copy(&copy->flush, from_fd, to_fd, may_go_on, copy->job) < 0) return -1;
    return finish_open(copy, from_fd, to_fd);
}

static int copy_node(const struct tree_step *step, int dir_fd, const char *name) {
    struct stat status;
    if (fstatat(step->dir_fd, step->name, &status, AT_SYMLINK_NOFOLLOW) < 0) return -1;
    if (S_ISLNK(status.st_mode)) {
        scoped(drop_mem) char *target = tree_read_link(step->dir_fd, step->name);
        if (!target || symlinkat(target, dir_fd, name) < 0) return -1;
    } else {
        mode_t mask = umask(0);
        int rc = mknodat(dir_fd, name, status.st_mode & (S_IFMT | ACCESSPERMS), status.st_rdev);
        (void)umask(mask);
        if (rc < 0) return -1;
    }
    if (fchownat(dir_fd, name, status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW) < 0 && errno != EPERM) return -1;
    return utimensat(dir_fd, name, (struct timespec[]){ status.st_atim, status.st_mtim }, AT_SYMLINK_NOFOLLOW);
}

static int enter_directory(struct copy *copy, int dir_fd, const char *name) {
    struct stat status;
    int from_fd = tree_walk_enter(copy->walk);
    if (from_fd < 0 || fstat(from_fd, &status) < 0) return -1;
    if (place_is_mount(from_fd, "")) return errno = EBUSY, -1;
    if (status.st_uid != geteuid() && faccessat(from_fd, ".", W_OK | X_OK, AT_EACCESS) < 0) return -1;
    if (mkdirat(dir_fd, name, 0700) < 0) return -1;
    int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0) copy->dir_fds[copy->open_count++] = fd;
    return fd < 0 ? -1 : 0;
}

static int leave_directory(struct copy *copy, const struct tree_step *step) {
    scoped(drop_fd) int to_fd = copy->dir_fds[--copy->open_count];
    scoped(drop_fd) int from_fd = openat(step->dir_fd, step->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return from_fd < 0 ? -1 : finish_open(copy, from_fd, to_fd);
}

static int take_step(struct copy *copy, const struct tree_step *step) {
    if (step->leaving) return leave_directory(copy, step);
    int dir_fd = copy->dir_fds[step->depth];
    const char *name = step->depth ? step->name : copy->top_name;
    return S_ISDIR(step->type)   ? enter_directory(copy, dir_fd, name)
           : S_ISREG(step->type) ? copy_file(copy, step, dir_fd, name)
                                 : copy_node(step, dir_fd, name);
}

int copy_to_move(struct file_job *job, const char *from, const char *to, const struct draft *draft, struct err *err) {
    scoped(drop_copy) struct copy *copy = mem_new(struct copy);
    copy->job = job;
    copy->walk = tree_walk_new(AT_FDCWD, from, false);
    copy->flush.policy = job->flush;
    copy->top_name = draft->temporary;
    copy->dir_fds[copy->open_count++] = draft->dir_fd;
    flush_touch(&copy->flush, draft->dir_fd);
    struct tree_step step;
    int rc;
    while ((rc = tree_walk_next(copy->walk, &step, err)) > 0) {
        if (file_job_check(job, err) < 0) return -1;
        if (take_step(copy, &step) == 0) continue;
        int cause = errno;
        if (cause != ENOSPC && cause != EDQUOT) return tree_walk_fail(copy->walk, cause, "move", err);
        scoped(drop_mem) char *path = tree_path_join(to, step.beneath);
        return tree_path_fail(err, cause, "write", path);
    }
    return rc;
}
