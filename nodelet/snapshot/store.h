/* Snapshots in the pool. Every call blocks, on any thread, and one at a time for each workspace.
 *
 *   snapshots/WORKSPACE/ID          a read-only subvolume
 *   snapshots/WORKSPACE/ID.record   a SnapshotRecord
 *
 * A snapshot exists once its record does: that is written last, and removed first. So a subvolume without one is half
 * made, half deleted or only lent to a call, and the next nodelet destroys it. A record that has a tree is of a
 * snapshot in the store alone, whose subvolume is at most a cache. */
#pragma once

#include "nodelet/container/work.h"
#include "nodelet/snapshot/rules.h"

struct pool_path store_path(const char *workspace, const char *id);

/* Makes a subvolume as a copy of the one at the path `source`. */
int store_copy(const struct pool *pool, const char *source, const char *workspace, const char *id, struct err *err);
/* The same for a snapshot. Returns a clone of `draft` that has its size and ancestry, or NULL. */
SnapshotRecord *store_take(const struct pool *pool, const char *source, const SnapshotRecord *draft, struct err *err);
/* An empty and writable one. */
int store_make_empty(const struct pool *pool, const char *workspace, const char *id, uint64_t quota_bytes,
                     struct err *err);
/* Returns a detached mount of it. */
int store_mount(const struct pool *pool, const char *workspace, const char *id, struct err *err);
/* At most what it holds beyond its base. */
int store_measure(const struct pool *pool, const SnapshotRecord *record, const SnapshotRecord *base,
                  uint64_t *ret_bytes, struct err *err);

/* Both are durable. A missing record is no error. */
int store_record(const struct pool *pool, const SnapshotRecord *record, struct err *err);
int store_forget(const struct pool *pool, const SnapshotRecord *record, struct err *err);

/* These are durable at the next commit, and nothing missing is an error. */
int store_destroy(const struct pool *pool, const char *workspace, const char *id, struct err *err);
int store_destroy_all(const struct pool *pool, const char *workspace, struct err *err);

/* Clears what a crash left, and hands over each record, in no order. It fails on one of another format, and passes over
 * a damaged one, whose subvolume stays until its workspace is deleted. */
typedef void store_found_fn(void *ctx, SnapshotRecord *record);
int store_recover(const struct pool *pool, store_found_fn *found, void *ctx, struct err *err);
