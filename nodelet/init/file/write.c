/* Write. */
#include "nodelet/init/file/handlers.h"
#include "nodelet/init/file/info.h"
#include "nodelet/init/file/place.h"
#include "proto/tree/path.h"
#include "proto/tree/walk.h"

#include <errno.h>
#include <fcntl.h>

#define LINKS_FOLLOWED_MAX 40 /* As many as the kernel follows. */

typedef Bothy__V1__FileServiceWriteRequest WriteRequest;

struct writing {
    struct file_job *job;
    const WriteRequest *request;
    char *path;   /* As the caller knows it. */
    char *target; /* Where its links lead. */
    int dir_fd;
    bool made_parents;
    bool exists;
    struct stat old;
};

static void drop_writing(struct writing *writing) {
    free(writing->path);
    free(writing->target);
    drop_fd(&writing->dir_fd);
}

static int fail(const struct writing *writing, struct err *err) {
    return tree_path_fail(err, errno, "write", writing->path);
}

static char *follow_links(const char *path) {
    char *found = mem_strdup(path);
    for (int count = 0; count < LINKS_FOLLOWED_MAX; count++) {
        scoped(drop_mem) char *target = tree_read_link(AT_FDCWD, found), *parent = place_parent(found);
        if (!target) break;
        free(found);
        found = tree_path_join(*target == '/' ? "" : parent, target);
    }
    return found;
}

/* Refuses what opening the path to write would, before any content is taken. Returns -1 with errno set. */
static int find_target(struct writing *writing) {
    if (tree_path_wants_directory(writing->request->path)) return errno = EISDIR, -1;
    if (writing->request->exclusive && lstat(writing->path, &writing->old) == 0) return errno = EEXIST, -1;
    /* The kernel goes first, so that its rules hold about whose links may be followed. */
    writing->exists = stat(writing->path, &writing->old) == 0;
    if (!writing->exists && errno != ENOENT) return -1;
    if (writing->exists) {
        if (!S_ISREG(writing->old.st_mode)) return errno = S_ISDIR(writing->old.st_mode) ? EISDIR : ENXIO, -1;
        if (faccessat(AT_FDCWD, writing->path, W_OK, AT_EACCESS) < 0) return -1;
    }
    writing->target = follow_links(writing->path);
    if (tree_path_wants_directory(writing->target)) return errno = EISDIR, -1;
    return (writing->dir_fd = place_open_parent(writing->target, &writing->made_parents)) < 0 ? -1 : 0;
}

static int take_content(const struct writing *writing, int fd, struct err *err) {
    scoped(flush_free) struct flush flush = { .policy = writing->job->flush };
    scoped(drop_message) WriteRequest *later = NULL;
    for (const WriteRequest *part = writing->request;; part = later) {
        if (flush_write(&flush, fd, slice_of_bytes(part->content)) < 0) return fail(writing, err);
        int rc = file_job_receive(writing->job, &later, err);
        if (rc <= 0) return rc;
    }
}

static int append(const struct writing *writing, struct stat *ret_status, struct err *err) {
    const WriteRequest *request = writing->request;
    int flags = O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | (request->exclusive ? O_EXCL : 0);
    scoped(drop_fd) int fd =
        openat(writing->dir_fd, tree_path_name(writing->target), flags, request->mode ? request->mode : 0644);
    if (fd < 0 || fstat(fd, ret_status) < 0) return fail(writing, err);
    if (!S_ISREG(ret_status->st_mode)) return errno = ENXIO, fail(writing, err);
    if (take_content(writing, fd, err) < 0) return -1;
    if (request->mode &&
        draft_set_attributes(fd, (struct draft_attributes){ request->mode, { .tv_nsec = UTIME_OMIT } }))
        return fail(writing, err);
    /* A file of /proc has nothing to sync. */
    if (writing->job->flush.durable && fsync(fd) < 0 && errno != EINVAL) return fail(writing, err);
    return fstat(fd, ret_status) < 0 ? fail(writing, err) : 0;
}

static int replace(const struct writing *writing, struct stat *ret_status, struct err *err) {
    const char *name = tree_path_name(writing->target);
    scoped(draft_discard) struct draft draft = draft_for(writing->dir_fd, name);
    if (draft_open_file(&draft, true) < 0) return fail(writing, err);
    if (take_content(writing, draft.fd, err) < 0) return -1;
    mode_t usual = writing->exists ? draft_inherit_owner(draft.fd, &writing->old) : 0644;
    struct draft_attributes attributes = { writing->request->mode ? writing->request->mode : usual,
                                           { .tv_nsec = UTIME_OMIT } };
    if (draft_finish(&draft, attributes, writing->job->flush.durable) < 0 ||
        fstatat(draft.dir_fd, draft.temporary, ret_status, AT_SYMLINK_NOFOLLOW) < 0 ||
        draft_publish(&draft, name, writing->request->exclusive) < 0)
        return fail(writing, err);
    return 0;
}

int file_write(struct file_job *job, const void *message, struct err *err) {
    scoped(drop_writing) struct writing writing = { .job = job, .request = message, .dir_fd = -1 };
    if (!(writing.path = place_resolve(writing.request->path, "path", err))) return -1;
    if (place_check_mode(writing.request->mode, err) < 0) return -1;
    if (find_target(&writing) < 0) return fail(&writing, err);
    struct stat status;
    if ((writing.request->append ? append : replace)(&writing, &status, err) < 0) return -1;
    if ((writing.made_parents ? place_commit : place_sync_names)(job->flush, writing.dir_fd) < 0)
        return fail(&writing, err);

    scoped(file_info_free) struct file_info info = { 0 };
    file_info_from_status(&info, writing.path, &status);
    Bothy__V1__FileServiceWriteResponse response = BOTHY__V1__FILE_SERVICE_WRITE_RESPONSE__INIT;
    response.info = &info.message;
    return file_job_send(job, &response, err);
}
