/* Decimal numbers as integers. Quantities and prices have 9 places, so their product, money, has 18 and is exact. */
#pragma once

#include "billing/usage/rollup.h"

typedef __int128 nano, money;
#define NANO_PLACES 9
#define MONEY_PLACES 18
#define NANO_ONE 1000000000

/* "12" or "0.0375": not negative, and under a million million. */
int nano_parse(const char *text, nano *ret_value, struct err *err);
/* The same, and a whole number of the currency's smallest unit. */
int money_parse(const char *text, const char *currency, money *ret_amount, struct err *err);
money money_read(const char *text); /* What money_text wrote. */

struct decimal {
    char text[48];
};
struct decimal nano_text(nano value);                          /* "0.0375", "12" */
struct decimal money_text(money amount, const char *currency); /* "12.50"; more places only if it has them. */
/* As those, without the NUL, into DECIMAL_BYTES_MAX bytes. Returns their end. */
#define DECIMAL_BYTES_MAX sizeof(struct decimal)
char *decimal_put(char *out, __int128 value, int places, int places_min);

money money_times(nano quantity, nano price); /* It stops at 10^16 units of the currency, rather than overflow. */
/* The one rounding: to the currency's smallest unit, with a half going away from zero. */
money money_round(money amount, const char *currency);
int currency_places(const char *currency);

/* Such as a core-hour: raw * times / over is in billionths of it. */
struct unit {
    wide over;
    uint64_t times;
    char name[16];
};

static inline wide wide_divide(wide number, wide divisor) {
    return (number | divisor) >> 64 ? number / divisor : (uint64_t)number / (uint64_t)divisor; /* Much quicker. */
}

/* Cut off at the ninth place. What is cut off goes to *carry, and comes back with the next, so that pieces add up to
 * the quantity of their sum. */
static inline nano unit_count(const struct unit *unit, wide raw, wide *carry) {
    wide scaled = raw * unit->times + *carry, count = wide_divide(scaled, unit->over);
    *carry = scaled - count * unit->over;
    return (nano)count;
}
