/* The programs of a local cluster: who they run as, in which order, and where their files are. */
#pragma once

#include "tools/cli/local/cluster/cluster.h"

#define PROGRAMS_MAX (2 * NODES_MAX + 5)
#define PROGRAM_STOP_S 30 /* From SIGTERM to SIGKILL. */

/* In the order in which they start. */
enum program_kind {
    PROGRAM_REDIS,
    PROGRAM_SCHEDULER,
    PROGRAM_BILLING,
    PROGRAM_GATEWAY,
    PROGRAM_NODELET,
    PROGRAM_EDGE,
    PROGRAM_WORKER,
    PROGRAM_KINDS
};

struct program {
    enum program_kind kind;
    const char *name; /* "nodelet" */
    uid_t uid;
    char node[8];   /* "n1", or "". */
    char label[24]; /* "nodelet-n1" */
    char config[48], log[48], lock[48], key[48];
};

struct programs {
    size_t count;
    struct program items[PROGRAMS_MAX]; /* By kind. */
};

struct programs programs_of(const struct cluster_settings *settings);
/* The path of its executable. The caller frees it. */
char *program_find(const struct program *program, struct err *err);

/* Whether a node has been started and not halted since. */
bool programs_may_have_containers(const struct cluster_settings *settings);
/* Ends the supervisor and every program, even one that has outlived it. Containers keep running. */
int programs_stop(const struct cluster_settings *settings, struct err *err);
/* The same, then ends the containers and removes their cgroups, mounts and loop devices. */
int programs_halt(const struct cluster_settings *settings, struct err *err);
