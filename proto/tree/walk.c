#include "proto/tree/walk.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/tree/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

struct tree_walk {
    int dir_fd;
    char *path;
    bool follow_root, begun;
    struct buf beneath;
    struct {
        DIR *dir;
        int fd; /* Its own. */
        size_t beneath_len;
    } levels[TREE_DEPTH_MAX + 1];
    size_t depth;
};

struct tree_walk *tree_walk_new(int dir_fd, const char *path, bool follow_root) {
    struct tree_walk *walk = mem_new(struct tree_walk);
    walk->dir_fd = dir_fd;
    walk->path = mem_strdup(path);
    walk->follow_root = follow_root;
    return walk;
}

void drop_walk(struct tree_walk **walk) {
    if (!*walk) return;
    while ((*walk)->depth > 0) (void)closedir((*walk)->levels[--(*walk)->depth].dir);
    buf_free(&(*walk)->beneath);
    free((*walk)->path);
    free(take_ptr(walk));
}

void tree_walk_fill_err(struct tree_walk *walk, int errnum, const char *verb, struct err *err) {
    scoped(drop_mem) char *path = tree_path_join(walk->path, buf_cstr(&walk->beneath));
    tree_path_fill_err(err, errnum, verb, path);
}

static struct tree_step present(struct tree_walk *walk, mode_t type) {
    const char *beneath = buf_cstr(&walk->beneath);
    bool root = walk->depth == 0;
    return (struct tree_step){ .dir_fd = root ? walk->dir_fd : walk->levels[walk->depth - 1].fd,
                               .name = root ? walk->path : tree_path_name(beneath),
                               .beneath = beneath,
                               .depth = walk->depth,
                               .type = type,
                               .follow = root && walk->follow_root };
}

static int learn_type(struct tree_step *step) {
    struct stat status;
    if (step->type) return 0;
    if (fstatat(step->dir_fd, step->name, &status, step->follow ? 0 : AT_SYMLINK_NOFOLLOW) < 0) return -1;
    step->type = status.st_mode & S_IFMT;
    return 0;
}

int tree_walk_enter(struct tree_walk *walk) {
    struct tree_step step = present(walk, S_IFDIR);
    scoped(drop_fd) int fd =
        openat(step.dir_fd, step.name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (step.follow ? 0 : O_NOFOLLOW));
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) return -1;
    walk->levels[walk->depth].dir = dir;
    walk->levels[walk->depth].fd = fd;
    walk->levels[walk->depth++].beneath_len = walk->beneath.len;
    return take_fd(&fd);
}

static int leave(struct tree_walk *walk, struct tree_step *ret_step) {
    (void)closedir(walk->levels[--walk->depth].dir);
    *ret_step = present(walk, S_IFDIR);
    ret_step->leaving = true;
    return 1;
}

int tree_walk_next(struct tree_walk *walk, struct tree_step *ret_step, struct err *err) {
    if (!walk->begun) {
        walk->begun = true;
        *ret_step = present(walk, 0);
        return learn_type(ret_step) < 0 ? tree_walk_fail(walk, errno, "read", err) : 1;
    }
    while (walk->depth > 0) {
        walk->beneath.len = walk->levels[walk->depth - 1].beneath_len;
        errno = 0;
        const struct dirent *entry = readdir(walk->levels[walk->depth - 1].dir);
        if (!entry) return errno && errno != ENOENT ? tree_walk_fail(walk, errno, "read", err) : leave(walk, ret_step);
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..")) continue;
        buf_printf(&walk->beneath, "%s%s", walk->beneath.len ? "/" : "", entry->d_name);
        if (walk->depth > TREE_DEPTH_MAX || walk->beneath.len > TREE_PATH_BYTES_MAX)
            return err_set(err, ERR_TOO_BIG, 0,
                           "%.200s is over %d levels deep, or holds a path of over %d bytes; name a part of it",
                           walk->path, TREE_DEPTH_MAX, TREE_PATH_BYTES_MAX);
        *ret_step = present(walk, DTTOIF(entry->d_type));
        if (learn_type(ret_step) == 0) return 1;
        /* An entry that was removed while we walked is simply not in the tree. */
        if (errno != ENOENT) return tree_walk_fail(walk, errno, "read", err);
    }
    return 0;
}

static int require_regular(const struct stat *status) {
    if (S_ISREG(status->st_mode)) return 0;
    errno = S_ISDIR(status->st_mode) ? EISDIR : S_ISLNK(status->st_mode) ? ELOOP : ENXIO;
    return -1;
}

int tree_open_regular(int dir_fd, const char *name, bool follow, struct stat *ret_status) {
    if (fstatat(dir_fd, name, ret_status, follow ? 0 : AT_SYMLINK_NOFOLLOW) < 0 || require_regular(ret_status) < 0)
        return -1;
    /* It may have become a pipe or a link since, so do not block or follow, and believe only the open file. */
    scoped(drop_fd) int fd =
        openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | (follow ? 0 : O_NOFOLLOW));
    return fd < 0 || fstat(fd, ret_status) < 0 || require_regular(ret_status) < 0 ? -1 : take_fd(&fd);
}

char *tree_read_link(int dir_fd, const char *name) {
    char target[PATH_MAX];
    ssize_t len = readlinkat(dir_fd, name, target, sizeof target - 1);
    return len < 0 ? NULL : mem_copy(target, (size_t)len);
}
