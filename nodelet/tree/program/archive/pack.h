/* Writes a disk as an archive, in the order of names' bytes, so that the same files give the same archive.
 * In a locale other than UTF-8, libarchive marks every name beyond ASCII as raw bytes, at which GNU tar 1.34 warns. */
#pragma once

#include "nodelet/tree/job.h"
#include "nodelet/tree/program/flow.h"
#include <sys/stat.h>

/* For the names of files whose other hard links are still to come. */
#define PACK_LINK_BYTES_MAX (256 * MIB)

/* The disk must not change meanwhile. After a failure what has been written is not a whole zstd stream. */
int pack_disk(int disk_fd, const struct tree_image *image, struct sink sink, struct err *err);

/* A listing is an archive that is not compressed, and in which something else stands for each file's content. */
struct pack_listing {
    bool bare;
    /* Appends what stands for it. `path` is for errors. */
    int (*describe)(void *ctx, int fd, const struct stat *status, const char *path, struct buf *out, struct err *err);
    void *ctx;
};
int pack_listing(int disk_fd, const struct pack_listing *listing, struct sink sink, struct err *err);
