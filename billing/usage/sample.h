/* A sample is what one life of a workspace used in one second, or evenly over a run of whole seconds. */
#pragma once

#include "common/base/clock.h"

#include <sys/param.h>

#define SECONDS_PER_HOUR 3600
#define SECONDS_PER_DAY 86400

/* What adds up over time. */
enum total { TOTAL_CPU_US, TOTAL_INGRESS_BYTES, TOTAL_EGRESS_BYTES, TOTAL_CREATES, TOTAL_COUNT };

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

/* The seconds of a run that are from `start` and before `end`. If there are none, its `seconds` is 0. */
static inline struct sample sample_cut(const struct sample *run, uint64_t start, uint64_t end) {
    uint64_t from = MAX(start, run->second), to = MIN(end, run->second + run->seconds);
    if (from >= to) return (struct sample){ 0 };
    struct sample piece = *run;
    if (to - from == run->seconds) return piece;
    piece.second = from;
    piece.seconds = to - from;
    for (int i = 0; i < TOTAL_COUNT; i++)
        piece.totals[i] = share_of(run->totals[i], from - run->second, to - run->second, run->seconds);
    return piece;
}
