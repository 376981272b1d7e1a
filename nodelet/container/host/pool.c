#include "nodelet/container/host/pool.h"

#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/loopdev.h"
#include "nodelet/container/host/mounts.h"
#include "nodelet/container/host/stamp.h"
#include "nodelet/container/host/tool.h"

#include <errno.h>
#include <libgen.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#define POOL_BYTES_MIN (256 * MIB)
#define POOL_KIND "bothy-pool"
/* A write reserves its data, and room for the metadata at worst, before any of it is made. */
#define QUOTA_SLACK_BYTES (2 * MIB)
/* Half of btrfs's default. Copying a shared node, as each snapshot does to a root, recounts all that it points to. Any
 * smaller, and the longest symbolic link would not fit in one. */
#define NODE_BYTES (8 * KIB)
#define POOL_FREE_PERCENT_MIN 5
#define HOST_FREE_BYTES_MIN (256 * MIB)
#define HOST_SHARE_PERCENT_MAX 90 /* Of what is free when the pool is made. */

struct pool_path pool_path(const char *folder, const char *name) {
    struct pool_path path;
    int len = snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    if (len < 0 || (size_t)len >= sizeof path.text) path.text[0] = '\0'; /* Cut, it could name something else. */
    return path;
}

static uint64_t free_bytes(const struct statvfs *system) { return (uint64_t)system->f_bavail * system->f_frsize; }

/* The file is sparse, so only its length keeps tenants from filling the host. */
static uint64_t fit_to_host(int fd, uint64_t size_bytes) {
    struct statvfs host;
    if (fstatvfs(fd, &host) < 0) return size_bytes;
    uint64_t most_bytes = MAX(free_bytes(&host) / 100 * HOST_SHARE_PERCENT_MAX / MIB * MIB, POOL_BYTES_MIN);
    if (size_bytes <= most_bytes) return size_bytes;
    log_warn("the pool of disks is made with %s, as the host has no room for a pool_size of %s",
             text_size(most_bytes).text, text_size(size_bytes).text);
    return most_bytes;
}

static int format(const char *draft, uint64_t size_bytes, struct err *err) {
    (void)unlink(draft);
    scoped(drop_fd) int fd = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) return err_set(err, ERR_INTERNAL, errno, "cannot make %s", draft);
    size_bytes = fit_to_host(fd, size_bytes);
    if (ftruncate(fd, (off_t)size_bytes) < 0)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s cannot be %s long (%s); lower pool_size", draft,
                       text_size(size_bytes).text, strerror(errno));
    scoped(drop_mem) char *node_bytes = mem_printf("%zu", MAX(NODE_BYTES, (size_t)getpagesize()));
    /* One copy of the metadata: a second in the same file would double the writes and protect little. */
    const char *const argv[] = { "mkfs.btrfs", "--quiet",  "--nodiscard", "--metadata", "single",
                                 "--nodesize", node_bytes, draft,         NULL };
    if (tool_run(argv, err) < 0)
        return err->reason != ERR_COMMAND_NOT_FOUND
                   ? -1
                   : err_set(err, ERR_UNSUPPORTED_MACHINE, 0, "mkfs.btrfs is missing; install the package btrfs-progs");
    return fsync(fd) < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot sync %s", draft) : 0;
}

