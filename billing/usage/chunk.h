/* A chunk is the packed samples of one workspace in one hour, made by appending. It is a sequence of entries:
 *   a heading: the byte 0x80 + CHUNK_VERSION, a length, and a Life message, which the samples after it belong to;
 *   a sample: a byte of flags, its CPU time, then only what differs from one whole second like the one before.
 * Numbers are varints. An idle second takes 2 bytes. */
#pragma once

#include "billing/usage/sample.h"
#include "bothy/internal/v1/record.pb-c.h"

#define CHUNK_VERSION 1

typedef Bothy__Internal__V1__Life Life;

/* What the next sample is written against. A heading resets it to the start of the hour. */
struct chunk_context {
    uint64_t second, memory_bytes, disk_bytes;
};

void chunk_put_heading(struct buf *out, struct chunk_context *context, uint64_t hour, const Life *life);
/* In the hour of the heading, and no earlier than the end of the sample before. */
void chunk_put_sample(struct buf *out, struct chunk_context *context, const struct sample *sample);

/* Whether it has all that storing and exporting rely on, and names that can be part of a key. */
bool life_is_valid(const Life *life);

struct chunk_reader {
    struct slice rest; /* Set these two, and zero the others. */
    uint64_t hour;
    Life *life; /* Of the sample just read. */
    struct chunk_context context;
};
/* 1 with the next sample, 0 at the end, or -1. */
int chunk_read(struct chunk_reader *reader, struct sample *ret_sample, struct err *err);
void chunk_reader_free(struct chunk_reader *reader); /* Fits scoped(). */
