/* A workspace's spool: the one file in which its init keeps its commands' output. It has a subvolume of its own, so a
 * full disk and a full spool do not touch each other. Paths and threads are as in subvolume.h, which destroys it too.
 */
#pragma once

#include "common/base/err.h"

#include <stdint.h>

/* Makes whatever of it is missing. */
int spool_create(int dir_fd, const char *path, struct err *err);
/* Sets its quota to fit that much output, and returns the file, open for reading and writing. */
int spool_open(int dir_fd, const char *path, uint64_t output_bytes, struct err *err);
