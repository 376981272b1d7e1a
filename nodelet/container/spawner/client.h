/* The nodelet's end of bothy-spawner. A spawner that has died is replaced when it is next needed. */
#pragma once

#include "nodelet/container/host/pool.h"
#include "nodelet/container/spawner/protocol.h"

/* Starts as { .pool = pool, .fd = -1 }. */
struct spawner {
    const struct pool *pool;
    pid_t pid;
    int fd;
};

/* Blocks only to start the spawner, which takes a few milliseconds. */
int spawner_send(struct spawner *spawner, const struct spawn_request *request, const struct spawn_fds *fds,
                 struct err *err);
/* Containers go on without it. */
void spawner_stop(struct spawner *spawner);

/* Reads a report that is waiting, and fails with its error if it has one. The spawner's own has no subvolume and no
 * `fds`. */
int spawner_read_report(int report_fd, uint64_t *ret_subvolume_id, struct spawn_fds *fds, struct err *err);
