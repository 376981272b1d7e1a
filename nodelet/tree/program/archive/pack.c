#include "nodelet/tree/program/archive/pack.h"

#include "common/base/map.h"
#include "common/base/text.h"
#include "nodelet/tree/program/archive/entry.h"
#include "nodelet/tree/program/archive/format.h"
#include "nodelet/tree/program/archive/squeeze.h"
#include "nodelet/tree/program/overlay/marks.h"
#include "nodelet/tree/program/overlay/names.h"
#include "nodelet/tree/program/overlay/trail.h"

#include <archive.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

#define CHUNK_BYTES (256 * KIB)
#define HOLE_BYTES (64 * MIB)
#define LINK_OVERHEAD_BYTES 128 /* Of the map and of malloc. */

struct linked_file {
    nlink_t links_left;
    char name[];
};

struct pack {
    struct archive *tar;
    struct sink sink;
    const struct pack_listing *listing; /* NULL for an archive. */
    struct err failure;                 /* Once it is set, nothing more is written. */
    struct trail trail;
    struct map linked; /* By inode. */
    size_t linked_bytes;
    uint8_t *hole;
    uint8_t chunk[CHUNK_BYTES];
};

static la_ssize_t on_write(struct archive *tar, void *ctx, const void *bytes, size_t len) {
    struct pack *pack = ctx;
    if (pack->failure.reason || pack->sink.write(pack->sink.ctx, slice_of(bytes, len), &pack->failure) < 0) return -1;
    return (la_ssize_t)len;
}

static int tar_failed(const struct pack *pack, struct err *err) {
    if (!pack->failure.reason)
        return err_set(err, ERR_INTERNAL, 0, "cannot archive %.300s: %s", trail_path(&pack->trail),
                       archive_error_string(pack->tar) ?: "libarchive gives no cause");
    *err = pack->failure;
    return -1;
}

/* The only warning that our entries can draw is for a name that is not UTF-8, which is then stored as it is. */
static int put_header(struct pack *pack, struct archive_entry *entry, struct err *err) {
    return archive_write_header(pack->tar, entry) < ARCHIVE_WARN ? tar_failed(pack, err) : 0;
}

static int put_bytes(struct pack *pack, struct slice bytes, struct err *err) {
    return archive_write_data(pack->tar, bytes.ptr, bytes.len) == (la_ssize_t)bytes.len ? 0 : tar_failed(pack, err);
}

static int put_made_file(struct pack *pack, const char *name, struct slice content, struct err *err) {
    scoped(drop_entry) struct archive_entry *entry = entry_new(name, &(struct stat){ .st_mode = S_IFREG | 0644 });
    archive_entry_set_size(entry, (la_int64_t)content.len);
    return put_header(pack, entry, err) < 0 ? -1 : content.len ? put_bytes(pack, content, err) : 0;
}

static int put_mark(struct pack *pack, enum format_kind kind, struct err *err) {
    scoped(drop_mem) char *name = format_entry_name(pack->trail.text, kind);
    return put_made_file(pack, name, slice_of(NULL, 0), err);
}

static int put_data(struct pack *pack, int fd, off_t from, off_t to, struct err *err) {
    while (from < to) {
        ssize_t got = pread(fd, pack->chunk, (size_t)MIN(to - from, (off_t)CHUNK_BYTES), from);
        if (got == 0) errno = EIO;
        if (got <= 0) return trail_fail(&pack->trail, "read", err);
        if (put_bytes(pack, slice_of(pack->chunk, (size_t)got), err) < 0) return -1;
        from += got;
    }
    return 0;
}

/* libarchive must be given a hole's bytes too. It does not look at them, so they take no memory. */
static int put_hole(struct pack *pack, off_t len, struct err *err) {
    if (!pack->hole) pack->hole = mem_alloc(HOLE_BYTES, 1);
    for (; len > 0; len -= (off_t)HOLE_BYTES)
        if (put_bytes(pack, slice_of(pack->hole, (size_t)MIN(len, (off_t)HOLE_BYTES)), err) < 0) return -1;
    return 0;
}

