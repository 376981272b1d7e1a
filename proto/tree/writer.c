#include "proto/tree/writer.h"

#include "common/base/text.h"
#include "proto/tree/backlog.h"
#include "proto/tree/path.h"
#include "proto/tree/reader.h"
#include "proto/tree/walk.h"
#include "proto/wire/message.h"

#include <errno.h>
#include <fcntl.h>

/* More than a path has ancestors, so that settling the others always makes room. */
#define UNSETTLED_MAX (4 * TREE_DEPTH_MAX)

/* Paths here are clean, and start at the base: dir_fd at first, and the destination once that is known to be a
 * directory. The path to the destination is the caller's and may pass through links; from there on none is followed. */
struct tree_writer {
    enum tree_placement placement;
    char *destination, *root;
    bool keep_setid, refuse_devices;
    char *top; /* What stands for the root beneath the base. NULL before the first entry. */
    int dir_fd, destination_fd;

    char *parent; /* The directory that was used last. */
    int parent_fd;

    char *path; /* Of the entry being made. */
    Bothy__V1__FileType type;
    struct draft draft;
    struct draft_attributes attributes;
    uint64_t size_bytes;

    /* New directories, parents first. Their own mode might forbid filling them, and filling changes their time. */
    struct unsettled {
        char *path;
        struct draft_attributes attributes;
        bool implied; /* It was made for what it holds. Its own entry may yet come, as it does from `find -depth`. */
    } unsettled[UNSETTLED_MAX];
    size_t unsettled_count;

    struct flush flush;
    struct backlog backlog;
    struct tree_totals totals;
};

static bool confined(const struct tree_writer *writer) { return writer->destination_fd >= 0; }

static int fail(const struct tree_writer *writer, int errnum, const char *path, struct err *err) {
    scoped(drop_mem) char *shown = tree_path_join(confined(writer) ? writer->destination : "", path);
    if (errnum == ELOOP && confined(writer))
        return err_set(
            err, ERR_FAILED_PRECONDITION, 0,
            "refusing to write through a symbolic link to %.300s; remove the link, or copy to where it points", shown);
    return tree_path_fail(err, errnum, "write", shown);
}

/* Returns -1 with errno set: ELOOP for a link that may not be followed. */
static int enter(int dir_fd, const char *name, bool follow) {
    int fd = openat(dir_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW));
    if (fd < 0 && errno == ENOTDIR && !follow) {
        char first;
        errno = readlinkat(dir_fd, name, &first, 1) < 0 ? ENOTDIR : ELOOP;
    }
    return fd;
}

static void note_implied(struct tree_writer *writer, struct slice path) {
    if (confined(writer) && writer->unsettled_count < UNSETTLED_MAX - 1)
        writer->unsettled[writer->unsettled_count++] =
            (struct unsettled){ .path = mem_copy(path.ptr, path.len), .implied = true };
}

/* Opens the directory at the first `len` bytes of path. Returns -1 with errno set. */
static int descend(struct tree_writer *writer, const char *path, size_t len, bool make) {
    scoped(drop_mem) char *names = mem_copy(path, len);
    int base_fd = confined(writer) ? writer->destination_fd : writer->dir_fd;
    int fd = enter(base_fd, *names == '/' ? "/" : ".", true);
    for (char *rest = names, *name; fd >= 0 && (name = strtok_r(rest, "/", &rest));) {
        scoped(drop_fd) int above_fd = fd;
        fd = enter(above_fd, name, !confined(writer));
        if (fd >= 0 || errno != ENOENT || !make) continue;
        if (mkdirat(above_fd, name, 0755) == 0)
            note_implied(writer, slice_of(path, (size_t)(name - names) + strlen(name)));
        else if (errno != EEXIST)
            return -1;
        fd = enter(above_fd, name, !confined(writer));
    }
    return fd;
}

/* The same, made if it is missing, and borrowed until the next call. */
static int open_directory(struct tree_writer *writer, const char *path, size_t len) {
    if (writer->parent && slice_equal(slice_str(writer->parent), slice_of(path, len))) return writer->parent_fd;
    int fd = descend(writer, path, len, true);
    if (fd < 0) return -1;
    flush_touch(&writer->flush, fd);
    drop_fd(&writer->parent_fd);
    free(writer->parent);
    writer->parent = mem_copy(path, len);
    return writer->parent_fd = fd;
}

static size_t parent_len(const char *path) { return (size_t)(tree_path_name(path) - path); }

