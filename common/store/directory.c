#include "common/store/directory.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Objects are written here and then moved into place. */
#define DRAFTS ".drafts"
#define DRAFT_LIFETIME_US (3600 * (int64_t)US_PER_S) /* Other programs may be writing theirs. */
#define READ_BYTES (256 * KIB)

static int failed(const char *verb, const char *name, struct err *err) {
    enum err_reason reason = errno == ENOENT                      ? ERR_FILE_NOT_FOUND
                             : errno == EEXIST                    ? ERR_ALREADY_EXISTS
                             : errno == ENOSPC || errno == EDQUOT ? ERR_DISK_FULL
                                                                  : ERR_INTERNAL;
    return err_set(err, reason, errno, "cannot %s %s in the store", verb, name);
}

static int give_to_owner(int root_fd, int fd) {
    struct stat root;
    return geteuid() != 0 ? 0 : fstat(root_fd, &root) < 0 ? -1 : fchown(fd, root.st_uid, root.st_gid);
}

/* Returns the folder that holds that name. If it `makes` one, that is durable. */
static int open_parent(int root_fd, const char *name, bool makes) {
    scoped(drop_mem) char *copy = mem_strdup(name);
    scoped(drop_fd) int fd = openat(root_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (char *rest = copy, *folder; fd >= 0 && (folder = strsep(&rest, "/")) && rest;) {
        if (text_equal(folder, "..")) return errno = EACCES, -1;
        scoped(drop_fd) int outer_fd = take_fd(&fd);
        bool made = makes && mkdirat(outer_fd, folder, 0700) == 0;
        fd = openat(outer_fd, folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (made && (fd < 0 || give_to_owner(root_fd, fd) < 0 || fsync(outer_fd) < 0)) return -1;
    }
    return take_fd(&fd);
}

static const char *last_part(const char *name) { return strrchr(name, '/') ? strrchr(name, '/') + 1 : name; }

static int sweep_draft(void *root_fd, const struct store_entry *entry, struct err *err) {
    scoped(drop_mem) char *name = mem_printf(DRAFTS "/%s", entry->name);
    return clock_wall_us() - entry->written_us < DRAFT_LIFETIME_US ? 0 : directory_remove(*(int *)root_fd, name, err);
}

int directory_open(const char *path, struct err *err) {
    if (fs_make_dirs(AT_FDCWD, path, 0700, err) < 0) return -1;
    scoped(drop_fd) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return err_set(err, ERR_INTERNAL, errno, "cannot open the store %s", path);
    return directory_scan(fd, DRAFTS, sweep_draft, &fd, err) < 0 ? -1 : take_fd(&fd);
}

int directory_check_room(int root_fd, struct err *err) {
    struct statvfs room;
    if (fstatvfs(root_fd, &room) < 0 || room.f_bavail * room.f_frsize >= DIRECTORY_RESERVE_BYTES) return 0;
    return err_set(err, ERR_DISK_FULL, 0, "the store's file system has under %s free; ask the operator for more",
                   text_size(DIRECTORY_RESERVE_BYTES).text);
}

int directory_put(int root_fd, const char *name, struct slice bytes, enum store_mode mode, struct err *err) {
    char draft[ID_CHARS + 1];
    crypto_random_word(draft, ID_CHARS);
    scoped(drop_fd) int drafts_fd = open_parent(root_fd, DRAFTS "/", true),
                        parent_fd = drafts_fd < 0 ? -1 : open_parent(root_fd, name, true);
    if (parent_fd < 0) return failed("make the folder of", name, err);
    scoped(drop_fd) int fd = openat(drafts_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool written = fd >= 0 && give_to_owner(root_fd, fd) == 0 && fs_write_all(fd, bytes) == 0 && fsync(fd) == 0;
    /* A link never replaces, on any file system. */
    bool placed = written && (mode == STORE_CREATE ? linkat(drafts_fd, draft, parent_fd, last_part(name), 0)
                                                   : renameat(drafts_fd, draft, parent_fd, last_part(name))) == 0;
    int rc = placed && fsync(parent_fd) == 0 ? 0 : failed("write", name, err);
    (void)unlinkat(drafts_fd, draft, 0);
    return rc;
}

int directory_get(int root_fd, const char *name, uint64_t offset, size_t len, struct buf *out, struct err *err) {
    scoped(drop_fd) int parent_fd = open_parent(root_fd, name, false);
    scoped(drop_fd) int fd =
        parent_fd < 0 ? -1 : openat(parent_fd, last_part(name), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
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

int directory_remove(int root_fd, const char *name, struct err *err) {
    scoped(drop_fd) int parent_fd = open_parent(root_fd, name, false);
    bool gone = (parent_fd >= 0 && unlinkat(parent_fd, last_part(name), 0) == 0) || errno == ENOENT;
    return gone ? 0 : failed("remove", name, err);
}

static void drop_listing(DIR **listing) {
    if (*listing) (void)closedir(*listing);
}

int directory_scan(int root_fd, const char *folder, store_visit_fn *visit, void *ctx, struct err *err) {
    scoped(drop_mem) char *inside = mem_printf("%s/", folder);
    scoped(drop_fd) int fd = open_parent(root_fd, inside, false);
    if (fd < 0 && errno == ENOENT) return 0;
    scoped(drop_listing) DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) return failed("list", folder, err);
    (void)take_fd(&fd);
    for (const struct dirent *found; errno = 0, (found = readdir(listing));) {
        struct stat status;
        if (found->d_name[0] == '.') continue;
        if (fstatat(dirfd(listing), found->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
            if (errno == ENOENT) continue;
            break;
        }
        struct store_entry entry = { found->d_name, S_ISDIR(status.st_mode), (uint64_t)status.st_size,
                                     status.st_mtime * US_PER_S };
        if (visit(ctx, &entry, err) < 0) return -1;
    }
    return errno ? failed("list", folder, err) : 0;
}
