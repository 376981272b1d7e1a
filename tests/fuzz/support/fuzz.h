/* What every target shares. Inputs start with lines of text that choose what to do, rather than with numbers, so that
 * a kept input still means the same when a table grows. Clocks stand still and random bytes repeat, so that an input
 * always takes the same path. */
#pragma once

#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/loop.h"

#define FUZZ_NOW_US INT64_C(1772366400000000)

/* Each target defines this. */
void fuzz(struct slice input);

#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
void fuzz_fail(const char *file, int line, const char *condition) __attribute__((noreturn));
/* Valid UTF-8 with no control character. */
bool is_printable(const char *text);
/* It has a reason, and a sentence that is safe to show. */
void require_sentence(const struct err *err);
/* Whether a call that returned rc succeeded. If not, requires a sentence. */
bool succeeded(int rc, const struct err *err);

/* Up to the next newline, or the end. The caller frees it. */
char *take_line(struct slice *input);
/* The next bytes of a stream that comes in small, uneven pieces; or, with `whole`, all. */
struct slice take_piece(struct slice *input, bool whole);

struct loop *fuzz_loop(void); /* The same one each time. */
/* Turns it, without waiting, often enough for bytes to be read, handled and answered. */
void fuzz_settle(void);