static int clear_backlog(struct tree_writer *writer, struct err *err) {
    scoped(drop_mem) char *path = NULL;
    return backlog_clear(&writer->backlog, &writer->flush, &path) < 0 ? fail(writer, errno, path, err) : 0;
}

static int give_attributes(struct tree_writer *writer, const struct unsettled *directory) {
    int path_fd = open_directory(writer, directory->path, strlen(directory->path));
    scoped(drop_fd) int fd = path_fd < 0 ? -1 : openat(path_fd, ".", O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -1 : draft_set_attributes(fd, directory->attributes);
}

/* Settles every new directory, children first, but for the ancestors of `unfinished`, which may be NULL. */
static int settle(struct tree_writer *writer, const char *unfinished, struct err *err) {
    if (clear_backlog(writer, err) < 0) return -1;
    for (size_t i = writer->unsettled_count; i-- > 0;) {
        struct unsettled *entry = &writer->unsettled[i];
        if (unfinished && tree_path_beneath(entry->path, unfinished)) continue;
        if (!entry->implied && give_attributes(writer, entry) < 0) return fail(writer, errno, entry->path, err);
        free(entry->path);
        memmove(entry, entry + 1, (--writer->unsettled_count - i) * sizeof *entry);
    }
    return 0;
}

/* 1 if it made the directory, 0 if there was one, or -1. */
static int make_directory(struct tree_writer *writer, const char *path, struct err *err) {
    int parent_fd = open_directory(writer, path, parent_len(path));
    if (parent_fd < 0) return fail(writer, errno, path, err);
    if (!*tree_path_name(path)) return 0;
    if (mkdirat(parent_fd, tree_path_name(path), (writer->attributes.mode & ACCESSPERMS) | S_IRWXU) == 0) return 1;
    if (errno != EEXIST || open_directory(writer, path, strlen(path)) < 0) return fail(writer, errno, path, err);
    return 0;
}

static void settle_later(struct tree_writer *writer, const char *path) {
    writer->unsettled[writer->unsettled_count++] = (struct unsettled){ mem_strdup(path), writer->attributes };
}

static int add_directory(struct tree_writer *writer, struct err *err) {
    if (writer->unsettled_count >= UNSETTLED_MAX - 1 && settle(writer, writer->path, err) < 0) return -1;
    int made = make_directory(writer, writer->path, err);
    if (made > 0) settle_later(writer, writer->path);
    for (size_t i = writer->unsettled_count; made == 0 && i-- > 0;) {
        struct unsettled *entry = &writer->unsettled[i];
        if (entry->implied && text_equal(entry->path, writer->path))
            *entry = (struct unsettled){ entry->path, writer->attributes };
    }
    return made < 0 ? -1 : 0;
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

/* An archive may or may not have an entry for ".", so a destination that we make waits for one. */
static int enter_inside(struct tree_writer *writer, struct err *err) {
    bool missing = faccessat(writer->dir_fd, writer->destination, F_OK, AT_EACCESS) < 0;
    writer->top = mem_strdup("");
    if (enter_destination(writer, false, err) < 0) return -1;
    if (missing) note_implied(writer, slice_str(""));
    return 0;
}

/* Decides, at the first entry, where the root goes. */
static int place_root(struct tree_writer *writer, const char *first_path, struct err *err) {
    if (writer->placement == TREE_INSIDE) return enter_inside(writer, err);
    struct stat status;
    bool inside = writer->placement == TREE_LIKE_CP &&
                  (tree_path_wants_directory(writer->destination) ||
                   (fstatat(writer->dir_fd, writer->destination, &status, 0) == 0 && S_ISDIR(status.st_mode)));
    writer->top = inside && writer->root ? tree_root_name(writer->root) : mem_strdup("");
    if (!writer->root) writer->root = mem_strdup(inside ? "" : first_path);
    return inside ? enter_destination(writer, false, err) : 0;
}

/* Where an entry goes, from the base. The caller frees it. */
static char *place(struct tree_writer *writer, const char *sent, Bothy__V1__FileType type, struct err *err) {
    if (type != FILE_TYPE(DIRECTORY) && tree_path_wants_directory(sent)) {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "%.300s is not a directory, so its path must end in a name", sent);
        return NULL;
    }
    if (writer->placement == TREE_OWN_PATHS) return tree_path_clean(sent, false, err);
    if (!writer->top && place_root(writer, sent, err) < 0) return NULL;
    const char *beneath = writer->root ? tree_path_beneath(writer->root, sent) : sent;
    if (!beneath) {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "refusing %.200s, which is not part of the tree %s", sent, writer->root);
        return NULL;
    }
    scoped(drop_mem) char *clean = tree_path_clean(beneath, true, err);
    if (!clean) return NULL;
    /* No reader sends one, and a later copy to the same destination would follow a symbolic link. */
    if (!*clean && (type == FILE_TYPE(SYMLINK) || type == FILE_TYPE(HARD_LINK))) {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "refusing %.300s: a tree's root must be a file or a directory", sent);
        return NULL;
    }
    if (!confined(writer)) {
        if (!*clean && type != FILE_TYPE(DIRECTORY)) return mem_strdup(writer->destination);
        if (enter_destination(writer, !*clean, err) < 0) return NULL;
    }
    return tree_path_join(text_equal(writer->top, ".") ? "" : writer->top, clean);
}

