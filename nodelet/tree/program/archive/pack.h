/* Writes a disk as an archive, in the order of names' bytes, so that the same files give the same archive.
 * In a locale other than UTF-8, libarchive marks every name beyond ASCII as raw bytes, at which GNU tar 1.34 warns. */
#pragma once

#include "nodelet/tree/job.h"
#include "nodelet/tree/program/flow.h"

/* For the names of files whose other hard links are still to come. */
#define PACK_LINK_BYTES_MAX (256 * MIB)

/* The disk must not change meanwhile. After a failure what has been written is not a whole zstd stream. */
int pack_disk(int disk_fd, const struct tree_image *image, struct sink sink, struct err *err);
