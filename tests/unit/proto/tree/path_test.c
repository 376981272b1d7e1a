#include "proto/tree/path.h"

#include "common/base/buf.h"
#include "proto/tree/reader.h"
#include "tests/unit/unit.h"

#include <errno.h>

static void assert_owned_equal(char *found, const char *expected) {
    assert_non_null(found);
    assert_string_equal(found, expected);
    free(found);
}

static void root_is_named_as_cp_would_name_it(void **state) {
    const char *cases[][2] = { { "a", "a" }, { "/x/a//", "a" }, { "a/.", "." },    { "a/..", "." },
                               { "/", "." }, { "..", "." },     { "a/...", "..." } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_owned_equal(tree_root_name(cases[i][0]), cases[i][1]);
}

static void beneath_means_whole_components(void **state) {
    assert_string_equal(tree_path_beneath("out", "out"), "");
    assert_string_equal(tree_path_beneath("out", "out/a/b"), "a/b");
    assert_string_equal(tree_path_beneath("/out/", "/out/a"), "a");
    assert_null(tree_path_beneath("out", "output"));
    assert_null(tree_path_beneath("out", "a/out"));
}

static void cleaning_refuses_escapes_only_when_confined(void **state) {
    struct err err;
    assert_owned_equal(tree_path_clean("./a//..b/./c../", true, &err), "a/..b/c..");
    assert_owned_equal(tree_path_clean("//a/../b", false, &err), "/a/../b");
    const char *escapes[] = { "/a", "..", "a/..", "a/../b", ".//../a" };
    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        assert_null(tree_path_clean(escapes[i], true, &err));
        assert_err(&err, ERR_INVALID_ARGUMENT, escapes[i]);
    }
}

static void depth_is_bounded(void **state) {
    struct err err;
    scoped(buf_free) struct buf path = { 0 };
    buf_printf(&path, "d");
    for (int i = 1; i < TREE_DEPTH_MAX; i++) buf_printf(&path, "/d");
    assert_owned_equal(tree_path_clean(buf_cstr(&path), true, &err), buf_cstr(&path));
    buf_printf(&path, "/d");
    assert_null(tree_path_clean(buf_cstr(&path), true, &err));
    assert_err(&err, ERR_TOO_BIG, "256 levels");
}

static void long_path_leaves_room_for_the_cause(void **state) {
    struct err err;
    scoped(drop_mem) char *path = mem_printf("%02000d/name", 0);
    assert_int_equal(tree_path_fail(&err, EDQUOT, "write", path), -1);
    assert_err(&err, ERR_DISK_FULL, "0/name: Disk quota exceeded; remove some files");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(root_is_named_as_cp_would_name_it),           cmocka_unit_test(beneath_means_whole_components),
        cmocka_unit_test(cleaning_refuses_escapes_only_when_confined), cmocka_unit_test(depth_is_bounded),
        cmocka_unit_test(long_path_leaves_room_for_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
