#include "scheduler/worker/read/untar.h"

#include "common/base/text.h"
#include "proto/tree/path.h"

#include <archive.h>
#include <archive_entry.h>

#define READ_BYTES (256 * KIB)
#define END_BYTES 512
/* docs/archives.md describes these. */
#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define LITERAL ".wh..wh..name"

struct reading {
    const struct content *content;
    uint64_t read_bytes;
    struct buf bytes;
    struct archive *archive;
    struct archive_entry *header;
};

static void drop_reading(struct reading *reading) {
    (void)archive_read_free(reading->archive);
    buf_free(&reading->bytes);
}

static la_ssize_t on_read(struct archive *archive, void *ctx, const void **ret_bytes) {
    struct reading *reading = ctx;
    buf_consume(&reading->bytes, reading->bytes.len);
    if (content_read(reading->content, reading->read_bytes, READ_BYTES, &reading->bytes, &(struct err){ 0 }) < 0)
        return -1;
    reading->read_bytes += reading->bytes.len;
    *ret_bytes = reading->bytes.ptr;
    return (la_ssize_t)reading->bytes.len;
}

static int fail(const struct reading *reading, struct err *err) {
    return err_set(err, ERR_BAD_ARCHIVE, 0, "it is no sound tar file (%.200s); make it again",
                   archive_error_string(reading->archive) ?: "it is cut short");
}

static int open_tar(struct reading *reading, struct err *err) {
    struct archive *archive = reading->archive = archive_read_new();
    if (!archive) abort();
    /* A filter that only warns would run a program. */
    bool is_open = archive_read_support_format_tar(archive) == ARCHIVE_OK &&
                   archive_read_support_filter_gzip(archive) == ARCHIVE_OK &&
                   archive_read_support_filter_zstd(archive) == ARCHIVE_OK &&
                   archive_read_support_filter_xz(archive) == ARCHIVE_OK &&
                   archive_read_support_filter_bzip2(archive) == ARCHIVE_OK &&
                   archive_read_open(archive, reading, NULL, on_read, NULL) == ARCHIVE_OK;
    return is_open ? 0 : fail(reading, err);
}

/* 1 with a header, 0 at the end, or -1. A producer that dies leaves whole blocks, so the end's marker must be there. */
static int next_header(struct reading *reading, struct err *err) {
    struct archive *archive = reading->archive;
    int code = archive_read_next_header(archive, &reading->header);
    if (code == ARCHIVE_EOF)
        return archive_filter_bytes(archive, 0) - archive_read_header_position(archive) < END_BYTES ? fail(reading, err)
                                                                                                    : 0;
    /* Any name beyond ASCII draws this warning, and arrives as it was stored. */
    if (code == ARCHIVE_WARN && strstr(archive_error_string(archive) ?: "", "can't be converted")) code = ARCHIVE_OK;
    return code == ARCHIVE_OK && archive_entry_pathname(reading->header) ? 1 : fail(reading, err);
}

static int add(struct reading *reading, const char *path, const char *earlier, struct filler *filler, struct err *err) {
    struct archive_entry *header = reading->header;
    struct entry entry = { tree_file_type(archive_entry_filetype(header)), archive_entry_perm(header) & 07777,
                           archive_entry_mtime(header), archive_entry_symlink(header) };
    if (earlier) return filler_link(filler, path, earlier, err);
    if (entry.type == FILE_TYPE(OTHER)) return 0;
    if (filler_begin(filler, path, entry, err) < 0) return -1;
    uint8_t bytes[64 * KIB];
    for (la_ssize_t len; filler->open && (len = archive_read_data(reading->archive, bytes, sizeof bytes)) != 0;)
        if (len < 0 ? fail(reading, err) : spool_write(&filler->spool, slice_of(bytes, (size_t)len), err)) return -1;
    filler_end(filler);
    return 0;
}

static const char *relative(const char *path) { return path ? path + strspn(path, "/") : NULL; }

int untar(const struct content *tar, struct filler *filler, struct err *err) {
    scoped(drop_reading) struct reading reading = { tar };
    if (open_tar(&reading, err) < 0) return -1;
    for (int got; (got = next_header(&reading, err)) != 0;)
        if (got < 0 || add(&reading, relative(archive_entry_pathname(reading.header)),
                           relative(archive_entry_hardlink(reading.header)), filler, err) < 0)
            return -1;
    return 0;
}

bool untar_recognises(const struct content *content) {
    scoped(drop_reading) struct reading reading = { content };
    struct err err;
    return open_tar(&reading, &err) == 0 && next_header(&reading, &err) > 0;
}

/* The file's own path beneath that root, or NULL if it lies elsewhere. */
static char *own_path(const char *root, const char *name) {
    scoped(buf_free) struct buf path = { 0 };
    for (const char *part = name; *part;) {
        part = text_after(part, LITERAL) ?: part;
        size_t len = strcspn(part, "/");
        buf_printf(&path, "%s%.*s", path.len ? "/" : "", (int)len, part);
        part += len + (part[len] == '/');
    }
    const char *rest = tree_path_beneath(root, buf_cstr(&path));
    return rest ? mem_strdup(rest) : NULL;
}

/* Returns false unless the entry is a mark. One at or above the root hides all of the set. */
static bool apply_mark(const char *root, const char *name, struct map *files) {
    const char *last = tree_path_name(name), *hidden = text_after(last, WHITEOUT);
    if (!hidden || text_after(last, LITERAL)) return false;
    bool is_opaque = text_equal(last, OPAQUE);
    scoped(drop_mem) char *marked = mem_printf("%.*s%s", (int)(last - name) - is_opaque, name, is_opaque ? "" : hidden),
                          *path = own_path(root, marked);
    const struct entry *directory = path && is_opaque ? map_get(files, path) : NULL;
    if (path || tree_path_beneath(marked, root)) files_remove(files, path ?: "");
    if (directory) map_put(files, path, (void *)directory);
    return true;
}

int untar_changes(const struct content *archive, const char *directory, struct filler *filler, struct err *err) {
    scoped(drop_reading) struct reading reading = { archive };
    scoped(drop_mem) char *root = tree_path_join("root", directory);
    if (open_tar(&reading, err) < 0) return -1;
    for (int got; (got = next_header(&reading, err)) != 0;) {
        if (got < 0) return -1;
        const char *name = archive_entry_pathname(reading.header), *first = archive_entry_hardlink(reading.header);
        scoped(drop_mem) char *path = own_path(root, name), *earlier = first ? own_path(root, first) : NULL;
        if (apply_mark(root, name, filler->files) || !path) continue;
        if (first && !earlier)
            return err_set(err, ERR_BAD_ARCHIVE, 0,
                           "%.200s is a hard link to a file outside the directory; make it a copy", path);
        if (add(&reading, path, earlier, filler, err) < 0) return -1;
    }
    return 0;
}
