#include "common/base/mem.h"
#include "proto/tree/pattern.h"
#include "tests/unit/unit.h"

static bool covers(const char *file, const char *path, bool (*judge)(const struct patterns *, const char *)) {
    scoped(patterns_free) struct patterns patterns = { 0 };
    struct err err;
    assert_ok(patterns_read(&patterns, "list", slice_str(file), &err), &err);
    return judge(&patterns, path);
}

static void a_pattern_starts_at_the_root_and_covers_what_is_beneath(void **state) {
    static const char *const cases[][3] = {
        /* The file, a path that it covers, and one that it does not. */
        { "*.md", "a.md", "d/a.md" },
        { "/d/", "d/e/f", "dd" },
        { "**/*.o", "a.o", "a.oo" },
        { "**.o", "d/e/a.o", "o" },
        { "a/**/z", "a/b/c/z/f", "b/z" },
        { "t[0-9]?", "t1x", "t1" },
        { "*\n!keep\n", "other", "keep/f" },
        { "\xEF\xBB\xBF# a\r\n b \r\n", "b", "# a" },
        { "!a\na", "a", "b" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (!covers(cases[i][0], cases[i][1], patterns_cover) || covers(cases[i][0], cases[i][2], patterns_cover))
            fail_msg("%s", cases[i][0]);
}

static void a_directory_is_entered_if_something_in_it_may_be_taken_back(void **state) {
    assert_true(covers("d\n!e/keep", "d", patterns_cover_all_of));
    assert_false(covers("d\n!d/keep", "d", patterns_cover_all_of));
    assert_false(covers("d\n!**/keep", "d", patterns_cover_all_of));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pattern_starts_at_the_root_and_covers_what_is_beneath),
        cmocka_unit_test(a_directory_is_entered_if_something_in_it_may_be_taken_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
