#include "common/base/mem.h"
#include "nodelet/init/file/globs.h"
#include "tests/unit/unit.h"

static bool fits(const char *pattern, const char *path, bool directory, bool ignore_case) {
    scoped(globs_free) struct globs globs = globs_parse((char *[]){ "other", (char *)pattern }, 2, ignore_case);
    return globs_match(&globs, path, directory);
}

static void slash_decides_between_a_name_and_a_path(void **state) {
    const struct {
        const char *pattern, *path;
        bool fits;
    } cases[] = {
        { "*.py", "a/b/c.py", true },
        { "*.py", "a.py/c", false },
        { "*", "a/.hidden", true },
        { "a/*.py", "a/c.py", true },
        { "a/*.py", "a/b/c.py", false },
        { "a/*.py", "x/a/c.py", false },
        { "./c.py", "c.py", true },
        { "/c.py", "a/c.py", false },
        { "a/**/*.py", "a/c.py", true },
        { "a/**/*.py", "a/b/b/c.py", true },
        { "**/b/c", "b/b/x/b/c", true },
        { "**/b/c", "b/c/d", false },
        { "a/**", "a/b/c", true },
        { "a/**", "ab/c", false },
        { "", "a", false },
        { "caf\xee\xbf\xa9", "caf\xe9", true },
        { "[a-c]?", "x/bz", true },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (fits(cases[i].pattern, cases[i].path, false, false) != cases[i].fits)
            fail_msg("%s and %s", cases[i].pattern, cases[i].path);
}

static void final_slash_asks_for_a_directory_at_any_depth(void **state) {
    assert_true(fits("build/", "a/build", true, false));
    assert_false(fits("build/", "a/build", false, false));
}

static void case_counts_unless_told(void **state) {
    assert_false(fits("readme*", "README.md", false, false));
    assert_true(fits("readme*", "README.md", false, true));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slash_decides_between_a_name_and_a_path),
        cmocka_unit_test(final_slash_asks_for_a_directory_at_any_depth),
        cmocka_unit_test(case_counts_unless_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
