#include "nodelet/init/file/place.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "nodelet/init/child.h"
#include "proto/tree/path.h"
#include "proto/tree/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* Only the kernel knows what ".." is after a symbolic link. Takes the path. */
static char *without_climbing(char *path) {
    size_t len = 0;
    for (const char *at = path; (at = strstr(at, "/..")); at += 3)
        if (at[3] == '/' || !at[3]) len = (size_t)(at + 3 - path);
    scoped(drop_mem) char *head = mem_copy(path, len), *real = len ? realpath(head, NULL) : NULL;
    if (!real) return path;
    char *whole = tree_path_join(real, path + len + (path[len] == '/'));
    free(path);
    return whole;
}

char *place_resolve(const char *text, const char *field, struct err *err) {
    if (field && !*text) {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "`%s` is empty; name a file or a directory", field);
        return NULL;
    }
    scoped(drop_mem) char *path = child_path(text);
    if (strlen(path) > TREE_PATH_BYTES_MAX) {
        tree_path_fail(err, ENAMETOOLONG, "use", path);
        return NULL;
    }
    char *clean = tree_path_clean(path, false, err);
    return clean ? without_climbing(clean) : NULL;
}

int place_require_name(const char *text, const char *verb, struct err *err) {
    scoped(drop_mem) char *name = tree_root_name(text);
    if (!text_equal(name, ".")) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "refusing to %s %.300s; give a path that ends in a name", verb, text);
}

char *place_parent(const char *path) {
    size_t len = (size_t)(tree_path_name(path) - path);
    return mem_copy(path, len > 1 ? len - 1 : len);
}

static int open_directory(const char *path) { return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC); }

int place_open_parent(const char *path, bool *made) {
    scoped(drop_mem) char *parent = place_parent(path), *partial = mem_printf("%s/", parent);
    int fd = open_directory(parent);
    if (fd >= 0 || errno != ENOENT || !made) return fd;
    *made = true;
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, 0755) < 0 && errno != EEXIST) return -1;
        *slash = '/';
    }
    return open_directory(parent);
}

bool place_is_mount(int dir_fd, const char *name) {
    struct statx status;
    return statx(dir_fd, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

bool place_is_the_kernels(int dir_fd, const char *name) {
    if (!place_is_mount(dir_fd, name)) return false;
    scoped(drop_fd) int fd = openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statfs system;
    return fstatfs(fd, &system) == 0 && (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC);
}

int place_check_removable(const char *path) {
    scoped(drop_mem) char *parent = place_parent(path);
    struct stat own, above;
    if (lstat(path, &own) < 0) return -1;
    if (place_is_mount(AT_FDCWD, path)) return errno = EBUSY, -1;
    if (faccessat(AT_FDCWD, parent, W_OK | X_OK, AT_EACCESS) < 0 || stat(parent, &above) < 0) return -1;
    uid_t uid = geteuid();
    if ((above.st_mode & S_ISVTX) && uid != 0 && uid != own.st_uid && uid != above.st_uid) return errno = EPERM, -1;
    return 0;
}

int place_commit(struct flush_policy policy, int dir_fd) {
    scoped(flush_free) struct flush flush = { .policy = policy };
    flush_touch(&flush, dir_fd);
    return flush_commit(&flush);
}

/* Each directory on the way may have been copied up from the image a moment ago. */
int place_sync_names(struct flush_policy policy, int dir_fd) {
    if (!policy.durable) return 0;
    scoped(drop_fd) int fd = openat(dir_fd, ".", O_RDONLY | O_CLOEXEC);
    for (int depth = 0; fd >= 0 && depth <= TREE_DEPTH_MAX; depth++) {
        if (fsync(fd) < 0 && errno != EINVAL) return -1;
        if (place_is_mount(fd, "")) return 0;
        scoped(drop_fd) int below_fd = fd;
        fd = openat(below_fd, "..", O_RDONLY | O_CLOEXEC);
    }
    return place_commit(policy, dir_fd);
}

int place_check_mode(uint32_t mode, struct err *err) {
    if (mode <= ALLPERMS) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "`mode` is above octal 7777; give only permission bits");
}
