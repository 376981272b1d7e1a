/* A cmocka fixture: the test runs in an empty directory. */
#pragma once

int scratch_enter(void **state);
int scratch_leave(void **state);

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)
