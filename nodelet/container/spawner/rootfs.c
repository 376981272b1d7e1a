#include "nodelet/container/spawner/rootfs.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "nodelet/container/host/mounts.h"
#include "nodelet/container/host/subvolume.h"
#include "nodelet/container/host/view.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#define SHM_FILES_MAX 65536
#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

/* They show or steer the host. Which of them exist depends on the kernel. */
static const char *const masked[] = {
    "proc/acpi",
    "proc/asound",
    "proc/cmdline",
    "proc/interrupts",
    "proc/kcore",
    "proc/key-users",
    "proc/keys",
    "proc/latency_stats",
    "proc/sched_debug",
    "proc/scsi",
    "proc/timer_list",
    "sys/firmware",
    "sys/devices/virtual/powercap",
    "sys/devices/virtual/block",
    "sys/fs/btrfs", /* The pool's path, and every neighbour's disk usage. */
};
static const char *const read_only[] = { "proc/bus", "proc/fs", "proc/irq", "proc/sys", "proc/sysrq-trigger" };

static const struct {
    const char *path;
    unsigned major, minor;
} devices[] = {
    { "dev/null", 1, 3 },   { "dev/zero", 1, 5 },    { "dev/full", 1, 7 },
    { "dev/random", 1, 8 }, { "dev/urandom", 1, 9 }, { "dev/tty", 5, 0 },
};

static const struct {
    const char *path, *target;
} links[] = {
    { "dev/fd", "/proc/self/fd" },       { "dev/stdin", "/proc/self/fd/0" }, { "dev/stdout", "/proc/self/fd/1" },
    { "dev/stderr", "/proc/self/fd/2" }, { "dev/ptmx", "pts/ptmx" },
};

