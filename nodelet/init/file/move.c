/* Move: a rename where the kernel can, and otherwise a copy that takes its name in one step before the source goes. */
#include "nodelet/init/file/copy.h"
#include "nodelet/init/file/handlers.h"
#include "nodelet/init/file/info.h"
#include "nodelet/init/file/place.h"
#include "nodelet/init/file/remove.h"
#include "proto/tree/path.h"
#include "proto/tree/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

struct move {
    struct file_job *job;
    const char *from, *to;
    int from_dir_fd, to_dir_fd;
    bool exclusive;
    struct stat source;
};

static int fail(const struct move *move, int errnum, struct err *err) {
    if (errnum == EINVAL)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "cannot move %.200s into itself, as %.200s", move->from, move->to);
    scoped(drop_mem) char *verb = mem_printf("move %.100s to", move->from);
    return tree_path_fail(err, errnum, verb, move->to);
}

static bool holds_anything(const char *path) {
    scoped(drop_walk) struct tree_walk *walk = tree_walk_new(AT_FDCWD, path, false);
    struct tree_step step;
    struct err ignored;
    return tree_walk_next(walk, &step, &ignored) > 0 && tree_walk_enter(walk) >= 0 &&
           tree_walk_next(walk, &step, &ignored) > 0 && !step.leaving;
}

/* What the rename at the end would refuse, found out before a long copy. Returns an errno, or 0. */
static int foresee_refusal(const struct move *move) {
    struct stat old;
    if (faccessat(move->to_dir_fd, ".", W_OK | X_OK, AT_EACCESS) < 0) return errno;
    if (lstat(move->to, &old) < 0) return errno == ENOENT ? 0 : errno;
    if (move->exclusive) return EEXIST;
    if (S_ISDIR(old.st_mode) != S_ISDIR(move->source.st_mode)) return S_ISDIR(old.st_mode) ? EISDIR : ENOTDIR;
    if (place_check_removable(move->to) < 0) return errno;
    return S_ISDIR(old.st_mode) && holds_anything(move->to) ? ENOTEMPTY : 0;
}

static int place_copy(const struct move *move, struct err *err) {
    struct draft draft = draft_for(move->to_dir_fd, tree_path_name(move->to));
    if (draft_reserve(&draft) < 0) return fail(move, errno, err);
    int rc = copy_to_move(move->job, move->from, move->to, &draft, err);
    if (rc == 0 && (place_commit(move->job->flush, draft.dir_fd) < 0 ||
                    draft_publish(&draft, tree_path_name(move->to), move->exclusive) < 0))
        rc = fail(move, errno, err);
    if (rc == 0) return 0;
    scoped(drop_mem) char *parent = place_parent(move->to), *litter = tree_path_join(parent, draft.temporary);
    struct err ignored;
    (void)remove_tree(move->job, litter, false, &ignored);
    return -1;
}

/* The copy is on the disk before any of the source goes, so a power cut can leave both but never neither. */
static int move_by_copy(const struct move *move, struct err *err) {
    if (place_check_removable(move->from) < 0) return tree_path_fail(err, errno, "move", move->from);
    int refusal = foresee_refusal(move);
    if (refusal) return fail(move, refusal, err);
    if (place_copy(move, err) < 0) return -1;
    if (place_commit(move->job->flush, move->to_dir_fd) < 0) return fail(move, errno, err);
    if (remove_tree(move->job, move->from, false, err) < 0)
        return err_wrap(err, "the copy at %.150s is complete, but some of the source is left", move->to);
    return 0;
}

static int carry_out(const struct move *move, struct err *err) {
    if (renameat2(move->from_dir_fd, tree_path_name(move->from), move->to_dir_fd, tree_path_name(move->to),
                  move->exclusive ? RENAME_NOREPLACE : 0) < 0) {
        /* Between mounts; and within the overlay, for a directory that the image has. */
        if (errno != EXDEV) return fail(move, errno, err);
        if (move_by_copy(move, err) < 0) return -1;
    }
    return place_commit(move->job->flush, move->from_dir_fd) < 0 ? fail(move, errno, err) : 0;
}

int file_move(struct file_job *job, const void *message, struct err *err) {
    const Bothy__V1__FileServiceMoveRequest *request = message;
    scoped(drop_mem) char *from = place_resolve(request->path, "path", err);
    scoped(drop_mem) char *to = from ? place_resolve(request->destination, "destination", err) : NULL;
    if (!to || place_require_name(request->path, "move", err) < 0 ||
        place_require_name(request->destination, "move to", err) < 0)
        return -1;
    struct move move = { .job = job, .from = from, .to = to, .exclusive = request->exclusive };
    scoped(drop_fd) int from_dir_fd = move.from_dir_fd = place_open_parent(from, NULL);
    if (from_dir_fd < 0 || lstat(from, &move.source) < 0) return tree_path_fail(err, errno, "move", from);
    if (tree_path_wants_directory(request->destination) && !S_ISDIR(move.source.st_mode))
        return err_set(err, ERR_IS_A_DIRECTORY, 0,
                       "cannot move %.200s to %.200s/: the destination is the new name itself, so end it in one", from,
                       to);
    scoped(drop_fd) int to_dir_fd = move.to_dir_fd = place_open_parent(to, NULL);
    if (to_dir_fd < 0) {
        int cause = errno;
        scoped(drop_mem) char *parent = place_parent(to);
        return tree_path_fail(err, cause, "move anything into", parent);
    }
    if (carry_out(&move, err) < 0) return -1;

    scoped(file_info_free) struct file_info info = { 0 };
    /* If it has been moved on already, the move was still made. */
    if (file_info_read(&info, to_dir_fd, tree_path_name(to), to, false) < 0)
        file_info_from_status(&info, to, &move.source);
    Bothy__V1__FileServiceMoveResponse response = BOTHY__V1__FILE_SERVICE_MOVE_RESPONSE__INIT;
    response.info = &info.message;
    return file_job_send(job, &response, err);
}
