#include "billing/usage/rollup.h"

#include "billing/usage/varint.h"

void usage_add(struct usage *usage, const struct sample *sample) {
    uint64_t duration_us = sample->seconds * sample->duration_us;
    usage->duration_us += duration_us;
    for (int i = 0; i < TOTAL_COUNT; i++) usage->totals[i] += sample->totals[i];
    usage->memory_byte_us += (wide)sample->memory_bytes * duration_us;
    usage->disk_byte_us += (wide)sample->disk_bytes * duration_us;
    usage->estimated |= sample->estimated;
}

void rollup_add(struct rollup *rollup, const struct sample *sample) {
    if (!rollup->end) {
        rollup->first = sample->second % SECONDS_PER_HOUR;
        rollup->first_us = sample->duration_us;
    }
    rollup->end = sample->second % SECONDS_PER_HOUR + sample->seconds;
    usage_add(&rollup->usage, sample);
}

bool rollup_extends(const struct rollup *rollup, const struct sample *sample) {
    const struct usage *usage = &rollup->usage;
    return sample->second % SECONDS_PER_HOUR == rollup->end && sample->estimated == usage->estimated &&
           usage->duration_us == rollup->first_us + (rollup->end - rollup->first - 1) * US_PER_S &&
           usage->disk_byte_us == (wide)sample->disk_bytes * usage->duration_us;
}

void rollup_unroll(const struct rollup *rollup, uint64_t hour, struct buf *out) {
    const struct usage *usage = &rollup->usage;
    if (!usage->duration_us) return;
    uint64_t rest_us = usage->duration_us - rollup->first_us;
    const struct {
        uint64_t seconds, duration_us;
    } pieces[] = { { 1, rollup->first_us },
                   { rest_us / US_PER_S, US_PER_S },
                   { rest_us % US_PER_S != 0, rest_us % US_PER_S } };
    struct chunk_context context = chunk_start(hour);
    struct sample sample = { .second = context.second + rollup->first,
                             .disk_bytes = (uint64_t)(usage->disk_byte_us / usage->duration_us),
                             .estimated = usage->estimated };
    for (size_t i = 0; i < sizeof pieces / sizeof *pieces; i++) {
        sample.seconds = pieces[i].seconds;
        sample.duration_us = pieces[i].duration_us;
        if (sample.seconds) chunk_put_sample(out, &context, &sample);
        sample.second += sample.seconds;
    }
}

/* As varints, in this order. Each wide number follows them as its low half and then its high. */
/* clang-format off */
#define NUMBERS(X) \
    X(first) X(end) X(first_us) X(chunk_bytes) X(usage.duration_us) X(usage.estimated) \
    X(usage.totals[TOTAL_CPU_US]) X(usage.totals[TOTAL_INGRESS_BYTES]) X(usage.totals[TOTAL_EGRESS_BYTES]) \
    X(usage.totals[TOTAL_CREATES])
/* clang-format on */

static void put_wide(struct buf *out, wide value) {
    varint_put(out, (uint64_t)value);
    varint_put(out, (uint64_t)(value >> 64));
}

static bool take_wide(struct slice *in, wide *ret_value) {
    uint64_t low, high;
    if (!varint_take(in, &low) || !varint_take(in, &high)) return false;
    *ret_value = (wide)high << 64 | low;
    return true;
}

void rollup_pack(const struct rollup *rollup, struct buf *out) {
#define X(member) varint_put(out, rollup->member);
    NUMBERS(X)
#undef X
    put_wide(out, rollup->usage.memory_byte_us);
    put_wide(out, rollup->usage.disk_byte_us);
}

bool rollup_unpack(struct slice *in, struct rollup *ret_rollup) {
    uint64_t value;
#define X(member) \
    if (!varint_take(in, &value)) return false; \
    ret_rollup->member = value;
    NUMBERS(X)
#undef X
    return take_wide(in, &ret_rollup->usage.memory_byte_us) && take_wide(in, &ret_rollup->usage.disk_byte_us) &&
           ret_rollup->first <= ret_rollup->end && ret_rollup->end <= SECONDS_PER_HOUR &&
           ret_rollup->first_us <= MIN(ret_rollup->usage.duration_us, US_PER_S) &&
           ret_rollup->usage.duration_us <= (ret_rollup->end - ret_rollup->first) * US_PER_S;
}
