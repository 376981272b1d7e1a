/* A rollup is the exact sum of a chunk. A span has no chunk: its rollup says all, as it holds one size throughout. */
#pragma once

#include "billing/usage/chunk.h"

typedef unsigned __int128 wide;

/* What some samples add up to. Zeroed, it is empty. */
struct usage {
    uint64_t duration_us, totals[TOTAL_COUNT];
    wide memory_byte_us, disk_byte_us;
    bool estimated; /* Any of it. */
};
void usage_add(struct usage *usage, const struct sample *sample);

/* Zeroed, it is empty. */
struct rollup {
    uint64_t first, end; /* Seconds within its hour. */
    uint64_t first_us;   /* The duration of the first. */
    uint64_t chunk_bytes;
    struct usage usage;
};

void rollup_add(struct rollup *rollup, const struct sample *sample);
/* Whether a span's rollup, with that sample added, would still say all. */
bool rollup_extends(const struct rollup *rollup, const struct sample *sample);
/* Appends the chunk that a span's rollup stands for. */
void rollup_unroll(const struct rollup *rollup, uint64_t hour, struct buf *out);

void rollup_pack(const struct rollup *rollup, struct buf *out);
bool rollup_unpack(struct slice *in, struct rollup *ret_rollup);
