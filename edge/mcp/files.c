/* The tools for a workspace's files. */
#include "edge/mcp/edit.h"
#include "edge/mcp/tool.h"

#include <inttypes.h>
#include <strings.h>
#include <sys/param.h>

#define PAGE_BYTES 24000
#define LINE_BYTES 2000
#define ENTRIES_SHOWN 300
#define MATCHES_SHOWN 100
#define MATCH_BYTES 200

static json_t *place(const struct use *use) {
    return json_pack("{ss sO*}", "workspace", use->workspace, "path", ARGUMENT(use, "path"));
}

/* ---- Whole files ---- */

struct whole {
    struct errand *errand;
    struct buf content;
};

static void whole_free(struct whole *whole) { buf_free(&whole->content); }

static int gather(void *ctx, const void *message, struct err *err) {
    const Bothy__V1__FileServiceReadResponse *response = message;
    struct whole *whole = ctx;
    if (response->content.len > EDIT_BYTES_MAX - whole->content.len)
        return err_set(err, ERR_TOO_BIG, 0, "the file is over %s; work on it with exec",
                       text_size(EDIT_BYTES_MAX).text);
    buf_append(&whole->content, slice_of_bytes(response->content));
    return errand_hold(whole->errand, 3 * response->content.len, err); /* With what is made from it. */
}

static int write_one(struct use *use, const char *path, struct slice content) {
    return TELL(use, FILE_WRITE, "{ss ss so}", "workspace", use->workspace, "path", path, "content",
                base64_json(content));
}

static int write_files(struct use *use) {
    const char *path;
    json_t *content;
    json_object_foreach(ARGUMENT(use, "files"), path, content) {
        if (write_one(use, path, slice_of(json_string_value(content), json_string_length(content))) < 0) return -1;
        if (use->text.len < PAGE_BYTES) SAY(use, "Wrote %s\n", path);
    }
    return use->text.len ? 0 : err_set(&use->err, ERR_INVALID_ARGUMENT, 0, "`files` is empty");
}

static int edit_file(struct use *use) {
    scoped(whole_free) struct whole whole = { use->errand };
    scoped(buf_free) struct buf changed = { 0 };
    if (errand_call(use->errand, METHOD_FILE_READ, place(use), gather, &whole, &use->err) < 0) return -1;
    int count = edit_replace(buf_slice(&whole.content), use_text(use, "old_text", ""), use_text(use, "new_text", ""),
                             use_flag(use, "replace_all"), &changed, &use->err);
    if (count < 0 || write_one(use, use_text(use, "path", ""), buf_slice(&changed)) < 0) return -1;
    SAY(use, "Replaced it %d time%s.\n", count, count == 1 ? "" : "s");
    return 0;
}

/* ---- Reading ---- */

static const char *picture_type(const char *path) {
    static const char *const kinds[][2] = { { ".png", "image/png" },
                                            { ".jpg", "image/jpeg" },
                                            { ".jpeg", "image/jpeg" },
                                            { ".gif", "image/gif" },
                                            { ".webp", "image/webp" } };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcasecmp(strrchr(path, '.') ?: "", kinds[i][0]) == 0) return kinds[i][1];
    return NULL;
}

static int read_picture(struct use *use, const char *type) {
    scoped(whole_free) struct whole whole = { use->errand };
    if (errand_call(use->errand, METHOD_FILE_READ, place(use), gather, &whole, &use->err) < 0) return -1;
    use_add_picture(use, type, buf_slice(&whole.content));
    SAY(use, "A picture of %s.\n", text_size(whole.content.len).text);
    return 0;
}

struct lines {
    struct use *use;
    uint64_t first, after_last, number; /* The last is that of the line which the next byte is in. */
    uint64_t line_bytes, size_bytes;
    bool has_more;
};

static int take_lines(void *ctx, const void *message, struct err *err) {
    const Bothy__V1__FileServiceReadResponse *response = message;
    struct lines *lines = ctx;
    struct use *use = lines->use;
    if (response->info) lines->size_bytes = response->info->size_bytes;
    for (struct slice rest = slice_of_bytes(response->content), piece; rest.len;) {
        const uint8_t *end = memchr(rest.ptr, '\n', rest.len);
        (void)slice_take(&rest, end ? (size_t)(end + 1 - rest.ptr) : rest.len, &piece);
        if (lines->number >= lines->first) {
            if (!lines->line_bytes && (lines->number >= lines->after_last || use->text.len >= PAGE_BYTES))
                return lines->has_more = true;
            if (memchr(piece.ptr, '\0', piece.len))
                return err_set(err, ERR_FAILED_PRECONDITION, 0, "it is not text; look at it with exec");
            if (!lines->line_bytes) SAY(use, "%" PRIu64 "\t", lines->number);
            size_t len = piece.len - (end != NULL), room = LINE_BYTES - MIN(lines->line_bytes, LINE_BYTES);
            buf_append(&use->text, slice_of(piece.ptr, MIN(len, room)));
            if (len > room && lines->line_bytes <= LINE_BYTES) SAY(use, "[The line goes on; exec can show the rest.]");
            if (end) SAY(use, "\n");
            lines->line_bytes = end ? 0 : lines->line_bytes + len;
        }
        lines->number += end != NULL;
    }
    return 0;
}

