/* The namespaces that belong to the container's root: user, network, IPC and UTS.
 *
 * The process that sets a container up must stay the host's root until its mounts are made, yet needs the user
 * namespace first, to ID-map them. So a short-lived helper makes these four, and the process joins them later. The
 * helper works meanwhile on the network namespace, the slowest step of a start.
 * The mount, PID and cgroup namespaces stay the host root's, so no capability inside has any power over them. */
#pragma once

#include "common/base/err.h"

#include "nodelet/container/spawner/network.h"
#include <sys/types.h>

struct namespaces {
    int proc_fd; /* Borrowed: a /proc of the caller's PID namespace. */
    const struct network_plan *network;
    pid_t helper;
    int user_fd;
    int others_fd[3];
    int helper_errno, network_errno;
};

/* Sets user_fd. The caller must keep its capabilities when its uid changes, and must not move *namespaces.
 * `network` is borrowed; NULL for no route but to loopback. */
int namespaces_begin(struct namespaces *namespaces, int proc_fd, uid_t first_uid, const struct network_plan *network,
                     struct err *err);
/* Joins all but the user namespace, with loopback up. */
int namespaces_join(struct namespaces *namespaces, const char *hostname, struct err *err);
