/* The container runtime of one node: its pool of disks, its cgroup tree, its uid ranges and its spawner.
 * This header, container.h, disk.h, loan.h, work.h and check.h are the interface; docs/containers.md has the rest.
 * Threads: the loop's only. Callbacks run from the loop, never from inside the call that asked for them. */
#pragma once

#include "common/loop.h"

struct runtime;

struct runtime_settings {
    const char *state_dir;                 /* Made if missing. The runtime keeps to the folder `runtime` in it. */
    uint64_t pool_bytes;                   /* Used when the pool is first made. */
    uint64_t ready_max, ready_lifetime_ms; /* Of blank containers: see stock.h. */
};

/* Blocks. Finds the containers that an earlier nodelet left (see container_adopt), and clears whatever else a crash or
 * a reboot left. On cgroup v2 it may move the calling process into a leaf cgroup, so call it before starting others.
 * If the machine lacks a feature, the error is ERR_UNSUPPORTED_MACHINE with the sentence that check_machine gives. */
struct runtime *runtime_open(struct loop *loop, const struct runtime_settings *settings, struct err *err);
/* Turns the loop until disk work and removals under way have finished; their callbacks run. Containers not yet removed
 * are freed without a callback and keep running, for the next nodelet to adopt. Accepts NULL. */
void runtime_close(struct runtime *runtime);

/* Blocks. Kills every container of the node and removes its cgroups, mounts, loop device and uid claims. Keeps the
 * workspaces' disks. The runtime must not be open. Harmless when repeated, or where no runtime ever was. */
int runtime_halt(const char *state_dir, struct err *err);
