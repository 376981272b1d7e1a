#include "nodelet/tree/program/archive/place.h"

#include "common/base/text.h"
#include "nodelet/tree/program/overlay/marks.h"

#include <archive.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

/* One entry, once the nest is at its directory. */
struct item {
    struct archive_entry *entry;
    const char *path; /* For errors. */
    int dir_fd;
    const char *name;
};

static int failed(const struct item *item, struct err *err) {
    if (errno == EEXIST) return format_refuse(err, "has %.300s twice; remove one of them", item->path);
    if (errno == ENAMETOOLONG) return format_refuse(err, "gives the link %.300s too long a target", item->path);
    return tree_path_fail(err, errno, "make", item->path);
}

static struct timespec time_of(struct archive_entry *entry) {
    return (struct timespec){ archive_entry_mtime(entry), archive_entry_mtime_nsec(entry) };
}

static int set_time(const struct item *item, struct err *err) {
    const struct timespec times[] = { time_of(item->entry), time_of(item->entry) };
    return utimensat(item->dir_fd, item->name, times, AT_SYMLINK_NOFOLLOW) < 0 ? failed(item, err) : 0;
}

static int set_owner(const struct item *item, struct err *err) {
    uid_t uid = (uid_t)archive_entry_uid(item->entry);
    gid_t gid = (gid_t)archive_entry_gid(item->entry);
    return fchownat(item->dir_fd, item->name, uid, gid, AT_SYMLINK_NOFOLLOW) < 0 ? failed(item, err) : 0;
}

/* `default_acl` is where a directory's waits, and NULL for other files. */
static int set_xattrs(const struct item *item, int fd, struct buf *default_acl, struct err *err) {
    const char *escaped;
    const void *value;
    size_t size;
    (void)archive_entry_xattr_reset(item->entry);
    while (archive_entry_xattr_next(item->entry, &escaped, &value, &size) == ARCHIVE_OK) {
        scoped(drop_mem) char *name = format_xattr_name(escaped);
        if (format_judge_xattr(name) != FORMAT_XATTR_KEPT) continue;
        if (default_acl && text_equal(name, NEST_DEFAULT_ACL)) {
            buf_free(default_acl);
            buf_append(default_acl, slice_of(value, size));
        } else if (fsetxattr(fd, name, value, size, 0) < 0) {
            if (errno == EDQUOT || errno == ENOSPC || errno == EIO) return failed(item, err);
            return format_refuse(err, "gives %.250s the attribute %.100s, which it cannot have (%s); remove it",
                                 item->path, name, strerror(errno));
        }
    }
    return 0;
}

/* In this order, because a change of owner clears set-id bits and capabilities. */
static int set_access(const struct item *item, int fd, struct buf *default_acl, struct err *err) {
    if (set_owner(item, err) < 0) return -1;
    if (fchmod(fd, archive_entry_perm(item->entry) & ALLPERMS) < 0) return failed(item, err);
    return set_xattrs(item, fd, default_acl, err);
}

static int make_file(const struct place *place, const struct item *item, struct err *err) {
    scoped(drop_fd) int fd = openat(item->dir_fd, item->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) return failed(item, err);
    if (place->fill(place->ctx, fd, item->path, err) < 0 || set_access(item, fd, NULL, err) < 0) return -1;
    return set_time(item, err);
}

static int make_pipe(const struct item *item, struct err *err) {
    if (mknodat(item->dir_fd, item->name, S_IFIFO | 0600, 0) < 0) return failed(item, err);
    scoped(drop_fd) int fd = openat(item->dir_fd, item->name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) return failed(item, err);
    return set_access(item, fd, NULL, err) < 0 ? -1 : set_time(item, err);
}

static int make_symlink(const struct item *item, struct err *err) {
    const char *target = archive_entry_symlink(item->entry);
    if (!target || !*target) return format_refuse(err, "gives the link %.300s no target; remove it", item->path);
    if (symlinkat(target, item->dir_fd, item->name) < 0) return failed(item, err);
    return set_owner(item, err) < 0 ? -1 : set_time(item, err);
}

