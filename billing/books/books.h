/* The books: plans, accounts, closed months, invoices and credit notes. The store has them; this is a copy in memory,
 * in which invoices lack their lines. A change is durable before it shows.
 * Threads: any. Reading never waits for the store, except books_get_invoice. To change them, a job first takes the pen,
 * and keeps it from its first look to its last write. */
#pragma once

#include "billing/price/terms.h"
#include "common/store/store.h"

#define PLAN_VERSIONS_MAX 1000

typedef Bothy__Internal__V1__StoredInvoice StoredInvoice;
typedef Bothy__V1__Invoice Invoice;

struct books;
/* Adds those of the shipped plans whose names are free. Borrows both arguments. */
struct books *books_open(struct store *store, const char *default_plan, struct err *err);
void books_free(struct books *books); /* Accepts NULL. */

/* An empty tenant gets those of one that has no account. The plans last as long as the books. */
struct terms books_terms(struct books *books, const char *tenant);
void books_list_accounts(struct books *books, struct map *tenants); /* Adds keys. */

/* By its number, among that tenant's, or of any if that is empty. For message_free. ERR_INVOICE_NOT_FOUND if there is
 * none. */
StoredInvoice *books_get_invoice(struct books *books, const char *tenant, const char *number, struct err *err);
/* Invoices and then credit notes, in order of number, without lines. `after` is a number, or empty. `visit` runs under
 * the lock, and returns false to stop. Returns false if `after` is no number. */
typedef bool invoice_fn(void *ctx, const StoredInvoice *stored);
bool books_each_invoice(struct books *books, const char *tenant, const char *after, invoice_fn *visit, void *ctx);
money books_credit_left(struct books *books, const char *tenant, const Bothy__V1__Credit *credit);

/* ---- With the pen ---- */

/* scoped(books_drop_pen) struct books *books = books_take_pen(...); */
struct books *books_take_pen(struct books *books);
void books_drop_pen(struct books **books);

const struct plan *books_add_plan(struct books *books, struct plan *plan, struct err *err); /* Takes it. */
int books_put_account(struct books *books, const StoredAccount *account, struct err *err);
int books_put_closing(struct books *books, struct closing closing, struct err *err); /* The last, or the next. */
/* Gives it the next number of its series, and returns a copy that has that, for message_free. */
StoredInvoice *books_issue(struct books *books, const StoredInvoice *draft, struct err *err);
