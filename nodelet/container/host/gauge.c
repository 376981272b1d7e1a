#include "nodelet/container/host/gauge.h"

#include "common/base/log.h"
#include "common/base/mem.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/subvolume.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <sys/ioctl.h>

#define GAUGE "./gauge"
#define TWIN "./gauge-twin"
#define WEIGHT_BYTES (256 * KIB)
#define PARENT_GROUP ((uint64_t)1 << BTRFS_QGROUP_LEVEL_SHIFT)
#define TREE_LEVELS_MAX "8"

static int set_weight(const struct pool *pool, bool heavy, struct err *err) {
    scoped(drop_fd) int fd = openat(pool->root_fd, GAUGE "/weight", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && (heavy ? fallocate(fd, 0, 0, WEIGHT_BYTES) : ftruncate(fd, 0)) == 0) return 0;
    return errno == ENOSPC ? subvolume_pool_is_full(err) : err_set(err, ERR_INTERNAL, errno, "cannot change the gauge");
}

/* 1 if the kernel counts, 0 if not. */
static int probe(const struct pool *pool, struct err *err) {
    struct subvolume_facts facts;
    uint64_t before_bytes, after_bytes;
    if (subvolume_create_bare(pool->root_fd, GAUGE, err) < 0 ||
        subvolume_describe(pool->root_fd, GAUGE, &facts, err) < 0 ||
        pool_read_size(pool, facts.id, &before_bytes, err) < 0)
        return -1;
    bool heavy = before_bytes < WEIGHT_BYTES;
    if (set_weight(pool, heavy, err) < 0 || pool_commit(pool, err) < 0 ||
        pool_read_size(pool, facts.id, &after_bytes, err) < 0)
        return -1;
    return heavy == (after_bytes >= WEIGHT_BYTES);
}

/* btrfs cannot tell what a group holds when it gains a member that shares data, and only marks the quotas for that. */
static int mark(const struct pool *pool, struct err *err) {
    struct subvolume_facts twin;
    if (subvolume_create_bare(pool->root_fd, GAUGE, err) < 0 || set_weight(pool, true, err) < 0 ||
        subvolume_destroy(pool->root_fd, TWIN, err) < 0 ||
        subvolume_copy(pool->root_fd, GAUGE, TWIN, SUBVOLUME_READ_ONLY, err) < 0 ||
        subvolume_describe(pool->root_fd, TWIN, &twin, err) < 0)
        return -1;
    struct btrfs_ioctl_qgroup_create_args group = { .create = 1, .qgroupid = PARENT_GROUP };
    struct btrfs_ioctl_qgroup_assign_args member = { .assign = 1, .src = twin.id, .dst = PARENT_GROUP };
    bool joined = (ioctl(pool->root_fd, BTRFS_IOC_QGROUP_CREATE, &group) == 0 || errno == EEXIST) &&
                  ioctl(pool->root_fd, BTRFS_IOC_QGROUP_ASSIGN, &member) >= 0;
    int cause = errno;
    member.assign = group.create = 0;
    (void)ioctl(pool->root_fd, BTRFS_IOC_QGROUP_ASSIGN, &member);
    (void)ioctl(pool->root_fd, BTRFS_IOC_QGROUP_CREATE, &group);
    if (subvolume_destroy(pool->root_fd, TWIN, err) < 0) return -1;
    return joined ? 0 : err_set(err, ERR_INTERNAL, cause, "cannot mark the quotas");
}

static int rescan(const struct pool *pool, struct err *err) {
    log_warn("the kernel has stopped counting the pool's disks; their limits are loose until it has counted them anew");
    if (ioctl(pool->root_fd, BTRFS_IOC_QUOTA_RESCAN, &(struct btrfs_ioctl_quota_rescan_args){ 0 }) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot start a rescan");
}

int gauge_check_settled(const struct pool *pool, struct err *err) {
    struct btrfs_ioctl_quota_rescan_args status = { 0 };
    if (ioctl(pool->root_fd, BTRFS_IOC_QUOTA_RESCAN_STATUS, &status) < 0 || !status.flags) return 0;
    return err_set(err, ERR_UNAVAILABLE, 0, "the node is counting what its disks hold; try again shortly");
}

static uint64_t generation_of(const struct pool *pool) {
    struct btrfs_ioctl_fs_info_args info = { .flags = BTRFS_FS_INFO_FLAG_GENERATION };
    return ioctl(pool->root_fd, BTRFS_IOC_FS_INFO, &info) == 0 ? info.generation : UINT64_MAX;
}

int gauge_check(struct gauge *gauge, const struct pool *pool, struct err *err) {
    /* Deleting a snapshot with a taller tree than this stops the counting too, and newer kernels make it 3. */
    if (gauge->generation == 0) (void)kernel_write(pool->quotas_fd, "drop_subtree_threshold", TREE_LEVELS_MAX, err);
    if (generation_of(pool) == gauge->generation || gauge_check_settled(pool, err) < 0) return 0;
    uint64_t marked;
    if (kernel_read_counter_at(pool->quotas_fd, "inconsistent", NULL, &marked, err) < 0) return -1;
    if (!marked && gauge->never_mark) return 0;
    if (!marked && mark(pool, err) < 0) return -1;
    int counts = probe(pool, err);
    if (counts < 0) return -1;
    if (!counts && !marked) gauge->never_mark = true;
    gauge->generation = generation_of(pool);
    return counts ? 0 : rescan(pool, err);
}
