/* Reads an archive onto an empty disk. It succeeds only if the whole stream was sound; after a failure the caller
 * throws the disk away. It needs the C locale: in a UTF-8 one libarchive rewrites names to their composed form. */
#pragma once

#include "nodelet/tree/job.h"
#include "nodelet/tree/program/flow.h"
#include "nodelet/tree/program/overlay/stack.h"

/* The tar stream, as a multiple of the disk's limit. An empty file or a link takes far more room in it than on disk. */
#define UNPACK_EXPANSION_MAX 16
/* One entry's headers: its names, attributes and map of holes. */
#define UNPACK_HEADER_BYTES_MAX (4 * MIB)

struct unpack_options {
    int disk_fd;
    const struct stack *image;
    const struct tree_image *required_image; /* NULL for any. */
    uint64_t disk_bytes;
    /* Unless this is NULL the source is a listing (see pack.h), and this fills a file from what stands for it. */
    int (*fill)(void *ctx, int fd, struct slice description, const char *path, struct err *err);
    void *ctx;
    bool bare;
    bool is_oci; /* The source is a layer: see oci.h. */
};

int unpack_disk(const struct unpack_options *options, struct source source, struct err *err);
