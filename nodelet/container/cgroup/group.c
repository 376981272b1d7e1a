#include "nodelet/container/cgroup/group.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "nodelet/container/host/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <libcgroup.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#define CPU_PERIOD_US 100000  /* The kernel's default, which we leave as it is. */
#define CPU_QUOTA_US_MIN 1000 /* It accepts no less, */
#define PIDS_MAX 4194304      /* and no more. */
#define PIDS_MIN 2            /* Setting a container up takes a second process. */
#define TENANT_PIDS_DIVISOR 4
#define RECLAIM_ROUNDS_MAX 8
/* So that a process that is reading files has not used it up by the next look. */
#define RECLAIM_EXTRA_BYTES (2 * MIB)

#define CPU_LIMIT_FILE(v2) ((v2) ? "cpu.max" : "cpu.cfs_quota_us")
#define MEMORY_LIMIT_FILE(v2) ((v2) ? "memory.max" : "memory.limit_in_bytes")
#define MEMORY_USED_FILE(v2) ((v2) ? "memory.current" : "memory.usage_in_bytes")

_Static_assert(HIERARCHY_COUNT <= SPAWN_CGROUP_FDS_MAX, "a request carries a descriptor for each hierarchy");

static struct group_setting setting(enum hierarchy hierarchy, const char *file, uint64_t value) {
    struct group_setting made = { hierarchy, file, "" };
    snprintf(made.value, sizeof made.value, "%ju", (uintmax_t)value);
    return made;
}

size_t group_settings(bool v2, bool limits_swap, const struct container_limits *limits,
                      struct group_setting out[GROUP_SETTINGS_MAX]) {
    uint64_t quota_us = MAX((uint64_t)limits->cpu_millicores * CPU_PERIOD_US / 1000, CPU_QUOTA_US_MIN);
    size_t count = 0;
    out[count++] = setting(HIERARCHY_CPU, CPU_LIMIT_FILE(v2), quota_us);
    out[count++] = setting(HIERARCHY_MEMORY, MEMORY_LIMIT_FILE(v2), limits->memory_bytes);
    /* v2 limits swap by itself. v1 limits the sum, which it refuses to set below the memory limit: hence the order. */
    if (v2 && limits_swap) out[count++] = setting(HIERARCHY_MEMORY, "memory.swap.max", 0);
    if (!v2 && limits_swap)
        out[count++] = setting(HIERARCHY_MEMORY, "memory.memsw.limit_in_bytes", limits->memory_bytes);
    if (!v2 && !limits_swap) out[count++] = setting(HIERARCHY_MEMORY, "memory.swappiness", 0);
    out[count++] = setting(HIERARCHY_PIDS, "pids.max", MIN(MAX(limits->pids, PIDS_MIN), PIDS_MAX));
    return count;
}

/* Returns libcgroup's code. */
static int add_controller(struct cgroup *cgroup, enum hierarchy hierarchy, const struct group_setting *settings,
                          size_t count) {
    struct cgroup_controller *controller = cgroup_add_controller(cgroup, tree_controllers[hierarchy]);
    int code = controller ? 0 : ECGFAIL;
    for (size_t i = 0; code == 0 && i < count; i++)
        if (settings[i].hierarchy == hierarchy)
            code = cgroup_add_value_string(controller, settings[i].file, settings[i].value);
    return code;
}

size_t group_hierarchy_count(const struct tree *tree, bool freezable) {
    return tree->v2 || freezable ? tree->count : HIERARCHY_FREEZER;
}

static int write_file(const struct tree *tree, enum hierarchy hierarchy, const char *group, const char *file,
                      const char *value, struct err *err) {
    scoped(drop_mem) char *path = tree_path(tree, hierarchy, group, file);
    if (kernel_write(AT_FDCWD, path, value, err) == 0) return 0;
    if (errno == EBUSY) err->reason = ERR_FAILED_PRECONDITION;
    return -1;
}

static int read_counter(const struct tree *tree, enum hierarchy hierarchy, const char *group, const char *file,
                        const char *key, uint64_t *ret_value, struct err *err) {
    scoped(drop_mem) char *path = tree_path(tree, hierarchy, group, file);
    return kernel_read_counter_at(AT_FDCWD, path, key, ret_value, err);
}

static int write_settings(const struct tree *tree, const char *group, enum hierarchy hierarchy,
                          const struct container_limits *limits, bool backwards, struct err *err) {
    struct group_setting settings[GROUP_SETTINGS_MAX];
    size_t count = group_settings(tree->v2, tree->limits_swap, limits, settings);
    for (size_t i = 0; i < count; i++) {
        const struct group_setting *each = &settings[backwards ? count - 1 - i : i];
        if (each->hierarchy == hierarchy && write_file(tree, hierarchy, group, each->file, each->value, err) < 0)
            return -1;
    }
    return 0;
}

