/* Admits so many events a second, of which one second's worth may come at once. A zeroed one is ready. */
#pragma once

#include <stdint.h>

struct rate {
    uint64_t busy_until_ns; /* When the events admitted so far would be over, had they come evenly. */
};

/* 0 if the event is admitted; otherwise the milliseconds until one would be. A limit of 0 admits all. */
static inline unsigned rate_take(struct rate *rate, uint32_t per_second, uint64_t now_us) {
    if (per_second == 0) return 0;
    uint64_t second_ns = 1000000000, now_ns = now_us * 1000;
    uint64_t until_ns = (rate->busy_until_ns > now_ns ? rate->busy_until_ns : now_ns) + second_ns / per_second;
    if (until_ns > now_ns + second_ns) return (unsigned)((until_ns - now_ns - second_ns + 999999) / 1000000);
    rate->busy_until_ns = until_ns;
    return 0;
}

/* Adds events that go with one just admitted. Later ones wait for them. */
static inline void rate_owe(struct rate *rate, uint32_t per_second, uint32_t count) {
    if (per_second) rate->busy_until_ns += (uint64_t)count * 1000000000 / per_second;
}
