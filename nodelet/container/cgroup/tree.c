#include "nodelet/container/cgroup/tree.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "nodelet/container/cgroup/place.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/stamp.h"

#include <errno.h>
#include <libcgroup.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define NOTE "cgroups" /* The base of each hierarchy, one a line. */
#define NOTE_KIND "bothy-cgroups"
#define WARM_GROUP "always-frozen"
#define REMOVE_TIMEOUT_MS 10000

const char *const tree_controllers[HIERARCHY_COUNT] = { "cpu", "cpuacct", "memory", "pids", "freezer" };

int tree_library_error(int code, const char *doing, struct err *err) {
    if (code == ECGOTHER) return err_set(err, ERR_INTERNAL, cgroup_get_last_errno(), "cannot %s", doing);
    return err_set(err, ERR_INTERNAL, 0, "cannot %s: %s", doing, cgroup_strerror(code));
}

static int find_mounts(struct tree *tree, const char *key, struct err *err) {
    struct statfs top;
    *tree = (struct tree){ .v2 = statfs("/sys/fs/cgroup", &top) == 0 && top.f_type == CGROUP2_SUPER_MAGIC };
    tree->count = tree->v2 ? 1 : HIERARCHY_COUNT;
    snprintf(tree->name, sizeof tree->name, "bothy-%s", key);
    if (cgroup_init() != 0)
        return err_set(err, ERR_UNSUPPORTED_MACHINE, 0,
                       "no cgroups are mounted; run `mount -t cgroup2 none /sys/fs/cgroup`");
    for (size_t i = 0; i < HIERARCHY_COUNT; i++) {
        if (tree->v2 && (i == HIERARCHY_CPUACCT || i == HIERARCHY_FREEZER)) continue; /* No controllers there. */
        if (cgroup_get_subsys_mount_point(tree_controllers[i], &tree->mount[i]) != 0)
            return err_set(err, ERR_UNSUPPORTED_MACHINE, 0,
                           "the %s cgroup controller is not available; mount it, or boot with cgroup_enable=%s",
                           tree_controllers[i], tree_controllers[i]);
    }
    return 0;
}

static void forget_bases(struct tree *tree) {
    for (size_t i = 0; i < HIERARCHY_COUNT; i++) free(take_ptr(&tree->base[i]));
}

void tree_close(struct tree *tree) {
    forget_bases(tree);
    for (size_t i = 0; i < HIERARCHY_COUNT; i++) free(take_ptr(&tree->mount[i]));
}

char *tree_path(const struct tree *tree, enum hierarchy hierarchy, const char *group, const char *file) {
    size_t i = tree->v2 ? 0 : hierarchy;
    return mem_printf("%s%s/%s/%s/%s", tree->mount[i], tree->base[i], tree->name, group, file);
}

static bool has(const struct tree *tree, enum hierarchy hierarchy, const char *group, const char *file) {
    scoped(drop_mem) char *path = tree_path(tree, hierarchy, group, file);
    return access(path, F_OK) == 0;
}

/* Returns 1 with the bases set, or 0 if there is no note that fits this machine. */
static int read_note(struct tree *tree, int run_fd, struct err *err) {
    scoped(buf_free) struct buf note = { 0 };
    if (stamp_read(run_fd, NOTE, NOTE_KIND, &note, err) < 0) return err->reason == ERR_FILE_NOT_FOUND ? 0 : -1;
    const char *line = buf_cstr(&note), *end;
    for (size_t i = 0; i < tree->count; i++, line = end + 1) {
        if (!(end = strchr(line, '\n'))) return 0;
        tree->base[i] = mem_copy(line, (size_t)(end - line));
    }
    return *line == '\0';
}

static int write_note(const struct tree *tree, int run_fd, struct err *err) {
    scoped(buf_free) struct buf note = { 0 };
    for (size_t i = 0; i < tree->count; i++) buf_printf(&note, "%s\n", tree->base[i]);
    return stamp_write(run_fd, NOTE, NOTE_KIND, buf_slice(&note), err);
}

