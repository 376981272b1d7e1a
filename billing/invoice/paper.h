/* Invoices for people to read. Pure. */
#pragma once

#include "bothy/v1/invoice.pb-c.h"
#include "common/base/buf.h"

void paper_put_html(struct buf *out, const Bothy__V1__Invoice *invoice);
/* CSV: a row for each, and then a total for each currency. They need no lines. */
void paper_put_summary(struct buf *out, const Bothy__V1__Invoice *const *invoices, size_t count);
