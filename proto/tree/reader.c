#include "proto/tree/reader.h"

#include "common/base/text.h"
#include "proto/tree/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#define SECONDS_MAX 253402300799 /* A Timestamp ends with the year 9999. */

struct tree_reader {
    char *path, *root;
    struct buf beneath; /* The current entry's path from the root, as the kernel's bytes. */
    struct {
        DIR *dir;
        size_t beneath_len;
    } levels[TREE_DEPTH_MAX + 1];
    size_t depth;
    bool described; /* `file` describes an entry that the caller has not had yet. */
    int content_fd;
    uint64_t content_left_bytes;
    struct buf content;
    char *file_path, *link_target;
    Google__Protobuf__Timestamp modify_time;
    Bothy__V1__File file;
};

char *tree_root_name(const char *path) {
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/') end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/') start--;
    bool nameless = end == start || slice_equal(slice_of(path + start, end - start), slice_str(".."));
    return nameless ? mem_strdup(".") : mem_copy(path + start, end - start);
}

static char *current_path(struct tree_reader *reader) {
    return tree_path_join(reader->path, buf_cstr(&reader->beneath));
}

static int fail(struct tree_reader *reader, int errnum, struct err *err) {
    scoped(drop_mem) char *path = current_path(reader);
    return tree_path_fail(err, errnum, "read", path);
}

static void describe(struct tree_reader *reader, Bothy__V1__FileType type, const struct stat *status) {
    scoped(drop_mem) char *beneath = text_from_os(buf_cstr(&reader->beneath));
    free(reader->file_path);
    reader->file_path = tree_path_join(reader->root, beneath);

    time_t seconds = status->st_mtim.tv_sec;
    google__protobuf__timestamp__init(&reader->modify_time);
    reader->modify_time.seconds = seconds < 0 ? 0 : seconds > SECONDS_MAX ? SECONDS_MAX : seconds;
    reader->modify_time.nanos = (int32_t)status->st_mtim.tv_nsec;

    bothy__v1__file__init(&reader->file);
    reader->file.path = reader->file_path;
    reader->file.type = type;
    /* A mode of 0 would mean the default, which lets everyone read. */
    reader->file.mode = status->st_mode & ALLPERMS ? status->st_mode & ALLPERMS : S_IRUSR;
    reader->file.modify_time = &reader->modify_time;
    reader->described = true;
}

static int visit_link(struct tree_reader *reader, int dir_fd, const char *name, const struct stat *status) {
    char target[PATH_MAX];
    ssize_t len = readlinkat(dir_fd, name, target, sizeof target - 1);
    if (len < 0) return -1;
    target[len] = '\0';
    describe(reader, BOTHY__V1__FILE_TYPE__FILE_TYPE_SYMLINK, status);
    free(reader->link_target);
    reader->file.link_target = reader->link_target = text_from_os(target);
    return 0;
}

/* Describes and opens the entry, unless it is of a kind that is left out. Returns -1 with errno set. */
static int visit(struct tree_reader *reader, int dir_fd, const char *name, bool follow) {
    struct stat status;
    if (fstatat(dir_fd, name, &status, follow ? 0 : AT_SYMLINK_NOFOLLOW) < 0) return -1;
    if (S_ISLNK(status.st_mode)) return visit_link(reader, dir_fd, name, &status);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return 0;

    /* It may have become a pipe or a link since, so do not block or follow, and believe only the open file. */
    scoped(drop_fd) int fd =
        openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | (follow ? 0 : O_NOFOLLOW));
    if (fd < 0 || fstat(fd, &status) < 0) return -1;
    if (S_ISDIR(status.st_mode)) {
        DIR *dir = fdopendir(fd);
        if (!dir) return -1;
        (void)take_fd(&fd);
        reader->levels[reader->depth].dir = dir;
        reader->levels[reader->depth++].beneath_len = reader->beneath.len;
        describe(reader, BOTHY__V1__FILE_TYPE__FILE_TYPE_DIRECTORY, &status);
    } else if (S_ISREG(status.st_mode)) {
        reader->content_fd = take_fd(&fd);
        /* Stopping at today's size ends the copy of a growing log. Files in /proc have content but no size. */
        reader->content_left_bytes = status.st_size ? (uint64_t)status.st_size : UINT64_MAX;
        describe(reader, BOTHY__V1__FILE_TYPE__FILE_TYPE_REGULAR, &status);
    }
    return 0;
}

