#include "nodelet/container/spawner/setup.h"

#include "common/base/mem.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/mounts.h"
#include "nodelet/container/host/spool.h"
#include "nodelet/container/spawner/filter.h"
#include "nodelet/container/spawner/namespaces.h"
#include "nodelet/container/spawner/rootfs.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Docker's default set, less three. MKNOD and AUDIT_WRITE do nothing in a user namespace, and NET_RAW opens a large
 * part of the kernel for the sake of ping, which works without it. */
#define CAPABILITIES \
    (1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID | 1U << CAP_KILL | \
     1U << CAP_SETGID | 1U << CAP_SETUID | 1U << CAP_SETPCAP | 1U << CAP_NET_BIND_SERVICE | 1U << CAP_SYS_CHROOT | \
     1U << CAP_SETFCAP)

static const struct {
    int resource;
    rlim_t most;
} rlimits[] = {
    { RLIMIT_NOFILE, 65536 },    { RLIMIT_CORE, 1 }, /* Too small for a file; and 1, unlike 0, also stops a core_pattern
                                                        that pipes to the host. */
    { RLIMIT_MEMLOCK, 8 * MIB }, { RLIMIT_NICE, 0 }, { RLIMIT_RTPRIO, 0 }, /* Real-time tasks escape the CPU limit. */
};

static const struct {
    const char *path, *value;
} sysctls[] = {
    { "user/max_user_namespaces", "0" }, /* Behind seccomp, a second bar to regaining capabilities. */
    { "net/ipv4/ip_unprivileged_port_start", "0" },
    { "net/ipv4/ping_group_range", "0 65535" },
};

static int join_cgroups(const struct spawn_request *request, const int *cgroup_fds, struct err *err) {
    /* On v2 we were born there. On v1, "0" in `tasks` is the one way to move that waits for no RCU grace period. */
    for (uint32_t i = 0; !request->cgroup_v2 && i < request->cgroup_count; i++)
        if (write(cgroup_fds[i], "0", 1) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot join a cgroup");
    return unshare(CLONE_NEWCGROUP) < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot make a cgroup namespace") : 0;
}

/* Undoes whatever favours the nodelet was started with. */
static int reset_process(int proc_fd, struct err *err) {
    for (size_t i = 0; i < COUNT_OF(rlimits); i++) {
        struct rlimit limit;
        if (getrlimit(rlimits[i].resource, &limit) < 0)
            return err_set(err, ERR_INTERNAL, errno, "cannot read an rlimit");
        limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, rlimits[i].most);
        if (setrlimit(rlimits[i].resource, &limit) < 0)
            return err_set(err, ERR_INTERNAL, errno, "cannot set an rlimit");
    }
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || setsid() < 0 || setgroups(0, NULL) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot start a new session");
    /* This weighs only within the container's cgroup, where init must get a turn to stop a thousand busy processes.
     * Init gives its children 0. It is refused where the nodelet lacks CAP_SYS_NICE, and then init is merely slower. */
    (void)setpriority(PRIO_PROCESS, 0, -20);
    /* Going down to 0 is refused only where an administrator has set a floor, which is as good. */
    return kernel_write(proc_fd, "self/oom_score_adj", "0", err) < 0 && errno != EACCES ? -1 : 0;
}

/* Passes a failure on. */
static int give(int fd, int as_fd, struct err *err) {
    if (fd < 0) return -1;
    return dup2(fd, as_fd) < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot arrange init's descriptors") : 0;
}

/* Init needs it to answer sched_getaffinity, and passes it on to nothing. */
static int lend_ptrace(void) {
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
    if (syscall(SYS_capget, &header, sets) < 0) return -1;
    sets[0].inheritable = 1U << CAP_SYS_PTRACE;
    return (int)syscall(SYS_capset, &header, sets);
}

/* Gives up the host's root for the container's. The filter goes in while we still hold CAP_SYS_ADMIN there, because the
 * other way to load it, no_new_privs, would break sudo. */
