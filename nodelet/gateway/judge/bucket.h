/* A limit of bytes a second, of which a tenth of a second's worth may pass at once. A zeroed one has no limit. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

struct bucket {
    uint64_t bytes_per_second;
    double bytes; /* Below 0 after more was spent than there was. */
    uint64_t filled_us;
};

/* How many may pass now, up to `wanted`. It gives 0 rather than crumbs. */
static inline size_t bucket_offer(struct bucket *bucket, size_t wanted, uint64_t now_us) {
    double rate = (double)bucket->bytes_per_second;
    if (!bucket->bytes_per_second) return wanted;
    bucket->bytes = MIN(bucket->bytes + rate * (double)(now_us - bucket->filled_us) / 1e6, rate / 10);
    bucket->filled_us = now_us;
    return bucket->bytes < rate / 200 ? 0 : (size_t)MIN(bucket->bytes, (double)wanted);
}

static inline void bucket_spend(struct bucket *bucket, size_t bytes) {
    if (bucket->bytes_per_second) bucket->bytes -= (double)bytes;
}
