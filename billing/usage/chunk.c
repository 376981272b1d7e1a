#include "billing/usage/chunk.h"

#include "billing/usage/varint.h"

#include <assert.h>

/* The numbers that these announce follow in this order. */
enum {
    HAS_SKIP = 1 << 0,     /* Seconds without a sample before this one. */
    HAS_SECONDS = 1 << 1,  /* The length of a run. */
    HAS_DURATION = 1 << 2, /* Of a second that is not whole. */
    HAS_MEMORY = 1 << 3,   /* The change. */
    HAS_DISK = 1 << 4,     /* The change. */
    HAS_TRAFFIC = 1 << 5,  /* In, then out. */
    IS_ESTIMATED = 1 << 6,
    IS_CREATE = 1 << 7,
};

/* The sign goes in the lowest bit, so that a small fall is a small number. */
static uint64_t change_between(uint64_t old, uint64_t now) { return ((now - old) << 1) ^ -((now - old) >> 63); }

static uint64_t apply_change(uint64_t old, uint64_t change) { return old + ((change >> 1) ^ -(change & 1)); }

static struct chunk_context context_after(const struct sample *sample) {
    return (struct chunk_context){ sample->second + sample->seconds, sample->memory_bytes, sample->disk_bytes };
}

void chunk_put_sample(struct buf *out, struct chunk_context *context, const struct sample *sample) {
    assert(sample->second >= context->second);
    uint64_t ingress_bytes = sample->totals[TOTAL_INGRESS_BYTES], egress_bytes = sample->totals[TOTAL_EGRESS_BYTES];
    uint8_t flags = (sample->second != context->second ? HAS_SKIP : 0) | (sample->seconds != 1 ? HAS_SECONDS : 0) |
                    (sample->duration_us != US_PER_S ? HAS_DURATION : 0) |
                    (sample->memory_bytes != context->memory_bytes ? HAS_MEMORY : 0) |
                    (sample->disk_bytes != context->disk_bytes ? HAS_DISK : 0) |
                    (ingress_bytes || egress_bytes ? HAS_TRAFFIC : 0) | (sample->estimated ? IS_ESTIMATED : 0) |
                    (sample->totals[TOTAL_CREATES] ? IS_CREATE : 0);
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

static bool take_if(struct slice *in, unsigned present, uint64_t *value) { return !present || varint_take(in, value); }

static bool take_sample(struct slice *in, unsigned flags, struct chunk_context context, uint64_t end_second,
                        struct sample *sample) {
    *sample = (struct sample){ .seconds = 1, .duration_us = US_PER_S, .estimated = flags & IS_ESTIMATED };
    sample->totals[TOTAL_CREATES] = (flags & IS_CREATE) != 0;
    uint64_t skip = 0, memory_change = 0, disk_change = 0, seconds_left = end_second - context.second;
    if (!varint_take(in, &sample->totals[TOTAL_CPU_US]) || !take_if(in, flags & HAS_SKIP, &skip) ||
        !take_if(in, flags & HAS_SECONDS, &sample->seconds) ||
        !take_if(in, flags & HAS_DURATION, &sample->duration_us) || !take_if(in, flags & HAS_MEMORY, &memory_change) ||
        !take_if(in, flags & HAS_DISK, &disk_change) ||
        !take_if(in, flags & HAS_TRAFFIC, &sample->totals[TOTAL_INGRESS_BYTES]) ||
        !take_if(in, flags & HAS_TRAFFIC, &sample->totals[TOTAL_EGRESS_BYTES]))
        return false;
    sample->second = context.second + skip;
    sample->memory_bytes = apply_change(context.memory_bytes, memory_change);
    sample->disk_bytes = apply_change(context.disk_bytes, disk_change);
    return skip < seconds_left && sample->seconds && sample->seconds <= seconds_left - skip &&
           sample->duration_us <= US_PER_S;
}

int chunk_read(struct slice chunk, uint64_t hour, sample_fn *visit, void *ctx, struct err *err) {
    struct chunk_context context = chunk_start(hour);
    for (size_t at = 0; chunk.len; at++) {
        unsigned flags = *chunk.ptr;
        chunk = slice_of(chunk.ptr + 1, chunk.len - 1);
        struct sample sample;
        if (!take_sample(&chunk, flags, context, (hour + 1) * SECONDS_PER_HOUR, &sample))
            return err_set(err, ERR_DATA_LOSS, 0, "sample %zu is damaged", at + 1);
        context = context_after(&sample);
        visit(ctx, &sample);
    }
    return 0;
}
