#include "nodelet/container/host/trash.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/subvolume.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

/* The transaction that last copied it, or made it as a copy; else 0. */
static uint64_t last_copied(int subvolume_fd, uint64_t id) {
    struct btrfs_root_item root;
    return subvolume_find_root(subvolume_fd, id, &root) > 0 ? le64toh(root.last_snapshot) : UINT64_MAX;
}

static bool has_written_since(int subvolume_fd, uint64_t generation) {
    struct btrfs_ioctl_search_args search = { .key = { .max_objectid = UINT64_MAX,
                                                       .max_type = UINT8_MAX,
                                                       .max_offset = UINT64_MAX,
                                                       .min_transid = generation + 1,
                                                       .max_transid = UINT64_MAX,
                                                       .nr_items = 1 } };
    return ioctl(subvolume_fd, BTRFS_IOC_TREE_SEARCH, &search) < 0 || search.key.nr_items > 0;
}

/* True if that is not known. */
static bool wrote_what_a_copy_shares(int subvolume_fd, uint64_t id) {
    struct btrfs_ioctl_get_subvol_info_args info = { 0 };
    if (ioctl(subvolume_fd, BTRFS_IOC_GET_SUBVOL_INFO, &info) < 0) return true;
    bool is_copy = memcmp(info.parent_uuid, (uint8_t[BTRFS_UUID_SIZE]){ 0 }, BTRFS_UUID_SIZE) != 0;
    uint64_t inherited = is_copy ? info.otransid : 0;
    return last_copied(subvolume_fd, id) > inherited && has_written_since(subvolume_fd, inherited);
}

/* Room in the pool matters more than exact counts. */
static void warn_of_counts(const char *path, const char *cause) {
    log_warn("cannot empty %s before destroying it (%s); its copies may be counted too low", path, cause);
}

int trash_discard(const struct pool *pool, const char *path, struct err *err) {
    uint64_t id, writable = 0;
    scoped(drop_fd) int fd = subvolume_open(pool->root_fd, path, &id, err);
    if (fd < 0) return err->reason == ERR_FILE_NOT_FOUND ? 0 : -1;
    if (wrote_what_a_copy_shares(fd, id)) {
        scoped(drop_mem) char *trashed = mem_printf(POOL_TRASH "/%ju", (uintmax_t)id);
        (void)subvolume_set_quota(fd, SUBVOLUME_NO_QUOTA, err);
        if (ioctl(fd, BTRFS_IOC_SUBVOL_SETFLAGS, &writable) == 0 &&
            renameat(pool->root_fd, path, pool->root_fd, trashed) == 0)
            return 0;
        warn_of_counts(path, strerrordesc_np(errno));
    }
    drop_fd(&fd);
    return subvolume_destroy(pool->root_fd, path, err);
}

static void drop_listing(DIR **listing) {
    if (*listing) (void)closedir(*listing);
}

static DIR *open_listing(int dir_fd, const char *name) {
    scoped(drop_fd) int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (listing) (void)take_fd(&fd);
    return listing;
}

static const struct dirent *next_entry(DIR *listing) {
    const struct dirent *entry;
    while ((entry = readdir(listing)) && (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))) continue;
    return entry;
}

/* 1 if it is a directory that holds something, 0 if it has gone, or -1. */
static int remove_entry(int dir_fd, const char *name) {
    if (unlinkat(dir_fd, name, 0) == 0 || (errno == EISDIR && unlinkat(dir_fd, name, AT_REMOVEDIR) == 0)) return 0;
    return errno == ENOTEMPTY ? 1 : -1;
}

/* Its subdirectories move up beside it, so that no depth needs more memory or descriptors. */
static int dissolve(int top_fd, const char *name, uint64_t deadline_ms) {
    scoped(drop_listing) DIR *listing = open_listing(top_fd, name);
    if (!listing) return -1;
    for (const struct dirent *entry; clock_monotonic_ms() < deadline_ms && (entry = next_entry(listing));) {
        int rc = remove_entry(dirfd(listing), entry->d_name);
        if (rc < 0) return -1;
        if (rc == 0) continue;
        scoped(drop_mem) char *unique = mem_printf("%ju", (uintmax_t)entry->d_ino);
        if (renameat(dirfd(listing), entry->d_name, top_fd, unique) < 0) return -1;
    }
    return 0;
}

/* At any depth, following no link. 1 if the time ran out, 0, or -1 with errno. */
static int clear_directory(int dir_fd, uint64_t deadline_ms) {
    while (clock_monotonic_ms() < deadline_ms) {
        scoped(drop_listing) DIR *listing = open_listing(dir_fd, ".");
        if (!listing) return -1;
        const struct dirent *entry = next_entry(listing);
        if (!entry) return 0;
        for (; entry && clock_monotonic_ms() < deadline_ms; entry = next_entry(listing)) {
            int rc = remove_entry(dir_fd, entry->d_name);
            if (rc < 0 || (rc > 0 && dissolve(dir_fd, entry->d_name, deadline_ms) < 0)) return -1;
        }
    }
    return 1;
}

struct shift {
    const struct pool *pool;
    uint64_t deadline_ms;
    bool unfinished;
};

static int empty_and_destroy(void *ctx, const char *name, struct err *err) {
    struct shift *shift = ctx;
    if (shift->unfinished) return 0;
    struct pool_path path = pool_path(POOL_TRASH, name);
    scoped(drop_fd) int fd = openat(shift->pool->root_fd, path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int rc = fd < 0 ? -1 : clear_directory(fd, shift->deadline_ms);
    if (rc < 0) warn_of_counts(path.text, strerrordesc_np(errno));
    shift->unfinished = rc > 0;
    drop_fd(&fd);
    return shift->unfinished ? 0 : subvolume_destroy(shift->pool->root_fd, path.text, err);
}

int trash_empty_some(const struct pool *pool, uint64_t deadline_ms, struct err *err) {
    struct shift shift = { pool, deadline_ms };
    return kernel_each_entry(pool->root_fd, POOL_TRASH, empty_and_destroy, &shift, err) < 0 ? -1 : shift.unfinished;
}
