#include "common/base/fs.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <errno.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

int fs_read(int dir_fd, const char *path, size_t max_bytes, struct buf *out, struct err *err) {
    scoped(drop_fd) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return err_set(err, errno == ENOENT ? ERR_FILE_NOT_FOUND : ERR_INTERNAL, errno, "cannot open %s", path);
    for (size_t total = 0; total <= max_bytes;) {
        ssize_t n = read(fd, buf_reserve(out, 16 * KIB), 16 * KIB);
        if (n == 0) return 0;
        if (n < 0 && errno == EINTR) continue;
        if (n < 0) return err_set(err, ERR_INTERNAL, errno, "cannot read %s", path);
        out->len += (size_t)n;
        total += (size_t)n;
    }
    return err_set(err, ERR_TOO_BIG, 0, "%s is over %s", path, text_size(max_bytes).text);
}

void fs_reset_at_close(int socket_fd, bool resets) {
    (void)setsockopt(socket_fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = resets }, sizeof(struct linger));
}

int fs_write_all(int fd, struct slice bytes) {
    for (size_t done = 0; done < bytes.len;) {
        ssize_t n = write(fd, bytes.ptr + done, bytes.len - done);
        if (n < 0 && errno != EINTR) return -1;
        if (n > 0) done += (size_t)n;
    }
    return 0;
}

static int sync_parent(int dir_fd, const char *path) {
    scoped(drop_mem) char *copy = mem_strdup(path);
    scoped(drop_fd) int fd = openat(dir_fd, dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -1 : fsync(fd);
}

int fs_replace(int dir_fd, const char *path, struct slice bytes, mode_t mode, struct err *err) {
    scoped(drop_mem) char *draft = mem_printf("%s.new", path);
    (void)unlinkat(dir_fd, draft, 0);
    scoped(drop_fd) int fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd >= 0 && fchmod(fd, mode) == 0 && fs_write_all(fd, bytes) == 0 && fsync(fd) == 0 &&
        renameat(dir_fd, draft, dir_fd, path) == 0 && sync_parent(dir_fd, path) == 0)
        return 0;
    int cause = errno;
    (void)unlinkat(dir_fd, draft, 0);
    return err_set(err, cause == ENOSPC || cause == EDQUOT ? ERR_DISK_FULL : ERR_INTERNAL, cause, "cannot write %s",
                   path);
}

int fs_make_dirs(int dir_fd, const char *path, mode_t mode, struct err *err) {
    scoped(drop_mem) char *partial = mem_printf("%s/", path);
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdirat(dir_fd, partial, mode) < 0 && errno != EEXIST)
            return err_set(err, ERR_INTERNAL, errno, "cannot make the directory %s", partial);
        *slash = '/';
    }
    return 0;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *position) {
    return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int fs_remove_tree(const char *path, struct err *err) {
    if (nftw(path, remove_entry, 32, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0 || errno == ENOENT) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot remove %s", path);
}

char *fs_program_dir(struct err *err) {
    char path[4096];
    ssize_t len = readlink("/proc/self/exe", path, sizeof path - 1);
    if (len < 0) {
        err_set(err, ERR_INTERNAL, errno, "cannot find this program's own file in /proc");
        return NULL;
    }
    path[len] = '\0';
    return mem_strdup(dirname(path));
}

char *fs_read_line(const char *path, struct err *err) {
    scoped(buf_free) struct buf file = { 0 };
    if (fs_read(AT_FDCWD, path, 4 * KIB, &file, err) < 0) return NULL;
    buf_consume(&file, text_mark_len(buf_slice(&file)));
    const char *text = buf_cstr(&file);
    return mem_copy(text, strcspn(text, "\r\n"));
}
