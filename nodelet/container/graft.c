#include "nodelet/container/graft.h"

#include "common/base/mem.h"
#include "nodelet/container/host/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#define GRAFTS_MAX 64

struct work {
    const struct life *life;
    const struct volume_mount *wanted;
    size_t wanted_count;
    int mount_fds[GRAFTS_MAX]; /* Detached, for each wanted one that is missing; else -1. */
    struct graft had[GRAFTS_MAX];
    size_t had_count;
    struct err *err;
    int result;
};

/* The kernel writes a space, tab, newline or backslash as three octal digits. */
static char *unescape(const char *field, size_t len) {
    char *text = mem_alloc(len + 1, 1), *end = text;
    for (size_t i = 0; i < len; i++) {
        bool escaped = field[i] == '\\' && i + 3 < len;
        *end++ = (char)(escaped ? (field[i + 1] & 3) << 6 | (field[i + 2] & 7) << 3 | (field[i + 3] & 7) : field[i]);
        if (escaped) i += 3;
    }
    return text;
}

bool graft_parse(const char *line, struct graft *ret_graft) {
    const char *root = line;
    for (int skipped = 0; root && skipped < 3; skipped++) root = (root = strchr(root, ' ')) ? root + 1 : NULL;
    const char *id = root ? text_after(root, "/" POOL_VOLUMES "/") : NULL, *path = id ? strchr(id, ' ') : NULL;
    /* What lies deeper in a volume, or on the overlay, is a sandbox's input that was made read-only. */
    if (!path || memchr(id, '/', (size_t)(path - id)) || !strstr(path, " - btrfs ")) return false;
    *ret_graft = (struct graft){ .mount_id = strtoull(line, NULL, 10),
                                 .id = mem_copy(id, (size_t)(path - id)),
                                 .path = unescape(path + 1, strcspn(path + 1, " ")) };
    return true;
}

static int list_present(struct work *work, struct err *err) {
    int fd = life_open_proc(work->life, "mountinfo", O_RDONLY, err);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file) return fd < 0 ? -1 : err_set(err, ERR_INTERNAL, errno, "cannot read the container's mounts");
    char *line = NULL;
    size_t room = 0;
    while (work->had_count < GRAFTS_MAX && getline(&line, &room, file) > 0)
        work->had_count += graft_parse(line, &work->had[work->had_count]);
    free(line);
    (void)fclose(file);
    return 0;
}

static bool is_present(const struct work *work, const char *id) {
    for (size_t i = 0; i < work->had_count; i++)
        if (text_equal(work->had[i].id, id)) return true;
    return false;
}

static bool is_wanted(const struct work *work, const char *id) {
    for (size_t i = 0; i < work->wanted_count; i++)
        if (text_equal(work->wanted[i].id, id)) return true;
    return false;
}

static int make_mount(const struct pool *pool, const struct life *life, const struct volume_mount *wanted,
                      struct err *err) {
    scoped(drop_fd) int user_ns_fd = life_open_proc(life, "ns/user", O_RDONLY, err);
    if (user_ns_fd < 0) return -1;
    scoped(drop_fd) int fd = pool_mount_subvolume(pool, wanted->subvolume_id, err);
    if (fd < 0) return -1;
    struct mount_attr mapped = { .attr_set = MOUNT_ATTR_IDMAP | (wanted->read_only ? MOUNT_ATTR_RDONLY : 0),
                                 .propagation = MS_PRIVATE,
                                 .userns_fd = (uint64_t)user_ns_fd };
    if (mount_setattr(fd, "", AT_EMPTY_PATH, &mapped, sizeof mapped) == 0) return take_fd(&fd);
    return err_set(err, ERR_INTERNAL, errno, "cannot ID-map a volume");
}

/* ---- On a thread whose root is the container's ---- */

static int open_directory(int dir_fd, const char *path, uint64_t resolve) {
    struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = resolve };
    return (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
}

/* Not /proc, /sys or /dev, to which a link may have led. */
static bool holds_tenants_files(int fd) {
    struct statfs system;
    return fstatfs(fd, &system) == 0 && (system.f_type == OVERLAYFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC);
}

/* As its parent's owner, so that a mount at ~/.cache/pip leaves ~/.cache the user's own. */
static int make_directory(int parent_fd, const char *name) {
    struct stat parent;
    errno = EPERM;
    if (!holds_tenants_files(parent_fd) || fstat(parent_fd, &parent) < 0) return -1;
    (void)setfsgid(parent.st_gid);
    (void)setfsuid(parent.st_uid);
    int result = mkdirat(parent_fd, name, 0755), cause = errno;
    (void)setfsuid(0);
    (void)setfsgid(0);
    errno = cause;
    return result;
}