/* A quarter of the machine's process ids stay for the host. */
static int limit_pids(struct tree *tree, struct err *err) {
    uint64_t ids, threads;
    if (kernel_read_counter_at(AT_FDCWD, "/proc/sys/kernel/pid_max", NULL, &ids, err) < 0 ||
        kernel_read_counter_at(AT_FDCWD, "/proc/sys/kernel/threads-max", NULL, &threads, err) < 0)
        return -1;
    tree->machine_pids = ids < threads ? ids : threads;
    scoped(drop_mem) char *path = tree_path(tree, HIERARCHY_PIDS, "", "pids.max"),
                          *most = mem_printf("%ju", (uintmax_t)tree->machine_pids / 4 * 3);
    return kernel_write(AT_FDCWD, path, most, err);
}

/* v1 rewrites the kernel's code as the machine's first cgroup freezes and as its last thaws, which takes longer than
 * the rest of a wake. An empty one that stays frozen spares that. */
static int keep_freezer_warm(const struct tree *tree, struct err *err) {
    scoped(drop_mem) char *dir = tree_path(tree, HIERARCHY_FREEZER, WARM_GROUP, ""),
                          *state = tree_path(tree, HIERARCHY_FREEZER, WARM_GROUP, "freezer.state");
    return fs_make_dirs(AT_FDCWD, dir, 0755, err) < 0 ? -1 : kernel_write(AT_FDCWD, state, "FROZEN", err);
}