/* With its parents, and on v2 the controllers that they must pass down. */
static int create_with_parents(const struct tree *tree, const char *group, const struct container_limits *limits,
                               bool freezable, struct err *err) {
    struct group_setting settings[GROUP_SETTINGS_MAX];
    size_t count = group_settings(tree->v2, tree->limits_swap, limits, settings);
    int code = 0;
    /* libcgroup gives a cgroup one path for all its controllers, and on v1 ours differ. */
    for (size_t i = 0; code == 0 && i < group_hierarchy_count(tree, freezable); i++) {
        scoped(drop_mem) char *name = mem_printf("%s/%s/%s", tree->base[i], tree->name, group);
        struct cgroup *cgroup = cgroup_new_cgroup(name);
        code = cgroup ? 0 : ECGFAIL;
        for (size_t each = 0; code == 0 && each < HIERARCHY_COUNT; each++)
            if (tree->v2 ? each != HIERARCHY_CPUACCT && each != HIERARCHY_FREEZER : each == i)
                code = add_controller(cgroup, each, settings, count);
        if (code == 0) code = cgroup_create_cgroup(cgroup, 1 /* Leave its owner alone. */);
        cgroup_free(&cgroup);
    }
    return code == 0 ? 0 : tree_library_error(code, "make the container's cgroup with its limits", err);
}

/* libcgroup reads the mount table and walks the parents at each call, so it is left to make only a tenant's first. */
int group_create(const struct tree *tree, const char *group, const struct container_limits *limits, bool freezable,
                 struct err *err) {
    for (size_t i = 0; i < group_hierarchy_count(tree, freezable); i++) {
        scoped(drop_mem) char *dir = tree_path(tree, i, group, "");
        if (mkdir(dir, 0755) < 0) return create_with_parents(tree, group, limits, freezable, err);
    }
    for (size_t i = 0; i < HIERARCHY_COUNT; i++)
        if (write_settings(tree, group, i, limits, false, err) < 0)
            return create_with_parents(tree, group, limits, freezable, err);
    return 0;
}

int group_limit_tenant(const struct tree *tree, const char *group, struct err *err) {
    struct group_setting pids = setting(HIERARCHY_PIDS, "pids.max", tree->machine_pids / TENANT_PIDS_DIVISOR);
    return write_file(tree, pids.hierarchy, group, pids.file, pids.value, err);
}

int group_limit(const struct tree *tree, const char *group, enum hierarchy hierarchy,
                const struct container_limits *limits, struct err *err) {
    return write_settings(tree, group, hierarchy, limits, false, err);
}

void group_lift_cpu_limit(const struct tree *tree, const char *group) {
    struct err ignored;
    (void)write_file(tree, HIERARCHY_CPU, group, CPU_LIMIT_FILE(tree->v2), tree->v2 ? "max" : "-1", &ignored);
}

static int read_memory_used(const struct tree *tree, const char *group, uint64_t *ret_bytes, struct err *err) {
    return read_counter(tree, HIERARCHY_MEMORY, group, MEMORY_USED_FILE(tree->v2), NULL, ret_bytes, err);
}

int group_read_memory(const struct tree *tree, const char *group, struct group_memory *ret_memory, struct err *err) {
    struct group_memory memory = { 0 };
    scoped(drop_mem) char *path = tree_path(tree, HIERARCHY_MEMORY, group, "memory.stat");
    scoped(buf_free) struct buf stat = { 0 };
    if (read_counter(tree, HIERARCHY_MEMORY, group, MEMORY_LIMIT_FILE(tree->v2), NULL, &memory.limit_bytes, err) < 0 ||
        read_memory_used(tree, group, &memory.used_bytes, err) < 0 || fs_read(AT_FDCWD, path, 64 * KIB, &stat, err) < 0)
        return -1;
    /* A figure that this kernel lacks stays 0. */
    const char *text = buf_cstr(&stat);
    (void)kernel_parse_counter(text, tree->v2 ? "anon" : "rss", &memory.anonymous_bytes);
    (void)kernel_parse_counter(text, "shmem", &memory.shared_bytes);
    (void)kernel_parse_counter(text, "active_file", &memory.active_file_bytes);
    (void)kernel_parse_counter(text, "inactive_file", &memory.inactive_file_bytes);
    (void)kernel_parse_counter(text, "slab_reclaimable", &memory.reclaimable_slab_bytes);
    *ret_memory = memory;
    return 0;
}

