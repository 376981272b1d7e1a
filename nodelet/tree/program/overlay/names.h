/* The names in some directories, each once and in the order of their bytes, in bounded memory: directories with more
 * than a batch of them are read again for each batch. They must not change meanwhile.
 * Start with { .fds = ..., .fd_count = ... }, which it borrows. */
#pragma once

#include "common/base/mem.h"

#include <stdbool.h>

#define NAMES_BATCH_MAX 131072

struct names {
    const int *fds;
    size_t fd_count;
    size_t batch_max; /* 0 for NAMES_BATCH_MAX. */

    char **batch;
    size_t count, capacity, next;
    bool complete; /* No name comes after this batch. */
};

/* 1 with a name that lasts until the next call, 0 after the last, or -1 with errno set. */
int names_next(struct names *names, const char **ret_name);
void names_free(struct names *names); /* Fits scoped(). */
