/* Unified diffs with git's headers, which `patch -p1` and `git apply` both take. Only those headers can say that an
 * empty file came or went. No I/O after patch_prepare. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"
#include "common/base/mem.h"

#include <sys/types.h>

/* For each side. Comparing takes memory for every line. */
#define PATCH_FILE_BYTES_MAX (8 * MIB)
#define PATCH_FILE_LINES_MAX 500000
#define PATCH_BYTES_MAX (2 * MIB)

struct patch_side {
    mode_t mode;          /* Of a regular file, or on the old side a symbolic link; 0 where there is none. */
    struct slice content; /* A link's is its target. */
    bool partial;         /* Only the start of a file that is over the limit. */
};

enum patch_outcome { PATCH_MADE, PATCH_BINARY, PATCH_TOO_BIG };

/* Once, before the others. It may read the system's files. */
int patch_prepare(struct err *err);
/* Returns an outcome or -1. `out` is empty, and stays so unless the patch is made. `path` is absolute. */
int patch_make(const char *path, struct patch_side before, struct patch_side after, struct buf *out, struct err *err);
