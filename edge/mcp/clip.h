/* Output, sized for a model: its start and its end, in constant memory. Pure. */
#pragma once

#include "common/base/buf.h"

#define CLIP_HEAD_BYTES 4000
#define CLIP_TAIL_BYTES 8000

/* Starts zeroed. */
struct clip {
    struct buf head, tail;
    uint64_t start, end; /* Offsets in the stream, of the first byte that was given and after the last. */
};

void clip_add(struct clip *clip, uint64_t offset, struct slice bytes);
/* If the middle is left out, `how` is there, as "HOW offset_bytes=N". NULL: it is kept nowhere. */
void clip_write(const struct clip *clip, const char *how, struct buf *out);
void clip_free(struct clip *clip);

/* Appends the bytes as UTF-8, with U+FFFD for a NUL or what is not that, and without a terminal's colours. */
void clip_mend(struct slice bytes, struct buf *out);
