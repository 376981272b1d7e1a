#include "proto/tree/writer.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "proto/tree/draft.h"
#include "proto/tree/path.h"
#include "proto/tree/reader.h"
#include "proto/wire/message.h"

#include <errno.h>

/* More than a path has ancestors, so that settling the others always makes room. */
#define UNSETTLED_MAX (4 * TREE_DEPTH_MAX)

/* Paths here are clean, and start at the base: dir_fd at first, and the destination once that is known to be a
 * directory. The path to the destination is the caller's and may pass through links; from there on none is followed. */
struct tree_writer {
    enum tree_placement placement;
    char *destination, *root;
    bool keep_setid;
    char *top; /* What stands for the root beneath the base. NULL before the first File. */
    int dir_fd, destination_fd;

    char *parent; /* The directory that was used last. */
    int parent_fd;

    char *path; /* Of the entry being made. */
    struct draft draft;
    struct draft_attributes attributes;

    /* New directories, parents first. Their own mode might forbid filling them, and filling changes their time. */
    struct unsettled {
        char *path;
        struct draft_attributes attributes;
    } unsettled[UNSETTLED_MAX];
    size_t unsettled_count;

    struct tree_totals totals;
};

static bool confined(const struct tree_writer *writer) { return writer->destination_fd >= 0; }

static int fail(const struct tree_writer *writer, int errnum, const char *path, struct err *err) {
    scoped(drop_mem) char *shown = tree_path_join(confined(writer) ? writer->destination : "", path);
    if (errnum == ELOOP && confined(writer))
        return err_set(err, ERR_FAILED_PRECONDITION, 0,
                       "refusing to write through a symbolic link to %s; remove the link, or copy to where it points",
                       shown);
    return tree_path_fail(err, errnum, "write", shown);
}

/* Makes it if it is missing. Returns -1 with errno set: ELOOP for a link that may not be followed. */
static int enter(int dir_fd, const char *name, bool follow) {
    int flags = O_PATH | O_DIRECTORY | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW);
    int fd = openat(dir_fd, name, flags);
    if (fd < 0 && errno == ENOENT && (mkdirat(dir_fd, name, 0755) == 0 || errno == EEXIST))
        fd = openat(dir_fd, name, flags);
    if (fd < 0 && errno == ENOTDIR && !follow) {
        char first;
        errno = readlinkat(dir_fd, name, &first, 1) < 0 ? ENOTDIR : ELOOP;
    }
    return fd;
}

/* The directory at the first `len` bytes of path, borrowed until the next call. Returns -1 with errno set. */
static int open_directory(struct tree_writer *writer, const char *path, size_t len) {
    if (writer->parent && slice_equal(slice_str(writer->parent), slice_of(path, len))) return writer->parent_fd;
    scoped(drop_mem) char *names = mem_copy(path, len);
    int base_fd = confined(writer) ? writer->destination_fd : writer->dir_fd;
    scoped(drop_fd) int fd = enter(base_fd, *names == '/' ? "/" : ".", true);
    for (char *rest = names, *name; fd >= 0 && (name = strtok_r(rest, "/", &rest));) {
        scoped(drop_fd) int above_fd = fd;
        fd = enter(above_fd, name, !confined(writer));
    }
    if (fd < 0) return -1;
    drop_fd(&writer->parent_fd);
    free(writer->parent);
    writer->parent = mem_copy(path, len);
    return writer->parent_fd = take_fd(&fd);
}

static const char *last_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int open_parent(struct tree_writer *writer, const char *path) {
    return open_directory(writer, path, (size_t)(last_name(path) - path));
}

/* Settles every new directory, children first, but for the ancestors of `unfinished`, which may be NULL. */
static int settle(struct tree_writer *writer, const char *unfinished, struct err *err) {
    for (size_t i = writer->unsettled_count; i-- > 0;) {
        struct unsettled *entry = &writer->unsettled[i];
        if (unfinished && tree_path_beneath(entry->path, unfinished)) continue;
        int path_fd = open_directory(writer, entry->path, strlen(entry->path));
        scoped(drop_fd) int fd = path_fd < 0 ? -1 : openat(path_fd, ".", O_RDONLY | O_CLOEXEC);
        if (fd < 0 || draft_set_attributes(fd, entry->attributes) < 0) return fail(writer, errno, entry->path, err);
        free(entry->path);
        memmove(entry, entry + 1, (--writer->unsettled_count - i) * sizeof *entry);
    }
    return 0;
}

