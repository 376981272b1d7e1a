/* Money. Quantities and prices have 9 places, so their product has 18 and is exact. */
#pragma once

#include "billing/usage/rollup.h"
#include "common/base/decimal.h"

typedef __int128 money;
#define MONEY_PLACES 18

/* As nano_parse, and a whole number of the currency's smallest unit. */
int money_parse(const char *text, const char *currency, money *ret_amount, struct err *err);
money money_read(const char *text); /* What money_text wrote. */

struct decimal money_text(money amount, const char *currency); /* "12.50"; more places only if it has them. */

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
