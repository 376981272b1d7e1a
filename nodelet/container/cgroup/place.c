#include "nodelet/container/cgroup/place.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/tool.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

/* On v2 a cgroup with processes cannot give its children limits, so those processes move into this child. */
#define LEAF "bothy-daemons"
#define SETTLE_TIMEOUT_MS 10000
#define MEMBERS_BYTES_MAX (64 * MIB)

char *place_parse_membership(const char *text, const char *controller) {
    scoped(drop_mem) char *copy = mem_strdup(text), *wanted = mem_printf(",%s,", controller ? controller : "");
    char *rest = copy;
    for (char *path; (path = strsep(&rest, "\n"));) {
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (!path) continue;
        scoped(drop_mem) char *list = mem_printf(",%s,", controllers);
        if (strstr(list, wanted)) return mem_strdup(text_equal(path, "/") ? "" : path);
    }
    return NULL;
}

int place_each_member(const char *dir, place_member_fn *visit, void *ctx, struct err *err) {
    scoped(drop_mem) char *path = mem_printf("%s/cgroup.procs", dir);
    scoped(buf_free) struct buf members = { 0 };
    if (fs_read(AT_FDCWD, path, MEMBERS_BYTES_MAX, &members, err) < 0) return access(dir, F_OK) < 0 ? 0 : -1;
    char *end;
    for (const char *next = buf_cstr(&members);; next = end) {
        long pid = strtol(next, &end, 10);
        if (end == next) return 0;
        if (pid > 0 && visit(ctx, (int)pid, err) < 0) return -1; /* 0 is one outside our PID namespace. */
    }
}

int place_open_member(int pid, const char *name) {
    scoped(drop_fd) int pidfd = pidfd_open(pid, 0);
    scoped(drop_mem) char *path = mem_printf("/proc/%d/cgroup", pid);
    scoped(buf_free) struct buf groups = { 0 };
    struct err gone;
    if (pidfd < 0 || fs_read(AT_FDCWD, path, MIB, &groups, &gone) < 0 || !strstr(buf_cstr(&groups), name)) return -1;
    return take_fd(&pidfd);
}

static int kill_member(void *name, int pid, struct err *err) {
    scoped(drop_fd) int pidfd = place_open_member(pid, name);
    if (pidfd >= 0) (void)pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
    return 0;
}

int place_kill_members(const char *dir, const char *name, struct err *err) {
    return place_each_member(dir, kill_member, (void *)name, err);
}

static int move_member(void *dir, int pid, struct err *err) {
    scoped(drop_mem) char *path = mem_printf("%s/cgroup.procs", (char *)dir), *text = mem_printf("%d", pid);
    return kernel_write(AT_FDCWD, path, text, err) < 0 && errno != ESRCH ? -1 : 0;
}

static char *scope_of(const struct tree *tree) { return mem_printf("/system.slice/%s.scope", tree->name); }

/* A scope of its own lets containers outlive the nodelet's unit. systemd removes a scope as soon as it is empty, so one
 * idle process stays in it until the node is halted. */
static int start_scope(const struct tree *tree, struct err *err) {
    scoped(drop_mem) char *dir = mem_printf("%s%s", tree->mount[0], tree->base[0]);
    if (access(dir, F_OK) == 0) return 0;
    const char *argv[] = { "systemd-run",
                           "--scope",
                           "--quiet",
                           "--collect",
                           "--unit",
                           tree->name,
                           "--slice=system.slice",
                           "--description=bothy's containers",
                           "--property=Delegate=yes",
                           "--property=TasksMax=infinity",
                           "env",
                           "--chdir=/",
                           "setsid",
                           "--fork",
                           "sleep",
                           "infinity",
                           NULL };
    if (tool_run(argv, err) == 0) return 0;
    return err_set(err, ERR_UNSUPPORTED_MACHINE, 0,
                   "systemd gives no cgroup for containers: %s; see `systemctl status %s.scope`", err->text,
                   tree->name);
}