/* Whether the caller named something like /dev/null or /dev/stdout, which it would be ruinous to replace. */
static bool names_a_device(const struct tree_writer *writer) {
    struct stat status;
    if (confined(writer) || !writer->draft.replaces ||
        fstatat(writer->draft.dir_fd, tree_path_name(writer->path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (S_ISLNK(status.st_mode)) return text_after(writer->path, "/dev/") != NULL;
    return !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

/* These return -1 with errno set. */

static int open_file(struct tree_writer *writer, bool large) {
    if (!names_a_device(writer)) return draft_open_file(&writer->draft, large);
    if (writer->refuse_devices) return errno = ENXIO, -1;
    return draft_open_in_place(&writer->draft, tree_path_name(writer->path));
}

/* Where there can be no link, as across a volume's border or on a memory stick, a copy will do. */
static int link_or_copy(struct tree_writer *writer, int from_dir_fd, const char *from_name) {
    if (draft_open_hard_link(&writer->draft, from_dir_fd, from_name) == 0) return 0;
    if (errno != EXDEV && errno != EPERM && errno != EMLINK && errno != EOPNOTSUPP) return -1;
    struct stat status;
    scoped(drop_fd) int from_fd = tree_open_regular(from_dir_fd, from_name, false, &status);
    if (from_fd < 0 || draft_open_file(&writer->draft, false) < 0) return -1;
    writer->attributes = (struct draft_attributes){ status.st_mode & ACCESSPERMS, status.st_mtim };
    return flush_copy(&writer->flush, from_fd, writer->draft.fd, NULL, NULL);
}

static int open_hard_link(struct tree_writer *writer, const char *first) {
    const struct draft *waiting = backlog_find(&writer->backlog, first);
    if (waiting) return link_or_copy(writer, waiting->dir_fd, waiting->temporary);
    scoped(drop_fd) int from_dir_fd = descend(writer, first, parent_len(first), false);
    return from_dir_fd < 0 ? -1 : link_or_copy(writer, from_dir_fd, tree_path_name(first));
}

static int add_hard_link(struct tree_writer *writer, const char *target, struct err *err) {
    scoped(drop_mem) char *first = place(writer, target, FILE_TYPE(HARD_LINK), err);
    if (!first) return -1;
    if (open_hard_link(writer, first) == 0) return 0;
    if (errno != ENOENT && errno != EISDIR && errno != ENOTDIR && errno != ELOOP)
        return fail(writer, errno, writer->path, err);
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "refusing %.200s, a hard link to %.200s, which is no file of the tree",
                   writer->path, target);
}

int tree_writer_begin(struct tree_writer *writer, const struct tree_entry *entry, struct err *err) {
    writer->type = entry->type;
    writer->size_bytes = 0;
    writer->attributes = entry->attributes;
    if (!writer->keep_setid) writer->attributes.mode &= ~(mode_t)(S_ISUID | S_ISGID);
    free(writer->path);
    if (!(writer->path = place(writer, entry->path, entry->type, err))) return -1;
    writer->totals.file_count++;
    if (entry->type == FILE_TYPE(DIRECTORY)) return add_directory(writer, err);

    if (!*tree_path_name(writer->path)) return fail(writer, EISDIR, writer->path, err);
    int parent_fd = open_directory(writer, writer->path, parent_len(writer->path));
    if (parent_fd < 0) return fail(writer, errno, writer->path, err);
    writer->draft = draft_for(parent_fd, tree_path_name(writer->path));
    if (entry->type == FILE_TYPE(HARD_LINK)) return add_hard_link(writer, entry->link_target, err);
    int rc = entry->type == FILE_TYPE(SYMLINK) ? draft_open_link(&writer->draft, entry->link_target)
                                               : open_file(writer, entry->large);
    return rc < 0 ? fail(writer, errno, writer->path, err) : 0;
}

int tree_writer_write(struct tree_writer *writer, struct slice content, struct err *err) {
    if (flush_write(&writer->flush, writer->draft.fd, content) < 0) return fail(writer, errno, writer->path, err);
    writer->size_bytes += content.len;
    writer->totals.content_bytes += content.len;
    return 0;
}

int tree_writer_extend(struct tree_writer *writer, uint64_t size_bytes, struct err *err) {
    if (size_bytes <= writer->size_bytes) return 0;
    if (ftruncate(writer->draft.fd, (off_t)size_bytes) < 0 || lseek(writer->draft.fd, 0, SEEK_END) < 0)
        return fail(writer, errno, writer->path, err);
    writer->totals.content_bytes += size_bytes - writer->size_bytes;
    writer->size_bytes = size_bytes;
    return 0;
}

int tree_writer_end(struct tree_writer *writer, struct err *err) {
    if (writer->type == FILE_TYPE(DIRECTORY)) return 0;
    int rc = flush_end_file(&writer->flush, writer->draft.fd);
    if (rc == 0) rc = draft_finish(&writer->draft, writer->attributes, false);
    if (rc == 0 && writer->flush.policy.durable && writer->draft.replaces)
        rc = backlog_add(&writer->backlog, &writer->draft, writer->path, writer->size_bytes);
    else if (rc == 0)
        rc = draft_publish(&writer->draft, tree_path_name(writer->path), false);
    return rc < 0 ? fail(writer, errno, writer->path, err) : rc > 0 ? clear_backlog(writer, err) : 0;
}

static int begin_file(struct tree_writer *writer, const Bothy__V1__File *file, struct err *err) {
    if (tree_file_check(file, err) < 0) return -1;
    scoped(drop_mem) char *path = text_to_os(file->path), *link_target = text_to_os(file->link_target);
    struct tree_entry entry = { .path = path,
                                .type = file->type ? file->type : FILE_TYPE(REGULAR),
                                .link_target = link_target,
                                .attributes = tree_file_attributes(file),
                                .large = file->more };
    return tree_writer_begin(writer, &entry, err);
}

int tree_writer_add(struct tree_writer *writer, const Bothy__V1__File *file, struct err *err) {
    if (writer->draft.fd < 0 && begin_file(writer, file, err) < 0) return -1;
    if (tree_writer_write(writer, slice_of_bytes(file->content), err) < 0) return -1;
    return file->more ? 0 : tree_writer_end(writer, err);
}

int tree_writer_finish(struct tree_writer *writer, struct err *err) {
    if (writer->draft.fd >= 0)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%.300s was not written: its last part must come without `more`",
                       writer->path);
    if (writer->placement == TREE_INSIDE && !writer->top && enter_inside(writer, err) < 0) return -1;
    if (settle(writer, NULL, err) < 0) return -1;
    return flush_commit(&writer->flush) < 0 ? tree_path_fail(err, errno, "save", "the files") : 0;
}

struct tree_totals tree_writer_totals(const struct tree_writer *writer) { return writer->totals; }

struct tree_writer *tree_writer_new(int dir_fd, const struct tree_writer_options *options) {
    struct tree_writer *writer = mem_new(struct tree_writer);
    writer->placement = options->placement;
    writer->destination = mem_strdup(options->destination ? options->destination : "");
    writer->root = options->root ? text_to_os(options->root) : NULL;
    writer->keep_setid = options->keep_setid;
    writer->refuse_devices = options->refuse_devices;
    writer->flush.policy = options->flush;
    writer->dir_fd = dir_fd;
    writer->destination_fd = writer->parent_fd = writer->draft.fd = -1;
    return writer;
}

void tree_writer_free(struct tree_writer *writer) {
    if (!writer) return;
    draft_discard(&writer->draft);
    /* After a failure too, the files that were complete stay. */
    struct err ignored;
    (void)clear_backlog(writer, &ignored);
    flush_free(&writer->flush);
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

void drop_tree_writer(struct tree_writer **writer) { tree_writer_free(*writer); }
