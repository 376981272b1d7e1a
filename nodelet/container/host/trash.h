/* Destroys disks and snapshots without spoiling the counts of their copies.
 *
 * btrfs finds the subvolumes that share a block through the one that wrote it, and cannot once it has begun to free
 * that one. If a copy changes such a block meanwhile, the others are counted as having let go of it, for good, and
 * their limits are that much too loose. Removing the files first hands each block over in good order. So a subvolume
 * that wrote what a copy may share goes to the pool's trash, to be emptied and only then destroyed.
 *
 * Threads: any, but trash_empty_some on one at a time. Every call blocks. */
#pragma once

#include "nodelet/container/host/pool.h"

/* As subvolume_destroy: quick, durable with the next commit, and no error if it is missing. Nothing may be using it. */
int trash_discard(const struct pool *pool, const char *path, struct err *err);
/* Works until that monotonic time at most. 1 if more may be left, or 0. */
int trash_empty_some(const struct pool *pool, uint64_t deadline_ms, struct err *err);