static int make_dirs(const char *const *paths, struct err *err) {
    for (; *paths; paths++)
        if (mkdir(*paths, 0755) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot make %s", *paths);
    return 0;
}

int rootfs_make_stage(int pool_mount_fd, struct err *err) {
    static const char *const places[] = { "pool", "proc", "disk", "own", "root", "empty", "layer", NULL };
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot make a private mount namespace");
    /* Any directory would do to mount it on for a moment, and /proc is sure to exist. */
    if (mounts_add("tmpfs", "mode=755", INERT, "/proc", err) < 0) return -1;
    if (chdir("/proc") < 0) return err_set(err, ERR_INTERNAL, errno, "cannot enter the stage");
    if (make_dirs(places, err) < 0) return -1;
    for (int i = 0; i < CONTAINER_LAYERS_MAX; i++) {
        scoped(drop_mem) char *place = mem_printf("layer/%d", i);
        if (fs_make_dirs(AT_FDCWD, place, 0755, err) < 0) return -1;
    }
    /* The sanitizers read /proc. */
    if (mounts_attach(pool_mount_fd, "pool", err) < 0 || mounts_add("proc", "", INERT, "proc", err) < 0) return -1;
    return mounts_pivot(err);
}

static int write_file(const char *path, const char *text, struct err *err) {
    scoped(drop_fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 || fs_write_all(fd, slice_str(text)) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot write %s", path);
    return 0;
}

/* A small layer of ours lies on top of the image. Through it the mount points are directories whatever the image has
 * there, and /etc/hosts is an ordinary file that can be edited or replaced, all without a write to the disk. */
int rootfs_make_own_layer(const char *hostname, struct err *err) {
    static const char *const dirs[] = { "own/dev", "own/etc", "own/proc", "own/sys", NULL };
    char name[128], hosts[256];
    snprintf(name, sizeof name, "%s\n", hostname);
    snprintf(hosts, sizeof hosts, "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t%s\n",
             hostname);
    if (mounts_add("tmpfs", "mode=755", 0, "own", err) < 0 || make_dirs(dirs, err) < 0) return -1;
    return write_file("own/etc/hostname", name, err) < 0 ? -1 : write_file("own/etc/hosts", hosts, err);
}

int rootfs_open_named_files(struct spawn_fds *fds, struct err *err) {
    static const char *const paths[SPAWN_NAMED_FILES] = { "own/etc/hostname", "own/etc/hosts" };
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if ((fds->fd[fds->count++] = open(paths[i], O_WRONLY | O_CLOEXEC)) < 0)
            return err_set(err, ERR_INTERNAL, errno, "cannot open %s", paths[i]);
    return 0;
}

/* One more file in the directory of trusted authorities, named as OpenSSL looks it up, costs far less than a copy of
 * the image's bundle would. */
static int add_gateway_files(const struct container_authority *authority, struct err *err) {
    static const char *const dirs[] = { "own/etc/ssl", "own" CONTAINER_CERTIFICATES_DIR, NULL };
    char path[64];
    if (!authority->pem[0]) return 0;
    snprintf(path, sizeof path, "own" CONTAINER_CERTIFICATES_DIR "/%08x.0", authority->hash);
    if (write_file("own" CONTAINER_AUTHORITY_FILE, authority->pem, err) < 0 ||
        (authority->hash && make_dirs(dirs, err) < 0))
        return -1;
    if (authority->hash && link("own" CONTAINER_AUTHORITY_FILE, path) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot make %s", path);
    return write_file("own/etc/resolv.conf", "nameserver " CONTAINER_GATEWAY_ADDRESS "\n", err);
}

static int mount_overlay(const struct spawn_request *request, struct err *err) {
    scoped(buf_free) struct buf options = { 0 };
    /* Spelled out, since the defaults vary with the kernel's build and would change what a disk holds. */
    buf_printf(&options, "index=off,metacopy=off,redirect_dir=nofollow,xino=off,%s",
               request->sandbox ? "volatile," : "");
    buf_printf(&options, "upperdir=disk/" SUBVOLUME_UPPER ",workdir=disk/" SUBVOLUME_WORK ",lowerdir=own");
    for (uint32_t i = request->layer_count; i-- > 0;) buf_printf(&options, ":layer/%u", i);
    /* The newer mount calls take at most 256 bytes for an option on Linux 6.1. */
    if (mount("overlay", "root", "overlay", MS_NODEV | MS_NOATIME, buf_cstr(&options)) < 0)
        return errno == ENOSPC ? subvolume_pool_is_full(err) : mounts_explain("overlay", errno, err);
    /* An overlay that cannot write to its work directory mounts read-only, and says nothing. */
    struct statvfs mounted;
    if (statvfs("root", &mounted) < 0 || (mounted.f_flag & ST_RDONLY)) return subvolume_pool_is_full(err);
    return 0;
}

int rootfs_mount(const struct spawn_request *request, const int *layer_fds, int user_ns_fd, uint64_t *ret_subvolume_id,
                 struct err *err) {
    char path[128];
    for (uint32_t i = 0; i < request->layer_count; i++) {
        snprintf(path, sizeof path, "layer/%u", i);
        if (mounts_attach_mapped(layer_fds[i], user_ns_fd, MOUNT_ATTR_RDONLY, path, err) < 0) return -1;
    }
    snprintf(path, sizeof path, "pool/%s", request->disk);
    scoped(drop_fd) int disk_fd = subvolume_open(AT_FDCWD, path, ret_subvolume_id, err);
    if (disk_fd < 0) return -1;
    scoped(drop_fd) int mount_fd = open_tree(disk_fd, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (mount_fd < 0) return err_set(err, ERR_INTERNAL, errno, "cannot bind the disk");
    if (mounts_attach_mapped(mount_fd, user_ns_fd, 0, "disk", err) < 0 ||
        rootfs_make_own_layer(request->hostname, err) < 0 || add_gateway_files(&request->authority, err) < 0)
        return -1;
    /* Mounting writes a little, and a full disk must still start. */
    if (subvolume_set_quota(disk_fd, SUBVOLUME_NO_QUOTA, err) < 0 || mount_overlay(request, err) < 0) return -1;
    return subvolume_set_quota(disk_fd, request->limits.disk_bytes, err);
}

/* /dev/shm is a directory of /dev's file system, because every file system on the machine makes every memory cgroup
 * larger, and slower to remove. */
static int make_dev(uint64_t shm_bytes, struct err *err) {
    static const char *const dirs[] = { "dev/mqueue", "dev/pts", "dev/shm", NULL };
    const unsigned with_devices = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC;
    char options[80];
    snprintf(options, sizeof options, "mode=755,size=%ju,nr_inodes=%zu", (uintmax_t)shm_bytes,
             SHM_FILES_MAX + COUNT_OF(devices) + COUNT_OF(links) + COUNT_OF(dirs));
    if (mounts_add("tmpfs", options, with_devices, "dev", err) < 0 || make_dirs(dirs, err) < 0) return -1;
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (mknod(devices[i].path, S_IFCHR | 0666, makedev(devices[i].major, devices[i].minor)) < 0)
            return err_set(err, ERR_INTERNAL, errno, "cannot make /%s", devices[i].path);
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (symlink(links[i].target, links[i].path) < 0)
            return err_set(err, ERR_INTERNAL, errno, "cannot make /%s", links[i].path);
    struct mount_attr shm = { .attr_set = MOUNT_ATTR_NODEV, .attr_clr = MOUNT_ATTR_NOEXEC };
    if (chmod("dev/shm", 01777) < 0 || mount("dev/shm", "dev/shm", NULL, MS_BIND, NULL) < 0 ||
        mount_setattr(AT_FDCWD, "dev/shm", 0, &shm, sizeof shm) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot mount /dev/shm");
    snprintf(options, sizeof options, "ptmxmode=666,mode=620,max=256,gid=%u", getegid() + 5 /* tty */);
    return mounts_add("devpts", options, with_devices, "dev/pts", err);
}

/* Covers the path, if it exists, with a read-only view of itself or of nothing. */
static int cover(const char *path, bool hide, struct err *err) {
    struct stat found;
    if (lstat(path, &found) < 0)
        return errno == ENOENT ? 0 : err_set(err, ERR_INTERNAL, errno, "cannot examine /%s", path);
    const char *source = !hide ? path : S_ISDIR(found.st_mode) ? "/empty" : "dev/null";
    struct mount_attr read_only_view = { .attr_set = MOUNT_ATTR_RDONLY };
    /* Cheaper than a detached mount, for which the kernel makes a namespace. */
    if (mount(source, path, NULL, MS_BIND, NULL) < 0 ||
        mount_setattr(AT_FDCWD, path, 0, &read_only_view, sizeof read_only_view) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot cover /%s", path);
    return 0;
}

/* The file lies in our layer, where /proc hides it. Its mount is writable, for the nodelet's sake; but its owner is the
 * host's root, over whose files the container's root has no power. */
static int add_view(enum view view, const struct view_facts *facts, struct err *err) {
    scoped(drop_mem) char *path = mem_printf("/own/proc/%d", view);
    scoped(drop_fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    if (fd < 0 || fchown(fd, 0, 0) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot make /%s", view_paths[view]);
    if (view_write(fd, view, facts, err) < 0) return -1;
    scoped(drop_fd) int mount_fd = open_tree(fd, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (mount_fd < 0) return err_set(err, ERR_INTERNAL, errno, "cannot bind /%s", view_paths[view]);
    return mounts_attach(mount_fd, view_paths[view], err);
}

/* What lies beneath "proc/" or "sys/". */
static int conceal(const char *top, const struct spawn_request *request, const char *node_cpuinfo, struct err *err) {
    for (size_t i = 0; i < COUNT_OF(read_only); i++)
        if (text_after(read_only[i], top) && cover(read_only[i], false, err) < 0) return -1;
    for (size_t i = 0; i < COUNT_OF(masked); i++)
        if (text_after(masked[i], top) && cover(masked[i], true, err) < 0) return -1;
    const struct view_facts facts = { .memory.limit_bytes = request->limits.memory_bytes,
                                      .cpu_millicores = request->limits.cpu_millicores,
                                      .node_cpuinfo = node_cpuinfo };
    for (enum view view = 0; view < VIEW_COUNT; view++)
        if (text_after(view_paths[view], top) && add_view(view, &facts, err) < 0) return -1;
    return 0;
}

/* Of the paths used in these two, the tenant's disk supplies only "proc", "sys" and "dev", and mounts_attach follows no
 * link there. The rest lie inside what we have just mounted. */
int rootfs_furnish(const struct spawn_request *request, int proc_fd, const char *node_cpuinfo, struct err *err) {
    if (chdir("root") < 0) return err_set(err, ERR_INTERNAL, errno, "cannot enter the overlay");
    if (mounts_attach(proc_fd, "proc", err) < 0 || make_dev(request->limits.shm_bytes, err) < 0) return -1;
    return conceal("proc/", request, node_cpuinfo, err);
}

int rootfs_enter(const struct spawn_request *request, const char *node_cpuinfo, struct err *err) {
    if (mounts_add("mqueue", "", INERT, "dev/mqueue", err) < 0 ||
        mounts_add("sysfs", "", INERT | MOUNT_ATTR_RDONLY, "sys", err) < 0 ||
        (request->cgroup_v2 && mounts_add("cgroup2", "", INERT | MOUNT_ATTR_RDONLY, "sys/fs/cgroup", err) < 0))
        return -1;
    return conceal("sys/", request, node_cpuinfo, err) < 0 ? -1 : mounts_pivot(err);
}
