/* Where a sandbox's inputs go, and which of them are roots: those not beneath an earlier input directory, so that
 * making the roots read-only covers them all. Pure. */
#pragma once

#include "common/base/map.h"
#include "nodelet/calls/messages.h"

/* Each root is a mount. */
#define INPUT_ROOTS_MAX 1024

/* A zeroed one is empty and ready. */
struct inputs {
    struct map roots; /* The keys are their absolute paths. */
    bool inside_file;
    bool are_writable; /* Then there are no roots. */
};

/* The absolute path for the next File, which the caller frees; "" for a later part of a file. `cwd` is absolute. */
char *inputs_place(struct inputs *inputs, const char *cwd, const File *file, struct err *err);
/* The same for the input that a hard link names. */
char *inputs_resolve(const char *cwd, const char *path, struct err *err);
void inputs_free(struct inputs *inputs);
