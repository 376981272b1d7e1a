#include "nodelet/container/life.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/crypto.h"
#include "nodelet/container/cgroup/dormancy.h"
#include "nodelet/container/host/subvolume.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

/* Quota counters lag, so for a few seconds a reused disk shows what its last user wrote. This bounds that error, and
 * the time that emptying takes. */
#define REUSED_DISK_BYTES_MAX (256 * KIB)

char *life_tenant_group(const char *tenant) { return mem_printf(TREE_TENANT_PREFIX "%s", tenant); }

char *life_group(const struct life *life) {
    return mem_printf(TREE_TENANT_PREFIX "%s/%s", life->entry.tenant, life->entry.name);
}

void life_init(struct life *life) {
    *life = (struct life){ .pidfd = -1, .named_fds = { -1, -1 }, .disk_usage_fd = -1, .counters = { -1, -1 } };
}

static bool is_hostname(const char *name) {
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-.");
    return length > 0 && length < sizeof((struct spawn_request){ 0 }.hostname) && name[length] == '\0';
}

int life_describe(struct life *life, const struct container_spec *spec, struct err *err) {
    life_init(life);
    struct entry *entry = &life->entry;
    text_copy(entry->id, spec->id);
    text_copy(entry->name, spec->id);
    text_copy(entry->tenant, spec->tenant);
    entry->sandbox = spec->sandbox;
    if (!registry_is_name(spec->id) || !registry_is_name(spec->tenant) || !is_hostname(spec->hostname))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "a container's id, tenant and host name are 1 to %d of a-z, 0-9 and '-'", CONTAINER_ID_MAX);
    if (spec->layer_count > CONTAINER_LAYERS_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "the image has %zu layers; merge them into %d or fewer", spec->layer_count,
                       CONTAINER_LAYERS_MAX);
    if (spec->record.len > CONTAINER_RECORD_BYTES_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "the container's record is too big; give it fewer variables and labels");
    if (!spec->sandbox) snprintf(entry->disk, sizeof entry->disk, POOL_DISKS "/%s", spec->id);
    buf_append(&entry->record, spec->record);
    return 0;
}

int life_make_disk(const struct host *host, struct life *life, struct err *err) {
    char name[ID_CHARS + 1];
    crypto_random_word(name, ID_CHARS);
    snprintf(life->entry.disk, sizeof life->entry.disk, POOL_SANDBOXES "/%s", name);
    return subvolume_create(host->pool.root_fd, life->entry.disk, err);
}

static int listen_for_init(const struct host *host, const char *name, struct err *err) {
    struct sockaddr_un address = registry_address(&host->registry, name);
    scoped(drop_fd) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot listen on %s", address.sun_path);
    return take_fd(&fd);
}

