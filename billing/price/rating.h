/* From quantities to the lines of an invoice. docs/billing.md states these rules. */
#pragma once

#include "billing/price/terms.h"

#define LINE_KIND(name) BOTHY__V1__INVOICE_LINE_KIND__INVOICE_LINE_KIND_##name
typedef Bothy__V1__InvoiceLine InvoiceLine;

/* It charges seconds at a list price, so an export has rows for it. */
static inline bool line_is_of_usage(const InvoiceLine *line) {
    return line->kind == LINE_KIND(USAGE) || line->kind == LINE_KIND(CORRECTION);
}

/* The lines so far of one invoice. Set its currency, and zero the rest. */
struct bill {
    char currency[4];
    InvoiceLine **lines;
    size_t line_count;
    money total;
    money above_minimum; /* The part of the total that less usage would have saved. */
};
void bill_free(struct bill *bill); /* Fits scoped(). */

/* A line with no meter, unless the amount rounds to nothing. Returns the amount as rounded. */
money bill_add(struct bill *bill, Bothy__V1__InvoiceLineKind kind, const char *description, struct interval time,
               money amount);
/* All that the plan charges for that stretch. Allowances, tiers, its credit and its minimum count in proportion to the
 * stretch's share of the month. */
void bill_rate(struct bill *bill, const struct stretch *stretch, const struct quantities *quantities);
/* For a stretch that has been billed for `before`, and has since gained `late`. */
void bill_correct(struct bill *bill, const struct stretch *stretch, const struct quantities *before,
                  const struct quantities *late);

/* One for each currency. Zeroed, it is empty. */
struct bills {
    struct bill *items;
    size_t count;
};
struct bill *bills_get(struct bills *bills, const char *currency); /* Makes it if need be. Valid until the next. */
void bills_free(struct bills *bills);                              /* Fits scoped(). */
