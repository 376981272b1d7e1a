/* Mounts volumes in a container while the tenant's code runs there, and can rename or replace any directory. So a
 * path is followed only from inside the container's root, and what it leads to is checked through its descriptor. */
#pragma once

#include "nodelet/container/life.h"
#include "nodelet/container/volume.h"

/* As volume_set_mounts. Blocks, on any thread. */
int graft_volumes(const struct pool *pool, const struct life *life, const struct volume_mount *mounts, size_t count,
                  struct err *err);

/* A volume that a container has now. Its strings are for free(). */
struct graft {
    uint64_t mount_id;
    char *id, *path;
};
/* From one line of /proc/PID/mountinfo. False if that is no volume's. */
bool graft_parse(const char *line, struct graft *ret_graft);
