/* A sample is what one life of a workspace used in one second, or evenly over a run of whole seconds. */
#pragma once

#include "common/base/clock.h"

#define SECONDS_PER_HOUR 3600
#define SECONDS_PER_DAY 86400

/* What adds up over time. */
enum total { TOTAL_CPU_US, TOTAL_INGRESS_BYTES, TOTAL_EGRESS_BYTES, TOTAL_COUNT };

struct sample {
    uint64_t second;      /* The first, since 1970. */
    uint64_t seconds;     /* At least 1. A run stays within one hour. */
    uint64_t duration_us; /* In each second. */
    uint64_t totals[TOTAL_COUNT];
    uint64_t memory_bytes, disk_bytes;
    bool estimated;
};

typedef void sample_fn(void *ctx, const struct sample *sample);

/* The part of `total` that falls between two points of a whole. Adjoining parts add up exactly. */
static inline uint64_t share_of(uint64_t total, uint64_t from, uint64_t to, uint64_t whole) {
    unsigned __int128 wide = total;
    return (uint64_t)((wide * to + whole / 2) / whole - (wide * from + whole / 2) / whole);
}

/* One second of a run. */
static inline struct sample sample_second(const struct sample *run, uint64_t index) {
    struct sample one = *run;
    if (run->seconds == 1) return one;
    one.second += index;
    one.seconds = 1;
    for (int i = 0; i < TOTAL_COUNT; i++) one.totals[i] = share_of(run->totals[i], index, index + 1, run->seconds);
    return one;
}
