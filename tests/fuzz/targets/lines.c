/* The lines that a pattern is matched against. Input: a command's output. */
#include "nodelet/init/lines.h"
#include "tests/fuzz/support/fuzz.h"

#define LINE_BYTES_MAX 8

static void add_line(const struct buf *line, struct buf *out) {
    require(line->len <= LINE_BYTES_MAX);
    for (size_t i = 0; i < line->len; i++) require(line->ptr[i] != '\n' && line->ptr[i] != '\r');
    buf_append(out, buf_slice(line));
    buf_append(out, slice_str("\n"));
}

static void cut(struct slice input, bool whole, struct buf *out) {
    struct lines lines = { .bytes_max = LINE_BYTES_MAX };
    while (input.len > 0)
        for (struct slice piece = take_piece(&input, whole); lines_take(&lines, &piece);) add_line(&lines.line, out);
    if (lines_finish(&lines)) add_line(&lines.line, out);
    buf_free(&lines.line);
}

static size_t count_text(struct slice bytes) {
    size_t count = 0;
    for (size_t i = 0; i < bytes.len; i++) count += bytes.ptr[i] != '\n' && bytes.ptr[i] != '\r';
    return count;
}

void fuzz(struct slice input) {
    scoped(buf_free) struct buf at_once = { 0 }, in_pieces = { 0 };
    cut(input, true, &at_once);
    cut(input, false, &in_pieces);
    require(slice_equal(buf_slice(&at_once), buf_slice(&in_pieces)));
    require(count_text(buf_slice(&at_once)) == count_text(input));
}
