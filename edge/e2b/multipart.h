/* Reads multipart/form-data as it comes, in bounded memory. Pure. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

#define MULTIPART_HEAD_BYTES_MAX (16 * KIB)

/* Starts zeroed. */
struct multipart {
    struct buf delimiter, pending, name;
    size_t given_bytes;
    enum { MULTIPART_PREAMBLE, MULTIPART_HEAD, MULTIPART_BODY, MULTIPART_CLOSED } state;
};

enum multipart_event {
    PART_FAILED = -1,
    PART_AWAITED, /* Feed it more. */
    PART_BEGINS,  /* With its file's name, which a NUL follows. It is empty if the part is no file. */
    PART_GOES_ON, /* With bytes. */
    PART_ENDS,
    PARTS_ARE_OVER,
};

int multipart_start(struct multipart *parts, const char *content_type, struct err *err);
void multipart_feed(struct multipart *parts, struct slice bytes);
/* *ret_bytes lasts until the next call. */
enum multipart_event multipart_next(struct multipart *parts, struct slice *ret_bytes, struct err *err);
void multipart_free(struct multipart *parts);
