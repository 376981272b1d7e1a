/* cmocka, with the headers that it needs before it, and assertions about struct err. */
#pragma once

#include "common/base/err.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

/* cmocka leaves a failed test by longjmp, which the analyser cannot see. */
#ifdef __clang_analyzer__
#include <stdlib.h>
#undef assert_true
#undef assert_non_null
#define assert_true(condition) ((condition) ? (void)0 : abort())
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#endif

#define assert_ok(result, err) \
    do { \
        if ((result) < 0) print_error("%s: %s\n", #result, (err)->text), assert_true(0); \
    } while (0)

#define assert_contains(text, part) \
    do { \
        if (!strstr(text, part)) fail_msg("\"%s\" lacks \"%s\"", text, part); \
    } while (0)

#define assert_err(err, expected_reason, part) \
    do { \
        assert_string_equal(err_reason_name((err)->reason), err_reason_name(expected_reason)); \
        assert_contains((err)->text, part); \
    } while (0)
