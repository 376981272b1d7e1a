/* Grep: the lines of a file that match a pattern, in constant memory. Patterns and lines are bytes, so only ASCII
 * letters have a case. A line ends in LF or CRLF.
 * Owns: the compiled pattern and one buffer. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"
#include "common/base/mem.h"

#define GREP_PATTERN_BYTES_MAX (4 * KIB)
#define GREP_SHOWN_BYTES_MAX (1 * KIB)
/* A longer line is searched in windows of this size. A match is sure to be found only if it fits in their overlap. */
#define GREP_WINDOW_BYTES (1 * MIB)
#define GREP_OVERLAP_BYTES (64 * KIB)

struct grep_line {
    uint64_t number, offset_bytes;
    struct slice shown;
};

/* Both return 0 to go on, 1 to stop, or -1; and so does grep_file. */
struct grep_calls {
    int (*found)(void *ctx, const struct grep_line *line, struct err *err);
    int (*tick)(void *ctx, struct err *err); /* Before each read. */
    void *ctx;
};

struct grep;

/* `pattern` is not empty. */
struct grep *grep_new(const char *pattern, bool literal, bool ignore_case, struct err *err);
/* Reads no further than size_bytes. A file that holds a NUL has no lines. `path` is for errors. */
int grep_file(struct grep *grep, int fd, uint64_t size_bytes, const char *path, const struct grep_calls *calls,
              struct err *err);
void drop_grep(struct grep **grep); /* For scoped(). Accepts NULL. */
