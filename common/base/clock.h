/* Clocks, and wall time as RFC 3339 text. Wall time is microseconds since 1970, UTC. */
#pragma once

#include "common/base/text.h"

#define US_PER_S 1000000
#define CLOCK_SECONDS_MAX 253402300799 /* 9999-12-31T23:59:59Z */

uint64_t clock_monotonic_us(void);
static inline uint64_t clock_monotonic_ms(void) { return clock_monotonic_us() / 1000; }
int64_t clock_wall_us(void);

/* "2026-03-01T12:00:05Z", with 3 or 6 decimals where the time needs them. */
struct short_text clock_format(int64_t wall_us);
/* RFC 3339 with any offset, from the year 1970 to 9999 in UTC. Decimals past the sixth are dropped. */
int clock_parse(const char *text, int64_t *ret_wall_us, struct err *err);
