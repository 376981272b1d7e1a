/* Disks that are made as copies. Until one is finished, "scratch/ID" tells the next nodelet what to undo. */
#include "common/base/log.h"
#include "common/base/mem.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/spool.h"
#include "nodelet/container/host/subvolume.h"
#include "nodelet/container/host/trash.h"
#include "nodelet/container/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

int copy_clear(const struct pool *pool, const char *id, struct err *err) {
    struct pool_path scratch = pool_path(POOL_SCRATCH, id);
    struct stat found;
    if (fstatat(pool->root_fd, scratch.text, &found, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : err_set(err, ERR_INTERNAL, errno, "cannot examine %s", scratch.text);
    /* Of a restore: the disk that it was about to put in place, or the one that it replaced. */
    if (S_ISDIR(found.st_mode)) return trash_discard(pool, scratch.text, err);
    /* Of a fork: a mark that the disk's files are nobody's until it has a record. */
    bool unrecorded = !disk_exists(pool, id) && errno == ENOENT;
    if (unrecorded && (subvolume_destroy(pool->root_fd, pool_path(POOL_SPOOLS, id).text, err) < 0 ||
                       subvolume_destroy(pool->root_fd, pool_path(POOL_DISKS, id).text, err) < 0))
        return -1;
    if (unlinkat(pool->root_fd, scratch.text, 0) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot remove %s", scratch.text);
}

/* What stays costs only space, and the next copy, the deletion or the next nodelet tries again. */
static void clear_or_warn(const struct pool *pool, const char *id) {
    struct err err;
    if (copy_clear(pool, id, &err) < 0) log_warn("cannot clear up after copying the disk of %s: %s", id, err.text);
}

static int recover_one(void *pool, const char *id, struct err *err) {
    clear_or_warn(pool, id);
    return 0;
}

int copies_recover(const struct pool *pool, struct err *err) {
    return kernel_each_entry(pool->root_fd, POOL_SCRATCH, recover_one, (void *)pool, err);
}

/* One commit, the copy's own, makes the mark, the spool and the disk durable. */
static int make_marked_disk(const struct pool *pool, const char *source, const char *id, struct err *err) {
    if (mknodat(pool->root_fd, pool_path(POOL_SCRATCH, id).text, S_IFREG | 0600, 0) < 0)
        return errno == ENOSPC ? subvolume_pool_is_full(err)
                               : err_set(err, ERR_INTERNAL, errno, "cannot begin the disk of %s", id);
    if (spool_create(pool->root_fd, pool_path(POOL_SPOOLS, id).text, err) < 0) return -1;
    return subvolume_copy(pool->root_fd, source, pool_path(POOL_DISKS, id).text, SUBVOLUME_WRITABLE, err);
}

int copy_to_new_disk(const struct pool *pool, const char *source, const char *id, struct slice record,
                     struct err *err) {
    if (copy_clear(pool, id, err) < 0) return -1;
    /* Files that have lost their record are somebody's, and the mark would condemn them. */
    if (faccessat(pool->root_fd, pool_path(POOL_DISKS, id).text, F_OK, 0) == 0)
        return disk_write_record(pool, id, record, err);
    int rc = make_marked_disk(pool, source, id, err) < 0 ? -1 : disk_write_record(pool, id, record, err);
    clear_or_warn(pool, id);
    return rc;
}

int copy_over_disk(const struct pool *pool, const char *source, const char *id, struct err *err) {
    struct pool_path scratch = pool_path(POOL_SCRATCH, id);
    if (copy_clear(pool, id, err) < 0 ||
        subvolume_copy(pool->root_fd, source, scratch.text, SUBVOLUME_WRITABLE, err) < 0)
        return -1;
    int rc = subvolume_exchange(pool->root_fd, scratch.text, pool_path(POOL_DISKS, id).text, err) < 0
                 ? -1
                 : pool_commit(pool, err);
    clear_or_warn(pool, id);
    return rc;
}
