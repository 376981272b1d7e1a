/* Twins: finds the files of a tree that are hard links to one met earlier, in bounded memory.
 * A zeroed struct is empty and ready. */
#pragma once

#include "common/base/map.h"
#include "common/base/mem.h"

#include <sys/stat.h>

/* For the names of files whose other names have yet to come. Past it such files count as separate ones. */
#define TWINS_BYTES_MAX (4 * MIB)

struct twins {
    struct map waiting;
    size_t bytes;
};

/* The path that this file was first met under, which the caller frees; or NULL, and then `path` is that. */
char *twins_meet(struct twins *twins, const struct stat *status, const char *path);
void twins_free(struct twins *twins); /* Fits scoped(). */
