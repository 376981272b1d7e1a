#include "nodelet/tree/program/archive/unpack.h"

#include "common/base/text.h"
#include "nodelet/tree/program/archive/oci.h"
#include "nodelet/tree/program/archive/place.h"
#include "nodelet/tree/program/archive/squeeze.h"

#include <archive.h>
#include <errno.h>
#include <sys/param.h>

#define TAR_BLOCK_BYTES 512
#define NO_DEADLINE UINT64_MAX

struct unpack {
    const struct unpack_options *options;
    struct source source; /* Of the tar stream. */
    struct archive *tar;
    struct err failure; /* Of the stream beneath libarchive, which explains more than its own error. */
    uint64_t given_bytes, header_deadline;
    uint64_t last_data_at; /* The end of the last byte given that was not zero. */
    struct archive_entry *entry;
    uint64_t written_bytes, entry_count;
};

static la_ssize_t on_read(struct archive *tar, void *ctx, const void **ret_bytes) {
    struct unpack *unpack = ctx;
    struct slice bytes;
    if (!unpack->failure.reason && unpack->given_bytes > unpack->header_deadline)
        (void)format_refuse(&unpack->failure, "has an entry with over %s of headers; remove it",
                            text_size(UNPACK_HEADER_BYTES_MAX).text);
    int got = unpack->failure.reason ? -1 : unpack->source.read(unpack->source.ctx, &bytes, &unpack->failure);
    if (got <= 0) return got;
    size_t data_len = bytes.len;
    while (data_len > 0 && bytes.ptr[data_len - 1] == 0) data_len--;
    if (data_len > 0) unpack->last_data_at = unpack->given_bytes + data_len;
    unpack->given_bytes += bytes.len;
    *ret_bytes = bytes.ptr;
    return (la_ssize_t)bytes.len;
}

static int tar_failed(const struct unpack *unpack, struct err *err) {
    if (!unpack->failure.reason)
        return format_refuse(err, "is no sound tar file (%s); copy or export it again",
                             archive_error_string(unpack->tar) ?: "it ends too soon");
    *err = unpack->failure;
    return -1;
}

/* 1 with unpack->entry, 0 at the end, or -1. */
static int next_entry(struct unpack *unpack, struct err *err) {
    if (unpack->entry && archive_read_data_skip(unpack->tar) != ARCHIVE_OK) return tar_failed(unpack, err);
    unpack->header_deadline = unpack->given_bytes + UNPACK_HEADER_BYTES_MAX;
    int code = archive_read_next_header(unpack->tar, &unpack->entry);
    unpack->header_deadline = NO_DEADLINE;
    if (code == ARCHIVE_EOF) return 0;
    /* Any name beyond ASCII draws this warning, and arrives as it was stored. */
    if (code == ARCHIVE_WARN && strstr(archive_error_string(unpack->tar) ?: "", "can't be converted"))
        code = ARCHIVE_OK;
    if (code != ARCHIVE_OK) return tar_failed(unpack, err);
    return archive_entry_pathname(unpack->entry) ? 1 : format_refuse(err, "has an entry with no name; remove it");
}

/* libarchive takes the end of the stream, or any block of zeros, for the end of the archive, and reads no further. */
static int check_end(struct unpack *unpack, struct err *err) {
    uint64_t end = (uint64_t)archive_read_header_position(unpack->tar);
    for (const void *bytes; unpack->last_data_at <= end && on_read(unpack->tar, unpack, &bytes) > 0;) continue;
    if (unpack->failure.reason) return tar_failed(unpack, err);
    if (unpack->last_data_at > end) return format_refuse(err, "goes on after its end; copy or export it again");
    if (unpack->given_bytes < end + TAR_BLOCK_BYTES) return format_refuse(err, "is cut short; copy or export it again");
    return 0;
}

static int read_manifest(struct unpack *unpack, struct err *err) {
    int got = next_entry(unpack, err);
    if (got < 0) return -1;
    const char *name = got ? archive_entry_pathname(unpack->entry) : "";
    if (!text_equal(text_after(name, "./") ?: name, FORMAT_MANIFEST))
        return format_refuse(err, "does not start with " FORMAT_MANIFEST "; import one that bothy exported");
    scoped(drop_mem) uint8_t *text = mem_alloc(FORMAT_MANIFEST_BYTES_MAX + 1, 1);
    la_ssize_t len = archive_read_data(unpack->tar, text, FORMAT_MANIFEST_BYTES_MAX + 1);
    if (len < 0) return tar_failed(unpack, err);
    if (len > (la_ssize_t)FORMAT_MANIFEST_BYTES_MAX)
        return format_refuse(err, "has a " FORMAT_MANIFEST " of over %s", text_size(FORMAT_MANIFEST_BYTES_MAX).text);
    struct tree_image image;
    if (format_read_manifest(slice_of(text, (size_t)len), &image, err) < 0) return -1;
    const struct tree_image *ours = unpack->options->required_image;
    if (!ours || text_equal(image.digest, ours->digest)) return 0;
    return err_set(
        err, ERR_IMAGE_MISMATCH, 0,
        "the archive holds changes to the image %.80s (%s), and the workspace has %.80s (%s); use a workspace "
        "on that image, or allow another image",
        image.name, image.digest, ours->name, ours->digest);
}

