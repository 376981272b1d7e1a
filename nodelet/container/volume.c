/* A volume exists once its record does, and only then is it mounted. */
#include "nodelet/container/volume.h"

#include "common/base/mem.h"
#include "nodelet/container/graft.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/stamp.h"
#include "nodelet/container/host/subvolume.h"
#include "nodelet/container/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define RECORD_KIND "bothy-volume"
#define RECORD_SUFFIX ".record"
#define OWNER_ID 1000

struct request {
    struct volume_disk *disk;
    const struct volume_mount *mounts;
    size_t count;
    disk_done_fn *done;
    void *ctx;
};

static void finish(void *ctx, const struct err *err) {
    scoped(drop_mem) struct request *request = ctx;
    request->done(request->ctx, err);
}

static int remove_both(const struct pool *pool, const char *id, struct err *err) {
    scoped(drop_mem) char *path = mem_printf(POOL_VOLUMES "/%s", id), *record = mem_printf("%s" RECORD_SUFFIX, path);
    if (subvolume_destroy(pool->root_fd, path, err) < 0) return -1;
    pool_drop_receipt(pool, id);
    if (unlinkat(pool->root_fd, record, 0) == 0 || errno == ENOENT) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot remove the record of the volume %s", id);
}

static int make(const struct job *job, struct err *err) {
    struct volume_disk *disk = ((const struct request *)job->ctx)->disk;
    const struct pool *pool = &job->runtime->host.pool;
    struct pool_path path = job_path(job, POOL_VOLUMES);
    if (remove_both(pool, job->id, err) < 0 || subvolume_create_bare(pool->root_fd, path.text, err) < 0) return -1;
    scoped(drop_fd) int fd = subvolume_open(pool->root_fd, path.text, &disk->subvolume_id, err);
    if (fd < 0) return -1;
    if (fchown(fd, OWNER_ID, OWNER_ID) < 0 || fchmod(fd, 0755) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot give the volume its owner");
    if (subvolume_set_quota(fd, disk->size_bytes, err) < 0 || pool_commit(pool, err) < 0) return -1;
    scoped(drop_mem) char *record = mem_printf("%s" RECORD_SUFFIX, path.text);
    return stamp_write(pool->root_fd, record, RECORD_KIND, disk->record, err);
}

void volume_make(struct runtime *runtime, struct volume_disk *disk, disk_done_fn *done, void *ctx) {
    struct request request = { .disk = disk, .done = done, .ctx = ctx };
    struct job *job = job_new(runtime, disk->id, make, finish, mem_copy(&request, sizeof request));
    if (runtime->crowding.reason) job->failure = runtime->crowding;
    job_submit(job);
}

static int destroy(const struct job *job, struct err *err) {
    const struct pool *pool = &job->runtime->host.pool;
    return remove_both(pool, job->id, err) < 0 ? -1 : pool_commit(pool, err);
}

void volume_delete(struct runtime *runtime, const char *id, disk_done_fn *done, void *ctx) {
    job_submit(job_new(runtime, id, destroy, done, ctx));
}

struct listing {
    const struct pool *pool;
    volume_found_fn *found;
    void *ctx;
};

static int list_entry(void *ctx, const char *name, struct err *err) {
    const struct listing *listing = ctx;
    int root_fd = listing->pool->root_fd;
    scoped(drop_mem) char *id = mem_copy(name, strcspn(name, ".")), *entry = mem_printf(POOL_VOLUMES "/%s", name),
                          *path = mem_printf(POOL_VOLUMES "/%s", id),
                          *record_path = mem_printf("%s" RECORD_SUFFIX, path);
    if (!text_equal(entry, path)) {
        /* A record whose volume was being deleted, or the draft of one. */
        if (!text_equal(entry, record_path) || (faccessat(root_fd, path, F_OK, 0) < 0 && errno == ENOENT))
            (void)unlinkat(root_fd, entry, 0);
        return 0;
    }
    scoped(buf_free) struct buf record = { 0 };
    if (stamp_read(root_fd, record_path, RECORD_KIND, &record, err) < 0) {
        if (err->reason != ERR_FILE_NOT_FOUND) return err_wrap(err, "in the pool of disks");
        (void)unlinkat(root_fd, path, AT_REMOVEDIR); /* Only if it is empty: a missing record never deletes a file. */
        return 0;
    }
    struct volume_disk disk = { .id = id, .record = buf_slice(&record) };
    scoped(drop_fd) int fd = subvolume_open(root_fd, path, &disk.subvolume_id, err);
    return fd < 0 ? -1 : listing->found(listing->ctx, &disk, err);
}

int volume_list(struct runtime *runtime, volume_found_fn *found, void *ctx, struct err *err) {
    const struct pool *pool = &runtime->host.pool;
    return kernel_each_entry(pool->root_fd, POOL_VOLUMES, list_entry, &(struct listing){ pool, found, ctx }, err);
}

int volume_read_usage(struct runtime *runtime, uint64_t subvolume_id, uint64_t *ret_bytes, struct err *err) {
    const struct pool *pool = &runtime->host.pool;
    scoped(drop_fd) int fd = pool_open_usage(pool, subvolume_id, err);
    return fd < 0 ? -1 : pool_read_usage(pool, subvolume_id, fd, ret_bytes, err);
}

static int set_mounts(const struct job *job, struct err *err) {
    const struct request *request = job->ctx;
    return graft_volumes(&job->runtime->host.pool, job->life, request->mounts, request->count, err);
}

void volume_set_mounts(struct container *container, const struct volume_mount *mounts, size_t count, disk_done_fn *done,
                       void *ctx) {
    struct request request = { .mounts = mounts, .count = count, .done = done, .ctx = ctx };
    struct job *job =
        job_new(container->runtime, container_id(container), set_mounts, finish, mem_copy(&request, sizeof request));
    job->life = &container->life;
    job_submit(job);
}
