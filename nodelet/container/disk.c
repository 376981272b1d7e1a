/* A workspace's disk exists once its record does: the record is written last, and removed last. */
#include "common/base/log.h"
#include "common/base/mem.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/spool.h"
#include "nodelet/container/host/stamp.h"
#include "nodelet/container/host/subvolume.h"
#include "nodelet/container/host/trash.h"
#include "nodelet/container/internal.h"

#include <errno.h>
#include <fcntl.h>

#define RECORD_KIND "bothy-disk"

static int check_record(struct slice record, struct err *err) {
    if (record.len <= CONTAINER_RECORD_BYTES_MAX) return 0;
    return err_set(err, ERR_TOO_BIG, 0, "the workspace's record is too big; give it fewer variables and labels");
}

bool disk_exists(const struct pool *pool, const char *id) {
    return faccessat(pool->root_fd, pool_path(POOL_RECORDS, id).text, F_OK, 0) == 0;
}

int disk_write_record(const struct pool *pool, const char *id, struct slice record, struct err *err) {
    if (check_record(record, err) < 0) return -1;
    return stamp_write(pool->root_fd, pool_path(POOL_RECORDS, id).text, RECORD_KIND, record, err);
}

static int write_record(const struct job *job, struct err *err) {
    return disk_write_record(&job->runtime->host.pool, job->id, buf_slice(&job->record), err);
}

int disk_make_empty(const struct pool *pool, const char *id, struct err *err) {
    if (subvolume_create(pool->root_fd, pool_path(POOL_DISKS, id).text, err) < 0 ||
        spool_create(pool->root_fd, pool_path(POOL_SPOOLS, id).text, err) < 0)
        return -1;
    return pool_commit(pool, err);
}

static int create(const struct job *job, struct err *err) {
    return disk_make_empty(&job->runtime->host.pool, job->id, err) < 0 ? -1 : write_record(job, err);
}

static int destroy(const struct job *job, struct err *err) {
    const struct pool *pool = &job->runtime->host.pool;
    if (copy_clear(pool, job->id, err) < 0 ||
        subvolume_destroy(pool->root_fd, job_path(job, POOL_SPOOLS).text, err) < 0 ||
        trash_discard(pool, job_path(job, POOL_DISKS).text, err) < 0)
        return -1;
    if (unlinkat(pool->root_fd, job_path(job, POOL_RECORDS).text, 0) < 0 && errno != ENOENT)
        return err_set(err, ERR_INTERNAL, errno, "cannot remove the record of %s from the pool of disks", job->id);
    pool_drop_receipt(pool, job->id);
    return pool_commit(pool, err);
}

static void submit_with_record(struct job *job, struct slice record) {
    if (check_record(record, &job->failure) == 0) buf_append(&job->record, record);
    job_submit(job);
}

void disk_create(struct runtime *runtime, const char *id, struct slice record, disk_done_fn *done, void *ctx) {
    struct job *job = job_new(runtime, id, create, done, ctx);
    if (runtime->crowding.reason) job->failure = runtime->crowding;
    submit_with_record(job, record);
}

void disk_replace_record(struct runtime *runtime, const char *id, struct slice record, disk_done_fn *done, void *ctx) {
    submit_with_record(job_new(runtime, id, write_record, done, ctx), record);
}

void disk_delete(struct runtime *runtime, const char *id, disk_done_fn *done, void *ctx) {
    job_submit(job_new(runtime, id, destroy, done, ctx));
}

struct listing {
    const struct pool *pool;
    disk_found_fn *found;
    void *ctx;
};

static int list_record(void *ctx, const char *id, struct err *err) {
    const struct listing *listing = ctx;
    scoped(drop_mem) char *path = mem_printf(POOL_RECORDS "/%s", id);
    if (!registry_is_name(id)) { /* The draft of one, left by a crash. */
        (void)unlinkat(listing->pool->root_fd, path, 0);
        return 0;
    }
    scoped(buf_free) struct buf record = { 0 };
    if (stamp_read(listing->pool->root_fd, path, RECORD_KIND, &record, err) < 0)
        return err_wrap(err, "in the pool of disks");
    listing->found(listing->ctx, id, buf_slice(&record));
    return 0;
}

int disk_list(struct runtime *runtime, disk_found_fn *found, void *ctx, struct err *err) {
    const struct pool *pool = &runtime->host.pool;
    return kernel_each_entry(pool->root_fd, POOL_RECORDS, list_record, &(struct listing){ pool, found, ctx }, err);
}

/* It holds nothing that a workspace cannot do without. A full pool must not keep the node from starting. */
static int replace_lost_spool(const struct pool *pool, const char *spool) {
    struct err err;
    if (faccessat(pool->root_fd, spool, F_OK, 0) == 0) return 0;
    if (spool_create(pool->root_fd, spool, &err) < 0) log_warn("cannot replace the missing %s: %s", spool, err.text);
    return 0;
}

static int tidy_disk(void *ctx, const char *id, struct err *err) {
    const struct pool *pool = ctx;
    scoped(drop_mem) char *record = mem_printf(POOL_RECORDS "/%s", id), *disk = mem_printf(POOL_DISKS "/%s", id),
                          *upper = mem_printf("%s/" SUBVOLUME_UPPER, disk), *spool = mem_printf(POOL_SPOOLS "/%s", id);
    if (faccessat(pool->root_fd, record, F_OK, 0) == 0) return replace_lost_spool(pool, spool);
    /* A creation that was cut short holds no files. A missing record alone never deletes any. */
    if (unlinkat(pool->root_fd, upper, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return subvolume_destroy(pool->root_fd, spool, err) < 0 ? -1 : subvolume_destroy(pool->root_fd, disk, err);
    log_warn("the disk of %s has files but no record, so it is kept and not used", id);
    return 0;
}

struct sandbox_sweep {
    const struct pool *pool;
    struct map in_use;
};

static int clear_if_unused(void *ctx, const char *name, struct err *err) {
    const struct sandbox_sweep *sweep = ctx;
    scoped(drop_mem) char *disk = mem_printf(POOL_SANDBOXES "/%s", name);
    return map_get(&sweep->in_use, disk) ? 0 : subvolume_destroy(sweep->pool->root_fd, disk, err);
}

int disks_recover(struct runtime *runtime, struct err *err) {
    struct pool *pool = &runtime->host.pool;
    struct sandbox_sweep sweep = { .pool = pool };
    MAP_FOREACH(each, &runtime->containers) {
        struct container *container = each->value;
        map_put(&sweep.in_use, container->life.entry.disk, container);
    }
    int result = kernel_each_entry(pool->root_fd, POOL_SANDBOXES, clear_if_unused, &sweep, err);
    map_clear(&sweep.in_use, NULL);
    if (result < 0 || copies_recover(pool, err) < 0) return -1;
    return kernel_each_entry(pool->root_fd, POOL_DISKS, tidy_disk, pool, err);
}
