/* Turns a new process of the spawner's into a container's init. */
#pragma once

#include "nodelet/container/spawner/network.h"
#include "nodelet/container/spawner/protocol.h"

/* What the spawner prepares once, for every container. */
struct setup_kit {
    int init_fd; /* A sealed copy of bothy-init. */
    struct slice filter;
    struct network_plan network;
    const char *cpuinfo; /* The node's. */
};

/* The caller is pid 1 of a new PID namespace, in a new mount namespace. Returns only on failure. */
int setup_container(const struct setup_kit *kit, const struct spawn_request *request, const struct spawn_fds *fds,
                    struct err *err);
