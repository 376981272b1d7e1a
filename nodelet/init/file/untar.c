#include "nodelet/init/file/untar.h"

#include "common/base/mem.h"
#include "nodelet/init/file/gunzip.h"

#include <archive.h>
#include <archive_entry.h>

#define BLOCK_BYTES 512
#define MAGIC_BYTES 10

struct input {
    untar_source_fn *source;
    void *ctx;
    bool ended;
    struct buf head;     /* The first bytes, which say what kind it is. */
    struct slice unread; /* Of the head or the source's last piece. */
    struct gunzip *gunzip;
    struct err failure; /* libarchive would replace it with words of its own. */
    struct archive *archive;
};

static void drop_input(struct input *input) {
    (void)archive_read_free(input->archive);
    gunzip_free(input->gunzip);
    buf_free(&input->head);
}

static int pull(struct input *input, struct err *err) {
    input->unread = slice_of(NULL, 0);
    int rc = input->ended ? 0 : input->source(input->ctx, &input->unread, err);
    input->ended = rc == 0;
    return rc;
}

static bool has_at(struct slice head, size_t offset, const char *magic) {
    return head.len >= offset + strlen(magic) && memcmp(head.ptr + offset, magic, strlen(magic)) == 0;
}

static int recognise(struct input *input, struct err *err) {
    for (int rc = 1; rc && input->head.len < MAGIC_BYTES; buf_append(&input->head, input->unread))
        if ((rc = pull(input, err)) < 0) return -1;
    struct slice head = input->unread = buf_slice(&input->head);
    if (head.len == 0) return err_set(err, ERR_BAD_ARCHIVE, 0, "the archive has no bytes; send it in `content`");
    const char *other = has_at(head, 0, "\x28\xb5\x2f\xfd")                   ? "zstd"
                        : has_at(head, 0, "\3757zXZ")                         ? "xz"
                        : has_at(head, 0, "BZh") && has_at(head, 4, "1AY&SY") ? "bzip2"
                        : has_at(head, 0, "PK\3\4")                           ? "zip"
                                                                              : NULL;
    if (other) return err_set(err, ERR_BAD_ARCHIVE, 0, "the archive is %s; send tar, plain or gzipped", other);
    if (has_at(head, 0, "\x1f\x8b\x08")) input->gunzip = gunzip_new();
    return 0;
}

/* The next bytes of plain tar, which are none only at its end. */
static int next_plain(struct input *input, struct slice *ret_bytes, struct err *err) {
    for (;;) {
        if (!input->gunzip)
            (void)slice_take(&input->unread, input->unread.len, ret_bytes);
        else if (gunzip_next(input->gunzip, &input->unread, ret_bytes, err) < 0)
            return -1;
        if (ret_bytes->len > 0) return 0;
        int rc = pull(input, err);
        if (rc <= 0) return rc == 0 && input->gunzip ? gunzip_finish(input->gunzip, err) : rc;
    }
}

static la_ssize_t on_read(struct archive *archive, void *ctx, const void **ret_bytes) {
    struct input *input = ctx;
    struct slice bytes;
    if (input->failure.reason || next_plain(input, &bytes, &input->failure) < 0) return -1;
    *ret_bytes = bytes.ptr;
    return (la_ssize_t)bytes.len;
}

static int fail(struct input *input, struct err *err) {
    if (input->failure.reason) return *err = input->failure, -1;
    const char *cause = archive_error_string(input->archive);
    return err_set(err, ERR_BAD_ARCHIVE, 0, "cannot read the archive as tar, after %jd bytes: %.200s",
                   (intmax_t)archive_filter_bytes(input->archive, 0), cause ? cause : "it is cut short");
}

/* It warns of each name that is not ASCII, and then gives us its bytes, which is just what we want. But a header that
 * it has ignored may have held the name or the size. */
static bool is_harmless(const char *warning) {
    return !warning || !(strcasestr(warning, "malformed") || strcasestr(warning, "invalid"));
}

