/* Decimal numbers as integers, and as text. */
#pragma once

#include "common/base/err.h"

#include <stdint.h>

typedef __int128 nano; /* With 9 places. */
#define NANO_PLACES 9
#define NANO_ONE 1000000000
#define TEN_TO_THE_18 1000000000000000000

uint64_t ten_to_the(int power); /* Up to 18. */

/* "12" or "0.0375": not negative, and under a million million. */
int nano_parse(const char *text, nano *ret_value, struct err *err);
/* Of digits with at most one point, and no more places than that. */
__int128 decimal_read(const char *text, int places);

struct decimal {
    char text[48];
};
struct decimal nano_text(nano value); /* "0.0375", "12" */
/* Without a NUL, into DECIMAL_BYTES_MAX bytes. Returns their end. */
#define DECIMAL_BYTES_MAX sizeof(struct decimal)
char *decimal_put(char *out, __int128 value, int places, int places_min);