static int write_at(int fd, struct slice bytes, off_t offset) {
    for (size_t done = 0; done < bytes.len;) {
        ssize_t written = pwrite(fd, bytes.ptr + done, bytes.len - done, offset + (off_t)done);
        if (written < 0) return -1;
        done += (size_t)written;
    }
    return 0;
}

static int fill(void *ctx, int fd, const char *path, struct err *err) {
    struct unpack *unpack = ctx;
    la_int64_t size = archive_entry_size(unpack->entry), end = 0, offset;
    const void *bytes;
    size_t len;
    for (int code; (code = archive_read_data_block(unpack->tar, &bytes, &len, &offset)) != ARCHIVE_EOF;) {
        if (code != ARCHIVE_OK) return tar_failed(unpack, err);
        if (len == 0) continue;
        if (offset < end || offset > size || len > (uint64_t)(size - offset))
            return format_refuse(err, "has a bad map of the holes in %.300s; copy or export it again", path);
        end = offset + (la_int64_t)len;
        /* The file system's quota decides; this count is for one that has none. */
        if ((unpack->written_bytes += len) > unpack->options->disk_bytes) errno = EDQUOT;
        if (unpack->written_bytes > unpack->options->disk_bytes || write_at(fd, slice_of(bytes, len), offset) < 0)
            return tree_path_fail(err, errno, "write", path);
    }
    return end < size && ftruncate(fd, size) < 0 ? tree_path_fail(err, errno, "write", path) : 0;
}

static int fill_from_description(void *ctx, int fd, const char *path, struct err *err) {
    struct unpack *unpack = ctx;
    scoped(buf_free) struct buf bytes = { 0 };
    for (la_ssize_t got; (got = archive_read_data(unpack->tar, buf_reserve(&bytes, 4 * KIB), 4 * KIB)) != 0;
         bytes.len += (size_t)got)
        if (got < 0) return tar_failed(unpack, err);
    return unpack->options->fill(unpack->options->ctx, fd, buf_slice(&bytes), path, err);
}

static int open_tar(struct unpack *unpack, struct err *err) {
    struct archive *tar = unpack->tar;
    bool is_oci = unpack->options->is_oci;
    if (archive_read_support_format_tar(tar) != ARCHIVE_OK ||
        (is_oci &&
         (archive_read_support_format_empty(tar) != ARCHIVE_OK || archive_read_support_filter_gzip(tar) != ARCHIVE_OK ||
          archive_read_support_filter_zstd(tar) != ARCHIVE_OK)) ||
        archive_read_open(tar, unpack, NULL, on_read, NULL) != ARCHIVE_OK)
        return tar_failed(unpack, err);
    return is_oci ? 0 : read_manifest(unpack, err);
}

/* No quota bounds a layer. */
static int check_layer_size(struct unpack *unpack, struct err *err) {
    const struct unpack_options *options = unpack->options;
    if (!options->bare || options->fill) return 0;
    uint64_t stream_bytes = (uint64_t)archive_filter_bytes(unpack->tar, 0);
    if (++unpack->entry_count <= LAYER_ENTRIES_MAX && stream_bytes <= options->disk_bytes) return 0;
    return err_set(err, ERR_TOO_BIG, 0, "the layer is too large");
}

static int read_all(struct unpack *unpack, struct nest *nest, struct err *err) {
    const struct unpack_options *options = unpack->options;
    if (open_tar(unpack, err) < 0) return -1;
    const struct place place = { nest, options->fill ? fill_from_description : fill, unpack, options->bare,
                                 options->is_oci };
    for (int got; (got = next_entry(unpack, err)) != 0;) {
        if (got < 0 || check_layer_size(unpack, err) < 0) return -1;
        if (options->is_oci && !oci_adapt_entry(unpack->entry)) continue;
        enum format_kind kind;
        scoped(drop_mem) char *path = format_entry_path(archive_entry_pathname(unpack->entry), &kind, err);
        if (!path || place_entry(&place, unpack->entry, path, kind, err) < 0) return -1;
    }
    return !options->is_oci && check_end(unpack, err) < 0 ? -1 : nest_finish(nest, err);
}

static int expand(void *expander, struct slice *ret_bytes, struct err *err) {
    return expander_read(expander, ret_bytes, err);
}

int unpack_disk(const struct unpack_options *options, struct source source, struct err *err) {
    struct expander *expander = expander_new(source, UNPACK_EXPANSION_MAX * options->disk_bytes);
    struct unpack unpack = { .options = options,
                             .source = options->fill || options->is_oci ? source : (struct source){ expand, expander },
                             .tar = archive_read_new(),
                             .header_deadline = NO_DEADLINE };
    if (!unpack.tar) abort();
    struct nest *nest = nest_new(options->disk_fd, options->image);
    int result = read_all(&unpack, nest, err);
    nest_free(nest);
    (void)archive_read_free(unpack.tar);
    expander_free(expander);
    if (result < 0 && err->reason == ERR_DISK_FULL && !options->fill)
        return err_set(
            err, ERR_DISK_FULL, 0,
            "the archive's files do not fit in the workspace's disk of %s; use a workspace with a larger one",
            text_size(options->disk_bytes).text);
    return result;
}
