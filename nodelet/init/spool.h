/* The spool: streams of output that share one bounded file, which lies outside the container's root. The file is cut
 * into blocks; when there are no more, the oldest is taken from whichever stream has it. So a flood overwrites the same
 * pages again and again, and never waits for the file system to give space back.
 * Borrows: the descriptor, and each stream until spool_forget. Start with { .fd = ... }, on an empty file. */
#pragma once

#include "common/base/buf.h"
#include "common/base/mem.h"

#define SPOOL_BLOCK_BYTES (16 * KIB)

/* A zeroed one is empty and ready. */
struct spool_stream {
    uint64_t begin, end; /* The offsets between which its bytes are kept. */
    struct buf blocks;   /* Private: their numbers, oldest first. */
};

struct spool {
    int fd;
    /* Private. */
    size_t blocks_max;
    uint32_t blocks_made;
    struct buf owners; /* The stream of each block in use, oldest first. */
    struct buf spare;  /* Numbers of blocks that were made and are not in use. */
};

/* Nothing is kept before the first call. A lower limit drops the oldest, and gives its space back. */
void spool_set_limit(struct spool *spool, uint64_t bytes);
/* What cannot be written counts as dropped, along with all that came before it in that stream. */
void spool_append(struct spool *spool, struct spool_stream *stream, struct slice bytes);
/* Appends to `out` the bytes between two offsets, which must be kept. Returns -1 with errno set. */
int spool_read(const struct spool *spool, const struct spool_stream *stream, uint64_t from, uint64_t to,
               struct buf *out);
void spool_forget(struct spool *spool, struct spool_stream *stream); /* Drops all that it keeps. */
