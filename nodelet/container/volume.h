/* Volumes as the pool holds them, each with an opaque record beside it, and their mounts in containers.
 * An id is as in disk.h. Ask for one thing at a time. Borrows: arguments, until `done`. */
#pragma once

#include "nodelet/container/container.h"

struct volume_disk {
    const char *id;
    uint64_t size_bytes;
    struct slice record;
    uint64_t subvolume_id; /* Set by volume_make and volume_list. */
};

/* Makes it empty and durable, in place of any that has its id. It belongs to the containers' uid 1000. */
void volume_make(struct runtime *runtime, struct volume_disk *disk, disk_done_fn *done, void *ctx);
/* No container may have it. A missing one is no error. */
void volume_delete(struct runtime *runtime, const char *id, disk_done_fn *done, void *ctx);
/* Blocks, so it is for start-up. It clears away what a crash left half made or half deleted. It leaves size_bytes 0. */
typedef int volume_found_fn(void *ctx, const struct volume_disk *disk, struct err *err);
int volume_list(struct runtime *runtime, volume_found_fn *found, void *ctx, struct err *err);
int volume_read_usage(struct runtime *runtime, uint64_t subvolume_id, uint64_t *ret_bytes,
                      struct err *err); /* Quick. */

struct volume_mount {
    const char *id;
    uint64_t subvolume_id;
    const char *path; /* Absolute, with no . or .. */
    bool read_only;
};

/* Gives a running container these volumes, in this order, and no others. ERR_VOLUME_IN_USE if one that is to go is
 * busy. The container must not be removed before `done`. */
void volume_set_mounts(struct container *container, const struct volume_mount *mounts, size_t count, disk_done_fn *done,
                       void *ctx);
