/* What the nodelet and bothy-tree say to each other. One process does one job.
 *
 * The program finds a SOCK_SEQPACKET socket at TREE_CONTROL_FD, and on it one struct tree_job with these descriptors:
 * a stream socket, the disks' mounts, and the image's layers' mounts, the lowest first. It stops as soon as the control
 * socket closes. The stream carries the frames of proto/wire/frame.h, without OPEN, and the public call's messages
 * or TreeTraffic. */
#pragma once

#include "nodelet/container/spawner/protocol.h"
#include "proto/tree/chunk.h"

#define TREE_JOB_VERSION 3
#define TREE_CONTROL_FD 3
#define TREE_DISKS_MAX 2
/* The most that the program sends in one message. */
#define TREE_MESSAGE_BYTES_MAX (3 * MIB)
#define TREE_MEMORY_BYTES_MAX (512 * MIB)

_Static_assert(1 + TREE_DISKS_MAX + CONTAINER_LAYERS_MAX <= SPAWN_FDS_MAX, "a job carries all of its descriptors");

enum tree_task {
    TREE_DIFF,   /* From the first disk to the second. */
    TREE_EXPORT, /* The only disk. */
    TREE_IMPORT, /* Into the only disk, which is empty. */
    TREE_STORE,  /* The only disk, as packs. It is first sent the memos that it may rely on. */
    TREE_FETCH,  /* Into the only disk, which is empty. It is first sent the tree. */
    TREE_UNPACK, /* A layer, into the only disk, which is empty and bare. It is sent the blob's parts. */
};

static inline bool tree_task_writes(enum tree_task task) { return task == TREE_IMPORT || task >= TREE_FETCH; }

/* Files that share blocks count once against a disk's limit, so what they hold may come to this many times that. */
#define TREE_EXPANSION_MAX 4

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
    bool bare;         /* A volume or a layer: the mount's root is the tree, and nothing lies beneath it. */
    bool is_oci;       /* The layer to unpack. Otherwise it is an archive of ours. */
    struct pack_id pack_prefix;
    int64_t moment_us; /* When the disk to store was copied. */
};

/* Storing and fetching take memory for each file. */
static inline uint64_t tree_memory_bytes(const struct tree_job *job) {
    return TREE_MEMORY_BYTES_MAX + (job->task == TREE_STORE || job->task == TREE_FETCH ? job->disk_bytes / 8 : 0);
}

/* How the program ends when it cannot send a result. */
enum { TREE_EXIT_CPU = 3, TREE_EXIT_MEMORY = 4, TREE_EXIT_SIGNAL_BASE = 128 };
