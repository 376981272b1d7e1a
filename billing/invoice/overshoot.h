/* What ran past a hard budget. It is worked out from the seconds, not from what the watch saw, so it is the same
 * however late the hold came, and even if billing was down. It blocks.
 *
 * In each period of a cap there is a second in which what it covers has cost its amount. What runs after that second
 * is overshoot, and of the second itself as much as goes beyond the amount; but only while the cap is in force, so
 * setting one below what has been spent earns nothing. Usage under several caps counts once. */
#pragma once

#include "billing/invoice/drafting.h"

/* At list prices, of the stretches in that currency. */
int overshoot_measure(const struct drafting *drafting, struct range month, const char *currency, money *ret_amount,
                      struct err *err);
