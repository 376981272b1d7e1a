#include "nodelet/init/file/remove.h"

#include "common/base/text.h"
#include "nodelet/init/file/handlers.h"
#include "nodelet/init/file/place.h"
#include "proto/tree/path.h"
#include "proto/tree/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

/* A directory deeper than this is moved to the top of the tree, and emptied from there. */
#define HOIST_DEPTH 64

struct pass {
    struct tree_walk *walk;
    int top_fd;
    bool removed, hoisted;
    struct err failure; /* The first. */
};

/* These four return -1 with errno set. */

/* Go's module cache, for one, is made of directories that their owner has locked. */
static int unlock(const struct tree_step *step) {
    struct stat status;
    bool locked = geteuid() != 0 && fstatat(step->dir_fd, step->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                  S_ISDIR(status.st_mode) && status.st_uid == geteuid() && (status.st_mode & S_IRWXU) != S_IRWXU;
    return locked ? fchmodat(step->dir_fd, step->name, (status.st_mode & ALLPERMS) | S_IRWXU, 0) : 0;
}

static int hoist(struct pass *pass, const struct tree_step *step) {
    struct draft draft = { .dir_fd = pass->top_fd, .fd = -1 };
    if (draft_reserve(&draft) < 0 || renameat(step->dir_fd, step->name, pass->top_fd, draft.temporary) < 0) return -1;
    pass->hoisted = true;
    return 0;
}

static int unlink_step(struct pass *pass, const struct tree_step *step) {
    if (unlinkat(step->dir_fd, step->name, S_ISDIR(step->type) ? AT_REMOVEDIR : 0) < 0) return -1;
    pass->removed = true;
    return 0;
}

static int take_step(struct pass *pass, const struct tree_step *step) {
    if (!S_ISDIR(step->type) || step->leaving) return unlink_step(pass, step);
    if (place_is_mount(step->dir_fd, step->name)) return errno = EBUSY, -1;
    if (unlock(step) < 0) return -1;
    if (step->depth > HOIST_DEPTH || strlen(step->beneath) + 1 + NAME_MAX > TREE_PATH_BYTES_MAX)
        return hoist(pass, step);
    int fd = tree_walk_enter(pass->walk), cause = errno;
    if (step->depth == 0) pass->top_fd = fd;
    /* An empty directory can be removed without being read. */
    return fd >= 0 || unlink_step(pass, step) == 0 ? 0 : (errno = cause, -1);
}

static int make_pass(struct pass *pass, struct file_job *cancellable, const char *path, struct err *err) {
    scoped(drop_walk) struct tree_walk *walk = tree_walk_new(AT_FDCWD, path, false);
    *pass = (struct pass){ .walk = walk, .top_fd = -1 };
    struct tree_step step;
    int rc;
    while ((rc = tree_walk_next(walk, &step, err)) > 0) {
        if (cancellable && file_job_check(cancellable, err) < 0) return -1;
        if (take_step(pass, &step) < 0 && errno != ENOENT && !pass->failure.reason)
            tree_walk_fail(walk, errno, "remove", &pass->failure);
    }
    return rc < 0 && err->reason != ERR_FILE_NOT_FOUND ? -1 : 0;
}

int remove_tree(struct file_job *job, const char *path, bool cancellable, struct err *err) {
    scoped(drop_fd) int parent_fd = place_open_parent(path, NULL);
    for (;;) {
        struct pass pass;
        if (make_pass(&pass, cancellable ? job : NULL, path, err) < 0) return -1;
        if (!pass.failure.reason) return 0;
        *err = pass.failure;
        /* Hiding a file of the image takes room, and the room of those that have gone comes back with a commit. */
        bool may_have_room = err->reason == ERR_DISK_FULL && pass.removed;
        if (may_have_room) (void)place_commit(job->flush, parent_fd);
        if (!may_have_room && !pass.hoisted) return -1;
    }
}

static int remove_path(struct file_job *job, const Bothy__V1__FileServiceRemoveRequest *request, const char *path,
                       struct err *err) {
    /* First, so that a directory which cannot go is not emptied. */
    if (place_check_removable(path) < 0)
        return request->missing_ok && (errno == ENOENT || errno == ENOTDIR)
                   ? 0
                   : tree_path_fail(err, errno, "remove", path);
    if (request->recursive) return remove_tree(job, path, true, err);
    if (unlink(path) == 0 || (errno == EISDIR && rmdir(path) == 0) || errno == ENOENT) return 0;
    return tree_path_fail(err, errno, "remove", path);
}

int file_remove(struct file_job *job, const void *message, struct err *err) {
    const Bothy__V1__FileServiceRemoveRequest *request = message;
    scoped(drop_mem) char *path = place_resolve(request->path, "path", err);
    if (!path || place_require_name(request->path, "remove", err) < 0) return -1;
    scoped(drop_fd) int parent_fd = place_open_parent(path, NULL);
    if (remove_path(job, request, path, err) < 0) return -1;
    if (parent_fd >= 0 && place_commit(job->flush, parent_fd) < 0) return tree_path_fail(err, errno, "remove", path);
    return file_job_send(job, &(Bothy__V1__FileServiceRemoveResponse)BOTHY__V1__FILE_SERVICE_REMOVE_RESPONSE__INIT,
                         err);
}
