#include "proto/tree/reader.h"

#include "common/base/text.h"
#include "proto/tree/path.h"
#include "proto/tree/twins.h"
#include "proto/tree/walk.h"

#include <errno.h>
#include <fcntl.h>

struct tree_reader {
    struct tree_walk *walk;
    struct twins twins;
    char *root;
    struct tree_totals totals;

    bool described; /* `file` describes an entry that the caller has not had yet. */
    struct stat status;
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

static void describe(struct tree_reader *reader, const struct tree_step *step) {
    scoped(drop_mem) char *beneath = text_from_os(step->beneath);
    free(reader->file_path);
    reader->file_path = tree_path_join(reader->root, beneath);
    reader->modify_time = tree_timestamp(reader->status.st_mtim);

    bothy__v1__file__init(&reader->file);
    reader->file.path = reader->file_path;
    reader->file.type = tree_file_type(reader->status.st_mode);
    /* A mode of 0 would mean the default, which lets everyone read. */
    reader->file.mode = reader->status.st_mode & ALLPERMS ? reader->status.st_mode & ALLPERMS : S_IRUSR;
    reader->file.modify_time = &reader->modify_time;
    reader->described = true;
    reader->totals.file_count++;
}

/* Takes the target. */
static void describe_as_link(struct tree_reader *reader, Bothy__V1__FileType type, char *target) {
    free(reader->link_target);
    reader->file.type = type;
    reader->file.link_target = reader->link_target = target;
}

/* These three return -1 with errno set. */

static int visit_link(struct tree_reader *reader, const struct tree_step *step) {
    scoped(drop_mem) char *target = tree_read_link(step->dir_fd, step->name);
    if (!target || fstatat(step->dir_fd, step->name, &reader->status, AT_SYMLINK_NOFOLLOW) < 0) return -1;
    describe(reader, step);
    describe_as_link(reader, FILE_TYPE(SYMLINK), text_from_os(target));
    return 0;
}

static int visit_directory(struct tree_reader *reader, const struct tree_step *step) {
    int fd = tree_walk_enter(reader->walk);
    if (fd < 0 || fstat(fd, &reader->status) < 0) return -1;
    describe(reader, step);
    return 0;
}

static int visit_file(struct tree_reader *reader, const struct tree_step *step) {
    scoped(drop_fd) int fd = tree_open_regular(step->dir_fd, step->name, step->follow, &reader->status);
    if (fd < 0) return -1;
    describe(reader, step);
    char *first = twins_meet(&reader->twins, &reader->status, reader->file_path);
    if (first) {
        describe_as_link(reader, FILE_TYPE(HARD_LINK), first);
        return 0;
    }
    reader->content_fd = take_fd(&fd);
    /* Stopping at today's size ends the copy of a growing log. Files in /proc have content but no size. */
    reader->content_left_bytes = reader->status.st_size ? (uint64_t)reader->status.st_size : UINT64_MAX;
    return 0;
}

/* Takes one step, and describes and opens what is there unless it is left out. Returns as tree_walk_next does. */
static int advance(struct tree_reader *reader, struct err *err) {
    struct tree_step step;
    int rc = tree_walk_next(reader->walk, &step, err);
    if (rc <= 0 || step.leaving) return rc;
    rc = S_ISLNK(step.type)   ? visit_link(reader, &step)
         : S_ISDIR(step.type) ? visit_directory(reader, &step)
         : S_ISREG(step.type) ? visit_file(reader, &step)
                              : 0;
    bool vanished = rc < 0 && errno == ENOENT && step.depth > 0;
    return rc < 0 && !vanished ? tree_walk_fail(reader->walk, errno, "read", err) : 1;
}

static int read_part(struct tree_reader *reader, struct err *err) {
    uint8_t *room = buf_reserve(&reader->content, TREE_PART_BYTES);
    size_t len = 0;
    while (len < TREE_PART_BYTES && reader->content_left_bytes > 0) {
        size_t wanted = TREE_PART_BYTES - len;
        if (wanted > reader->content_left_bytes) wanted = reader->content_left_bytes;
        ssize_t n = read(reader->content_fd, room + len, wanted);
        if (n < 0 && errno == EINTR) continue;
        if (n < 0) return tree_walk_fail(reader->walk, errno, "read", err);
        len += (size_t)n;
        reader->content_left_bytes = n ? reader->content_left_bytes - (uint64_t)n : 0;
    }
    reader->totals.content_bytes += len;
    reader->file.content = (ProtobufCBinaryData){ .len = len, .data = room };
    reader->file.more = reader->content_left_bytes > 0;
    if (!reader->file.more) drop_fd(&reader->content_fd);
    return 0;
}

int tree_reader_next(struct tree_reader *reader, const Bothy__V1__File **ret_file, struct err *err) {
    if (!reader->described) bothy__v1__file__init(&reader->file);
    while (!reader->described && reader->content_fd < 0) {
        int rc = advance(reader, err);
        if (rc <= 0) return rc;
    }
    reader->described = false;
    if (reader->content_fd >= 0 && read_part(reader, err) < 0) return -1;
    *ret_file = &reader->file;
    return 1;
}

int tree_reader_open(int dir_fd, const char *path, const char *root, struct tree_reader **ret_reader, struct err *err) {
    scoped(drop_mem) char *name = tree_root_name(path);
    scoped(drop_tree_reader) struct tree_reader *reader = mem_new(struct tree_reader);
    reader->content_fd = -1;
    reader->walk = tree_walk_new(dir_fd, path, true);
    reader->root = root ? mem_strdup(root) : text_from_os(name);
    if (advance(reader, err) < 0) return -1;
    if (!reader->described) return tree_path_fail(err, ENXIO, "read", path);
    *ret_reader = take_ptr(&reader);
    return 0;
}

const struct stat *tree_reader_status(const struct tree_reader *reader) { return &reader->status; }

struct tree_totals tree_reader_totals(const struct tree_reader *reader) { return reader->totals; }

void tree_reader_free(struct tree_reader *reader) {
    if (!reader) return;
    drop_walk(&reader->walk);
    twins_free(&reader->twins);
    drop_fd(&reader->content_fd);
    buf_free(&reader->content);
    free(reader->file_path);
    free(reader->link_target);
    free(reader->root);
    free(reader);
}

void drop_tree_reader(struct tree_reader **reader) { tree_reader_free(*reader); }

int tree_measure(int dir_fd, const char *path, struct tree_totals *ret_totals, struct err *err) {
    scoped(drop_tree_reader) struct tree_reader *reader = NULL;
    if (tree_reader_open(dir_fd, path, NULL, &reader, err) < 0) return -1;
    int rc;
    do {
        if (reader->content_fd >= 0) reader->totals.content_bytes += (uint64_t)reader->status.st_size;
        drop_fd(&reader->content_fd);
    } while ((rc = advance(reader, err)) > 0);
    if (rc == 0) *ret_totals = reader->totals;
    return rc;
}