/* The file gets its name last, so one that has it is never formatted again. */
static int make_file(const char *file, uint64_t size_bytes, struct err *err) {
    if (size_bytes < POOL_BYTES_MIN)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "pool_size is too small; make it %s or more",
                       text_size(POOL_BYTES_MIN).text);
    scoped(drop_mem) char *draft = mem_printf("%s.new", file);
    if (format(draft, size_bytes, err) < 0) {
        (void)unlink(draft);
        return -1;
    }
    if (rename(draft, file) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot rename %s", draft);
    scoped(drop_fd) int dir_fd = open(dirname(draft), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir_fd < 0 || fsync(dir_fd) < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot sync %s", file) : 0;
}

/* The stamp goes in last, so a pool that was left half furnished is finished next time. */
static int furnish(const struct pool *pool, struct err *err) {
    static const char *const folders[] = { POOL_DISKS,     POOL_RECORDS, POOL_SPOOLS,  POOL_SANDBOXES,
                                           POOL_SNAPSHOTS, POOL_SCRATCH, POOL_VOLUMES, POOL_TRASH,
                                           POOL_RECEIPTS,  POOL_MEMOS,   POOL_MOMENTS };
    scoped(buf_free) struct buf rest = { 0 };
    bool stamped = stamp_read(pool->root_fd, "format", POOL_KIND, &rest, err) == 0;
    if (!stamped && err->reason != ERR_FILE_NOT_FOUND) return err_wrap(err, "in the pool of disks");
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (fs_make_dirs(pool->root_fd, folders[i], 0700, err) < 0) return -1;
    if (stamped) return 0;
    struct btrfs_ioctl_quota_ctl_args enable = { .cmd = BTRFS_QUOTA_CTL_ENABLE };
    if (ioctl(pool->root_fd, BTRFS_IOC_QUOTA_CTL, &enable) < 0 || ioctl(pool->root_fd, BTRFS_IOC_QUOTA_RESCAN_WAIT) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot turn on quotas in the pool of disks");
    return pool_commit(pool, err) < 0 ? -1 : stamp_write(pool->root_fd, "format", POOL_KIND, slice_str(""), err);
}

static int open_quotas(struct pool *pool, struct err *err) {
    struct btrfs_ioctl_fs_info_args info = { 0 };
    if (ioctl(pool->root_fd, BTRFS_IOC_FS_INFO, &info) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot identify the pool of disks");
    char id[2 * BTRFS_FSID_SIZE + 1];
    text_hex(slice_of(info.fsid, BTRFS_FSID_SIZE), id);
    scoped(drop_mem) char *path =
        mem_printf("/sys/fs/btrfs/%.8s-%.4s-%.4s-%.4s-%s/qgroups", id, id + 8, id + 12, id + 16, id + 20);
    pool->quotas_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return pool->quotas_fd < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot open %s", path) : 0;
}

int pool_open(struct pool *pool, const char *file, uint64_t size_bytes, struct err *err) {
    *pool = (struct pool){ .root_fd = -1, .quotas_fd = -1 };
    if (access(file, F_OK) < 0 && errno == ENOENT && make_file(file, size_bytes, err) < 0) return -1;
    scoped(drop_fd) int device_fd = loopdev_open(file, &pool->device, err);
    scoped(drop_fd) int mount_fd = device_fd < 0 ? -1 : pool_mount(pool, err);
    if (mount_fd < 0) return -1;
    pool->root_fd = openat(mount_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (pool->root_fd < 0) return err_set(err, ERR_INTERNAL, errno, "cannot open the pool of disks");
    return furnish(pool, err) < 0 ? -1 : open_quotas(pool, err);
}

void pool_close(struct pool *pool) {
    drop_fd(&pool->quotas_fd);
    drop_fd(&pool->root_fd);
}

int pool_mount_subvolume(const struct pool *pool, uint64_t subvolume_id, struct err *err) {
    /* Discards give freed space back to the host. Quota counters move only at a commit, hence the short interval. */
    scoped(drop_mem) char *options =
        mem_printf("source=%s,subvolid=%ju,discard=async,commit=5", pool->device.text, (uintmax_t)subvolume_id);
    return mounts_new("btrfs", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOATIME, err);
}

int pool_mount(const struct pool *pool, struct err *err) {
    return pool_mount_subvolume(pool, BTRFS_FS_TREE_OBJECTID, err);
}

int pool_commit(const struct pool *pool, struct err *err) {
    uint64_t transaction = 0;
    if (ioctl(pool->root_fd, BTRFS_IOC_START_SYNC, &transaction) == 0 &&
        ioctl(pool->root_fd, BTRFS_IOC_WAIT_SYNC, &transaction) == 0)
        return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot commit the pool of disks");
}

int pool_flush(const struct pool *pool, struct err *err) {
    return syncfs(pool->root_fd) < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot flush the pool of disks") : 0;
}

int pool_check_room(const struct pool *pool, int host_fd, struct err *err) {
    struct statvfs host, own;
    if (fstatvfs(host_fd, &host) == 0 && free_bytes(&host) < HOST_FREE_BYTES_MIN)
        return err_set(err, ERR_NO_CAPACITY, 0,
                       "the file system of the node's state_dir has under %s free; free some space there",
                       text_size(HOST_FREE_BYTES_MIN).text);
    if (fstatvfs(pool->root_fd, &own) == 0 && own.f_bavail < own.f_blocks / 100 * POOL_FREE_PERCENT_MIN)
        return err_set(err, ERR_NO_CAPACITY, 0,
                       "the node's pool of disks is over %d%% full; delete a workspace or some files, or add a node",
                       100 - POOL_FREE_PERCENT_MIN);
    return 0;
}

static struct short_text quota_file(uint64_t subvolume_id, const char *name) {
    struct short_text path;
    snprintf(path.text, sizeof path.text, "0_%ju/%s", (uintmax_t)subvolume_id, name);
    return path;
}

int pool_read_size(const struct pool *pool, uint64_t subvolume_id, uint64_t *ret_bytes, struct err *err) {
    return kernel_read_counter_at(pool->quotas_fd, quota_file(subvolume_id, "referenced").text, NULL, ret_bytes, err);
}

int pool_read_quota(const struct pool *pool, uint64_t subvolume_id, uint64_t *ret_bytes, struct err *err) {
    return kernel_read_counter_at(pool->quotas_fd, quota_file(subvolume_id, "max_referenced").text, NULL, ret_bytes,
                                  err);
}

int pool_open_usage(const struct pool *pool, uint64_t subvolume_id, struct err *err) {
    int fd = openat(pool->quotas_fd, quota_file(subvolume_id, "referenced").text, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot open the disk's quota counter") : fd;
}

int pool_read_usage(const struct pool *pool, uint64_t subvolume_id, int usage_fd, uint64_t *ret_bytes,
                    struct err *err) {
    /* Written data is only reserved until it has been flushed and committed, which can take half a minute. That second
     * counter is opened each time, because a workspace has no descriptor to spare for it. */
    uint64_t committed, reserved;
    if (kernel_read_counter(usage_fd, NULL, &committed, err) < 0 ||
        kernel_read_counter_at(pool->quotas_fd, quota_file(subvolume_id, "rsv_data").text, NULL, &reserved, err) < 0)
        return -1;
    *ret_bytes = committed + reserved;
    return 0;
}

static uint64_t quota_counter(const struct pool *pool, uint64_t subvolume_id, const char *name) {
    uint64_t bytes;
    struct err unknown;
    return kernel_read_counter_at(pool->quotas_fd, quota_file(subvolume_id, name).text, NULL, &bytes, &unknown) < 0
               ? 0
               : bytes;
}

bool pool_is_at_quota(const struct pool *pool, uint64_t subvolume_id, int usage_fd) {
    uint64_t bytes, quota_bytes = quota_counter(pool, subvolume_id, "max_referenced");
    struct err unknown;
    if (quota_bytes == 0 || pool_read_usage(pool, subvolume_id, usage_fd, &bytes, &unknown) < 0) return false;
    bytes +=
        quota_counter(pool, subvolume_id, "rsv_meta_prealloc") + quota_counter(pool, subvolume_id, "rsv_meta_pertrans");
    return bytes + QUOTA_SLACK_BYTES >= quota_bytes;
}

void pool_drop_receipt(const struct pool *pool, const char *id) {
    (void)unlinkat(pool->root_fd, pool_path(POOL_MEMOS, id).text, 0);
    (void)unlinkat(pool->root_fd, pool_path(POOL_RECEIPTS, id).text, 0);
}
