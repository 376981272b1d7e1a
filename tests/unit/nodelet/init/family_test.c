#include "nodelet/init/family.h"

#include "common/base/buf.h"
#include "common/base/mem.h"
#include "tests/unit/unit.h"

static void process_name_cannot_forge_the_fields(void **state) {
    struct family_process process;
    assert_true(family_parse("7 (x) Z 1 1 1) S 5 6 4 0 -1 0 0 0 0 16 1 2 4 8 20 0 1 0 9", &process));
    assert_int_equal(process.pid, 7);
    assert_int_equal(process.parent, 5);
    assert_int_equal(process.group, 6);
    assert_int_equal(process.session, 4);
    assert_int_equal(process.cpu_ticks, 15);
    assert_true(process.alive);
    assert_false(family_parse("7 (x) S 5", &process));
}

static void zombie_with_other_threads_is_alive(void **state) {
    struct family_process process;
    assert_true(family_parse("7 (x) Z 5 6 4 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 9", &process));
    assert_false(process.alive);
    assert_true(family_parse("7 (x) Z 5 6 4 0 -1 0 0 0 0 0 0 0 0 0 20 0 2 0 9", &process));
    assert_true(process.alive);
}

static void assert_members(struct family family, const char *expected) {
    struct family_process table[] = {
        { .pid = 1 },
        { .pid = 3, .parent = 30, .session = 3 }, /* Started after pids wrapped around. */
        { .pid = 9, .parent = 1, .session = 9 },
        { .pid = 10, .parent = 1 },
        { .pid = 11, .parent = 10, .session = 11 },
        { .pid = 20, .parent = 1, .session = 11 },
        { .pid = 30, .parent = 10, .session = 30 },
    };
    family_mark(family, table, COUNT_OF(table));
    scoped(buf_free) struct buf found = { 0 };
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (table[i].member) buf_printf(&found, " %d", table[i].pid);
    assert_string_equal(buf_cstr(&found), expected);
}

static void family_is_the_keepers_descendants_and_the_session(void **state) {
    assert_members((struct family){ .keeper = 10, .leader = 11 }, " 3 11 20 30");
    assert_members((struct family){ .leader = 11 }, " 11 20");
    assert_members((struct family){ .everyone = true }, " 3 9 10 11 20 30");
    assert_members((struct family){ 0 }, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(process_name_cannot_forge_the_fields),
        cmocka_unit_test(zombie_with_other_threads_is_alive),
        cmocka_unit_test(family_is_the_keepers_descendants_and_the_session),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