static int open_layers(const struct container_spec *spec, struct spawn_fds *fds, struct err *err) {
    for (size_t i = 0; i < spec->layer_count; i++) {
        int fd = open_tree(AT_FDCWD, spec->layers[i], OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        if (fd < 0)
            return err_set(err, errno == ENOENT ? ERR_IMAGE_NOT_FOUND : ERR_INTERNAL, errno,
                           "cannot use the image's layer %s", spec->layers[i]);
        fds->fd[fds->count++] = fd;
    }
    return 0;
}

int life_launch(struct host *host, struct life *life, const struct container_spec *spec, struct err *err) {
    struct entry *entry = &life->entry;
    entry->start_time_us = clock_wall_us();
    if (registry_add(&host->registry, entry, err) < 0) return -1;
    life->registered = true;
    scoped(drop_mem) char *group = life_group(life), *tenant = life_tenant_group(entry->tenant);
    bool freezable = !entry->sandbox;
    if (group_create(&host->tree, group, &spec->limits, freezable, err) < 0 ||
        group_limit_tenant(&host->tree, tenant, err) < 0)
        return -1;

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot make a socket");
    scoped(drop_fd) int report_fd = pair[0];
    scoped(spawn_fds_close) struct spawn_fds fds = {
        .count = SPAWN_FD_CGROUPS,
        .fd = { [SPAWN_FD_REPORT] = pair[1], [SPAWN_FD_LISTENER] = listen_for_init(host, entry->name, err) },
    };
    if (fds.fd[SPAWN_FD_LISTENER] < 0 || group_open_entrances(&host->tree, group, freezable, &fds, err) < 0 ||
        open_layers(spec, &fds, err) < 0)
        return -1;
    struct spawn_request request = {
        .sandbox = entry->sandbox,
        .blank = entry->blank,
        .cgroup_v2 = host->tree.v2,
        .cgroup_count = (uint32_t)group_hierarchy_count(&host->tree, freezable),
        .layer_count = (uint32_t)spec->layer_count,
        .first_uid = entry->first_uid,
        .limits = spec->limits,
    };
    if (spec->authority) request.authority = *spec->authority;
    if (spec->links_certificates) request.authority.hash = 0;
    text_copy(request.hostname, spec->hostname);
    text_copy(request.disk, entry->disk);
    if (!entry->sandbox) snprintf(request.spool, sizeof request.spool, POOL_SPOOLS "/%s", entry->id);
    if (spawner_send(&host->spawner, &request, &fds, err) < 0) return -1;
    /* After the request, so that it overlaps with the new process's work. */
    return group_open_counters(&host->tree, group, &life->counters, err) < 0 ? -1 : take_fd(&report_fd);
}

/* -1 after its end. */
static pid_t pid_of(int pidfd) {
    scoped(drop_mem) char *path = mem_printf("/proc/self/fdinfo/%d", pidfd);
    scoped(buf_free) struct buf info = { 0 };
    struct err unknown;
    const char *line = fs_read(AT_FDCWD, path, 4 * KIB, &info, &unknown) < 0 ? NULL : strstr(buf_cstr(&info), "\nPid:");
    return line ? (pid_t)strtol(line + strlen("\nPid:"), NULL, 10) : -1;
}

int life_confirm(const struct host *host, struct life *life, int report_fd, struct err *err) {
    scoped(spawn_fds_close) struct spawn_fds fds = { 0 };
    if (spawner_read_report(report_fd, &life->subvolume_id, &fds, err) == 0) {
        life->pidfd = take_fd(&fds.fd[0]);
        life->init_pid = pid_of(life->pidfd);
        for (size_t i = 1; i < fds.count && i <= SPAWN_NAMED_FILES; i++) life->named_fds[i - 1] = take_fd(&fds.fd[i]);
        return (life->disk_usage_fd = pool_open_usage(&host->pool, life->subvolume_id, err)) < 0 ? -1 : 0;
    }
    scoped(drop_mem) char *group = life_group(life);
    struct container_pressure pressure;
    struct err unknown;
    if (group_read_pressure(&host->tree, group, &pressure, &unknown) < 0 || pressure.oom_kills == 0) return -1;
    return err_set(err, ERR_OUT_OF_MEMORY, 0, "the memory limit is too small for a container to start; raise it");
}

/* The files keep their size, so the overlay above them has nothing stale. */
static int rename_host(struct life *life, int own_uts_fd) {
    const char *name = life->entry.id;
    size_t len = strlen(name);
    for (size_t i = 0; i < SPAWN_NAMED_FILES; i++) {
        scoped(drop_fd) int fd = take_fd(&life->named_fds[i]);
        if (lseek(fd, -(off_t)len - 1, SEEK_END) < 0 || fs_write_all(fd, slice_str(name)) < 0) return -1;
    }
    if (setns(life->pidfd, CLONE_NEWUTS) < 0) return -1;
    int rc = sethostname(name, len);
    if (setns(own_uts_fd, CLONE_NEWUTS) < 0) abort();
    return rc;
}

int life_assign(const struct host *host, struct life *life, int own_uts_fd, struct err *err) {
    struct container_usage so_far;
    life->entry.blank = false;
    life->entry.start_time_us = clock_wall_us();
    if (group_read_usage(&host->tree, &life->counters, &so_far, err) < 0) return -1;
    life->entry.earlier_cpu_us = so_far.cpu_total_us;
    if (rename_host(life, own_uts_fd) < 0)
        return err_set(err, ERR_UNAVAILABLE, errno, "cannot name a container that was made ahead");
    return registry_amend(&host->registry, &life->entry, err);
}

int life_recover(const struct host *host, struct life *life, struct err *err) {
    life->registered = true;
    scoped(drop_mem) char *group = life_group(life);
    if (group_open_counters(&host->tree, group, &life->counters, err) < 0) return -1;
    scoped(drop_fd) int disk_fd = subvolume_open(host->pool.root_fd, life->entry.disk, &life->subvolume_id, err);
    if (disk_fd < 0 || (life->disk_usage_fd = pool_open_usage(&host->pool, life->subvolume_id, err)) < 0) return -1;
    life->frozen = !life->entry.sandbox && dormancy_read(&host->tree, group) != DORMANCY_THAWED;
    if (!life->entry.sandbox) dormancy_forbid_swap(&host->tree, group); /* In case a reclaim was cut short. */
    if (tree_find_init(&host->tree, group, &life->pidfd, err) < 0) return -1;
    life->init_pid = pid_of(life->pidfd);
    return 0;
}

void life_kill(const struct life *life) {
    /* When a PID namespace's init dies the kernel kills the rest, and lets none of them fork meanwhile. */
    if (life->pidfd >= 0) (void)pidfd_send_signal(life->pidfd, SIGKILL, NULL, 0);
}

void life_hasten_end(const struct host *host, const struct life *life) {
    scoped(drop_mem) char *group = life_group(life);
    group_lift_cpu_limit(&host->tree, group);
}

static void close_descriptors(struct life *life) {
    drop_fd(&life->pidfd);
    for (size_t i = 0; i < SPAWN_NAMED_FILES; i++) drop_fd(&life->named_fds[i]);
    drop_fd(&life->disk_usage_fd);
    group_close_counters(&life->counters);
}

static bool is_cheap_to_empty(const struct host *host, const struct life *life) {
    uint64_t bytes;
    struct err unknown;
    return life->disk_usage_fd >= 0 &&
           pool_read_usage(&host->pool, life->subvolume_id, life->disk_usage_fd, &bytes, &unknown) == 0 &&
           bytes <= REUSED_DISK_BYTES_MAX;
}

int life_release(const struct host *host, struct life *life, bool keep_disk, struct err *err) {
    struct entry *entry = &life->entry;
    keep_disk = keep_disk && entry->sandbox && is_cheap_to_empty(host, life);
    close_descriptors(life);
    if (life->registered) {
        /* Only an empty cgroup goes, so this proves that no process still has the uids or the disk. */
        scoped(drop_mem) char *group = life_group(life);
        if (tree_remove(&host->tree, group, err) < 0) return -1;
        registry_remove(&host->registry, entry);
    }
    if (!entry->sandbox || entry->disk[0] == '\0') return 0;
    if (keep_disk && subvolume_empty(host->pool.root_fd, entry->disk, err) == 0) return 0;
    if (subvolume_destroy(host->pool.root_fd, entry->disk, err) < 0) return -1;
    entry->disk[0] = '\0';
    return 0;
}

void life_free(struct life *life) {
    close_descriptors(life);
    buf_free(&life->entry.record);
}
