/* Reaching into a container from outside, and reading its counters. Nothing here relies on its init. */
#include "common/base/clock.h"
#include "common/base/mem.h"
#include "nodelet/container/host/mounts.h"
#include "nodelet/container/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <time.h>

const char *container_id(const struct container *container) { return container->life.entry.id; }

bool container_is_sandbox(const struct container *container) { return container->life.entry.sandbox; }

struct slice container_record(const struct container *container) { return buf_slice(&container->life.entry.record); }

bool container_has_ended(const struct container *container) { return container->phase >= PHASE_OVER; }

int64_t container_start_time_us(const struct container *container) { return container->life.entry.start_time_us; }

int container_mark_booted(struct container *container, struct err *err) {
    return registry_mark_booted(&container->runtime->host.registry, container_id(container), err);
}

bool container_is_booted(const struct container *container) {
    return registry_is_booted(&container->runtime->host.registry, container_id(container));
}

struct sockaddr_un container_init_address(const struct container *container) {
    return registry_address(&container->runtime->host.registry, container->life.entry.name);
}

/* Moves the calling thread alone. Init cannot have left its namespaces: the filter forbids it. */
static int enter(const struct container *container, int namespace, struct err *err) {
    if (container->phase == PHASE_RUNNING && setns(container->life.pidfd, namespace) == 0) return 0;
    if (container->phase != PHASE_RUNNING || errno == ESRCH)
        return err_set(err, ERR_WORKSPACE_NOT_RUNNING, 0, "the container has ended");
    return err_set(err, ERR_INTERNAL, errno, "cannot enter the container");
}

int container_socket(struct container *container, int domain, int type, struct err *err) {
    if (enter(container, CLONE_NEWNET, err) < 0) return -1;
    int fd = socket(domain, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), cause = errno;
    /* To go on in a tenant's network would be worse than to restart. */
    if (setns(container->runtime->network_fd, CLONE_NEWNET) < 0) abort();
    return fd < 0 ? err_set(err, ERR_INTERNAL, cause, "cannot make a socket in the container") : fd;
}

struct protection {
    const struct container *container;
    const char *path;
    struct err *err;
    int result;
};

static int protect(const struct container *container, const char *path, struct err *err) {
    if (unshare(CLONE_FS) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot enter the container");
    if (enter(container, CLONE_NEWNS, err) < 0) return -1;
    /* Joining made the container's root this thread's root and working directory. */
    struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS };
    scoped(drop_fd) int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    struct stat target, root;
    if (fd < 0 || fstat(fd, &target) < 0 || stat("/", &root) < 0)
        return err_set(err, errno == ENOENT ? ERR_FILE_NOT_FOUND : ERR_INVALID_ARGUMENT, errno, "cannot find it");
    /* Init would not see a mount on top of its root. */
    if (target.st_dev == root.st_dev && target.st_ino == root.st_ino)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "it is the root; choose a directory beneath that");
    scoped(drop_fd) int mount_fd = mounts_read_only_view(fd, "", err);
    if (mount_fd < 0) return -1;
    if (move_mount(mount_fd, "", fd, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot mount on it");
}

static void *run_protection(void *ctx) {
    struct protection *protection = ctx;
    protection->result = protect(protection->container, protection->path, protection->err);
    return NULL;
}

/* Only a thread that shares its root with no other may change mount namespace, so one is made for the purpose. */
int container_make_read_only(struct container *container, const char *path, struct err *err) {
    struct protection protection = { container, path, err, -1 };
    pthread_t thread;
    int cause = pthread_create(&thread, NULL, run_protection, &protection);
    if (cause != 0) return err_set(err, ERR_INTERNAL, cause, "cannot make a thread");
    pthread_join(thread, NULL);
    return protection.result < 0 ? err_wrap(err, "cannot make %s read-only", path) : 0;
}

int container_read_cgroup(struct container *container, struct container_usage *ret_usage, struct err *err) {
    if (group_read_usage(&container->runtime->host.tree, &container->life.counters, ret_usage, err) < 0) return -1;
    round_note_usage(container, ret_usage);
    ret_usage->cpu_total_us -= container->life.entry.earlier_cpu_us;
    return 0;
}

int container_read_usage(struct container *container, struct container_usage *ret_usage, struct err *err) {
    const struct host *host = &container->runtime->host;
    const struct life *life = &container->life;
    if (container_read_cgroup(container, ret_usage, err) < 0) return -1;
    return pool_read_usage(&host->pool, life->subvolume_id, life->disk_usage_fd, &ret_usage->disk_bytes, err);
}

uint64_t container_init_cpu_us(struct container *container, uint64_t cpu_total_us) {
    struct life *life = &container->life;
    if (container->phase != PHASE_RUNNING) return 0;
    if (cpu_total_us == life->init_cpu_read_at_us) return life->init_cpu_us;
    if (!life->init_clock && life->init_pid > 0) (void)clock_getcpuclockid(life->init_pid, &life->init_clock);
    struct timespec used;
    if (!life->init_clock || clock_gettime(life->init_clock, &used) < 0) return 0;
    life->init_cpu_read_at_us = cpu_total_us;
    return life->init_cpu_us = (uint64_t)used.tv_sec * US_PER_S + (uint64_t)used.tv_nsec / 1000;
}

static bool is_shm_full(const struct life *life) {
    struct err gone;
    scoped(drop_fd) int fd = life_open_inside(life, "dev/shm", O_PATH | O_DIRECTORY, &gone);
    struct statfs shm;
    return fd >= 0 && fstatfs(fd, &shm) == 0 && (shm.f_bfree == 0 || shm.f_ffree == 0);
}

int container_read_pressure(struct container *container, struct container_pressure *ret_pressure, struct err *err) {
    scoped(drop_mem) char *group = life_group(&container->life);
    const struct host *host = &container->runtime->host;
    const struct life *life = &container->life;
    if (group_read_pressure(&host->tree, group, ret_pressure, err) < 0) return -1;
    ret_pressure->disk_full = pool_is_at_quota(&host->pool, life->subvolume_id, life->disk_usage_fd);
    ret_pressure->shm_full = is_shm_full(life);
    return 0;
}
