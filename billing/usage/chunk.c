#include "billing/usage/chunk.h"

#include "billing/usage/varint.h"
#include "common/base/mem.h"
#include "proto/wire/message.h"

#include <assert.h>

#define NAME_CHARS_MAX 128

/* The numbers that these announce follow in this order. */
enum {
    HAS_SKIP = 1 << 0,     /* Seconds without a sample before this one. */
    HAS_SECONDS = 1 << 1,  /* The length of a run. */
    HAS_DURATION = 1 << 2, /* Of a second that is not whole. */
    HAS_MEMORY = 1 << 3,   /* The change. */
    HAS_DISK = 1 << 4,     /* The change. */
    HAS_TRAFFIC = 1 << 5,  /* In, then out. */
    IS_ESTIMATED = 1 << 6,
    IS_HEADING = 1 << 7,
};

/* The sign goes in the lowest bit, so that a small fall is a small number. */
static uint64_t change_between(uint64_t old, uint64_t now) { return ((now - old) << 1) ^ -((now - old) >> 63); }

static uint64_t apply_change(uint64_t old, uint64_t change) { return old + ((change >> 1) ^ -(change & 1)); }

static struct chunk_context context_after(const struct sample *sample) {
    return (struct chunk_context){ sample->second + sample->seconds, sample->memory_bytes, sample->disk_bytes };
}

void chunk_put_heading(struct buf *out, struct chunk_context *context, uint64_t hour, const Life *life) {
    buf_append(out, slice_of(&(uint8_t){ IS_HEADING | CHUNK_VERSION }, 1));
    varint_put(out, protobuf_c_message_get_packed_size(&life->base));
    message_pack(life, out);
    *context = (struct chunk_context){ .second = hour * SECONDS_PER_HOUR };
}

void chunk_put_sample(struct buf *out, struct chunk_context *context, const struct sample *sample) {
    assert(sample->second >= context->second);
    uint64_t ingress_bytes = sample->totals[TOTAL_INGRESS_BYTES], egress_bytes = sample->totals[TOTAL_EGRESS_BYTES];
    uint8_t flags = (sample->second != context->second ? HAS_SKIP : 0) | (sample->seconds != 1 ? HAS_SECONDS : 0) |
                    (sample->duration_us != US_PER_S ? HAS_DURATION : 0) |
                    (sample->memory_bytes != context->memory_bytes ? HAS_MEMORY : 0) |
                    (sample->disk_bytes != context->disk_bytes ? HAS_DISK : 0) |
                    (ingress_bytes || egress_bytes ? HAS_TRAFFIC : 0) | (sample->estimated ? IS_ESTIMATED : 0);
    buf_append(out, slice_of(&flags, 1));
    varint_put(out, sample->totals[TOTAL_CPU_US]);
    if (flags & HAS_SKIP) varint_put(out, sample->second - context->second);
    if (flags & HAS_SECONDS) varint_put(out, sample->seconds);
    if (flags & HAS_DURATION) varint_put(out, sample->duration_us);
    if (flags & HAS_MEMORY) varint_put(out, change_between(context->memory_bytes, sample->memory_bytes));
    if (flags & HAS_DISK) varint_put(out, change_between(context->disk_bytes, sample->disk_bytes));
    if (flags & HAS_TRAFFIC) varint_put(out, ingress_bytes);
    if (flags & HAS_TRAFFIC) varint_put(out, egress_bytes);
    *context = context_after(sample);
}

static bool is_key_part(const char *name) { return *name && strlen(name) <= NAME_CHARS_MAX && !strchr(name, ':'); }

bool life_is_valid(const Life *life) {
    const Bothy__Internal__V1__Placement *placement = life->placement;
    return placement && placement->resources && placement->create_time_us >= 0 && is_key_part(placement->id) &&
           is_key_part(placement->tenant) && strlen(placement->name) <= NAME_CHARS_MAX;
}

static int damaged(struct err *err) {
    return err_set(err, ERR_DATA_LOSS, 0, "stored usage is damaged; restore Redis's files from a backup");
}

static int read_heading(struct chunk_reader *reader, unsigned version, struct err *err) {
    if (version != CHUNK_VERSION)
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                       "usage is stored in format %u, and this bothy-billing reads only %d; upgrade it", version,
                       CHUNK_VERSION);
    uint64_t len;
    struct slice packed;
    if (!varint_take(&reader->rest, &len) || !slice_take(&reader->rest, len, &packed)) return damaged(err);
    message_free(reader->life);
    reader->life = message_unpack(&bothy__internal__v1__life__descriptor, packed, err);
    reader->context = (struct chunk_context){ .second = reader->hour * SECONDS_PER_HOUR };
    return reader->life && life_is_valid(reader->life) ? 0 : damaged(err);
}

static bool take_if(struct slice *in, unsigned present, uint64_t *value) { return !present || varint_take(in, value); }

static int read_sample(struct chunk_reader *reader, unsigned flags, struct sample *ret_sample, struct err *err) {
    struct slice *in = &reader->rest;
    struct sample sample = { .seconds = 1, .duration_us = US_PER_S, .estimated = flags & IS_ESTIMATED };
    uint64_t skip = 0, memory_change = 0, disk_change = 0;
    if (!reader->life || !varint_take(in, &sample.totals[TOTAL_CPU_US]) || !take_if(in, flags & HAS_SKIP, &skip) ||
        !take_if(in, flags & HAS_SECONDS, &sample.seconds) || !take_if(in, flags & HAS_DURATION, &sample.duration_us) ||
        !take_if(in, flags & HAS_MEMORY, &memory_change) || !take_if(in, flags & HAS_DISK, &disk_change) ||
        !take_if(in, flags & HAS_TRAFFIC, &sample.totals[TOTAL_INGRESS_BYTES]) ||
        !take_if(in, flags & HAS_TRAFFIC, &sample.totals[TOTAL_EGRESS_BYTES]))
        return damaged(err);
    uint64_t seconds_left = (reader->hour + 1) * SECONDS_PER_HOUR - reader->context.second;
    if (skip >= seconds_left || !sample.seconds || sample.seconds > seconds_left - skip ||
        sample.duration_us > US_PER_S)
        return damaged(err);
    sample.second = reader->context.second + skip;
    sample.memory_bytes = apply_change(reader->context.memory_bytes, memory_change);
    sample.disk_bytes = apply_change(reader->context.disk_bytes, disk_change);
    reader->context = context_after(&sample);
    *ret_sample = sample;
    return 1;
}

int chunk_read(struct chunk_reader *reader, struct sample *ret_sample, struct err *err) {
    for (struct slice flags; slice_take(&reader->rest, 1, &flags);) {
        if (!(*flags.ptr & IS_HEADING)) return read_sample(reader, *flags.ptr, ret_sample, err);
        if (read_heading(reader, *flags.ptr - IS_HEADING, err) < 0) return -1;
    }
    return 0;
}

void chunk_reader_free(struct chunk_reader *reader) { message_free(take_ptr(&reader->life)); }