/* Looks at one directory entry, or leaves a directory that has no more. */
static int advance(struct tree_reader *reader, struct err *err) {
    DIR *dir = reader->levels[reader->depth - 1].dir;
    reader->beneath.len = reader->levels[reader->depth - 1].beneath_len;
    errno = 0;
    const struct dirent *entry = readdir(dir);
    if (!entry) {
        if (errno) return fail(reader, errno, err);
        (void)closedir(dir);
        reader->depth--;
        return 0;
    }
    if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..")) return 0;
    if (reader->depth > TREE_DEPTH_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "%s is over %d levels deep; copy it as an archive", reader->path,
                       TREE_DEPTH_MAX);
    buf_printf(&reader->beneath, "%s%s", reader->beneath.len ? "/" : "", entry->d_name);
    /* An entry that was removed while we walked is simply not in the tree. */
    if (visit(reader, dirfd(dir), entry->d_name, false) < 0 && errno != ENOENT) return fail(reader, errno, err);
    return 0;
}

static int read_part(struct tree_reader *reader, struct err *err) {
    uint8_t *room = buf_reserve(&reader->content, TREE_PART_BYTES);
    size_t len = 0;
    while (len < TREE_PART_BYTES && reader->content_left_bytes > 0) {
        size_t wanted = TREE_PART_BYTES - len;
        if (wanted > reader->content_left_bytes) wanted = reader->content_left_bytes;
        ssize_t n = read(reader->content_fd, room + len, wanted);
        if (n < 0 && errno == EINTR) continue;
        if (n < 0) return fail(reader, errno, err);
        len += (size_t)n;
        reader->content_left_bytes = n ? reader->content_left_bytes - (uint64_t)n : 0;
    }
    reader->file.content = (ProtobufCBinaryData){ .len = len, .data = room };
    reader->file.more = reader->content_left_bytes > 0;
    if (!reader->file.more) drop_fd(&reader->content_fd);
    return 0;
}

int tree_reader_next(struct tree_reader *reader, const Bothy__V1__File **ret_file, struct err *err) {
    if (!reader->described) bothy__v1__file__init(&reader->file);
    while (!reader->described && reader->content_fd < 0) {
        if (reader->depth == 0) return 0;
        if (advance(reader, err) < 0) return -1;
    }
    reader->described = false;
    if (reader->content_fd >= 0 && read_part(reader, err) < 0) return -1;
    *ret_file = &reader->file;
    return 1;
}

int tree_reader_open(int dir_fd, const char *path, const char *root, struct tree_reader **ret_reader, struct err *err) {
    scoped(drop_mem) char *name = tree_root_name(path);
    struct tree_reader *reader = mem_new(struct tree_reader);
    reader->content_fd = -1;
    reader->path = mem_strdup(path);
    reader->root = root ? mem_strdup(root) : text_from_os(name);
    int rc = visit(reader, dir_fd, path, true) < 0 ? fail(reader, errno, err) : 0;
    if (rc == 0 && !reader->described)
        rc = err_set(err, ERR_INVALID_ARGUMENT, 0, "%s is a socket, pipe or device; name a file or a directory", path);
    if (rc < 0)
        tree_reader_free(reader);
    else
        *ret_reader = reader;
    return rc;
}

void tree_reader_free(struct tree_reader *reader) {
    if (!reader) return;
    while (reader->depth > 0) (void)closedir(reader->levels[--reader->depth].dir);
    drop_fd(&reader->content_fd);
    buf_free(&reader->beneath);
    buf_free(&reader->content);
    free(reader->file_path);
    free(reader->link_target);
    free(reader->path);
    free(reader->root);
    free(reader);
}
