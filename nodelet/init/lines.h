/* Cuts a stream into lines, however it arrives. A line ends at a line feed or a carriage return, or at both. Pure. */
#pragma once

#include "common/base/buf.h"

/* Start with { .bytes_max = ... }. A longer line comes in pieces of that size. */
struct lines {
    size_t bytes_max;
    struct buf line; /* The caller frees it. */
    bool complete, after_return;
};

/* Takes from *bytes up to the end of a line. True if `line` now holds a whole one, which lasts until the next call. */
bool lines_take(struct lines *lines, struct slice *bytes);
bool lines_finish(struct lines *lines); /* The same, for one that the stream ended in. */
void lines_skip(struct lines *lines);   /* Bytes are missing here, so what came before is no part of the next line. */