static int copy_content(struct input *input, uint64_t size_bytes, struct tree_writer *writer, struct err *err) {
    for (uint64_t done = 0;;) {
        const void *bytes;
        size_t len;
        la_int64_t offset;
        int rc = archive_read_data_block(input->archive, &bytes, &len, &offset);
        if (rc == ARCHIVE_EOF) return tree_writer_extend(writer, size_bytes, err);
        if (rc != ARCHIVE_OK) return fail(input, err);
        if (len == 0) continue;
        if (offset < 0 || (uint64_t)offset < done || (uint64_t)offset + len > size_bytes)
            return err_set(err, ERR_BAD_ARCHIVE, 0, "the archive has a sparse file whose parts do not fit together");
        if (tree_writer_extend(writer, (uint64_t)offset, err) < 0 ||
            tree_writer_write(writer, slice_of(bytes, len), err) < 0)
            return -1;
        done = (uint64_t)offset + len;
    }
}

static const char *relative(const char *path) { return path + strspn(path, "/"); }

static int add_entry(struct input *input, struct archive_entry *header, struct tree_writer *writer, struct err *err) {
    const char *path = archive_entry_pathname(header), *first = archive_entry_hardlink(header);
    la_int64_t size_bytes = archive_entry_size(header);
    struct tree_entry entry = {
        .type = first ? FILE_TYPE(HARD_LINK) : tree_file_type(archive_entry_filetype(header)),
        .link_target = first ? relative(first) : archive_entry_symlink(header),
        .attributes = { archive_entry_perm(header) & ALLPERMS,
                        { archive_entry_mtime(header), archive_entry_mtime_nsec(header) } },
        .large = size_bytes > (la_int64_t)MIB,
    };
    if (entry.type == FILE_TYPE(OTHER)) return 0;
    if (!path || !*path || size_bytes < 0)
        return err_set(err, ERR_BAD_ARCHIVE, 0, "the archive has an entry without a name or a size");
    if (entry.type == FILE_TYPE(SYMLINK) && (!entry.link_target || !*entry.link_target))
        return err_set(err, ERR_BAD_ARCHIVE, 0, "the archive's link %.300s points nowhere", path);
    entry.path = relative(path);
    if (tree_writer_begin(writer, &entry, err) < 0) {
        if (err->reason == ERR_INVALID_ARGUMENT) err->reason = ERR_BAD_ARCHIVE;
        return -1;
    }
    if (entry.type == FILE_TYPE(REGULAR) && copy_content(input, (uint64_t)size_bytes, writer, err) < 0) return -1;
    return tree_writer_end(writer, err);
}

/* A producer that dies leaves whole blocks, so a missing end marker may be the only sign that files are missing. */
static int check_end(struct input *input, struct err *err) {
    if (input->failure.reason) return fail(input, err);
    if (archive_filter_bytes(input->archive, 0) - archive_read_header_position(input->archive) < BLOCK_BYTES)
        return err_set(err, ERR_BAD_ARCHIVE, 0, "the archive is cut short: it lacks the empty blocks that end one");
    for (struct slice rest = slice_str("unread"); rest.len > 0;)
        if (next_plain(input, &rest, err) < 0) return -1;
    return 0;
}

int untar(untar_source_fn *source, void *ctx, struct tree_writer *writer, struct err *err) {
    scoped(drop_input) struct input input = { .source = source, .ctx = ctx, .archive = archive_read_new() };
    if (!input.archive) abort();
    if (recognise(&input, err) < 0) return -1;
    if (archive_read_support_format_tar(input.archive) != ARCHIVE_OK ||
        archive_read_open(input.archive, &input, NULL, on_read, NULL) != ARCHIVE_OK)
        return fail(&input, err);
    for (;;) {
        struct archive_entry *header;
        int rc = archive_read_next_header(input.archive, &header);
        if (rc == ARCHIVE_EOF) return check_end(&input, err);
        if (rc != ARCHIVE_OK && !(rc == ARCHIVE_WARN && is_harmless(archive_error_string(input.archive))))
            return fail(&input, err);
        if (add_entry(&input, header, writer, err) < 0) return -1;
    }
}