static int open_place(const char *path, struct err *err) {
    scoped(drop_mem) char *copy = mem_strdup(path + 1);
    scoped(drop_fd) int fd = open_directory(AT_FDCWD, "/", 0);
    struct stat root, place;
    if (fd < 0 || fstat(fd, &root) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot open the root");
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
        scoped(drop_fd) int parent_fd = take_fd(&fd);
        fd = open_directory(parent_fd, name, RESOLVE_NO_MAGICLINKS);
        if (fd < 0 && errno == ENOENT && make_directory(parent_fd, name) == 0)
            fd = open_directory(parent_fd, name, RESOLVE_NO_MAGICLINKS);
        if (fd >= 0) continue;
        if (errno == EDQUOT || errno == ENOSPC)
            return err_set(err, ERR_DISK_FULL, 0, "there is no room for that directory; remove some files");
        return err_set(err, errno == ENOTDIR ? ERR_NOT_A_DIRECTORY : ERR_FAILED_PRECONDITION, errno,
                       "%s cannot be a directory", name);
    }
    if (holds_tenants_files(fd) && fstat(fd, &place) == 0 &&
        (place.st_dev != root.st_dev || place.st_ino != root.st_ino))
        return take_fd(&fd);
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "a link there leads to the root, /proc, /sys or /dev");
}

static int put_on(int mount_fd, const char *path, struct err *err) {
    scoped(drop_fd) int place_fd = open_place(path, err);
    if (place_fd >= 0 && move_mount(mount_fd, "", place_fd, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0)
        return 0;
    if (place_fd >= 0) err_set(err, ERR_FAILED_PRECONDITION, errno, "the directory cannot take it");
    return err_wrap(err, "cannot mount at %s", path);
}

/* A mount point cannot be renamed, so once its parent is the working directory, its name means this mount alone. */
static int take_off(const struct graft *graft, struct err *err) {
    const char *name = strrchr(graft->path, '/') + 1;
    scoped(drop_mem) char *parent = mem_copy(graft->path, (size_t)(name - graft->path));
    scoped(drop_fd) int parent_fd = open_directory(AT_FDCWD, parent, RESOLVE_NO_SYMLINKS);
    struct statx found;
    bool reached = parent_fd >= 0 && fchdir(parent_fd) == 0 &&
                   statx(AT_FDCWD, name, AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &found) == 0 &&
                   found.stx_mnt_id == graft->mount_id && (found.stx_attributes & STATX_ATTR_MOUNT_ROOT);
    if (reached && umount2(name, UMOUNT_NOFOLLOW) == 0) return 0;
    if (reached && errno != EBUSY) return err_set(err, ERR_INTERNAL, errno, "cannot unmount %s", graft->path);
    return err_set(
        err, ERR_VOLUME_IN_USE, 0,
        "%.200s is in use: a process has a file or its working directory there, or another volume is mounted "
        "in it; end that, or stop the workspace first",
        graft->path);
}

static int change_inside(struct work *work, struct err *err) {
    if (unshare(CLONE_FS) < 0 || setns(work->life->pidfd, CLONE_NEWNS) < 0)
        return errno == ESRCH ? err_set(err, ERR_WORKSPACE_NOT_RUNNING, 0, "the container has ended")
                              : err_set(err, ERR_INTERNAL, errno, "cannot enter the container");
    umask(022);
    for (size_t i = work->had_count; i-- > 0;)
        if (!is_wanted(work, work->had[i].id) && take_off(&work->had[i], err) < 0) return -1;
    for (size_t i = 0; i < work->wanted_count; i++)
        if (work->mount_fds[i] >= 0 && put_on(work->mount_fds[i], work->wanted[i].path, err) < 0) return -1;
    return 0;
}

static void *run_inside(void *ctx) {
    struct work *work = ctx;
    work->result = change_inside(work, work->err);
    return NULL;
}

/* ---- On the caller's ---- */

static int change(const struct pool *pool, struct work *work, struct err *err) {
    if (list_present(work, err) < 0) return -1;
    for (size_t i = 0; i < work->wanted_count; i++)
        if (!is_present(work, work->wanted[i].id) &&
            (work->mount_fds[i] = make_mount(pool, work->life, &work->wanted[i], err)) < 0)
            return -1;
    /* Only a thread that shares its root with no other may change mount namespace. */
    pthread_t thread;
    int cause = pthread_create(&thread, NULL, run_inside, work);
    if (cause != 0) return err_set(err, ERR_INTERNAL, cause, "cannot make a thread");
    pthread_join(thread, NULL);
    return work->result;
}

int graft_volumes(const struct pool *pool, const struct life *life, const struct volume_mount *mounts, size_t count,
                  struct err *err) {
    if (count > GRAFTS_MAX) return err_set(err, ERR_TOO_BIG, 0, "a container has at most %d volumes", GRAFTS_MAX);
    struct work work = { .life = life, .wanted = mounts, .wanted_count = count, .err = err };
    for (size_t i = 0; i < count; i++) work.mount_fds[i] = -1;
    int result = change(pool, &work, err);
    for (size_t i = 0; i < count; i++) drop_fd(&work.mount_fds[i]);
    for (size_t i = 0; i < work.had_count; i++) {
        free(work.had[i].id);
        free(work.had[i].path);
    }
    return result;
}