int place_choose(struct tree *tree, struct err *err) {
    if (tree->v2 && access("/run/systemd/system", F_OK) == 0) {
        tree->base[0] = scope_of(tree);
        return start_scope(tree, err);
    }
    scoped(buf_free) struct buf own = { 0 };
    if (fs_read(AT_FDCWD, "/proc/self/cgroup", MIB, &own, err) < 0) return -1;
    for (size_t i = 0; i < tree->count; i++) {
        tree->base[i] = place_parse_membership(buf_cstr(&own), tree->v2 ? NULL : tree_controllers[i]);
        scoped(drop_mem) char *dir = mem_printf("%s%s", tree->mount[i], tree->base[i] ? tree->base[i] : "");
        if (!tree->base[i] || access(dir, W_OK) < 0)
            return err_set(
                err, ERR_UNSUPPORTED_MACHINE, 0,
                "this process's cgroup, %s, is missing or read-only; in a container, run privileged and in a "
                "cgroup namespace",
                dir);
        char *last = strrchr(tree->base[i], '/');
        if (tree->v2 && last && text_equal(last + 1, LEAF)) *last = '\0';
    }
    return 0;
}

int place_prepare(const struct tree *tree, struct err *err) {
    if (!tree->v2) return 0;
    scoped(drop_mem) char *dir = mem_printf("%s%s", tree->mount[0], tree->base[0]), *leaf = mem_printf("%s/" LEAF, dir),
                          *control = mem_printf("%s/cgroup.subtree_control", dir);
    uint64_t deadline_ms = clock_monotonic_ms() + SETTLE_TIMEOUT_MS;
    /* The real root never answers EBUSY, so nothing is ever moved out of it. */
    while (kernel_write(AT_FDCWD, control, "+cpu +memory +pids", err) < 0) {
        if (errno != EBUSY || !kernel_pause_until(deadline_ms))
            return err_set(err, ERR_UNSUPPORTED_MACHINE, 0, "%s; delegate the cpu, memory and pids controllers to it",
                           err->text);
        if (fs_make_dirs(AT_FDCWD, leaf, 0755, err) < 0 || place_each_member(dir, move_member, leaf, err) < 0)
            return -1;
    }
    return 0;
}

static int end_scope(const struct tree *tree, const char *dir, const char *leaf, struct err *err) {
    uint64_t deadline_ms = clock_monotonic_ms() + SETTLE_TIMEOUT_MS;
    while (access(dir, F_OK) == 0) {
        if (place_kill_members(leaf, tree->name, err) < 0 || place_kill_members(dir, tree->name, err) < 0) return -1;
        if (!kernel_pause_until(deadline_ms))
            return err_set(err, ERR_UNAVAILABLE, 0, "systemd keeps %s; run `systemctl stop %s.scope`", dir, tree->name);
    }
    return 0;
}

int place_restore(const struct tree *tree, struct err *err) {
    if (!tree->v2) return 0;
    scoped(drop_mem) char *dir = mem_printf("%s%s", tree->mount[0], tree->base[0]), *leaf = mem_printf("%s/" LEAF, dir),
                          *control = mem_printf("%s/cgroup.subtree_control", dir), *scope = scope_of(tree);
    if (text_equal(tree->base[0], scope)) return end_scope(tree, dir, leaf, err);
    /* A directory has two links and one for each child: the last tree to go finds only the leaf. */
    struct stat parent;
    if (access(leaf, F_OK) < 0 || stat(dir, &parent) < 0 || parent.st_nlink != 3) return 0;
    if (kernel_write(AT_FDCWD, control, "-cpu -memory -pids", err) < 0) return errno == EBUSY ? 0 : -1;
    uint64_t deadline_ms = clock_monotonic_ms() + SETTLE_TIMEOUT_MS;
    while (rmdir(leaf) < 0 && errno != ENOENT) {
        if (errno != EBUSY || !kernel_pause_until(deadline_ms))
            return err_set(err, ERR_INTERNAL, errno, "cannot remove %s", leaf);
        if (place_each_member(leaf, move_member, dir, err) < 0) return -1;
    }
    return 0;
}