static int confine(int user_ns_fd, int sysctl_fd, struct slice filter, struct err *err) {
    if (setns(user_ns_fd, CLONE_NEWUSER) < 0 || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot become the container's root");
    for (size_t i = 0; i < COUNT_OF(sysctls); i++)
        if (kernel_write(sysctl_fd, sysctls[i].path, sysctls[i].value, err) < 0) return -1;
    /* Joining emptied the inheritable and ambient sets, so after exec root holds just that and the bounding set. */
    if (lend_ptrace() < 0) return err_set(err, ERR_INTERNAL, errno, "cannot give init its capabilities");
    for (int capability = 0;; capability++) {
        if (capability < 32 && (CAPABILITIES >> capability & 1)) continue;
        if (prctl(PR_CAPBSET_DROP, capability) == 0) continue;
        if (errno == EINVAL && capability > CAP_SETFCAP) break; /* Past the kernel's last. */
        return err_set(err, ERR_INTERNAL, errno, "cannot drop capability %d", capability);
    }
    return give(filter_load(filter, err), INIT_FD_NOTICES, err);
}

static int give_spool(const struct spawn_request *request, struct err *err) {
    if (request->sandbox) return 0;
    scoped(drop_mem) char *path = mem_printf("pool/%s", request->spool);
    return give(spool_open(AT_FDCWD, path, request->limits.output_bytes, err), INIT_FD_SPOOL, err);
}

/* A new overlay looks each name up in every layer once, and nearly every command needs these. */
static void look_ahead(void) {
    static const char *const paths[] = {
        "/etc/passwd",
        "/etc/group",
        "/workspace",
        "/home/user/.local/bin",
        "/usr/local/sbin/.",
        "/usr/local/bin/.",
        "/usr/sbin/.",
        "/bin/bash",
        "/bin/sh",
        "/etc/ld.so.preload",
        "/etc/ld.so.cache",
        "/proc/self/oom_score_adj",
        "/lib64/ld-linux-x86-64.so.2",
        "/lib/x86_64-linux-gnu/libc.so.6",
        "/lib/ld-linux-aarch64.so.1",
        "/lib/aarch64-linux-gnu/libc.so.6",
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) (void)!access(paths[i], R_OK);
}

static int execute_init(int init_fd, const struct spawn_fds *fds, const struct spawn_report *report,
                        struct spawn_fds self, struct err *err) {
    self.fd[0] = pidfd_open(getpid(), 0);
    scoped(drop_fd) int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (self.fd[0] < 0 || null_fd < 0 || dup2(null_fd, 0) < 0 || dup2(null_fd, 1) < 0 || dup2(null_fd, 2) < 0 ||
        dup2(fds->fd[SPAWN_FD_LISTENER], INIT_FD_LISTENER) < 0 ||
        close_range(INIT_FD_LAST + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot arrange init's descriptors");
    umask(022);
    /* This fails if the nodelet has died or given up, so no container runs that it never heard of. */
    if (spawn_send(fds->fd[SPAWN_FD_REPORT], report, sizeof *report, &self) == 0)
        execveat(init_fd, "", (char *[]){ "bothy-init", NULL }, (char *[]){ NULL }, AT_EMPTY_PATH);
    return err_set(err, ERR_INTERNAL, errno, "cannot execute bothy-init");
}

/* Descriptors opened here are left for exec or exit to close. */
int setup_container(const struct setup_kit *kit, const struct spawn_request *request, const struct spawn_fds *fds,
                    struct err *err) {
    static struct namespaces namespaces; /* Its helper may outlast this frame. */
    const int *cgroup_fds = fds->fd + SPAWN_FD_CGROUPS, *layer_fds = cgroup_fds + request->cgroup_count;
    struct spawn_report report = { 0 };
    struct spawn_fds reported = { .count = 1 };
    if (join_cgroups(request, cgroup_fds, err) < 0) return -1;
    int proc_fd = mounts_new("proc", "", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC, err);
    if (proc_fd < 0 || reset_process(proc_fd, err) < 0) return -1;
    /* Opened now, because /proc/sys will be read-only by the time that we can write the container's own values. */
    int sysctl_fd = openat(proc_fd, "sys", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (sysctl_fd < 0) return err_set(err, ERR_INTERNAL, errno, "cannot open /proc/sys");
    /* From here on we have the container root's ids with the host root's capabilities. The overlay writes with the
     * credentials that mounted it, and through an ID-mapped mount the host's uid 0 can create nothing. */
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot keep capabilities across a change of uid");
    const struct network_plan *network = request->authority.pem[0] ? &kit->network : NULL;
    if (namespaces_begin(&namespaces, proc_fd, request->first_uid, network, err) < 0 ||
        rootfs_mount(request, layer_fds, namespaces.user_fd, &report.subvolume_id, err) < 0 ||
        (request->blank && rootfs_open_named_files(&reported, err) < 0) || give_spool(request, err) < 0 ||
        rootfs_furnish(request, proc_fd, kit->cpuinfo, err) < 0 ||
        namespaces_join(&namespaces, request->hostname, err) < 0 || rootfs_enter(request, kit->cpuinfo, err) < 0 ||
        confine(namespaces.user_fd, sysctl_fd, kit->filter, err) < 0)
        return -1;
    if (request->blank) look_ahead();
    return execute_init(kit->init_fd, fds, &report, reported, err);
}
