/* A gear hash: each byte shifts the sum, so the highest bits depend on the last 64 bytes alone. */
#include "nodelet/tree/program/stock/cut.h"

#include "nodelet/tree/program/stock/memo.h"

#include <sys/param.h>

static uint64_t gears[256];

/* Any table would do, but with another, nothing already stored would be recognised. */
__attribute__((constructor)) static void make_gears(void) {
    uint64_t state = 1;
    for (size_t i = 0; i < COUNT_OF(gears); i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        gears[i] = (state ^ state >> 29) * 0xbf58476d1ce4e5b9U;
    }
}

size_t cut_length(struct slice bytes, enum cut_rarity rarity) {
    size_t end = MIN(bytes.len, CUT_BYTES_MAX);
    uint64_t sum = 0;
    for (size_t at = CUT_BYTES_MIN - 64; at < end; at++) {
        sum = (sum << 1) + gears[bytes.ptr[at]];
        if (sum >> (64 - rarity) == 0 && at >= CUT_BYTES_MIN) return at + 1;
    }
    return end;
}
