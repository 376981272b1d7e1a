/* The spool: streams of output that share one bounded file, which lies outside the container's root. The file is cut
 * into blocks; when there are no more, the oldest is taken from whichever stream has it. So a flood overwrites the same
 * pages again and again, and never waits for the file system to give space back.
 *
 * The front of the file is left for an index (slots.h), which is written later than the blocks and may be older than
 * they are. Each block therefore has a checksum, and one that an earlier init wrote is believed only if that fits.
 * Borrows: the descriptor, and each stream until spool_forget. Start with { .fd = ... }. */
#pragma once

#include "common/base/buf.h"
#include "common/base/mem.h"

#define SPOOL_BLOCK_BYTES (16 * KIB)
#define SPOOL_FRONT_BYTES (12 * MIB)
#define SPOOL_BLOCKS_MAX (2 * GIB / SPOOL_BLOCK_BYTES) /* More than any limit on output asks for. */

/* A zeroed one is empty and ready. */
struct spool_stream {
    uint64_t begin, end;  /* The offsets between which its bytes are kept. */
    uint64_t limit_bytes; /* Beyond the blocks that hold this much, it gives up its own oldest. 0: no limit. */
    uint32_t tag;         /* For the owner's use. */
    /* Private. */
    bool pinned;
    struct buf blocks; /* Their numbers, oldest first. */
};

struct spool {
    int fd;
    size_t blocks_max;
    /* Private. */
    struct buf blocks;       /* A struct spool_block for each that was ever made. */
    struct buf spare;        /* The numbers of those that are not in use. */
    uint32_t oldest, newest; /* Of those in use. */
    size_t used_count, pinned_count;
};

/* Nothing is kept before the first call. A lower limit drops the oldest, and gives its space back. */
void spool_set_limit(struct spool *spool, uint64_t bytes);
/* Pinned streams lose their blocks last, as long as they have no more than half of all. */
void spool_pin(struct spool *spool, struct spool_stream *stream, bool pinned);
/* What cannot be written counts as dropped, along with all that came before it in that stream. */
void spool_append(struct spool *spool, struct spool_stream *stream, struct slice bytes);
/* Appends to `out` the bytes between two offsets, which must be kept. If some cannot be read or have been damaged, it
 * appends nothing, drops them with all that came before, and returns false. */
bool spool_read(struct spool *spool, struct spool_stream *stream, uint64_t from, uint64_t to, struct buf *out);
void spool_forget(struct spool *spool, struct spool_stream *stream); /* Drops all that it keeps. */
void spool_free(struct spool *spool);                                /* After every stream is forgotten. */

/* ---- For the index ---- */

struct spool_entry {
    struct spool_stream *stream;
    uint32_t number, checksum;
};
/* Appends an entry for each block in use, oldest first. */
void spool_list(const struct spool *spool, struct buf *entries);
/* Takes up such a list in an empty spool, with the streams' offsets set. A stream that it does not fit keeps nothing;
 * `streams` names them all. */
void spool_restore(struct spool *spool, const struct spool_entry *entries, size_t count,
                   struct spool_stream *const *streams, size_t stream_count);
