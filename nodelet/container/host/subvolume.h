/* A disk is a btrfs subvolume with a quota, and holds an overlay's two directories. Every call may block, on any
 * thread. Nothing here is durable before pool_commit. A path is "FOLDER/NAME" from dir_fd. */
#pragma once

#include "common/base/err.h"

#include <stdint.h>

#define SUBVOLUME_UPPER "upper"
#define SUBVOLUME_WORK "work"
#define SUBVOLUME_NO_QUOTA UINT64_MAX

/* Fills *err with ERR_DISK_FULL and its sentence, and returns -1. */
int subvolume_pool_is_full(struct err *err);

/* These make whatever of it is missing; a bare one has no directories. */
int subvolume_create_bare(int dir_fd, const char *path, struct err *err);
int subvolume_create(int dir_fd, const char *path, struct err *err);
/* Copies it without copying its data, and with its quota. The copy has all that had been written, synced or not, and is
 * made by a commit, so it and every earlier change to the pool are durable. */
enum subvolume_access { SUBVOLUME_WRITABLE, SUBVOLUME_READ_ONLY };
int subvolume_copy(int dir_fd, const char *source, const char *path, enum subvolume_access access, struct err *err);

struct subvolume_facts {
    uint64_t id;
    uint64_t generation;            /* The transaction that made it. */
    uint64_t last_change;           /* The last committed one that changed a file of it, or of its origin before. */
    char uuid[33], origin_uuid[33]; /* The second is of what it is a copy of, or all zeros. */
};
int subvolume_describe(int dir_fd, const char *path, struct subvolume_facts *ret_facts, struct err *err);
/* The kernel's own record, through any descriptor in the pool. Returns 1, 0 if there is none, or -1 with errno set. */
struct btrfs_root_item;
int subvolume_find_root(int fd, uint64_t id, struct btrfs_root_item *ret_root);
/* Returns a descriptor. ERR_FILE_NOT_FOUND if it is missing. */
int subvolume_open(int dir_fd, const char *path, uint64_t *ret_id, struct err *err);
int subvolume_set_quota(int subvolume_fd, uint64_t bytes, struct err *err);
/* The same with a figure from `decide`, during which no other thread sets a quota. That returns 1 for a change. */
typedef int subvolume_quota_fn(void *ctx, uint64_t *ret_bytes, struct err *err);
int subvolume_revise_quota(int subvolume_fd, subvolume_quota_fn *decide, void *ctx, struct err *err);
/* Swaps two in one step. */
int subvolume_exchange(int dir_fd, const char *a, const char *b, struct err *err);
/* Leaves it as if new, one file at a time. Nothing else may be using it. */
int subvolume_empty(int dir_fd, const char *path, struct err *err);
/* Quick whatever it holds: the kernel frees the space afterwards. A missing one is no error. */
int subvolume_destroy(int dir_fd, const char *path, struct err *err);
/* Removes the quota groups, listed in that directory of sysfs, whose subvolumes are gone. Linux 6.1 leaves them behind,
 * and refuses to remove one at the time of the deletion. */
int subvolume_sweep_quotas(int dir_fd, int quotas_fd, struct err *err);