/* v1 reclaims by itself and refuses a limit that it cannot meet. v2 would kill to meet it. */
static int reclaim(const struct tree *tree, const char *group, uint64_t limit_bytes, struct err *err) {
    for (int round = 0; round < RECLAIM_ROUNDS_MAX; round++) {
        uint64_t used_bytes;
        if (read_memory_used(tree, group, &used_bytes, err) < 0) return -1;
        if (used_bytes <= limit_bytes) return 0;
        /* It fails if it got less than that, and the next reading decides. */
        struct group_setting ask =
            setting(HIERARCHY_MEMORY, "memory.reclaim", used_bytes - limit_bytes + RECLAIM_EXTRA_BYTES);
        (void)write_file(tree, ask.hierarchy, group, ask.file, ask.value, err);
    }
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "too little memory can be reclaimed");
}

int group_limit_memory(const struct tree *tree, const char *group, const struct container_limits *limits,
                       const struct group_memory *now, struct err *err) {
    /* v1's limit on memory and swap may never be below the one on memory, so it rises first and falls last. */
    bool raises = limits->memory_bytes >= now->limit_bytes;
    if (tree->v2 && !raises && reclaim(tree, group, limits->memory_bytes, err) < 0) return -1;
    return write_settings(tree, group, HIERARCHY_MEMORY, limits, raises, err);
}

static int open_file(const struct tree *tree, enum hierarchy hierarchy, const char *group, const char *file, int flags,
                     struct err *err) {
    scoped(drop_mem) char *path = tree_path(tree, hierarchy, group, file);
    int fd = open(path, flags | O_CLOEXEC);
    return fd < 0 ? err_set(err, errno == ENOENT ? ERR_FILE_NOT_FOUND : ERR_INTERNAL, errno, "cannot open %s", path)
                  : fd;
}

int group_open_entrances(const struct tree *tree, const char *group, bool freezable, struct spawn_fds *fds,
                         struct err *err) {
    for (size_t i = 0; i < group_hierarchy_count(tree, freezable); i++) {
        int fd = open_file(tree, i, group, tree->v2 ? "" : "tasks", tree->v2 ? O_RDONLY : O_WRONLY, err);
        if (fd < 0) return -1;
        fds->fd[fds->count++] = fd;
    }
    return 0;
}

int group_open_counters(const struct tree *tree, const char *group, struct group_counters *counters, struct err *err) {
    counters->cpu_fd =
        open_file(tree, HIERARCHY_CPUACCT, group, tree->v2 ? "cpu.stat" : "cpuacct.usage", O_RDONLY, err);
    if (counters->cpu_fd < 0) return -1;
    counters->memory_fd = open_file(tree, HIERARCHY_MEMORY, group, MEMORY_USED_FILE(tree->v2), O_RDONLY, err);
    return counters->memory_fd < 0 ? -1 : 0;
}

void group_close_counters(struct group_counters *counters) {
    drop_fd(&counters->cpu_fd);
    drop_fd(&counters->memory_fd);
}

int group_read_usage(const struct tree *tree, const struct group_counters *counters, struct container_usage *usage,
                     struct err *err) {
    if (kernel_read_counter(counters->cpu_fd, tree->v2 ? "usage_usec" : NULL, &usage->cpu_total_us, err) < 0) return -1;
    if (!tree->v2) usage->cpu_total_us /= 1000; /* cpuacct counts nanoseconds. */
    return kernel_read_counter(counters->memory_fd, NULL, &usage->memory_bytes, err);
}

int group_read_pressure(const struct tree *tree, const char *group, struct container_pressure *pressure,
                        struct err *err) {
    *pressure = (struct container_pressure){ 0 };
    const char *events = tree->v2 ? "memory.events" : "memory.oom_control",
               *peak = tree->v2 ? "memory.peak" : "memory.max_usage_in_bytes";
    if (read_counter(tree, HIERARCHY_MEMORY, group, events, "oom_kill", &pressure->oom_kills, err) < 0 ||
        (pressure->oom_kills &&
         read_counter(tree, HIERARCHY_MEMORY, group, peak, NULL, &pressure->memory_peak_bytes, err) < 0) ||
        read_counter(tree, HIERARCHY_PIDS, group, "pids.events", "max", &pressure->pids_limit_hits, err) < 0)
        return -1;
    return read_counter(tree, HIERARCHY_PIDS, group, "pids.current", NULL, &pressure->pids_current, err);
}
