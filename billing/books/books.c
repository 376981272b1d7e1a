#include "billing/books/books.h"

#include "billing/price/shipped.h"
#include "common/base/mem.h"
#include "proto/document/document.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <strings.h>

#define PLANS "plans"
#define ACCOUNTS "accounts"
#define MONTHS "months"
#define INVOICES "invoices"

typedef Bothy__Internal__V1__StoredMonth StoredMonth;

enum series { SERIES_INVOICE, SERIES_CREDIT_NOTE, SERIES_COUNT };
static const char *const prefixes[SERIES_COUNT] = { "INV-", "CN-" };

struct books {
    struct store *store;
    const char *default_plan;
    pthread_mutex_t pen, lock; /* The lock guards the rest. */
    struct map plans;          /* By name and version, as in the store. */
    struct map accounts;       /* By tenant. */
    struct map invoices;       /* "/<key>", and again, borrowed, as "<tenant>/<key>". */
    struct buf closings;
    uint64_t counts[SERIES_COUNT];
};

static struct books *lock(struct books *books) {
    (void)pthread_mutex_lock(&books->lock);
    return books;
}

static void unlock(struct books **books) { (void)pthread_mutex_unlock(&(*books)->lock); }
#define LOCKED(books) scoped(unlock) __attribute__((unused)) struct books *locked_ = lock(books)

struct books *books_take_pen(struct books *books) {
    (void)pthread_mutex_lock(&books->pen);
    return books;
}

void books_drop_pen(struct books **books) { (void)pthread_mutex_unlock(&(*books)->pen); }

/* ---- Plans ---- */

static char *plan_name_of(const struct plan *plan) {
    return mem_printf(PLANS "/%s@%07" PRIu32, plan->name, plan->version);
}

static void keep_plan(struct books *books, struct plan *plan) {
    scoped(drop_mem) char *name = plan_name_of(plan);
    LOCKED(books);
    map_put(&books->plans, name, plan);
}

static int take_plan(void *books, const char *name, void *message, struct err *err) {
    scoped(drop_message) Bothy__V1__Plan *stored = message;
    struct plan *plan = plan_parse(stored->source, err);
    if (!plan) return err_wrap(err, "cannot read %s in the store", name);
    keep_plan(books, plan);
    return 0;
}

const struct plan *books_add_plan(struct books *books, struct plan *plan, struct err *err) {
    scoped(drop_mem) char *name = plan_name_of(plan);
    scoped(drop_message) Bothy__V1__Plan *stored = plan_describe(plan);
    if (document_put(books->store, name, stored, STORE_REPLACE, err) < 0) {
        free(plan);
        return NULL;
    }
    keep_plan(books, plan);
    return plan;
}

static bool has_plan(const struct books *books, const char *name) {
    scoped(drop_mem) char *prefix = mem_printf(PLANS "/%s@", name);
    return map_next(&books->plans, prefix, NULL);
}

static int add_shipped_plans(struct books *books, struct err *err) {
    for (const char *const *source = shipped_plans; *source; source++) {
        scoped(drop_mem) struct plan *plan = plan_parse(*source, err);
        if (!plan || (!has_plan(books, plan->name) && !books_add_plan(books, take_ptr(&plan), err))) return -1;
    }
    if (has_plan(books, books->default_plan)) return 0;
    return err_set(err, ERR_PLAN_NOT_FOUND, 0,
                   "`default_plan` is \"%s\", and there is no such plan; add it with `bothy billing plan add` first",
                   books->default_plan);
}

/* ---- Accounts and months ---- */

static int take_account(void *ctx, const char *name, void *message, struct err *err) {
    struct books *books = ctx;
    scoped(drop_message) StoredAccount *stored = message;
    if (!stored->account) return document_damaged(name, err);
    LOCKED(books);
    for (size_t i = 0; i < stored->account->n_assignments; i++) {
        const char *plan = stored->account->assignments[i]->plan;
        if (plan[0] && !has_plan(books, plan))
            return err_set(err, ERR_DATA_LOSS, 0, "the store has lost the plan %s; restore it from a backup", plan);
    }
    const char *tenant = stored->account->tenant;
    message_free(map_put(&books->accounts, tenant, take_ptr(&stored)));
    return 0;
}

int books_put_account(struct books *books, const StoredAccount *account, struct err *err) {
    scoped(drop_mem) char *name = mem_printf(ACCOUNTS "/%s", account->account->tenant);
    if (document_put(books->store, name, account, STORE_REPLACE, err) < 0) return -1;
    return take_account(books, name, message_clone(account), err);
}

