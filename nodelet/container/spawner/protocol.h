/* What the nodelet, bothy-spawner and a container that is being set up say to each other, on SOCK_SEQPACKET sockets.
 *
 * On SPAWNER_FD the nodelet first sends SPAWN_VERSION with a detached mount of the pool, and gets a report. After that
 * it sends requests. Each brings a socket of its own, on which the new process reports, so the spawner waits for none.
 * The spawner exits when SPAWNER_FD closes. */
#pragma once

#include "common/base/err.h"
#include "nodelet/container/container.h"

#include <sys/types.h>

#define SPAWNER_FD 3
/* What init is given: its socket, the seccomp filter's listener and, in a workspace, its spool. */
enum { INIT_FD_LISTENER = SPAWNER_FD, INIT_FD_NOTICES, INIT_FD_SPOOL, INIT_FD_LAST = INIT_FD_SPOOL };
#define SPAWN_VERSION 4
#define SPAWN_CGROUP_FDS_MAX 6 /* One to spare, which keeps SPAWN_FDS_MAX even. */
#define SPAWN_DISK_PATH_BYTES 80
#define SPAWN_UID_COUNT 65536 /* In each container. Group ids are mapped in the same way. */

/* A request's descriptors: these two, then the cgroups, then a detached mount of each layer, the lowest first. */
enum { SPAWN_FD_REPORT, SPAWN_FD_LISTENER, SPAWN_FD_CGROUPS };
#define SPAWN_FDS_MAX (SPAWN_FD_CGROUPS + SPAWN_CGROUP_FDS_MAX + CONTAINER_LAYERS_MAX)

struct spawn_request {
    char hostname[65];
    char disk[SPAWN_DISK_PATH_BYTES];  /* A subvolume, from the pool's root. */
    char spool[SPAWN_DISK_PATH_BYTES]; /* Likewise, unless it is a sandbox. */
    bool sandbox, blank;
    bool cgroup_v2; /* The one cgroup descriptor is a directory. On v1 each is a `tasks` file. */
    uint32_t cgroup_count, layer_count;
    uint32_t first_uid;
    struct container_limits limits;
    struct container_authority authority;
};

/* A new process sends one without an error just before it executes init: with its pidfd, and if it is blank with the
 * files that end in its host name and a newline. */
enum { SPAWN_NAMED_FILES = 2 };
struct spawn_report {
    struct err err;
    uint64_t subvolume_id;
};

struct spawn_fds {
    size_t count;
    int fd[SPAWN_FDS_MAX];
};
void spawn_fds_close(struct spawn_fds *fds); /* Fits scoped(). */

/* Never blocks. `fds` may be NULL. Returns -1 with errno set. */
int spawn_send(int socket_fd, const void *message, size_t size, const struct spawn_fds *fds);
/* Returns 1, 0 if the peer has gone, or -1 with errno set: EPROTO for a message of another size, EMFILE if there was no
 * room for its descriptors. The caller closes *ret_fds in every case. */
int spawn_receive(int socket_fd, void *message, size_t size, struct spawn_fds *ret_fds);
