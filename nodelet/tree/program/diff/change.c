#include "nodelet/tree/program/diff/change.h"

#include "common/base/text.h"
#include "nodelet/tree/program/diff/content.h"
#include "nodelet/tree/program/diff/patch.h"
#include "proto/wire/message.h"
#include "proto/wire/method.h"

#include <fcntl.h>
#include <limits.h>

/* Of a file that is too big for a patch: enough to tell whether it is binary too. */
#define SAMPLE_BYTES (8 * KIB)

struct side {
    const struct stack_entry *entry;
    mode_t type; /* 0 where the path is missing. */
    int fd;      /* A regular file's, once it is needed. */
    char *target, *target_text;
    struct buf content;
    Bothy__V1__FileVersion version;
};

static void drop_side(struct side *side) {
    drop_fd(&side->fd);
    free(side->target);
    free(side->target_text);
    buf_free(&side->content);
}

/* Down to `describe`, failures return -1 with errno set. */

static int look_at(struct side *side) {
    if (!side->entry) return 0;
    side->type = side->entry->status.st_mode & S_IFMT;
    if (side->type != S_IFLNK) return 0;
    side->target = mem_alloc(PATH_MAX + 1, 1);
    return readlinkat(side->entry->dir.fd, side->entry->name, side->target, PATH_MAX) < 0 ? -1 : 0;
}

static int open_side(struct side *side) {
    if (side->fd < 0) side->fd = openat(side->entry->dir.fd, side->entry->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return side->fd;
}

static int same_content(struct side *a, struct side *b) {
    if (a->type != b->type) return 0;
    if (a->target && b->target) return text_equal(a->target, b->target);
    if (a->type != S_IFREG) return 1;
    off_t size = a->entry->status.st_size;
    if (size != b->entry->status.st_size || size == 0) return size == b->entry->status.st_size;
    if (open_side(a) < 0 || open_side(b) < 0) return -1;
    return content_equal(a->fd, b->fd, size, a->entry->dir.layer == STACK_DISK && b->entry->dir.layer == STACK_DISK);
}

static int load_for_patch(struct side *side, struct patch_side *ret_side) {
    *ret_side = (struct patch_side){ 0 };
    if (side->type != S_IFREG) return 0;
    const struct stat *status = &side->entry->status;
    bool partial = status->st_size > (off_t)PATCH_FILE_BYTES_MAX;
    if (open_side(side) < 0 ||
        content_read(side->fd, partial ? SAMPLE_BYTES : (size_t)status->st_size, &side->content) < 0)
        return -1;
    *ret_side = (struct patch_side){ status->st_mode, buf_slice(&side->content), partial };
    return 0;
}

static Bothy__V1__FileVersion *describe(struct side *side) {
    if (!side->entry) return NULL;
    const struct stat *status = &side->entry->status;
    Bothy__V1__FileVersion *version = &side->version;
    bothy__v1__file_version__init(version);
    version->type = side->type == S_IFREG   ? BOTHY__V1__FILE_TYPE__FILE_TYPE_REGULAR
                    : side->type == S_IFDIR ? BOTHY__V1__FILE_TYPE__FILE_TYPE_DIRECTORY
                    : side->type == S_IFLNK ? BOTHY__V1__FILE_TYPE__FILE_TYPE_SYMLINK
                                            : BOTHY__V1__FILE_TYPE__FILE_TYPE_OTHER;
    version->mode = status->st_mode & ALLPERMS;
    version->size_bytes = side->type == S_IFDIR ? 0 : (uint64_t)status->st_size;
    version->uid = status->st_uid;
    version->gid = status->st_gid;
    if (side->target) version->link_target = side->target_text = text_from_os(side->target);
    return version;
}

static int add_patch(const struct trail *trail, struct side *before, struct side *after, Bothy__V1__FileChange *change,
                     struct buf *patch, struct err *err) {
    static const char *const reasons[] = { [PATCH_MADE] = "", [PATCH_BINARY] = "BINARY", [PATCH_TOO_BIG] = "TOO_BIG" };
    struct patch_side from, to;
    if (before->type != S_IFREG && after->type != S_IFREG) return 0;
    if (load_for_patch(before, &from) < 0 || load_for_patch(after, &to) < 0) return trail_fail(trail, "read", err);
    /* `patch` writes no file where a link is, so the link must go first. */
    if (before->target) from = (struct patch_side){ S_IFLNK, slice_str(before->target) };
    int outcome = patch_make(trail->text, from, to, patch, err);
    if (outcome < 0) return -1;
    change->patch = bytes_of_slice(buf_slice(patch));
    change->no_patch_reason = (char *)reasons[outcome];
    return 0;
}

static bool same_access(const struct stat *a, const struct stat *b) {
    return a->st_mode == b->st_mode && a->st_uid == b->st_uid && a->st_gid == b->st_gid;
}

int change_describe(const struct trail *trail, const struct stack_entry *before, const struct stack_entry *after,
                    bool text, struct buf *out, struct err *err) {
    if (!before && !after) return 0;
    if (before && after && before->dir.layer == after->dir.layer && after->dir.layer != STACK_DISK) return 0;
    scoped(drop_side) struct side from = { before, .fd = -1 }, to = { after, .fd = -1 };
    int same = look_at(&from) < 0 || look_at(&to) < 0 ? -1 : before && after ? same_content(&from, &to) : 0;
    if (same < 0) return trail_fail(trail, "read", err);
    if (same && same_access(&before->status, &after->status)) return 0;

    scoped(drop_mem) char *path = text_from_os(trail_path(trail));
    scoped(buf_free) struct buf patch = { 0 };
    Bothy__V1__FileChange change = BOTHY__V1__FILE_CHANGE__INIT, *changes[] = { &change };
    change.path = path;
    change.type = !before  ? BOTHY__V1__FILE_CHANGE_TYPE__FILE_CHANGE_TYPE_ADDED
                  : !after ? BOTHY__V1__FILE_CHANGE_TYPE__FILE_CHANGE_TYPE_DELETED
                           : BOTHY__V1__FILE_CHANGE_TYPE__FILE_CHANGE_TYPE_MODIFIED;
    change.before = describe(&from);
    change.after = describe(&to);
    if (text && !same && add_patch(trail, &from, &to, &change, &patch, err) < 0) return -1;
    Bothy__V1__SnapshotServiceDiffResponse response = BOTHY__V1__SNAPSHOT_SERVICE_DIFF_RESPONSE__INIT;
    response.changes = changes;
    response.n_changes = 1;
    message_pack(&response, out);
    return 0;
}
