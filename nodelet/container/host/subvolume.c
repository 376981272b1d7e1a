#include "nodelet/container/host/subvolume.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "nodelet/container/host/kernel.h"

#include <errno.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

static const char *const overlay_dirs[] = { SUBVOLUME_UPPER, SUBVOLUME_WORK };

/* Shared while a subvolume is being made, which has its quota group a moment before it can be found. */
static pthread_rwlock_t making = PTHREAD_RWLOCK_INITIALIZER;
/* Shared while a quota is being set without regard to the old one. */
static pthread_rwlock_t limiting = PTHREAD_RWLOCK_INITIALIZER;

int subvolume_pool_is_full(struct err *err) {
    return err_set(err, ERR_DISK_FULL, 0, "the node's pool of disks is full; delete a workspace or some files");
}

static int failed(const char *verb, const char *path, struct err *err) {
    if (errno == ENOSPC) return subvolume_pool_is_full(err);
    return err_set(err, errno == ENOENT ? ERR_FILE_NOT_FOUND : ERR_INTERNAL, errno, "cannot %s the disk %s", verb,
                   path);
}

/* btrfs makes and destroys a subvolume by its name, through the directory that holds it. */
static int open_parent(int dir_fd, const char *path, const char **ret_name) {
    *ret_name = strrchr(path, '/') + 1;
    scoped(drop_mem) char *parent = mem_copy(path, (size_t)(*ret_name - path));
    return openat(dir_fd, parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int ask_parent(int dir_fd, const char *path, unsigned long request) {
    const char *name;
    scoped(drop_fd) int parent_fd = open_parent(dir_fd, path, &name);
    struct btrfs_ioctl_vol_args args = { 0 };
    text_copy(args.name, name);
    return parent_fd < 0 ? -1 : ioctl(parent_fd, request, &args);
}

static int make_overlay_dirs(int dir_fd, const char *path, struct err *err) {
    for (size_t i = 0; i < COUNT_OF(overlay_dirs); i++) {
        scoped(drop_mem) char *dir = mem_printf("%s/%s", path, overlay_dirs[i]);
        if (faccessat(dir_fd, dir, F_OK, 0) == 0) continue;
        /* The upper one gives the container's "/" its mode, whatever our umask is. */
        if (mkdirat(dir_fd, dir, 0755) < 0 || fchmodat(dir_fd, dir, 0755, 0) < 0) return failed("fill", path, err);
    }
    return 0;
}

int subvolume_create_bare(int dir_fd, const char *path, struct err *err) {
    (void)pthread_rwlock_rdlock(&making);
    int rc = ask_parent(dir_fd, path, BTRFS_IOC_SUBVOL_CREATE) < 0 && errno != EEXIST ? failed("make", path, err) : 0;
    (void)pthread_rwlock_unlock(&making);
    return rc;
}

int subvolume_create(int dir_fd, const char *path, struct err *err) {
    return subvolume_create_bare(dir_fd, path, err) < 0 ? -1 : make_overlay_dirs(dir_fd, path, err);
}

int subvolume_open(int dir_fd, const char *path, uint64_t *ret_id, struct err *err) {
    scoped(drop_fd) int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct btrfs_ioctl_ino_lookup_args lookup = { .objectid = BTRFS_FIRST_FREE_OBJECTID };
    if (fd < 0 || ioctl(fd, BTRFS_IOC_INO_LOOKUP, &lookup) < 0) return failed("open", path, err);
    *ret_id = lookup.treeid;
    return take_fd(&fd);
}

int subvolume_copy(int dir_fd, const char *source, const char *path, enum subvolume_access access, struct err *err) {
    uint64_t id;
    const char *name;
    scoped(drop_fd) int source_fd = subvolume_open(dir_fd, source, &id, err);
    if (source_fd < 0) return -1;
    scoped(drop_fd) int parent_fd = open_parent(dir_fd, path, &name);
    if (parent_fd < 0) return failed("make", path, err);
    /* The copy's own flush can miss a page that is being written again just then, and so lose its earlier bytes too. */
    if (syncfs(source_fd) < 0) return failed("copy", source, err);
    /* It joins no higher quota group. That would need a rescan, before which Linux 6.1 counts nothing in the pool. */
    struct btrfs_ioctl_vol_args_v2 args = { .fd = source_fd,
                                            .flags = access == SUBVOLUME_READ_ONLY ? BTRFS_SUBVOL_RDONLY : 0 };
    text_copy(args.name, name);
    (void)pthread_rwlock_rdlock(&making);
    int rc = ioctl(parent_fd, BTRFS_IOC_SNAP_CREATE_V2, &args) < 0 ? failed("copy", source, err) : 0;
    (void)pthread_rwlock_unlock(&making);
    return rc;
}

int subvolume_describe(int dir_fd, const char *path, struct subvolume_facts *ret_facts, struct err *err) {
    scoped(drop_fd) int fd = subvolume_open(dir_fd, path, &ret_facts->id, err);
    if (fd < 0) return -1;
    struct btrfs_ioctl_get_subvol_info_args info = { 0 };
    if (ioctl(fd, BTRFS_IOC_GET_SUBVOL_INFO, &info) < 0) return failed("examine", path, err);
    ret_facts->generation = info.otransid;
    ret_facts->last_change = info.ctransid;
    text_hex(slice_of(info.uuid, BTRFS_UUID_SIZE), ret_facts->uuid);
    text_hex(slice_of(info.parent_uuid, BTRFS_UUID_SIZE), ret_facts->origin_uuid);
    return 0;
}

static int limit(int subvolume_fd, uint64_t bytes, struct err *err) {
    struct btrfs_ioctl_qgroup_limit_args args = { .lim = { .flags = BTRFS_QGROUP_LIMIT_MAX_RFER, .max_rfer = bytes } };
    if (ioctl(subvolume_fd, BTRFS_IOC_QGROUP_LIMIT, &args) == 0) return 0;
    return failed("limit", "of a container", err);
}

int subvolume_set_quota(int subvolume_fd, uint64_t bytes, struct err *err) {
    (void)pthread_rwlock_rdlock(&limiting);
    int rc = limit(subvolume_fd, bytes, err);
    (void)pthread_rwlock_unlock(&limiting);
    return rc;
}

int subvolume_revise_quota(int subvolume_fd, subvolume_quota_fn *decide, void *ctx, struct err *err) {
    uint64_t bytes;
    (void)pthread_rwlock_wrlock(&limiting);
    int rc = decide(ctx, &bytes, err);
    if (rc > 0) rc = limit(subvolume_fd, bytes, err);
    (void)pthread_rwlock_unlock(&limiting);
    return rc;
}

int subvolume_exchange(int dir_fd, const char *a, const char *b, struct err *err) {
    return renameat2(dir_fd, a, dir_fd, b, RENAME_EXCHANGE) < 0 ? failed("replace", b, err) : 0;
}

int subvolume_empty(int dir_fd, const char *path, struct err *err) {
    /* The directories go too, and with them any mode or attribute that the last user gave them. */
    for (size_t i = 0; i < COUNT_OF(overlay_dirs); i++) {
        scoped(drop_mem) char *dir = mem_printf("/proc/self/fd/%d/%s/%s", dir_fd, path, overlay_dirs[i]);
        if (fs_remove_tree(dir, err) < 0) return -1;
        if (access(dir, F_OK) == 0) return err_set(err, ERR_INTERNAL, 0, "cannot empty the disk %s", path);
    }
    return make_overlay_dirs(dir_fd, path, err);
}

int subvolume_destroy(int dir_fd, const char *path, struct err *err) {
    uint64_t id;
    scoped(drop_fd) int fd = subvolume_open(dir_fd, path, &id, err);
    if (fd < 0) return err->reason == ERR_FILE_NOT_FOUND ? 0 : -1;
    /* Destroying is a write, which a full disk's quota could refuse. */
    (void)subvolume_set_quota(fd, SUBVOLUME_NO_QUOTA, err);
    drop_fd(&fd);
    return ask_parent(dir_fd, path, BTRFS_IOC_SNAP_DESTROY) < 0 ? failed("delete", path, err) : 0;
}

int subvolume_find_root(int fd, uint64_t id, struct btrfs_root_item *ret_root) {
    struct btrfs_ioctl_search_args search = { .key = { .tree_id = BTRFS_ROOT_TREE_OBJECTID,
                                                       .min_objectid = id,
                                                       .max_objectid = id,
                                                       .min_type = BTRFS_ROOT_ITEM_KEY,
                                                       .max_type = BTRFS_ROOT_ITEM_KEY,
                                                       .max_offset = UINT64_MAX,
                                                       .max_transid = UINT64_MAX,
                                                       .nr_items = 1 } };
    if (ioctl(fd, BTRFS_IOC_TREE_SEARCH, &search) < 0) return -1;
    memcpy(ret_root, search.buf + sizeof(struct btrfs_ioctl_search_header), sizeof *ret_root);
    return search.key.nr_items > 0;
}

/* True once the kernel's cleaner has freed all of it. */
static bool has_vanished(int dir_fd, uint64_t id) {
    struct btrfs_root_item root;
    return subvolume_find_root(dir_fd, id, &root) == 0;
}

static int drop_quota_if_orphaned(void *ctx, const char *name, struct err *err) {
    int dir_fd = *(int *)ctx;
    const char *digits = text_after(name, "0_");
    uint64_t id;
    if (!digits || !text_parse_u64(digits, &id) || !has_vanished(dir_fd, id)) return 0;
    (void)pthread_rwlock_wrlock(&making);
    bool orphaned = has_vanished(dir_fd, id);
    (void)pthread_rwlock_unlock(&making);
    /* Refused until a commit has counted its space as free; the next sweep tries again. */
    if (orphaned)
        (void)ioctl(dir_fd, BTRFS_IOC_QGROUP_CREATE, &(struct btrfs_ioctl_qgroup_create_args){ .qgroupid = id });
    return 0;
}

int subvolume_sweep_quotas(int dir_fd, int quotas_fd, struct err *err) {
    return kernel_each_entry(quotas_fd, ".", drop_quota_if_orphaned, &dir_fd, err);
}
