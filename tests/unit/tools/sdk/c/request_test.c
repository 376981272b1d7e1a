#include "tests/unit/unit.h"
#include "tools/sdk/c/calls/path.h"
#include "tools/sdk/c/calls/request.h"

static void the_last_value_of_a_variable_wins(void **state) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__ProcessServiceRunRequest request = BOTHY__V1__PROCESS_SERVICE_RUN_REQUEST__INIT;
    struct err err;
    assert_ok(request_set_pairs(&pool, &request, "env", (const char *[]){ "A=1", "B=", NULL },
                                (const char *[]){ "A=x=y", NULL }, &err),
              &err);
    assert_int_equal(request.n_env, 2);
    assert_string_equal(request.env[0]->value, "x=y");
    assert_string_equal(request.env[1]->key, "B");
    assert_string_equal(request.env[1]->value, "");
    assert_int_equal(request_set_pairs(&pool, &request, "env", (const char *[]){ "A", NULL }, NULL, &err), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "KEY=VALUE");
}

static void assert_made(char *made, const char *expected) {
    assert_string_equal(made, expected);
    free(made);
}

static void a_tidy_path_leads_to_the_same_place(void **state) {
    assert_made(path_tidy("./a//b/."), "a/b");
    assert_made(path_tidy("//a/../b/"), "/a/../b");
    assert_made(path_tidy("./"), ".");
    assert_made(path_tidy("/."), "/");
    assert_made(path_inside("out/", "/tmp/a.txt"), "out/a.txt");
    assert_made(path_inside(".", "src/"), "src");
    assert_made(path_inside("out", ".."), "out");
}

static void a_transfer_keeps_its_name_inside_what_is_spelt_as_a_directory(void **state) {
    assert_made(path_landing("/tmp/a", "b"), "b");
    assert_made(path_landing("/tmp/a", "b/"), "b/a");
    assert_made(path_landing("/tmp/a", "."), "a");
    assert_made(path_landing("/tmp/a/", NULL), "a");
    assert_made(path_landing("/tmp/a/", "b/"), "b");
    assert_made(path_landing(".", "/app/"), "/app");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_value_of_a_variable_wins),
        cmocka_unit_test(a_tidy_path_leads_to_the_same_place),
        cmocka_unit_test(a_transfer_keeps_its_name_inside_what_is_spelt_as_a_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