static int read_file(struct use *use) {
    const char *type = picture_type(use_text(use, "path", ""));
    if (type) return read_picture(use, type);
    uint64_t first = use_number(use, "start_line", 1) ?: 1;
    struct lines lines = { use, first, first + (use_number(use, "line_count", 0) ?: PAGE_BYTES), 1 };
    if (errand_call(use->errand, METHOD_FILE_READ, place(use), take_lines, &lines, &use->err) < 0)
        return buf_free(&use->text), -1;
    if (lines.has_more)
        SAY(use, "[The file has %" PRIu64 " bytes, and goes on at start_line=%" PRIu64 ".]\n", lines.size_bytes,
            lines.number);
    if (!use->text.len) SAY(use, "[%s]\n", lines.size_bytes ? "The file ends before that line." : "The file is empty.");
    return 0;
}

static int list_files(struct use *use) {
    scoped(drop_message) Bothy__V1__FileServiceListResponse *page =
        ASK(use, FILE_LIST, "{ss sO* si}", "workspace", use->workspace, "path", ARGUMENT(use, "path"), "page_size",
            ENTRIES_SHOWN);
    if (!page) return -1;
    for (size_t i = 0; i < page->n_files; i++) {
        const Bothy__V1__FileInfo *file = page->files[i];
        if (file->type == BOTHY__V1__FILE_TYPE__FILE_TYPE_DIRECTORY)
            SAY(use, "%s/\n", file->name);
        else if (file->link_target[0])
            SAY(use, "%s -> %.200s\n", file->name, file->link_target);
        else
            SAY(use, "%s\t%s\n", file->name, text_size(file->size_bytes).text);
    }
    SAY(use, "%s",
        page->next_page_token[0] ? "[There are more; search finds them by name.]\n"
        : page->n_files          ? ""
                                 : "[The directory is empty.]\n");
    return 0;
}

static int take_matches(void *use, const void *message, struct err *err) {
    const Bothy__V1__FileServiceSearchResponse *response = message;
    struct buf *text = &((struct use *)use)->text;
    for (size_t i = 0; i < response->n_matches; i++) {
        const Bothy__V1__FileMatch *match = response->matches[i];
        buf_printf(text, "%.300s", text_after(match->path, "/workspace/") ?: match->path);
        if (match->line_number) buf_printf(text, ":%" PRIu64 ":", match->line_number);
        buf_append(text, slice_of(match->line.data, MIN(match->line.len, MATCH_BYTES)));
        buf_printf(text, "\n");
    }
    if (response->truncated) buf_printf(text, "[There are more; narrow the search.]\n");
    return 0;
}

static int search(struct use *use) {
    json_t *request =
        json_pack("{ss sO* sO* sO* sb s[ss] si}", "workspace", use->workspace, "path", ARGUMENT(use, "path"), "pattern",
                  ARGUMENT(use, "pattern"), "include", ARGUMENT(use, "include"), "ignore_case",
                  use_flag(use, "ignore_case"), "exclude", ".git", "node_modules", "max_matches", MATCHES_SHOWN);
    if (errand_call(use->errand, METHOD_FILE_SEARCH, request, take_matches, use, &use->err) < 0) return -1;
    if (!use->text.len) SAY(use, "[Nothing matches.]\n");
    return 0;
}

/* clang-format off */
#define PATH_PARAMETER { "path", TAKES_TEXT, "A relative one starts in /workspace.", true }
#define DIRECTORY_PARAMETER { "path", TAKES_TEXT, "A directory. Default /workspace." }

const struct tool file_tools[] = {
    { "read_file",
      "Gives a text file's lines, each after its number and a tab, a page at a time. A PNG, JPEG, GIF or WebP file comes "
      "as a picture.",
      PARAMETERS(WORKSPACE_PARAMETER, PATH_PARAMETER,
                 { "start_line", TAKES_NUMBER, "Default 1." },
                 { "line_count", TAKES_NUMBER, "Default as many as fit in a page." }),
      METHOD_FILE_READ, ONLY_READS, read_file },
    { "write_files", "Makes or replaces text files, with their directories. Give a whole project in one call.",
      PARAMETERS(WORKSPACE_PARAMETER,
                 { "files", TAKES_TEXT_MAP, "Each file's path, and its content. A relative path starts in /workspace.", true }),
      METHOD_FILE_WRITE, MAY_DESTROY, write_files },
    { "edit_file",
      "Replaces exact text in a file. Nothing changes unless old_text is there exactly once, or replace_all is set.",
      PARAMETERS(WORKSPACE_PARAMETER, PATH_PARAMETER,
                 { "old_text", TAKES_TEXT, "As it is in the file, with its spaces, and without read_file's numbers.", true },
                 { "new_text", TAKES_TEXT, "What takes its place.", true },
                 { "replace_all", TAKES_FLAG, "Replace it wherever it is." }),
      METHOD_FILE_WRITE, MAY_DESTROY, edit_file },
    { "list_files", "Lists one directory.",
      PARAMETERS(WORKSPACE_PARAMETER, DIRECTORY_PARAMETER),
      METHOD_FILE_LIST, ONLY_READS, list_files },
    { "search",
      "Finds lines that match a pattern, as path:line:text; or without one, files by name. It passes over .git and "
      "node_modules, unless path is in one.",
      PARAMETERS(WORKSPACE_PARAMETER,
                 { "pattern", TAKES_TEXT, "A POSIX extended regular expression." },
                 { "include", TAKES_TEXTS, "Only files with these names, such as *.py." },
                 { "ignore_case", TAKES_FLAG, "Default false." },
                 DIRECTORY_PARAMETER),
      METHOD_FILE_SEARCH, ONLY_READS, search },
    { 0 },
};
/* clang-format on */
