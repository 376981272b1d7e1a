/* The last bytes of a stream, by offset, so that they can be sent again. Pure. */
#pragma once

#include "common/base/buf.h"
#include "common/base/mem.h"

/* Nothing acknowledges stdin, so this must be more than all the buffers between here and the command. */
#define REWIND_BYTES (8 * MIB)

/* A zeroed one is empty and ready. */
struct rewind {
    uint8_t *ring;
    uint64_t end; /* The offset of the next byte. */
};

void rewind_append(struct rewind *rewind, struct slice bytes);
uint64_t rewind_start(const struct rewind *rewind); /* The offset of the first byte that is kept. */
/* Up to bytes_max from an offset that is kept, until the next append. Empty only at the end. */
struct slice rewind_at(const struct rewind *rewind, uint64_t offset, size_t bytes_max);
void rewind_free(struct rewind *rewind);
