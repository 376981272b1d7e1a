#include "nodelet/calls/inputs.h"
#include "tests/unit/unit.h"

#define DIRECTORY BOTHY__V1__FILE_TYPE__FILE_TYPE_DIRECTORY
#define SYMLINK BOTHY__V1__FILE_TYPE__FILE_TYPE_SYMLINK

static void assert_placed(struct inputs *inputs, File file, const char *expected) {
    struct err err;
    scoped(drop_mem) char *path = inputs_place(inputs, "/work/", &file, &err);
    assert_non_null(path);
    assert_string_equal(path, expected);
}

static void roots_are_the_inputs_not_beneath_an_earlier_directory(void **state) {
    scoped(inputs_free) struct inputs inputs = { 0 };
    assert_placed(&inputs, (File){ .path = "./data/", .type = DIRECTORY }, "/work/data");
    assert_placed(&inputs, (File){ .path = "data//deep/a", .more = true }, "/work/data/deep/a");
    assert_placed(&inputs, (File){ .path = "ignored" }, "");
    assert_placed(&inputs, (File){ .path = "database" }, "/work/database");
    assert_placed(&inputs, (File){ .path = "data/link", .type = SYMLINK }, "/work/data/link");
    assert_placed(&inputs, (File){ .path = "/in/b" }, "/in/b");
    scoped(buf_free) struct buf roots = { 0 };
    MAP_FOREACH(root, &inputs.roots) buf_printf(&roots, "%s ", root->key);
    assert_string_equal(buf_cstr(&roots), "/in/b /work/data /work/database ");
}

static void path_that_cannot_be_made_read_only_is_refused(void **state) {
    scoped(inputs_free) struct inputs inputs = { 0 };
    scoped(drop_mem) char *too_long = mem_printf("%04090d", 0);
    char *bad[] = { "", "/", "//.", "..", "a/../b", too_long };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_null(inputs_place(&inputs, "/work/", &(File){ .path = bad[i] }, &err));
        assert_int_equal(err.reason, ERR_INVALID_ARGUMENT);
    }
    assert_null(inputs_place(&inputs, "/work/", &(File){ .path = "link", .type = SYMLINK }, &err));
    assert_err(&err, ERR_INVALID_ARGUMENT, "is a link");
}

static void roots_are_bounded(void **state) {
    scoped(inputs_free) struct inputs inputs = { 0 };
    for (int i = 0; i < INPUT_ROOTS_MAX; i++) {
        scoped(drop_mem) char *path = mem_printf("/%d", i);
        assert_placed(&inputs, (File){ .path = path, .type = DIRECTORY }, path);
    }
    assert_placed(&inputs, (File){ .path = "/7/more" }, "/7/more");
    struct err err;
    assert_null(inputs_place(&inputs, "/", &(File){ .path = "more" }, &err));
    assert_err(&err, ERR_TOO_BIG, "directory");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(roots_are_the_inputs_not_beneath_an_earlier_directory),
        cmocka_unit_test(path_that_cannot_be_made_read_only_is_refused),
        cmocka_unit_test(roots_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
