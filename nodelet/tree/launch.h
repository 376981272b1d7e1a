/* Starting bothy-tree. Threads: any. */
#pragma once

#include "nodelet/tree/job.h"

#include <sys/types.h>

/* CPU time grows with the disk's limit. */
#define TREE_CPU_MS_BASE 60000
#define TREE_DISK_BYTES_PER_CPU_S (8 * MIB)

struct tree_spec {
    struct tree_job job;            /* Without its version and its limit of CPU time. */
    int disk_fds[TREE_DISKS_MAX];   /* Detached mounts, never attached, with SUBVOLUME_UPPER unless they are bare. */
    const char *const *layers;      /* Directories, the lowest first. */
    const char *program_dir;        /* NULL for our own. */
    uint64_t stall_ms, lifetime_ms; /* 0 for the bounds of run.h. */
};

struct tree_process {
    pid_t pid; /* The caller's to reap. */
    int control_fd, stream_fd;
};
int tree_launch(const struct tree_spec *spec, struct tree_process *ret_process, struct err *err);
/* Why one has ended without a result. Returns -1. */
int tree_explain_silence(const struct tree_job *job, int wait_status, struct err *err);