static int put_content(struct pack *pack, struct archive_entry *entry, int fd, struct err *err) {
    if (archive_entry_sparse_reset(entry) == 0) return put_data(pack, fd, 0, archive_entry_size(entry), err);
    la_int64_t done = 0, start, len;
    while (archive_entry_sparse_next(entry, &start, &len) == ARCHIVE_OK && len > 0) {
        if (put_hole(pack, start - done, err) < 0 || put_data(pack, fd, start, start + len, err) < 0) return -1;
        done = start + len;
    }
    /* A last hole can be left out, but the map of holes is written only with the first byte. */
    return done == 0 ? put_hole(pack, 1, err) : 0;
}

/* Makes the entry a hard link and returns 1, if the file has been seen under another name. */
static int link_to_earlier(struct pack *pack, struct archive_entry *entry, const char *name, const struct stat *status,
                           struct err *err) {
    if (S_ISDIR(status->st_mode) || status->st_nlink < 2) return 0;
    char inode[24];
    (void)snprintf(inode, sizeof inode, "%ju", (uintmax_t)status->st_ino);
    struct linked_file *file = map_get(&pack->linked, inode);
    if (file) {
        entry_set_link(entry, file->name, true);
        if (--file->links_left > 0) return 1;
        pack->linked_bytes -= LINK_OVERHEAD_BYTES + strlen(file->name);
        free(map_remove(&pack->linked, inode));
        return 1;
    }
    if ((pack->linked_bytes += LINK_OVERHEAD_BYTES + strlen(name)) > PACK_LINK_BYTES_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "the names of hard-linked files take over %s; remove some of them",
                       text_size(PACK_LINK_BYTES_MAX).text);
    file = mem_alloc(1, sizeof *file + strlen(name) + 1);
    file->links_left = status->st_nlink - 1;
    memcpy(file->name, name, strlen(name) + 1);
    map_put(&pack->linked, inode, file);
    return 0;
}

static int put_name(struct pack *pack, int dir_fd, const char *name, struct err *err);

static int put_children(struct pack *pack, int fd, struct err *err) {
    int opaque = pack->trail.depth > 0 ? marks_is_opaque(fd) : 0;
    if (opaque < 0) return trail_fail(&pack->trail, "examine", err);
    if (opaque && put_mark(pack, FORMAT_OPAQUE_MARK, err) < 0) return -1;
    scoped(names_free) struct names names = { .fds = &fd, .fd_count = 1 };
    for (const char *name;;) {
        int more = names_next(&names, &name);
        if (more <= 0) return more < 0 ? trail_fail(&pack->trail, "list", err) : 0;
        if (trail_push(&pack->trail, name, err) < 0 || put_name(pack, fd, name, err) < 0) return -1;
        trail_pop(&pack->trail);
    }
}

static int put_symlink(struct pack *pack, struct archive_entry *entry, int dir_fd, const char *name, struct err *err) {
    scoped(drop_mem) char *target = mem_alloc(PATH_MAX + 1, 1);
    if (readlinkat(dir_fd, name, target, PATH_MAX) < 0) return trail_fail(&pack->trail, "read", err);
    entry_set_link(entry, target, false);
    return put_header(pack, entry, err);
}

static int put_description(struct pack *pack, struct archive_entry *entry, int fd, const struct stat *status,
                           struct err *err) {
    scoped(buf_free) struct buf bytes = { 0 };
    if (entry_add_xattrs(entry, fd) < 0) return trail_fail(&pack->trail, "read", err);
    if (pack->listing->describe(pack->listing->ctx, fd, status, pack->trail.text, &bytes, err) < 0) return -1;
    archive_entry_set_size(entry, (la_int64_t)bytes.len);
    return put_header(pack, entry, err) < 0 ? -1 : bytes.len ? put_bytes(pack, buf_slice(&bytes), err) : 0;
}