/* 1 if it made the directory, 0 if there was one, or -1. */
static int make_directory(struct tree_writer *writer, const char *path, struct err *err) {
    int parent_fd = open_parent(writer, path);
    if (parent_fd < 0) return fail(writer, errno, path, err);
    if (!*last_name(path)) return 0;
    if (mkdirat(parent_fd, last_name(path), (writer->attributes.mode & ACCESSPERMS) | S_IRWXU) == 0) return 1;
    if (errno != EEXIST || open_directory(writer, path, strlen(path)) < 0) return fail(writer, errno, path, err);
    return 0;
}

static void settle_later(struct tree_writer *writer, const char *path) {
    writer->unsettled[writer->unsettled_count++] = (struct unsettled){ mem_strdup(path), writer->attributes };
}

static int add_directory(struct tree_writer *writer, struct err *err) {
    if (writer->unsettled_count == UNSETTLED_MAX && settle(writer, writer->path, err) < 0) return -1;
    int made = make_directory(writer, writer->path, err);
    if (made > 0) settle_later(writer, writer->path);
    return made < 0 ? -1 : 0;
}

/* Whether the caller named something like /dev/null or /dev/stdout, which it would be ruinous to replace. */
static bool names_a_device(const struct tree_writer *writer, int parent_fd) {
    struct stat status;
    if (confined(writer) || fstatat(parent_fd, last_name(writer->path), &status, AT_SYMLINK_NOFOLLOW) < 0) return false;
    if (S_ISLNK(status.st_mode)) return text_after(writer->path, "/dev/") != NULL;
    return !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

/* Returns -1 with errno set. */
static int open_draft(struct tree_writer *writer, const Bothy__V1__File *file) {
    if (!*last_name(writer->path)) return errno = EISDIR, -1;
    int parent_fd = open_parent(writer, writer->path);
    if (parent_fd < 0) return -1;
    if (file->type == BOTHY__V1__FILE_TYPE__FILE_TYPE_SYMLINK) {
        scoped(drop_mem) char *target = text_to_os(file->link_target);
        return draft_open_link(&writer->draft, parent_fd, target);
    }
    if (names_a_device(writer, parent_fd))
        return draft_open_in_place(&writer->draft, parent_fd, last_name(writer->path));
    return draft_open_file(&writer->draft, parent_fd, file->more);
}

static int add_part(struct tree_writer *writer, const Bothy__V1__File *file, struct err *err) {
    if (fs_write_all(writer->draft.fd, slice_of_bytes(file->content)) < 0 ||
        (!file->more && draft_publish(&writer->draft, last_name(writer->path), writer->attributes) < 0))
        return fail(writer, errno, writer->path, err);
    writer->totals.content_bytes += file->content.len;
    return 0;
}

/* Makes the destination the base. If the tree's root is to be the destination, a new one takes its attributes. */
static int enter_destination(struct tree_writer *writer, bool as_root, struct err *err) {
    scoped(drop_mem) char *path = tree_path_clean(writer->destination, false, err);
    int made = !path ? -1 : as_root ? make_directory(writer, path, err) : 0;
    if (made < 0) return -1;
    if (open_directory(writer, path, strlen(path)) < 0) return fail(writer, errno, path, err);
    writer->destination_fd = take_fd(&writer->parent_fd);
    free(take_ptr(&writer->parent));
    if (made) settle_later(writer, "");
    return 0;
}

static bool wants_a_directory(const char *path) { return !*last_name(path) || text_equal(last_name(path), "."); }

/* Decides, at the first File, where the root goes. */
static int place_root(struct tree_writer *writer, const char *first_path, struct err *err) {
    struct stat status;
    bool inside = writer->placement == TREE_LIKE_CP &&
                  (wants_a_directory(writer->destination) ||
                   (fstatat(writer->dir_fd, writer->destination, &status, 0) == 0 && S_ISDIR(status.st_mode)));
    writer->top = inside && writer->root ? tree_root_name(writer->root) : mem_strdup("");
    if (!writer->root) writer->root = mem_strdup(inside ? "" : first_path);
    return inside ? enter_destination(writer, false, err) : 0;
}

/* Where a File of the tree goes, from the base. The caller frees it. */
static char *place_in_tree(struct tree_writer *writer, const char *sent, Bothy__V1__FileType type, struct err *err) {
    if (!writer->top && place_root(writer, sent, err) < 0) return NULL;
    const char *beneath = tree_path_beneath(writer->root, sent);
    if (!beneath) {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "refusing %s, which is not part of the tree %s", sent, writer->root);
        return NULL;
    }
    scoped(drop_mem) char *clean = tree_path_clean(beneath, true, err);
    if (!clean) return NULL;
    /* No reader sends one, and a later copy to the same destination would follow it. */
    if (!*clean && type == BOTHY__V1__FILE_TYPE__FILE_TYPE_SYMLINK) {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "refusing %s: a tree's root must be a file or a directory", sent);
        return NULL;
    }
    if (!confined(writer)) {
        if (!*clean && type != BOTHY__V1__FILE_TYPE__FILE_TYPE_DIRECTORY) return mem_strdup(writer->destination);
        if (enter_destination(writer, !*clean, err) < 0) return NULL;
    }
    return tree_path_join(text_equal(writer->top, ".") ? "" : writer->top, clean);
}