static int take_month(void *ctx, const char *name, void *message, struct err *err) {
    struct books *books = ctx;
    scoped(drop_message) StoredMonth *stored = message;
    struct closing closing = { stored->month, stored->seal, stored->end_second, .complete = stored->complete };
    text_copy(closing.default_plan, stored->default_plan);
    LOCKED(books);
    struct closing *last =
        books->closings.len ? (struct closing *)(books->closings.ptr + books->closings.len) - 1 : NULL;
    if (last && last->month == closing.month)
        *last = closing;
    else if ((!last || last->month + 1 == closing.month) && has_plan(books, closing.default_plan))
        buf_append(&books->closings, slice_of(&closing, sizeof closing));
    else
        return err_set(err, ERR_DATA_LOSS, 0, "the store has lost what comes before %s; restore it from a backup",
                       name);
    return 0;
}

int books_put_closing(struct books *books, struct closing closing, struct err *err) {
    StoredMonth stored = BOTHY__INTERNAL__V1__STORED_MONTH__INIT;
    stored.month = closing.month;
    stored.seal = closing.seal;
    stored.end_second = closing.end_second;
    stored.default_plan = closing.default_plan;
    stored.complete = closing.complete;
    scoped(drop_mem) char *name = mem_printf(MONTHS "/%s", month_text(closing.month).text);
    if (document_put(books->store, name, &stored, STORE_REPLACE, err) < 0) return -1;
    return take_month(books, name, message_clone(&stored), err);
}

struct terms books_terms(struct books *books, const char *tenant) {
    Bothy__V1__Account account = BOTHY__V1__ACCOUNT__INIT;
    StoredAccount blank = BOTHY__INTERNAL__V1__STORED_ACCOUNT__INIT;
    account.tenant = (char *)tenant;
    blank.account = &account;
    LOCKED(books);
    struct terms terms = { .account = message_clone(map_get(&books->accounts, tenant) ?: &blank),
                           .plans = mem_alloc(books->plans.count, sizeof(void *)),
                           .closings = mem_copy(books->closings.ptr ?: (uint8_t *)"", books->closings.len),
                           .closing_count = books->closings.len / sizeof(struct closing),
                           .default_plan = books->default_plan };
    MAP_FOREACH(entry, &books->plans) terms.plans[terms.plan_count++] = entry->value;
    return terms;
}

void books_list_accounts(struct books *books, struct map *tenants) {
    LOCKED(books);
    MAP_FOREACH(entry, &books->accounts) map_put(tenants, entry->key, tenants);
}

/* ---- Invoices ---- */

struct number {
    enum series series;
    uint64_t count;
};

static bool number_parse(const char *text, struct number *ret_number) {
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        size_t len = strlen(prefixes[series]);
        ret_number->series = series;
        if (strncasecmp(text, prefixes[series], len) == 0) return text_parse_u64(text + len, &ret_number->count);
    }
    return false;
}

static struct short_text number_text(struct number number) {
    struct short_text out;
    (void)snprintf(out.text, sizeof out.text, "%s%06" PRIu64, prefixes[number.series], number.count);
    return out;
}

static char *key_of(const char *tenant, struct number number) {
    return mem_printf("%s/%d%020" PRIu64, tenant, number.series, number.count);
}

static int take_invoice(void *ctx, const char *name, void *message, struct err *err) {
    struct books *books = ctx;
    scoped(drop_message) StoredInvoice *whole = message;
    struct number number;
    if (!whole->invoice || !number_parse(whole->invoice->number, &number) || whole->n_credits != whole->n_credits_used)
        return document_damaged(name, err);
    StoredInvoice brief = *whole;
    Invoice invoice = *whole->invoice;
    brief.invoice = &invoice;
    brief.n_caps = invoice.n_lines = 0;
    scoped(drop_mem) char *key = key_of("", number), *tenants_key = key_of(invoice.tenant, number);
    StoredInvoice *kept = message_clone(&brief);
    LOCKED(books);
    map_put(&books->invoices, tenants_key, kept);
    message_free(map_put(&books->invoices, key, kept));
    books->counts[number.series] = MAX(books->counts[number.series], number.count);
    return 0;
}

static StoredInvoice *get_invoice(struct books *books, struct number number, struct err *err) {
    scoped(drop_mem) char *name = mem_printf(INVOICES "/%s", number_text(number).text);
    return document_get(books->store, name, &bothy__internal__v1__stored_invoice__descriptor, err);
}

