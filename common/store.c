#include "common/store.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/crypto.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

/* Objects are written here and then moved into place. */
#define DRAFTS ".drafts"
#define READ_BYTES (64 * KIB)

struct store {
    int fd;
};

static int failed(const char *verb, const char *name, struct err *err) {
    enum err_reason reason = errno == ENOENT                      ? ERR_FILE_NOT_FOUND
                             : errno == EEXIST                    ? ERR_ALREADY_EXISTS
                             : errno == ENOSPC || errno == EDQUOT ? ERR_DISK_FULL
                                                                  : ERR_INTERNAL;
    return err_set(err, reason, errno, "cannot %s %s in the store", verb, name);
}

struct store *store_open(const char *address, struct err *err) {
    scoped(drop_mem) char *drafts = mem_printf("%s/" DRAFTS, address);
    if (fs_remove_tree(drafts, err) < 0 || fs_make_dirs(AT_FDCWD, drafts, 0700, err) < 0) return NULL;
    int fd = open(address, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) return mem_copy(&(struct store){ fd }, sizeof(struct store));
    err_set(err, ERR_INTERNAL, errno, "cannot open the store %s", address);
    return NULL;
}

void store_close(struct store *store) {
    if (store) drop_fd(&store->fd);
    free(store);
}

/* Returns the folder that holds that name, having made it durably if it was missing. */
static int open_parent(const struct store *store, const char *name) {
    scoped(drop_mem) char *copy = mem_strdup(name);
    scoped(drop_fd) int fd = openat(store->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (char *rest = copy, *folder; fd >= 0 && (folder = strsep(&rest, "/")) && rest;) {
        if (mkdirat(fd, folder, 0700) == 0 && fsync(fd) < 0) return -1;
        scoped(drop_fd) int outer_fd = take_fd(&fd);
        fd = openat(outer_fd, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    return take_fd(&fd);
}

int store_put(struct store *store, const char *name, struct slice bytes, enum store_mode mode, struct err *err) {
    char draft[sizeof DRAFTS + ID_CHARS + 1] = DRAFTS "/";
    crypto_random_word(draft + sizeof DRAFTS, ID_CHARS);
    scoped(drop_fd) int parent_fd = open_parent(store, name);
    if (parent_fd < 0) return failed("make the folder of", name, err);
    scoped(drop_fd) int fd = openat(store->fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool written = fd >= 0 && fs_write_all(fd, bytes) == 0 && fsync(fd) == 0;
    /* A link never replaces, on any file system. */
    bool placed = written && (mode == STORE_CREATE ? linkat(store->fd, draft, store->fd, name, 0)
                                                   : renameat(store->fd, draft, store->fd, name)) == 0;
    int rc = placed && fsync(parent_fd) == 0 ? 0 : failed("write", name, err);
    (void)unlinkat(store->fd, draft, 0);
    return rc;
}

int store_get(struct store *store, const char *name, uint64_t offset, size_t len, struct buf *out, struct err *err) {
    scoped(drop_fd) int fd = openat(store->fd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return failed("open", name, err);
    while (len) {
        ssize_t n = pread(fd, buf_reserve(out, MIN(len, READ_BYTES)), MIN(len, READ_BYTES), (off_t)offset);
        if (n == 0) break;
        if (n < 0 && errno == EINTR) continue;
        if (n < 0) return failed("read", name, err);
        out->len += (size_t)n;
        offset += (size_t)n;
        len -= (size_t)n;
    }
    return 0;
}

int store_list(struct store *store, const char *folder, struct map *names, struct err *err) {
    scoped(drop_fd) int fd = openat(store->fd, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) return 0;
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) return failed("list", folder, err);
    (void)take_fd(&fd);
    for (const struct dirent *entry; errno = 0, (entry = readdir(dir));)
        if (entry->d_name[0] != '.') map_put(names, entry->d_name, store);
    int rc = errno ? failed("list", folder, err) : 0;
    (void)closedir(dir);
    return rc;
}

int store_remove(struct store *store, const char *name, struct err *err) {
    return unlinkat(store->fd, name, 0) == 0 || errno == ENOENT ? 0 : failed("remove", name, err);
}
