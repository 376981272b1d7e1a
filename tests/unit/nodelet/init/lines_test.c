#include "nodelet/init/lines.h"

#include "common/base/mem.h"
#include "tests/unit/unit.h"

/* Each line is followed by a bar. */
static void assert_cuts(const char *text, const char *expected) {
    for (size_t piece_bytes = 1; piece_bytes <= strlen(text); piece_bytes++) {
        struct lines lines = { .bytes_max = 4 };
        scoped(buf_free) struct buf found = { 0 };
        for (struct slice rest = slice_str(text), piece; rest.len > 0;) {
            slice_take(&rest, rest.len < piece_bytes ? rest.len : piece_bytes, &piece);
            while (lines_take(&lines, &piece)) buf_printf(&found, "%s|", buf_cstr(&lines.line));
        }
        if (lines_finish(&lines)) buf_printf(&found, "%s|", buf_cstr(&lines.line));
        assert_string_equal(buf_cstr(&found), expected);
        buf_free(&lines.line);
    }
}

static void every_kind_of_end_counts_once_however_the_bytes_arrive(void **state) {
    assert_cuts("a\n\nb\r\nc\r\r\nd\re", "a||b|c|d|e|");
    assert_cuts("a\r\n\r\nb\n", "a||b|");
}

static void only_a_line_over_the_limit_comes_in_pieces(void **state) { assert_cuts("abcd\nabcde\n", "abcd|abcd|e|"); }

static void no_line_spans_a_gap(void **state) {
    struct lines lines = { .bytes_max = 80 };
    struct slice before = slice_str("rea"), after = slice_str("dy\n");
    assert_false(lines_take(&lines, &before));
    lines_skip(&lines);
    assert_true(lines_take(&lines, &after));
    assert_string_equal(buf_cstr(&lines.line), "dy");
    buf_free(&lines.line);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_end_counts_once_however_the_bytes_arrive),
        cmocka_unit_test(only_a_line_over_the_limit_comes_in_pieces),
        cmocka_unit_test(no_line_spans_a_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
