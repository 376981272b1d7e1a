/* The confinement of bothy-tree, which is two processes in mount, network, IPC, UTS and cgroup namespaces of their own,
 * under a read-only root that holds only the job's directories.
 *
 * The worker does the job. It has user and PID namespaces too, and sees the directories through ID-mapped mounts, as a
 * container does. So whatever takes it over has, on those files, the power that the tenant had, and none elsewhere.
 * The keeper, its parent, reads no name and no content. It keeps the one capability that overlay/marks.h needs. */
#pragma once

#include "nodelet/tree/job.h"
#include "nodelet/tree/program/overlay/stack.h"

/* Above every container's range. */
#define CELL_UID_FIRST 0x7FFF0000U

struct cell {
    int disk_fds[TREE_DISKS_MAX]; /* Their upper directories. */
    struct stack image;           /* With the container's own layer on top. */
};

/* For the host's root, with one thread. Takes the mounts: the disks', then the layers'. Returns only in the worker, or
 * on a failure; the keeper exits as the worker does. */
int cell_enter(const struct tree_job *job, int stream_fd, const int *mount_fds, struct cell *ret_cell, struct err *err);
