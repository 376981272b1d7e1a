#include "nodelet/tree/program/archive/entry.h"

#include "common/base/text.h"
#include "nodelet/tree/program/archive/format.h"

#include <errno.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#define BLOCK_BYTES 4096

void drop_entry(struct archive_entry **entry) { archive_entry_free(*entry); }

/* libarchive stores an entry's names as raw bytes if any of them is not UTF-8. But it takes a pair of surrogates for a
 * character, and would rewrite it. A group's name that is surely not UTF-8 prevents that; readers then use the id. */
static void protect(struct archive_entry *entry, const char *name) {
    if (strchr(name, 0xED) && !text_is_utf8(slice_str(name))) archive_entry_copy_gname(entry, "\xff");
}

struct archive_entry *entry_new(const char *name, const struct stat *status) {
    struct archive_entry *entry = archive_entry_new();
    if (!entry) abort();
    archive_entry_copy_pathname(entry, name);
    protect(entry, name);
    archive_entry_set_mode(entry, status->st_mode);
    archive_entry_set_uid(entry, status->st_uid);
    archive_entry_set_gid(entry, status->st_gid);
    archive_entry_set_mtime(entry, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    archive_entry_set_size(entry, 0);
    return entry;
}

void entry_set_link(struct archive_entry *entry, const char *target, bool hard) {
    (hard ? archive_entry_copy_hardlink : archive_entry_copy_symlink)(entry, target);
    protect(entry, target);
}

/* Linux 6.1 maps an ACL's ids through the mount only if the room offered could be filled exactly by an ACL. */
ssize_t entry_read_xattr(int fd, const char *name, void *value) {
    ssize_t size = fgetxattr(fd, name, NULL, 0);
    return size <= 0 ? size : fgetxattr(fd, name, value, size < XATTR_SIZE_MAX ? (size_t)size : XATTR_SIZE_MAX);
}

int entry_add_xattrs(struct archive_entry *entry, int fd) {
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t names_size = flistxattr(fd, names, sizeof names);
    if (names_size < 0) return errno == EOPNOTSUPP ? 0 : -1;
    for (const char *name = names; name < names + names_size; name += strlen(name) + 1) {
        if (format_judge_xattr(name) != FORMAT_XATTR_KEPT) continue;
        ssize_t size = entry_read_xattr(fd, name, value);
        if (size < 0) return -1;
        archive_entry_xattr_add_entry(entry, name, value, (size_t)size);
    }
    return 0;
}

/* Takes holes shorter than `gap` for data. Returns 0 if there are still too many stretches. */
static int map_stretches(struct archive_entry *entry, int fd, off_t gap) {
    off_t start = 0, end = 0;
    archive_entry_sparse_clear(entry);
    for (size_t count = 0; count < ENTRY_STRETCHES_MAX;) {
        off_t data = lseek(fd, end, SEEK_DATA);
        if (data < 0 && errno != ENXIO) return -1;
        if (data < 0 || data - end >= gap) {
            /* A file that is all one hole gets one stretch of no length. */
            if (end > start || data < 0) archive_entry_sparse_add_entry(entry, start, end - start);
            if (data < 0) return 1;
            start = data;
            count++;
        }
        if ((end = lseek(fd, data, SEEK_HOLE)) < 0) return -1;
    }
    return 0;
}

int entry_add_stretches(struct archive_entry *entry, int fd) {
    off_t size = archive_entry_size(entry), first_hole = size > 0 ? lseek(fd, 0, SEEK_HOLE) : 0;
    int mapped = first_hole < 0 ? -1 : first_hole >= size;
    for (off_t gap = BLOCK_BYTES; mapped == 0; gap *= 2) mapped = map_stretches(entry, fd, gap);
    return mapped < 0 ? -1 : 0;
}
