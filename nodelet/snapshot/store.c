#include "nodelet/snapshot/store.h"

#include "common/base/fs.h"
#include "common/base/log.h"
#include "nodelet/container/host/gauge.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/novelty.h"
#include "nodelet/container/host/stamp.h"
#include "nodelet/container/host/subvolume.h"
#include "nodelet/container/host/trash.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/stat.h>

#define RECORD_KIND "bothy-snapshot"
#define RECORD_SUFFIX ".record"

struct pool_path store_path(const char *workspace, const char *id) {
    return pool_path(pool_path(POOL_SNAPSHOTS, workspace).text, id);
}

static struct pool_path subvolume_of(const SnapshotRecord *record) {
    return store_path(record->snapshot->workspace_id, record->snapshot->id);
}

static char *record_path(const char *workspace, const char *id) {
    return mem_printf("%s" RECORD_SUFFIX, store_path(workspace, id).text);
}

static int make_folder(const struct pool *pool, const char *workspace, struct err *err) {
    if (mkdirat(pool->root_fd, pool_path(POOL_SNAPSHOTS, workspace).text, 0700) == 0 || errno == EEXIST) return 0;
    if (errno == ENOSPC) return subvolume_pool_is_full(err);
    return err_set(err, ERR_INTERNAL, errno, "cannot make the folder for the snapshots of %s", workspace);
}

int store_copy(const struct pool *pool, const char *source, const char *workspace, const char *id, struct err *err) {
    if (make_folder(pool, workspace, err) < 0) return -1;
    return subvolume_copy(pool->root_fd, source, store_path(workspace, id).text, SUBVOLUME_READ_ONLY, err);
}

SnapshotRecord *store_take(const struct pool *pool, const char *source, const SnapshotRecord *draft, struct err *err) {
    struct pool_path path = subvolume_of(draft);
    struct subvolume_facts disk, own;
    Snapshot snapshot = *draft->snapshot;
    if (gauge_check_settled(pool, err) < 0 || subvolume_describe(pool->root_fd, source, &disk, err) < 0 ||
        store_copy(pool, source, snapshot.workspace_id, snapshot.id, err) < 0 ||
        subvolume_describe(pool->root_fd, path.text, &own, err) < 0 ||
        pool_read_size(pool, own.id, &snapshot.size_bytes, err) < 0 || gauge_check_settled(pool, err) < 0)
        return NULL;
    SnapshotRecord record = *draft;
    record.snapshot = &snapshot;
    record.generation = own.generation;
    record.uuid = own.uuid;
    record.disk_uuid = disk.uuid;
    record.disk_origin_uuid = disk.origin_uuid;
    return message_clone(&record);
}

int store_make_empty(const struct pool *pool, const char *workspace, const char *id, uint64_t quota_bytes,
                     struct err *err) {
    struct pool_path path = store_path(workspace, id);
    if (make_folder(pool, workspace, err) < 0 || subvolume_create(pool->root_fd, path.text, err) < 0) return -1;
    uint64_t subvolume_id;
    scoped(drop_fd) int fd = subvolume_open(pool->root_fd, path.text, &subvolume_id, err);
    return fd < 0 ? -1 : subvolume_set_quota(fd, quota_bytes, err);
}

int store_mount(const struct pool *pool, const char *workspace, const char *id, struct err *err) {
    struct subvolume_facts facts;
    if (subvolume_describe(pool->root_fd, store_path(workspace, id).text, &facts, err) < 0) return -1;
    return pool_mount_subvolume(pool, facts.id, err);
}

int store_measure(const struct pool *pool, const SnapshotRecord *record, const SnapshotRecord *base,
                  uint64_t *ret_bytes, struct err *err) {
    uint64_t subvolume_id, bytes;
    scoped(drop_fd) int fd = subvolume_open(pool->root_fd, subvolume_of(record).text, &subvolume_id, err);
    if (fd < 0 || novelty_measure(fd, base->generation, &bytes, err) < 0) return -1;
    *ret_bytes = MIN(bytes, record->snapshot->size_bytes);
    return 0;
}

int store_record(const struct pool *pool, const SnapshotRecord *record, struct err *err) {
    scoped(drop_mem) char *path = record_path(record->snapshot->workspace_id, record->snapshot->id);
    scoped(buf_free) struct buf bytes = { 0 };
    message_pack(record, &bytes);
    if (make_folder(pool, record->snapshot->workspace_id, err) < 0) return -1;
    if (stamp_write(pool->root_fd, path, RECORD_KIND, buf_slice(&bytes), err) == 0) return 0;
    if (!record->tree.len) (void)unlinkat(pool->root_fd, path, 0); /* It is there if only the last sync failed. */
    return err->reason == ERR_DISK_FULL ? subvolume_pool_is_full(err) : -1;
}

