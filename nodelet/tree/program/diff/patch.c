#include "nodelet/tree/program/diff/patch.h"

#include "common/base/text.h"

#include <git2.h>
#include <sys/stat.h>

#define ID_DIGITS 7

static int library_failed(struct err *err) {
    const git_error *last = git_error_last();
    return err_set(err, ERR_INTERNAL, 0, "cannot compare text: %s", last ? last->message : "libgit2 gives no cause");
}

int patch_prepare(struct err *err) { return git_libgit2_init() < 0 ? library_failed(err) : 0; }

static bool is_plain(uint8_t byte, bool utf8) {
    return byte >= 0x80 ? utf8 : byte > ' ' && byte != '"' && byte != '\\' && byte != 0x7f;
}

/* Quoted as in C, where `patch` would otherwise take part of it for something else. */
static void add_name(struct buf *out, char side, const char *path) {
    bool utf8 = text_is_utf8(slice_str(path)), plain = true;
    for (const char *each = path; *each; each++) plain &= is_plain(*each, utf8);
    if (plain) return buf_printf(out, "%c%s", side, path);
    buf_printf(out, "\"%c", side);
    for (const char *each = path; *each; each++)
        if (is_plain(*each, utf8) || *each == ' ')
            buf_append(out, slice_of(each, 1));
        else
            buf_printf(out, "\\%03o", (uint8_t)*each);
    buf_printf(out, "\"");
}

static void add_file_line(struct buf *out, const char *mark, char side, const char *path, mode_t mode) {
    buf_printf(out, "%s %s", mark, mode ? "" : "/dev/null");
    if (mode) add_name(out, side, path);
    buf_printf(out, "\n");
}

static unsigned git_mode(mode_t mode) { return S_ISLNK(mode) ? S_IFLNK : S_IFREG | (mode & ACCESSPERMS); }

/* `patch` tells an empty file from a missing one by these. */
static struct short_text blob_id(struct patch_side side) {
    struct short_text digits = { "0000000" };
    git_oid id;
    if (side.mode && git_odb_hash(&id, side.content.len ? side.content.ptr : (const void *)"", side.content.len,
                                  GIT_OBJECT_BLOB) == 0)
        (void)git_oid_tostr(digits.text, ID_DIGITS + 1, &id);
    return digits;
}

static void add_headers(struct buf *out, const char *path, struct patch_side before, struct patch_side after) {
    buf_printf(out, "diff --git ");
    add_name(out, 'a', path);
    buf_printf(out, " ");
    add_name(out, 'b', path);
    if (!before.mode)
        buf_printf(out, "\nnew file mode %o", git_mode(after.mode));
    else if (!after.mode)
        buf_printf(out, "\ndeleted file mode %o", git_mode(before.mode));
    else if (git_mode(before.mode) != git_mode(after.mode))
        buf_printf(out, "\nold mode %o\nnew mode %o", git_mode(before.mode), git_mode(after.mode));
    buf_printf(out, "\nindex %s..%s\n", blob_id(before).text, blob_id(after).text);
    if (before.content.len == 0 && after.content.len == 0) return;
    add_file_line(out, "---", 'a', path, before.mode);
    add_file_line(out, "+++", 'b', path, after.mode);
}

static int add_hunk(const git_diff_delta *delta, const git_diff_hunk *hunk, void *out) {
    buf_printf(out, "@@ -%d,%d +%d,%d @@\n", hunk->old_start, hunk->old_lines, hunk->new_start, hunk->new_lines);
    return 0;
}

/* A line of any other origin is the whole note about a missing last newline. */
static int add_line(const git_diff_delta *delta, const git_diff_hunk *hunk, const git_diff_line *line, void *ctx) {
    struct buf *out = ctx;
    if (line->origin == GIT_DIFF_LINE_CONTEXT || line->origin == GIT_DIFF_LINE_ADDITION ||
        line->origin == GIT_DIFF_LINE_DELETION)
        buf_append(out, slice_of(&line->origin, 1));
    buf_append(out, slice_of(line->content, line->content_len));
    return out->len > PATCH_BYTES_MAX ? GIT_EUSER : 0;
}

static int add_section(struct buf *out, const char *path, struct patch_side before, struct patch_side after) {
    git_diff_options options = GIT_DIFF_OPTIONS_INIT;
    options.flags = GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC;
    add_headers(out, path, before, after);
    return git_diff_buffers(before.content.ptr, before.content.len, NULL, after.content.ptr, after.content.len, NULL,
                            &options, NULL, NULL, add_hunk, add_line, out);
}

static bool is_binary(struct patch_side side) {
    return side.content.len && memchr(side.content.ptr, 0, side.content.len);
}

static bool is_too_big(struct patch_side side) {
    size_t lines = 0;
    for (size_t i = 0; i < side.content.len; i++) lines += side.content.ptr[i] == '\n';
    return side.partial || lines > PATCH_FILE_LINES_MAX;
}

int patch_make(const char *path, struct patch_side before, struct patch_side after, struct buf *out, struct err *err) {
    const struct patch_side nothing = { 0 };
    if (is_binary(before) || is_binary(after)) return PATCH_BINARY;
    if (is_too_big(before) || is_too_big(after)) return PATCH_TOO_BIG;
    int code = S_ISLNK(before.mode) ? add_section(out, path, before, nothing) ?: add_section(out, path, nothing, after)
                                    : add_section(out, path, before, after);
    if (code == 0) return PATCH_MADE;
    bool too_big = out->len > PATCH_BYTES_MAX;
    buf_free(out);
    return too_big ? PATCH_TOO_BIG : library_failed(err);
}
