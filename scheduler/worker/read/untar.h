/* Tar files into sets of files. Devices, pipes and sockets are left out. */
#pragma once

#include "scheduler/worker/read/files.h"

/* Plain, or compressed with gzip, zstd, xz or bzip2. Absolute names are taken from the root. */
int untar(const struct content *tar, struct filler *filler, struct err *err);
bool untar_recognises(const struct content *content);
/* Makes the changes that an exported snapshot holds beneath that directory, which is clean and relative, and is the
 * set's root. */
int untar_changes(const struct content *archive, const char *directory, struct filler *filler, struct err *err);
