#include "tools/cli/local/cluster/merge.h"

#include <ctype.h>

/* Without its newline. */
static bool take_line(struct slice *text, struct slice *ret_line) {
    if (text->len == 0) return false;
    const uint8_t *newline = memchr(text->ptr, '\n', text->len);
    struct slice skipped;
    (void)slice_take(text, newline ? (size_t)(newline - text->ptr) : text->len, ret_line);
    (void)slice_take(text, 1, &skipped);
    return true;
}

/* The line's indent and first word: "port", "  n1". Empty for a comment. */
static struct slice name_of(struct slice line) {
    size_t indent = 0;
    while (indent < line.len && line.ptr[indent] == ' ') indent++;
    size_t end = indent;
    while (end < line.len && (isalnum(line.ptr[end]) || line.ptr[end] == '_' || line.ptr[end] == '-')) end++;
    return slice_of(line.ptr, end > indent ? end : 0);
}

static bool starts_setting(struct slice line) { return name_of(line).len > 0 && line.ptr[0] != ' '; }

/* A setting with the comments that follow it, or the comments at the top of a file. */
static bool take_setting(struct slice *text, struct slice *ret_setting) {
    struct slice rest = *text, line;
    if (!take_line(&rest, &line)) return false;
    for (struct slice ahead = rest; take_line(&ahead, &line) && !starts_setting(line);) rest = ahead;
    return slice_take(text, text->len - rest.len, ret_setting);
}

/* The first part with that name, or an empty one. */
static struct slice find(struct slice text, bool (*take)(struct slice *, struct slice *), struct slice name) {
    for (struct slice part; name.len > 0 && take(&text, &part);)
        if (slice_equal(name_of(part), name)) return part;
    return slice_of(NULL, 0);
}

static void append_lines(struct buf *out, struct slice lines) {
    buf_append(out, lines);
    if (lines.len == 0 || lines.ptr[lines.len - 1] != '\n') buf_append(out, slice_str("\n"));
}

void merge_config(const char *before, const char *now, const char *file, struct buf *out) {
    struct slice setting, line;
    for (struct slice rest = slice_str(file); take_setting(&rest, &setting);) {
        struct slice earlier = find(slice_str(before), take_setting, name_of(setting));
        struct slice wanted = find(slice_str(now), take_setting, name_of(setting));
        if (wanted.len == 0 || slice_equal(earlier, wanted)) {
            append_lines(out, setting);
            continue;
        }
        append_lines(out, wanted);
        while (take_line(&setting, &line))
            if (!find(wanted, take_line, name_of(line)).len && !find(earlier, take_line, name_of(line)).len)
                append_lines(out, line);
    }
    for (struct slice rest = slice_str(now); take_setting(&rest, &setting);)
        if (!file[0] || (starts_setting(setting) && !find(slice_str(file), take_setting, name_of(setting)).len))
            append_lines(out, setting);
}
