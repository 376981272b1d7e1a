#include "nodelet/init/lines.h"

static void begin_line(struct lines *lines) {
    if (lines->complete) buf_consume(&lines->line, lines->line.len);
    lines->complete = false;
}

static bool is_end(uint8_t byte) { return byte == '\n' || byte == '\r'; }

bool lines_take(struct lines *lines, struct slice *bytes) {
    struct slice part;
    begin_line(lines);
    /* A terminal turns the CR LF of a program into CR CR LF. */
    while (lines->after_return && bytes->len > 0) {
        lines->after_return = bytes->ptr[0] == '\r';
        if (is_end(bytes->ptr[0])) slice_take(bytes, 1, &part);
    }
    size_t len = 0, room = lines->bytes_max - lines->line.len;
    while (len < bytes->len && len < room && !is_end(bytes->ptr[len])) len++;
    slice_take(bytes, len, &part);
    buf_append(&lines->line, part);
    if (bytes->len == 0) return false;
    lines->after_return = bytes->ptr[0] == '\r';
    if (is_end(bytes->ptr[0])) slice_take(bytes, 1, &part);
    return lines->complete = true;
}

bool lines_finish(struct lines *lines) {
    begin_line(lines);
    return lines->complete = lines->line.len > 0;
}

void lines_skip(struct lines *lines) {
    lines->complete = true;
    lines->after_return = false;
}