int tree_open(struct tree *tree, const char *key, int run_fd, struct err *err) {
    int noted = find_mounts(tree, key, err) < 0 ? -1 : read_note(tree, run_fd, err);
    if (noted < 0) return -1;
    bool stands = false;
    for (size_t i = 0; noted && i < tree->count; i++) stands = stands || has(tree, i, "", "");
    if (!stands) {
        forget_bases(tree);
        if (place_choose(tree, err) < 0 || write_note(tree, run_fd, err) < 0) return -1;
    }
    if (place_prepare(tree, err) < 0) return -1;
    for (size_t i = 0; i < tree->count; i++) {
        scoped(drop_mem) char *top = tree_path(tree, i, "", "");
        if (fs_make_dirs(AT_FDCWD, top, 0755, err) < 0) return -1;
    }
    tree->limits_swap = has(tree, HIERARCHY_MEMORY, "", tree->v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes");
    if (!tree->v2 && keep_freezer_warm(tree, err) < 0) return -1;
    return limit_pids(tree, err);
}

/* Returns libcgroup's code. Without the flag it would move the group's processes to the parent, out of their limits. */
static int delete_if_empty(const struct tree *tree, enum hierarchy hierarchy, const char *group) {
    scoped(drop_mem) char *name = mem_printf("%s/%s%s%s", tree->base[hierarchy], tree->name, *group ? "/" : "", group);
    struct cgroup *cgroup = cgroup_new_cgroup(name);
    int code = cgroup && cgroup_add_controller(cgroup, tree_controllers[hierarchy])
                   ? cgroup_delete_cgroup_ext(cgroup, CGFLAG_DELETE_EMPTY_ONLY)
                   : ECGFAIL;
    cgroup_free(&cgroup);
    return code;
}

void tree_remove_if_empty(const struct tree *tree, const char *group) {
    for (size_t i = 0; i < tree->count; i++)
        if (has(tree, i, group, "")) (void)delete_if_empty(tree, i, group);
}

static int prune_child(void *tree, const char *name, struct err *err) {
    if (text_after(name, TREE_TENANT_PREFIX)) tree_remove_if_empty(tree, name);
    return 0;
}

int tree_prune(const struct tree *tree, struct err *err) {
    for (size_t i = 0; i < tree->count; i++) {
        scoped(drop_mem) char *top = tree_path(tree, i, "", "");
        if (kernel_each_entry(AT_FDCWD, top, prune_child, (void *)tree, err) < 0) return -1;
    }
    return 0;
}

struct removal {
    const struct tree *tree;
    enum hierarchy hierarchy;
    const char *group;
};

static int remove_group(const struct removal *removal, struct err *err);

static int remove_child(void *ctx, const char *name, struct err *err) {
    const struct removal *parent = ctx;
    scoped(drop_mem) char *group = mem_printf("%s%s%s", parent->group, *parent->group ? "/" : "", name);
    return remove_group(&(struct removal){ parent->tree, parent->hierarchy, group }, err);
}

/* On v1 a frozen process dies only once it is thawed. */
static int kill_members(const struct removal *removal, const char *dir, struct err *err) {
    if (place_kill_members(dir, removal->tree->name, err) < 0) return -1;
    if (removal->hierarchy != HIERARCHY_FREEZER) return 0;
    scoped(drop_mem) char *state = mem_printf("%sfreezer.state", dir);
    return kernel_write(AT_FDCWD, state, "THAWED", err) < 0 && errno != ENOENT ? -1 : 0;
}

static int remove_group(const struct removal *removal, struct err *err) {
    /* It ends in a slash, so that a cgroup's files, which remove_child also brings here, are not found. */
    scoped(drop_mem) char *dir = tree_path(removal->tree, removal->hierarchy, removal->group, "");
    if (rmdir(dir) == 0 || errno == ENOENT) return 0;
    uint64_t deadline_ms = clock_monotonic_ms() + REMOVE_TIMEOUT_MS;
    for (int attempt = 0; access(dir, F_OK) == 0; attempt++) {
        if (attempt > 0 && (kill_members(removal, dir, err) < 0 ||
                            kernel_each_entry(AT_FDCWD, dir, remove_child, (void *)removal, err) < 0))
            return -1;
        int code = delete_if_empty(removal->tree, removal->hierarchy, removal->group);
        if (attempt > 0 && access(dir, F_OK) == 0 && !kernel_pause_until(deadline_ms)) {
            tree_library_error(code, "remove it", err);
            return err_wrap(err, "the cgroup %s stays", dir);
        }
    }
    return 0;
}

int tree_remove(const struct tree *tree, const char *group, struct err *err) {
    for (size_t i = tree->count; i-- > 0;) /* The freezer first. */
        if (remove_group(&(struct removal){ tree, i, group }, err) < 0) return -1;
    return 0;
}

int tree_destroy(const char *key, int run_fd, struct err *err) {
    if (faccessat(run_fd, NOTE, F_OK, 0) < 0) return 0;
    scoped(tree_close) struct tree tree = { 0 };
    int noted = find_mounts(&tree, key, err) < 0 ? -1 : read_note(&tree, run_fd, err);
    if (noted <= 0) return noted;
    return tree_remove(&tree, "", err) < 0 ? -1 : place_restore(&tree, err);
}

struct init_search {
    const char *tree_name;
    int pidfd;
};

static int consider_member(void *ctx, int pid, struct err *err) {
    struct init_search *search = ctx;
    if (search->pidfd >= 0) return 0;
    scoped(drop_fd) int pidfd = place_open_member(pid, search->tree_name);
    scoped(drop_mem) char *path = mem_printf("/proc/%d/status", pid);
    scoped(buf_free) struct buf status = { 0 };
    /* Only a process that has gone may be passed over: to miss init is to take its container for dead. */
    if (fs_read(AT_FDCWD, path, MIB, &status, err) < 0) return access(path, F_OK) < 0 ? 0 : -1;
    /* The line gives its pid in each namespace, the innermost last. A container cannot nest another. */
    const char *line = strstr(buf_cstr(&status), "\nNSpid:"), *end = line ? strchr(line + 1, '\n') : NULL;
    if (end && text_after(end - 2, "\t1\n")) search->pidfd = take_fd(&pidfd);
    return 0;
}

int tree_find_init(const struct tree *tree, const char *group, int *ret_pidfd, struct err *err) {
    struct init_search search = { tree->name, -1 };
    scoped(drop_mem) char *dir = tree_path(tree, HIERARCHY_PIDS, group, "");
    if (place_each_member(dir, consider_member, &search, err) < 0) return -1;
    *ret_pidfd = search.pidfd;
    return 0;
}
