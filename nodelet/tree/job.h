/* What the nodelet and bothy-tree say to each other. One process does one job.
 *
 * The program finds a SOCK_SEQPACKET socket at TREE_CONTROL_FD, and on it one struct tree_job with these descriptors:
 * a stream socket, the disks' mounts, and the image's layers' mounts, the lowest first. It stops as soon as the control
 * socket closes. The stream carries the frames of proto/wire/frame.h, without OPEN, and the public call's messages. */
#pragma once

#include "nodelet/container/spawner/protocol.h"

#define TREE_JOB_VERSION 1
#define TREE_CONTROL_FD 3
#define TREE_DISKS_MAX 2
/* The most that the program sends in one message. */
#define TREE_MESSAGE_BYTES_MAX (3 * MIB)
#define TREE_MEMORY_BYTES_MAX (512 * MIB)

_Static_assert(1 + TREE_DISKS_MAX + CONTAINER_LAYERS_MAX <= SPAWN_FDS_MAX, "a job carries all of its descriptors");

enum tree_task {
    TREE_DIFF,   /* From the first disk to the second. */
    TREE_EXPORT, /* The only disk. */
    TREE_IMPORT, /* Into the only disk, which is empty. No other task can write. */
};

struct tree_image {
    char name[256], digest[80];
};

struct tree_job {
    uint32_t version;
    enum tree_task task;
    uint32_t disk_count, layer_count;
    uint32_t cpu_limit_s;
    uint64_t disk_bytes; /* The workspace's limit. */
    bool patches;        /* A diff will need them. */
    bool any_image;      /* An import takes an archive that was made on another. */
    struct tree_image image;
    char hostname[65]; /* For the container's own layer. */
};

/* How the program ends when it cannot send a result. */
enum { TREE_EXIT_CPU = 3, TREE_EXIT_MEMORY = 4, TREE_EXIT_SIGNAL_BASE = 128 };
