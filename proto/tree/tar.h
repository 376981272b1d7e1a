/* Writes tar files in GNU's format, with no owners. An artifact's digest is of these very bytes, so they must not
 * change with a library's version. Pure. */
#pragma once

#include "common/base/buf.h"
#include "proto/tree/entry.h"

#define TAR_TIME_S 315532800 /* For files whose time must not count: 1980, the earliest that a zip file can hold. */

struct tar_header {
    const char *path, *link_target; /* The kernel's bytes. */
    Bothy__V1__FileType type;
    uint32_t mode;
    int64_t time_s;
    uint64_t size_bytes; /* Of a regular file. */
};

/* Each entry is its header, its content, and then the padding for that size. */
void tar_append_header(struct buf *out, const struct tar_header *header);
void tar_append_padding(struct buf *out, uint64_t size_bytes);
void tar_append_end(struct buf *out);
