/* A container's file systems. All of it runs before any of the tenant's code, in a mount namespace of its own. */
#pragma once

#include "nodelet/container/spawner/protocol.h"

/* Once, in the spawner: swaps the host's mounts for a root that holds only the pool and places to mount on. Each start
 * then copies three mounts rather than the host's hundreds, and no slip can reach a host file. */
int rootfs_make_stage(int pool_mount_fd, struct err *err);

/* The caller of these has every capability of the host's root, but the container root's file system ids. */

/* Mounts, on the directory "own", the layer that lies on top of every image. */
int rootfs_make_own_layer(const char *hostname, struct err *err);
/* Adds that layer's SPAWN_NAMED_FILES to `fds`, for writing. */
int rootfs_open_named_files(struct spawn_fds *fds, struct err *err);
/* Mounts the overlay on the stage, and sets the disk's quota. */
int rootfs_mount(const struct spawn_request *request, const int *layer_fds, int user_ns_fd, uint64_t *ret_subvolume_id,
                 struct err *err);
/* Adds /proc (from a detached mount) and /dev to it. This needs none of the other namespaces, so it overlaps with the
 * making of them. */
int rootfs_furnish(const struct spawn_request *request, int proc_fd, const char *node_cpuinfo, struct err *err);
/* Once they are joined: adds what shows them, makes the overlay the root and lets go of the stage. */
int rootfs_enter(const struct spawn_request *request, const char *node_cpuinfo, struct err *err);
