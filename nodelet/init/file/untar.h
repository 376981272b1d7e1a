/* Untar: gives a tree writer the entries of a tar archive, plain or gzipped, that need not be trusted.
 * Leading slashes are dropped. Pipes and devices are left out, as are owners and extended attributes. */
#pragma once

#include "proto/tree/writer.h"

/* 1 with the archive's next bytes, which stay valid until the next call and may be none; 0 at its end; or -1. */
typedef int untar_source_fn(void *ctx, struct slice *ret_bytes, struct err *err);

/* Reads the source to its end. The writer must be TREE_INSIDE, and is not finished. */
int untar(untar_source_fn *source, void *ctx, struct tree_writer *writer, struct err *err);
