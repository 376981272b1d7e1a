/* One container's cgroups: their limits and counters. `group` is as in tree_path. Only group_limit_memory waits. */
#pragma once

#include "nodelet/container/cgroup/tree.h"
#include "nodelet/container/spawner/protocol.h"

#define GROUP_SETTINGS_MAX 5

struct group_setting {
    enum hierarchy hierarchy;
    const char *file;
    char value[32];
};
/* What to write, in order, to impose the limits. Returns how many. */
size_t group_settings(bool v2, bool limits_swap, const struct container_limits *limits,
                      struct group_setting out[GROUP_SETTINGS_MAX]);

/* How many of the tree's hierarchies it is in. */
size_t group_hierarchy_count(const struct tree *tree, bool freezable);
/* Makes its tenant's cgroups too, if they are missing. tree_remove removes either. */
int group_create(const struct tree *tree, const char *group, const struct container_limits *limits, bool freezable,
                 struct err *err);
/* However many containers a tenant has, it gets a quarter of the machine's process ids at most. */
int group_limit_tenant(const struct tree *tree, const char *group, struct err *err);
/* Writes the settings of one hierarchy, other than memory's. */
int group_limit(const struct tree *tree, const char *group, enum hierarchy hierarchy,
                const struct container_limits *limits, struct err *err);
void group_lift_cpu_limit(const struct tree *tree, const char *group);

struct group_memory {
    uint64_t limit_bytes, used_bytes;
    uint64_t anonymous_bytes, shared_bytes; /* With no swap, neither can be reclaimed. */
    uint64_t active_file_bytes, inactive_file_bytes;
    uint64_t reclaimable_slab_bytes; /* 0 on v1, which does not tell. */
};
int group_read_memory(const struct tree *tree, const char *group, struct group_memory *ret_memory, struct err *err);
/* Reclaims what is over the new limit, which may take long, and kills nothing: ERR_FAILED_PRECONDITION if too much
 * stays. `now` has just been read. */
int group_limit_memory(const struct tree *tree, const char *group, const struct container_limits *limits,
                       const struct group_memory *now, struct err *err);

/* Appends the descriptors through which a new process gets into it: one for each of its hierarchies. */
int group_open_entrances(const struct tree *tree, const char *group, bool freezable, struct spawn_fds *fds,
                         struct err *err);

struct group_counters {
    int cpu_fd, memory_fd;
};
int group_open_counters(const struct tree *tree, const char *group, struct group_counters *counters, struct err *err);
void group_close_counters(struct group_counters *counters);
/* Leaves disk_bytes alone. */
int group_read_usage(const struct tree *tree, const struct group_counters *counters, struct container_usage *usage,
                     struct err *err);
int group_read_pressure(const struct tree *tree, const char *group, struct container_pressure *pressure,
                        struct err *err);
