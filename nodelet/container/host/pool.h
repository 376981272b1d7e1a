/* The pool: one btrfs file system in a sparse file, which holds all of a node's disks. Its mounts are detached or in
 * private namespaces, so it is in no mount table of the host's, and goes with the last process that uses it.
 * Threads: any, once it is open. */
#pragma once

#include "common/base/text.h"

#define POOL_DISKS "disks"         /* A subvolume for each workspace, */
#define POOL_RECORDS "records"     /* and a file of the same name, outside its quota. */
#define POOL_SPOOLS "spools"       /* A second subvolume, for its commands' output. */
#define POOL_SANDBOXES "sandboxes" /* Subvolumes that pass from one sandbox to the next. */
#define POOL_SNAPSHOTS "snapshots" /* A folder for each workspace that has had one. */
#define POOL_SCRATCH "scratch"     /* What a fork or a restore has in hand. */
#define POOL_VOLUMES "volumes"
#define POOL_RECEIPTS "receipts" /* What the store has of each disk and volume, */
#define POOL_MEMOS "memos"       /* and what bothy-tree remembers of that. */
#define POOL_MOMENTS "moments"   /* Subvolumes on their way to or from the store. */
#define POOL_TRASH "trash"       /* See trash.h. */

struct pool {
    int root_fd;
    int quotas_fd; /* Its quota groups in sysfs. */
    struct short_text device;
};

struct pool_path {
    char text[160];
} pool_path(const char *folder, const char *name); /* "FOLDER/NAME" */

/* Makes the file first if it is missing: smaller than asked if the host lacks the room.
 * Call pool_close after a failure too. */
int pool_open(struct pool *pool, const char *file, uint64_t size_bytes, struct err *err);
void pool_close(struct pool *pool);
/* Returns another detached mount of it. */
int pool_mount(const struct pool *pool, struct err *err);
/* Returns a detached mount of one subvolume, from which no path leads to the rest. */
int pool_mount_subvolume(const struct pool *pool, uint64_t subvolume_id, struct err *err);
/* Makes every change to directories and subvolumes durable, without waiting for anybody's file data. */
int pool_commit(const struct pool *pool, struct err *err);
/* That, and everybody's file data too, so it can take seconds. */
int pool_flush(const struct pool *pool, struct err *err);
/* ERR_NO_CAPACITY if the pool, or the host's file system that holds it and that descriptor, is nearly full. Quick. */
int pool_check_room(const struct pool *pool, int host_fd, struct err *err);

/* What a subvolume took up at the last commit, with all that it shares. */
int pool_read_size(const struct pool *pool, uint64_t subvolume_id, uint64_t *ret_bytes, struct err *err);
int pool_read_quota(const struct pool *pool, uint64_t subvolume_id, uint64_t *ret_bytes, struct err *err);
/* What it takes up now. No call touches the disk; the first returns a descriptor for the others. */
int pool_open_usage(const struct pool *pool, uint64_t subvolume_id, struct err *err);
int pool_read_usage(const struct pool *pool, uint64_t subvolume_id, int usage_fd, uint64_t *ret_bytes, struct err *err);
bool pool_is_at_quota(const struct pool *pool, uint64_t subvolume_id, int usage_fd); /* False if that is unknown. */

/* Removes the receipt and the memo of a disk or volume that is gone. */
void pool_drop_receipt(const struct pool *pool, const char *id);
