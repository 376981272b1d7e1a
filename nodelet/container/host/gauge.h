/* Keeps btrfs counting what each subvolume holds, on which every quota in the pool rests.
 *
 * If a subvolume is deleted while something that it shares changes, btrfs may miscount that subvolume (trash.h sees to
 * those that live). Newer kernels than 6.1 notice as they remove its quota group, call the pool's quotas inconsistent,
 * and stop counting until a rescan: for so long no disk has a limit. They do not look if the quotas are marked
 * inconsistent already, and that mark can be had in a way that leaves the counting on.
 *
 * So the pool is kept marked. Since the mark then says nothing, a small subvolume, the gauge, is changed now and then
 * to see that its count follows. If it ever does not, a rescan starts. Threads: any, one at a time. Every call blocks.
 */
#pragma once

#include "nodelet/container/host/pool.h"

/* A zeroed one is ready. */
struct gauge {
    uint64_t generation; /* The pool's, when the counting was last seen to work. */
    bool never_mark;     /* On this kernel marking stops the counting too. */
};

/* Costs a commit, unless the pool has not changed since the last time. */
int gauge_check(struct gauge *gauge, const struct pool *pool, struct err *err);
/* ERR_UNAVAILABLE during a rescan, when every count is too low. */
int gauge_check_settled(const struct pool *pool, struct err *err);
