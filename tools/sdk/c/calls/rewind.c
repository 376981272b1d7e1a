#include "tools/sdk/c/calls/rewind.h"

#include <assert.h>
#include <sys/param.h>

void rewind_append(struct rewind *rewind, struct slice bytes) {
    for (struct slice part = { 0 }; bytes.len > 0; rewind->end += part.len) {
        rewind->ring = rewind->ring ?: mem_alloc(1, REWIND_BYTES);
        size_t at = rewind->end % REWIND_BYTES;
        slice_take(&bytes, MIN(bytes.len, REWIND_BYTES - at), &part);
        memcpy(rewind->ring + at, part.ptr, part.len);
    }
}

uint64_t rewind_start(const struct rewind *rewind) { return rewind->end - MIN(rewind->end, REWIND_BYTES); }

struct slice rewind_at(const struct rewind *rewind, uint64_t offset, size_t bytes_max) {
    assert(offset >= rewind_start(rewind) && offset <= rewind->end);
    size_t at = offset % REWIND_BYTES, len = MIN(rewind->end - offset, REWIND_BYTES - at);
    return slice_of(len ? rewind->ring + at : NULL, MIN(len, bytes_max));
}

void rewind_free(struct rewind *rewind) { free(take_ptr(&rewind->ring)); }
