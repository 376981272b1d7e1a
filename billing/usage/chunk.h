/* A chunk is the packed samples of one life in one hour, made by appending. Each sample is a byte of flags, its CPU
 * time, then only what differs from one whole second like the one before. Numbers are varints. An idle second takes 2
 * bytes. What holds a chunk carries the format's version. */
#pragma once

#include "billing/usage/sample.h"

/* What the next sample is written against. */
struct chunk_context {
    uint64_t second, memory_bytes, disk_bytes;
};
static inline struct chunk_context chunk_start(uint64_t hour) {
    return (struct chunk_context){ hour * SECONDS_PER_HOUR };
}

/* In the chunk's hour, and no earlier than the end of the sample before. */
void chunk_put_sample(struct buf *out, struct chunk_context *context, const struct sample *sample);
/* Hands over each sample, and fails at any damage. */
int chunk_read(struct slice chunk, uint64_t hour, sample_fn *visit, void *ctx, struct err *err);