/* The trail ends in the name. */
static int put_name(struct pack *pack, int dir_fd, const char *name, struct err *err) {
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0) return trail_fail(&pack->trail, "examine", err);
    mode_t type = status.st_mode & S_IFMT;
    /* A socket is of no use without its process, but it may hide a file of the image. */
    if (type != S_IFREG && type != S_IFDIR && type != S_IFLNK && type != S_IFIFO)
        return pack->listing && pack->listing->bare && !marks_is_whiteout(&status)
                   ? 0
                   : put_mark(pack, FORMAT_WHITEOUT, err);

    scoped(drop_mem) char *entry_name = format_entry_name(pack->trail.text, FORMAT_FILE);
    scoped(drop_entry) struct archive_entry *entry = entry_new(entry_name, &status);
    int linked = link_to_earlier(pack, entry, entry_name, &status, err);
    if (linked != 0) return linked < 0 ? -1 : put_header(pack, entry, err);
    if (type == S_IFLNK) return put_symlink(pack, entry, dir_fd, name, err);

    scoped(drop_fd) int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && type == S_IFREG && pack->listing) return put_description(pack, entry, fd, &status, err);
    if (type == S_IFREG) archive_entry_set_size(entry, status.st_size);
    if (fd < 0 || entry_add_xattrs(entry, fd) < 0 || entry_add_stretches(entry, fd) < 0)
        return trail_fail(&pack->trail, "read", err);
    if (put_header(pack, entry, err) < 0) return -1;
    return type == S_IFDIR ? put_children(pack, fd, err) : put_content(pack, entry, fd, err);
}

static int put_all(struct pack *pack, int disk_fd, const struct tree_image *image, struct err *err) {
    /* SCHILY's is the one form of extended attributes that GNU tar knows. */
    if (archive_write_set_format_pax(pack->tar) != ARCHIVE_OK ||
        archive_write_set_options(pack->tar, "xattrheader=SCHILY") != ARCHIVE_OK ||
        archive_write_open(pack->tar, pack, NULL, on_write, NULL) != ARCHIVE_OK)
        return tar_failed(pack, err);
    scoped(buf_free) struct buf manifest = { 0 };
    format_write_manifest(image, &manifest);
    if (put_made_file(pack, FORMAT_MANIFEST, buf_slice(&manifest), err) < 0 || put_name(pack, disk_fd, ".", err) < 0)
        return -1;
    return archive_write_close(pack->tar) != ARCHIVE_OK ? tar_failed(pack, err) : 0;
}

static int pack_tar(int disk_fd, const struct tree_image *image, const struct pack_listing *listing, struct sink sink,
                    struct err *err) {
    scoped(drop_mem) struct pack *pack = mem_new(struct pack);
    if (!(pack->tar = archive_write_new())) abort();
    pack->sink = sink;
    pack->listing = listing;
    int result = put_all(pack, disk_fd, image, err);
    if (result < 0) pack->failure = *err; /* Freeing would otherwise pad the file out and end the archive. */
    (void)archive_write_free(pack->tar);
    map_clear(&pack->linked, free);
    free(pack->hole);
    return result;
}

static int squeeze(void *squeezer, struct slice bytes, struct err *err) { return squeezer_write(squeezer, bytes, err); }

int pack_disk(int disk_fd, const struct tree_image *image, struct sink sink, struct err *err) {
    struct squeezer *squeezer = squeezer_new(sink);
    int rc = pack_tar(disk_fd, image, NULL, (struct sink){ squeeze, squeezer }, err) < 0
                 ? -1
                 : squeezer_finish(squeezer, err);
    squeezer_free(squeezer);
    return rc;
}

int pack_listing(int disk_fd, const struct pack_listing *listing, struct sink sink, struct err *err) {
    return pack_tar(disk_fd, &(struct tree_image){ 0 }, listing, sink, err);
}