static int check(const Bothy__V1__File *file, struct err *err) {
    bool link = file->type == BOTHY__V1__FILE_TYPE__FILE_TYPE_SYMLINK;
    bool directory = file->type == BOTHY__V1__FILE_TYPE__FILE_TYPE_DIRECTORY;
    const char *fault = NULL;
    if (!*file->path) return err_set(err, ERR_INVALID_ARGUMENT, 0, "a file has no `path`; give it one");
    if ((unsigned)file->type > BOTHY__V1__FILE_TYPE__FILE_TYPE_SYMLINK)
        fault = "has an unknown `type`";
    else if (file->mode > ALLPERMS)
        fault = "has a `mode` above octal 7777";
    else if (link != (*file->link_target != '\0'))
        fault = "must have both the type FILE_TYPE_SYMLINK and a `link_target`, or neither";
    else if ((link || directory) && (file->content.len || file->more))
        fault = "is not a regular file, so it can have no `content`";
    else if (!directory && wants_a_directory(file->path))
        fault = "is not a directory, so its path must end in a name";
    if (fault) return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s %s", file->path, fault);
    int64_t unused_us;
    return timestamp_to_us(file->modify_time, "modify_time", &unused_us, err);
}

static struct draft_attributes attributes_of(const Bothy__V1__File *file, bool keep_setid) {
    mode_t usual = file->type == BOTHY__V1__FILE_TYPE__FILE_TYPE_DIRECTORY ? 0755 : 0644;
    struct draft_attributes attributes = { file->mode ? file->mode : usual, { .tv_nsec = UTIME_OMIT } };
    if (!keep_setid) attributes.mode &= ~(mode_t)(S_ISUID | S_ISGID);
    if (file->modify_time)
        attributes.modify_time = (struct timespec){ file->modify_time->seconds, file->modify_time->nanos };
    return attributes;
}

int tree_writer_add(struct tree_writer *writer, const Bothy__V1__File *file, struct err *err) {
    if (writer->draft.fd >= 0) return add_part(writer, file, err);
    if (check(file, err) < 0) return -1;
    writer->attributes = attributes_of(file, writer->keep_setid);
    scoped(drop_mem) char *sent = text_to_os(file->path);
    free(writer->path);
    writer->path = writer->placement == TREE_OWN_PATHS ? tree_path_clean(sent, false, err)
                                                       : place_in_tree(writer, sent, file->type, err);
    if (!writer->path) return -1;
    writer->totals.file_count++;
    if (file->type == BOTHY__V1__FILE_TYPE__FILE_TYPE_DIRECTORY) return add_directory(writer, err);
    if (open_draft(writer, file) < 0) return fail(writer, errno, writer->path, err);
    return add_part(writer, file, err);
}

int tree_writer_finish(struct tree_writer *writer, struct err *err) {
    if (writer->draft.fd >= 0)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s was not written: its last part must come without `more`",
                       writer->path);
    return settle(writer, NULL, err);
}

struct tree_totals tree_writer_totals(const struct tree_writer *writer) { return writer->totals; }

struct tree_writer *tree_writer_new(int dir_fd, const struct tree_writer_options *options) {
    struct tree_writer *writer = mem_new(struct tree_writer);
    writer->placement = options->placement;
    writer->destination = mem_strdup(options->destination ? options->destination : "");
    writer->root = options->root ? text_to_os(options->root) : NULL;
    writer->keep_setid = options->keep_setid;
    writer->dir_fd = dir_fd;
    writer->destination_fd = writer->parent_fd = writer->draft.fd = -1;
    return writer;
}

void tree_writer_free(struct tree_writer *writer) {
    if (!writer) return;
    draft_discard(&writer->draft);
    drop_fd(&writer->parent_fd);
    drop_fd(&writer->destination_fd);
    for (size_t i = 0; i < writer->unsettled_count; i++) free(writer->unsettled[i].path);
    free(writer->destination);
    free(writer->root);
    free(writer->top);
    free(writer->parent);
    free(writer->path);
    free(writer);
}