static int make_hard_link(const struct place *place, const struct item *item, struct err *err) {
    enum format_kind kind;
    scoped(drop_mem) char *target = format_entry_path(archive_entry_hardlink(item->entry), &kind, err);
    if (!target) return -1;
    const char *slash = kind == FORMAT_FILE ? strrchr(target, '/') : NULL;
    scoped(drop_mem) char *dir = mem_printf(".%.*s", slash ? (int)(slash - target) : 0, target);
    struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                            .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
    scoped(drop_fd) int dir_fd = (int)syscall(SYS_openat2, place->nest->levels[0].fd, dir, &how, sizeof how);
    struct stat status;
    if (!slash || dir_fd < 0 || fstatat(dir_fd, slash + 1, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        S_ISDIR(status.st_mode) || marks_is_whiteout(&status))
        return format_refuse(err, "links %.200s to %.200s, which is no earlier file of it; remove that link",
                             item->path, target);
    return linkat(dir_fd, slash + 1, item->dir_fd, item->name, 0) < 0 ? failed(item, err) : 0;
}

/* One that hides nothing is left out: in a directory that the image lacks, the overlay would list it. */
static int make_whiteout(const struct place *place, const struct item *item, struct err *err) {
    struct stack_entry hidden;
    int found = place->bare ? 1 : stack_find(&nest_top(place->nest)->image, item->name, &hidden);
    if (found == 0 || (found > 0 && marks_make_whiteout(item->dir_fd, item->name) == 0)) return 0;
    return place->replaces && errno == EEXIST ? 0 : failed(item, err); /* It hides only what lies beneath. */
}

static int make_opaque(struct nest *nest, struct err *err) {
    if (nest->trail.depth == 0)
        return format_refuse(err, "hides the whole image, which no disk can; remove that entry");
    stack_close(&nest_top(nest)->image);
    return marks_make_opaque(nest_top(nest)->fd) < 0 ? trail_fail(&nest->trail, "make", err) : 0;
}

static int describe_directory(struct nest *nest, struct archive_entry *entry, struct err *err) {
    struct nest_level *level = nest_top(nest);
    level->modify_time = time_of(entry);
    return set_access(&(struct item){ entry, trail_path(&nest->trail), level->fd, "." }, level->fd, &level->default_acl,
                      err);
}

static bool is_id(la_int64_t id) { return id >= 0 && id < SPAWN_UID_COUNT; }

static int check(struct archive_entry *entry, const char *path, bool directory, bool bare, struct err *err) {
    const char *shown = *path ? path : "/", *escaped;
    /* A container cannot remove these, and cannot start without them. */
    bool is_mount_point = !bare && (text_equal(path, "/dev") || text_equal(path, "/proc") || text_equal(path, "/sys"));
    if (!directory && (!*path || is_mount_point))
        return format_refuse(err, "replaces the directory %s; remove that entry", shown);
    if (!is_id(archive_entry_uid(entry)) || !is_id(archive_entry_gid(entry)))
        return format_refuse(err, "gives %.300s the owner %jd:%jd; use ids from 0 to %d", shown,
                             (intmax_t)archive_entry_uid(entry), (intmax_t)archive_entry_gid(entry),
                             SPAWN_UID_COUNT - 1);
    const void *value;
    size_t size;
    (void)archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &escaped, &value, &size) == ARCHIVE_OK) {
        scoped(drop_mem) char *name = format_xattr_name(escaped);
        if (format_judge_xattr(name) == FORMAT_XATTR_FORBIDDEN)
            return format_refuse(err, "gives %.250s the attribute %.100s, which no container can set; remove it", shown,
                                 name);
    }
    return 0;
}

int place_entry(const struct place *place, struct archive_entry *entry, const char *path, enum format_kind kind,
                struct err *err) {
    struct nest *nest = place->nest;
    mode_t type = archive_entry_hardlink(entry) ? 0 : archive_entry_filetype(entry);
    bool directory = kind == FORMAT_OPAQUE_MARK || (kind == FORMAT_FILE && type == S_IFDIR);
    if (check(entry, path, directory, place->bare, err) < 0) return -1;
    const char *slash = strrchr(path, '/');
    scoped(drop_mem) char *dir = mem_copy(path, directory ? strlen(path) : (size_t)(slash - path));
    if (nest_go(nest, dir, err) < 0) return -1;
    if (directory) return kind == FORMAT_FILE ? describe_directory(nest, entry, err) : make_opaque(nest, err);

    const struct item item = { entry, path, nest_top(nest)->fd, slash + 1 };
    /* What comes in must be able to go out again. */
    if (trail_push(&nest->trail, item.name, err) < 0) return -1;
    trail_pop(&nest->trail);
    if (kind == FORMAT_WHITEOUT) return make_whiteout(place, &item, err);
    if (place->replaces) (void)unlinkat(item.dir_fd, item.name, 0);
    if (archive_entry_hardlink(entry)) return make_hard_link(place, &item, err);
    switch (type) {
    case S_IFREG: return make_file(place, &item, err);
    case S_IFLNK: return make_symlink(&item, err);
    case S_IFIFO: return make_pipe(&item, err);
    default: return format_refuse(err, "holds the device %.300s, which no container can make; remove it", path);
    }
}