int store_forget(const struct pool *pool, const SnapshotRecord *record, struct err *err) {
    const Snapshot *snapshot = record->snapshot;
    scoped(drop_mem) char *path = record_path(snapshot->workspace_id, snapshot->id);
    scoped(drop_fd) int folder_fd = openat(pool->root_fd, pool_path(POOL_SNAPSHOTS, snapshot->workspace_id).text,
                                           O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd >= 0 && (unlinkat(pool->root_fd, path, 0) == 0 || errno == ENOENT) && fsync(folder_fd) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot delete the snapshot %s", snapshot->name);
}

int store_destroy(const struct pool *pool, const char *workspace, const char *id, struct err *err) {
    return trash_discard(pool, store_path(workspace, id).text, err);
}

struct walk {
    const struct pool *pool;
    const char *workspace;
    store_found_fn *found;
    void *ctx;
};

static bool is_subvolume(const char *name) { return !strchr(name, '.'); }

static int destroy_entry(void *ctx, const char *name, struct err *err) {
    const struct walk *walk = ctx;
    if (is_subvolume(name)) return store_destroy(walk->pool, walk->workspace, name, err);
    if (unlinkat(walk->pool->root_fd, store_path(walk->workspace, name).text, 0) == 0 || errno == ENOENT) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot remove %s", store_path(walk->workspace, name).text);
}

int store_destroy_all(const struct pool *pool, const char *workspace, struct err *err) {
    struct pool_path folder = pool_path(POOL_SNAPSHOTS, workspace);
    struct walk walk = { .pool = pool, .workspace = workspace };
    if (kernel_each_entry(pool->root_fd, folder.text, destroy_entry, &walk, err) < 0) return -1;
    if (unlinkat(pool->root_fd, folder.text, AT_REMOVEDIR) == 0 || errno == ENOENT) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot remove %s", folder.text);
}

static SnapshotRecord *read_record(const struct walk *walk, const char *id, struct err *err) {
    scoped(drop_mem) char *path = record_path(walk->workspace, id);
    scoped(buf_free) struct buf bytes = { 0 };
    if (stamp_read(walk->pool->root_fd, path, RECORD_KIND, &bytes, err) < 0) return NULL;
    scoped(drop_message) SnapshotRecord *record =
        message_unpack(&bothy__internal__v1__snapshot_record__descriptor, buf_slice(&bytes), err);
    const Snapshot *snapshot = record ? record->snapshot : NULL;
    int64_t made_us;
    if (snapshot && text_equal(snapshot->id, id) && text_equal(snapshot->workspace_id, walk->workspace) &&
        snapshot->create_time && timestamp_to_us(snapshot->create_time, "create_time", &made_us, err) == 0)
        return take_ptr(&record);
    err_set(err, ERR_MALFORMED, 0, "%s is damaged", path);
    return NULL;
}

/* A pool too full for the clearing must not keep the node from starting. */
static int sweep_entry(struct walk *walk, const char *name) {
    struct err err;
    if (destroy_entry(walk, name, &err) < 0) log_warn("cannot clear what a crash left: %s", err.text);
    return 0;
}

static bool exists(const struct walk *walk, const char *name) {
    return faccessat(walk->pool->root_fd, store_path(walk->workspace, name).text, F_OK, 0) == 0 || errno != ENOENT;
}

static int recover_entry(void *ctx, const char *name, struct err *err) {
    struct walk *walk = ctx;
    scoped(drop_mem) char *id = mem_copy(name, strcspn(name, ".")), *record_name = mem_printf("%s" RECORD_SUFFIX, id);
    if (!text_equal(name, record_name))
        return is_subvolume(name) && exists(walk, record_name) ? 0 : sweep_entry(walk, name);
    scoped(drop_message) SnapshotRecord *record = read_record(walk, id, err);
    if (!record && err->reason == ERR_UNSUPPORTED_VERSION) return err_wrap(err, "in the pool of disks");
    if (!(record && record->tree.len) && !exists(walk, id)) return sweep_entry(walk, name);
    if (record && record->tree.len) sweep_entry(walk, id);
    record ? walk->found(walk->ctx, take_ptr(&record))
           : log_error("the snapshot %s of %s is kept and not used: %s", id, walk->workspace, err->text);
    return 0;
}

static int recover_folder(void *ctx, const char *workspace, struct err *err) {
    struct walk *walk = ctx;
    walk->workspace = workspace;
    return kernel_each_entry(walk->pool->root_fd, pool_path(POOL_SNAPSHOTS, workspace).text, recover_entry, walk, err);
}

int store_recover(const struct pool *pool, store_found_fn *found, void *ctx, struct err *err) {
    struct walk walk = { .pool = pool, .found = found, .ctx = ctx };
    return kernel_each_entry(pool->root_fd, POOL_SNAPSHOTS, recover_folder, &walk, err);
}
