#include "common/base/fs.h"
#include "nodelet/init/file/grep.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>

enum { LITERAL = 1, ANY_CASE = 2 };

static int note(void *ctx, const struct grep_line *line, struct err *err) {
    struct slice start = slice_of(line->shown.ptr, line->shown.len < 8 ? line->shown.len : 8);
    buf_printf(ctx, "%ju@%ju+%zu:%.*s ", (uintmax_t)line->number, (uintmax_t)line->offset_bytes, line->shown.len,
               SLICE_ARG(start));
    return 0;
}

static int go_on(void *ctx, struct err *err) { return 0; }

/* Each match as NUMBER@OFFSET+LENGTH:START. */
static void assert_found(struct slice content, const char *pattern, int flags, const char *expected) {
    struct err err;
    scoped(drop_fd) int fd = memfd_create("content", MFD_CLOEXEC);
    assert_int_equal(fs_write_all(fd, content), 0);
    scoped(drop_grep) struct grep *grep = grep_new(pattern, flags & LITERAL, flags & ANY_CASE, &err);
    assert_non_null(grep);
    scoped(buf_free) struct buf found = { 0 };
    assert_ok(grep_file(grep, fd, content.len, "f", &(struct grep_calls){ note, go_on, &found }, &err), &err);
    assert_string_equal(buf_cstr(&found), expected);
}

static void lines_have_numbers_and_offsets_and_no_end(void **state) {
    struct slice text = slice_str("ab\r\n\nb\xff"
                                  "c\nA.b");
    assert_found(text, "b$", 0, "1@0+2:ab 4@9+3:A.b ");
    assert_found(text, "^$", 0, "2@4+0: ");
    assert_found(text, "b.c", 0,
                 "3@5+3:b\xff"
                 "c ");
    assert_found(text, "b[[:space:]]+b", 0, "");
    assert_found(text, ".b", LITERAL, "4@9+3:A.b ");
    assert_found(text, "a.B", LITERAL | ANY_CASE, "4@9+3:A.b ");
    assert_found(slice_str("[(a|b)]{1}^$\\*+?"), "[(A|B)]{1}^$\\*+?", LITERAL | ANY_CASE, "1@0+16:[(a|b)]{ ");
    assert_found(slice_str(""), "^", 0, "");
}

static char *filled(size_t len) { return memset(mem_alloc(len + 1, 1), 'x', len); }

static void put(char *place, const char *words) {
    while (*words) *place++ = *words++;
}

static void nul_anywhere_makes_a_file_binary(void **state) {
    size_t len = 3 * GREP_WINDOW_BYTES;
    scoped(drop_mem) char *text = filled(len);
    put(text, "hit\n");
    assert_found(slice_of(text, len), "hit", 0, "1@0+3:hit ");
    assert_found(slice_of(text, len + 1), "hit", 0, "");
    assert_found(slice_of("hit\n\0", 5), "hit", 0, "");
}

static void match_is_found_wherever_a_window_ends(void **state) {
    size_t len = 2 * GREP_WINDOW_BYTES;
    for (size_t at = GREP_WINDOW_BYTES - 6; at <= GREP_WINDOW_BYTES + 1; at++) {
        scoped(drop_mem) char *text = filled(len);
        put(text + at, "hit");
        assert_found(slice_of(text, len), "h.t", 0, "1@0+1024:xxxxxxxx ");
        put(text + at - 1, "\nhit\r\n");
        scoped(drop_mem) char *expected = mem_printf("2@%zu+3:hit ", at);
        assert_found(slice_of(text, len), "^hit$", 0, expected);
    }
}

static void long_line_has_one_start_one_end_and_one_match(void **state) {
    size_t len = 3 * GREP_WINDOW_BYTES;
    scoped(drop_mem) char *text = filled(len);
    text[0] = text[len - 1] = 'e';
    assert_found(slice_of(text, len), "^x|x$", 0, "");
    assert_found(slice_of(text, len), "xe$", 0, "1@0+1024:exxxxxxx ");
    assert_found(slice_of(text, len), "x", 0, "1@0+1024:exxxxxxx ");
}

static void bad_pattern_is_explained(void **state) {
    struct err err;
    assert_null(grep_new("f(", false, false, &err));
    assert_err(&err, ERR_INVALID_ARGUMENT, "Unmatched (");
    scoped(drop_mem) char *longer = filled(GREP_PATTERN_BYTES_MAX + 1);
    assert_null(grep_new(longer, true, false, &err));
    assert_err(&err, ERR_INVALID_ARGUMENT, "over 4096 bytes");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_have_numbers_and_offsets_and_no_end),
        cmocka_unit_test(nul_anywhere_makes_a_file_binary),
        cmocka_unit_test(match_is_found_wherever_a_window_ends),
        cmocka_unit_test(long_line_has_one_start_one_end_and_one_match),
        cmocka_unit_test(bad_pattern_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
