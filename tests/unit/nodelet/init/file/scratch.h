/* A directory of the test's own, which is its working directory, and a shell to fill and inspect it with. */
#pragma once

#include "tests/unit/unit.h"

/* The state is the directory's path. */
int scratch_enter(void **state);
int scratch_leave(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

const char *sh(const char *script); /* Its stdout, until the next call. It must succeed. */