StoredInvoice *books_issue(struct books *books, const StoredInvoice *draft, struct err *err) {
    enum series series = draft->invoice->credited_invoice[0] ? SERIES_CREDIT_NOTE : SERIES_INVOICE;
    struct number number = { series, books->counts[series] + 1 };
    struct short_text text = number_text(number);
    StoredInvoice stored = *draft;
    Invoice invoice = *draft->invoice;
    stored.invoice = &invoice;
    invoice.number = text.text;
    scoped(drop_mem) char *name = mem_printf(INVOICES "/%s", text.text);
    if (document_put(books->store, name, &stored, STORE_CREATE, err) == 0)
        return take_invoice(books, name, message_clone(&stored), err) < 0 ? NULL : message_clone(&stored);
    /* Whatever has that number now, even after a failure, has been issued. */
    struct err absent;
    StoredInvoice *found = get_invoice(books, number, &absent);
    if (found) (void)take_invoice(books, name, found, &absent);
    return NULL;
}

static bool has_invoice(struct books *books, const char *tenant, struct number number) {
    scoped(drop_mem) char *key = key_of(tenant, number);
    LOCKED(books);
    return map_get(&books->invoices, key);
}

StoredInvoice *books_get_invoice(struct books *books, const char *tenant, const char *text, struct err *err) {
    struct number number;
    if (number_parse(text, &number) && has_invoice(books, tenant, number)) return get_invoice(books, number, err);
    err_set(err, ERR_INVOICE_NOT_FOUND, 0, "there is no invoice \"%.60s\"%s; `bothy billing invoice ls` lists them",
            text, tenant[0] ? " of this tenant's (the operator looks in all with --all-tenants)" : "");
    return NULL;
}

bool books_each_invoice(struct books *books, const char *tenant, const char *after, invoice_fn *visit, void *ctx) {
    struct number number = { 0 };
    if (after[0] && !number_parse(after, &number)) return false;
    scoped(drop_mem) char *prefix = mem_printf("%s/", tenant), *start = key_of(tenant, number);
    LOCKED(books);
    const struct map_entry *entry = map_next(&books->invoices, prefix, start);
    while (entry && visit(ctx, entry->value)) entry = map_next(&books->invoices, prefix, entry->key);
    return true;
}

struct balance {
    const char *name;
    money left;
};

static bool take_off(void *ctx, const StoredInvoice *stored) {
    struct balance *balance = ctx;
    for (size_t i = 0; i < stored->n_credits; i++)
        if (text_equal(stored->credits[i]->name, balance->name)) balance->left -= money_read(stored->credits_used[i]);
    return true;
}

money books_credit_left(struct books *books, const char *tenant, const Bothy__V1__Credit *credit) {
    struct balance balance = { credit->name, money_read(credit->amount) };
    books_each_invoice(books, tenant, "", take_off, &balance);
    return balance.left;
}

/* ---- The whole ---- */

/* A lost invoice would be issued again under another number. */
static int check_numbers(struct books *books, struct err *err) {
    for (struct number number = { 0 }; number.series < SERIES_COUNT; number.series++)
        for (number.count = 1; number.count < books->counts[number.series]; number.count++)
            if (!has_invoice(books, "", number))
                return err_set(err, ERR_DATA_LOSS, 0, "the store has lost " INVOICES "/%s; restore it from a backup",
                               number_text(number).text);
    return 0;
}

struct books *books_open(struct store *store, const char *default_plan, struct err *err) {
    struct books *books = mem_new(struct books);
    *books = (struct books){ store, default_plan, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER };
    if (document_each(store, PLANS, &bothy__v1__plan__descriptor, take_plan, books, err) == 0 &&
        add_shipped_plans(books, err) == 0 &&
        document_each(store, ACCOUNTS, &bothy__internal__v1__stored_account__descriptor, take_account, books, err) ==
            0 &&
        document_each(store, MONTHS, &bothy__internal__v1__stored_month__descriptor, take_month, books, err) == 0 &&
        document_each(store, INVOICES, &bothy__internal__v1__stored_invoice__descriptor, take_invoice, books, err) ==
            0 &&
        check_numbers(books, err) == 0)
        return books;
    books_free(books);
    return NULL;
}

void books_free(struct books *books) {
    if (!books) return;
    MAP_FOREACH_PREFIX(entry, &books->invoices, "/") message_free(entry->value);
    map_drop(&books->invoices);
    map_clear(&books->accounts, message_free);
    map_clear(&books->plans, free);
    buf_free(&books->closings);
    free(books);
}
