#include "billing/usage/tally.h"

#include <sys/param.h>

#define YEAR_10000_US (253402300800LL * US_PER_S)

bool tally_time_is_valid(struct tally_time time) {
    return time.wall_us >= 0 && time.wall_us < YEAR_10000_US && time.monotonic_us > -YEAR_10000_US &&
           time.monotonic_us < YEAR_10000_US;
}

struct tally tally_start(struct tally_time time) { return (struct tally){ .started = true, .at = time }; }

void tally_end(struct tally *tally, sample_fn *emit, void *ctx) {
    if (tally->open.seconds) emit(ctx, &tally->open);
    tally->open = (struct sample){ 0 };
}

/* Takes what is left of the second at `from_us`, or all the whole seconds that are left of its hour. */
static struct sample cut_piece(uint64_t from_us, uint64_t end_us) {
    uint64_t second = from_us / US_PER_S, into_us = from_us % US_PER_S, left_us = end_us - from_us;
    if (into_us || left_us < US_PER_S)
        return (struct sample){ .second = second, .seconds = 1, .duration_us = MIN(left_us, US_PER_S - into_us) };
    uint64_t seconds = MIN(left_us / US_PER_S, SECONDS_PER_HOUR - second % SECONDS_PER_HOUR);
    return (struct sample){ .second = second, .seconds = seconds, .duration_us = US_PER_S };
}

/* The piece takes the place of the open second, and takes over what that holds if it is the same one. */
static void add_piece(struct tally *tally, struct sample piece, sample_fn *emit, void *ctx) {
    if (tally->open.second != piece.second) tally_end(tally, emit, ctx);
    piece.duration_us += tally->open.duration_us;
    for (int i = 0; i < TOTAL_COUNT; i++) piece.totals[i] += tally->open.totals[i];
    piece.estimated |= tally->open.estimated;
    piece.totals[TOTAL_CREATES] += tally->owes_create;
    tally->owes_create = false;
    tally->open = piece;
}

/* Shares `used` among the seconds of the interval. An empty interval gives it all to the second that it is in. */
static void spread(struct tally *tally, const struct sample *used, uint64_t start_us, uint64_t length_us,
                   sample_fn *emit, void *ctx) {
    uint64_t done_us = 0;
    do {
        uint64_t piece_end_us = start_us + (tally->owes_create ? MIN(length_us, US_PER_S) : length_us);
        struct sample piece = cut_piece(start_us + done_us, piece_end_us);
        uint64_t piece_us = piece.seconds * piece.duration_us;
        for (int i = 0; i < TOTAL_COUNT; i++)
            piece.totals[i] =
                length_us ? share_of(used->totals[i], done_us, done_us + piece_us, length_us) : used->totals[i];
        piece.memory_bytes = used->memory_bytes;
        piece.disk_bytes = used->disk_bytes;
        piece.estimated = used->estimated;
        add_piece(tally, piece, emit, ctx);
        done_us += piece_us;
        if (piece_us && (start_us + done_us) % US_PER_S == 0) tally_end(tally, emit, ctx);
    } while (done_us < length_us);
}

void tally_advance(struct tally *tally, const struct tally_reading *reading, sample_fn *emit, void *ctx) {
    if (!tally->started) {
        *tally = tally_start(reading->time);
        tally->cpu_total_us = reading->cpu_total_us;
    }
    int64_t elapsed_us = MAX(reading->time.monotonic_us - tally->at.monotonic_us, 0);
    uint64_t cpu_total_us = MAX(reading->cpu_total_us, tally->cpu_total_us);
    struct sample used = {
        .totals = { [TOTAL_CPU_US] = cpu_total_us - tally->cpu_total_us,
                    [TOTAL_INGRESS_BYTES] = reading->ingress_bytes,
                    [TOTAL_EGRESS_BYTES] = reading->egress_bytes },
        .memory_bytes = reading->memory_bytes,
        .disk_bytes = reading->disk_bytes,
        .estimated = elapsed_us > (reading->is_sparse ? TALLY_SPARSE_GAP_US : TALLY_GAP_US),
    };
    int64_t billed_us = MIN(elapsed_us, TALLY_GAP_US_MAX);
    if (billed_us || used.totals[TOTAL_CPU_US] || reading->ingress_bytes || reading->egress_bytes)
        spread(tally, &used, (uint64_t)tally->at.wall_us, (uint64_t)billed_us, emit, ctx);
    tally->cpu_total_us = cpu_total_us;
    tally->at.monotonic_us += elapsed_us;
    tally->at.wall_us += billed_us;
    if (reading->time.wall_us - tally->at.wall_us > TALLY_STEP_US) tally->at.wall_us = reading->time.wall_us;
}
