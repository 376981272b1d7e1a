/* Works out what one tenant owes for one month. Closing, its dry run and verifying all come here. It blocks. */
#pragma once

#include "billing/job.h"
#include "billing/price/rating.h"

typedef Bothy__Internal__V1__Cap Cap;
typedef Bothy__V1__Credit Credit;

struct drafting {
    struct ledger *ledger;
    const struct terms *terms;
    uint32_t month;
    Cap *const *caps;
    size_t cap_count;
    uint64_t *second_count; /* As for ledger_sum. */
};

/* All but granted credits. A month that is not closed is taken as it stands. */
int drafting_run(const struct drafting *drafting, struct bills *bills, struct err *err);
/* Adds a line for each that it draws on, and writes what it took of each. The credits have their `remaining`, are in
 * the bill's currency, and are in the order in which they are to be used. */
void drafting_use_credits(const struct drafting *drafting, struct bill *bill, Credit *const *credits, size_t count,
                          struct decimal *ret_used);

/* The usage behind a line that is of usage. */
int drafting_range_of_line(const struct terms *terms, const Invoice *invoice, const InvoiceLine *line,
                           struct range *ret_range, struct err *err);

/* These add keys: each tenant that has usage or an account; and the numbers of its invoices and credit notes. */
int drafting_list_tenants(struct job *job, struct map *tenants, struct err *err);
void drafting_list_issued(struct books *books, const char *tenant, uint32_t month, struct map *numbers);
