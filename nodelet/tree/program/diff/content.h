/* Regular files' bytes. Failures return -1 with errno set. The files must not change meanwhile. */
#pragma once

#include "common/base/buf.h"

#include <sys/types.h>

/* Whether two files of that size hold the same. Holes are not read; nor, if the files are on one file system, are files
 * that lie in the very same blocks, as a snapshot's and its disk's do until one is written. */
int content_equal(int a_fd, int b_fd, off_t size, bool one_file_system);
/* Appends the first `size` bytes. */
int content_read(int fd, size_t size, struct buf *out);
