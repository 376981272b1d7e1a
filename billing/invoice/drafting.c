#include "billing/invoice/drafting.h"

#include "billing/invoice/overshoot.h"

static uint64_t seal_of(const struct terms *terms, uint32_t month) {
    const struct closing *closing = terms_closing(terms, month);
    return closing ? closing->seal : EVERY_PAGE;
}

int drafting_range_of_line(const struct terms *terms, const Invoice *invoice, const InvoiceLine *line,
                           struct range *ret_range, struct err *err) {
    uint32_t month;
    if (month_parse(invoice->month, &month, err) < 0) return -1;
    *ret_range =
        (struct range){ interval_between(line->start_time, line->end_time),
                        line->kind == LINE_KIND(CORRECTION) ? seal_of(terms, month - 1) : 0, seal_of(terms, month) };
    return 0;
}

static int sum(const struct drafting *drafting, struct pages *pages, struct range range,
               struct quantities *ret_quantities, struct err *err) {
    *ret_quantities = (struct quantities){ 0 };
    return ledger_sum(drafting->ledger, pages, (struct scan){ range }, ret_quantities, drafting->second_count, err);
}

static int correct_stretch(const struct drafting *drafting, const struct stretch *stretch, struct pages *late_pages,
                           struct range late_range, struct bills *bills, struct err *err) {
    struct range billed = { stretch->time, 0, late_range.first_page };
    scoped(pages_free) struct pages pages = { 0 };
    struct quantities before, late;
    late_range.time = stretch->time;
    if (sum(drafting, late_pages, late_range, &late, err) < 0) return -1;
    if (quantities_are_empty(&late)) return 0;
    if (ledger_list(drafting->ledger, late_pages->tenant, billed, &pages, err) < 0 ||
        sum(drafting, &pages, billed, &before, err) < 0)
        return -1;
    bill_correct(bills_get(bills, stretch->plan->currency), stretch, &before, &late);
    return 0;
}

/* What has come for earlier months since the last of them was closed. */
static int correct(const struct drafting *drafting, struct bills *bills, struct err *err) {
    const struct terms *terms = drafting->terms;
    if (!terms_closing(terms, drafting->month - 1)) return 0;
    struct range rest = { { 0, terms_month(terms, drafting->month).start },
                          seal_of(terms, drafting->month - 1),
                          seal_of(terms, drafting->month) };
    scoped(pages_free) struct pages pages = { 0 };
    if (ledger_list(drafting->ledger, terms_tenant(terms), rest, &pages, err) < 0) return -1;
    while ((rest.time.start = pages_first_second(&pages, rest)) < rest.time.end) {
        struct stretch stretch = terms_stretch(terms, rest.time.start);
        if (correct_stretch(drafting, &stretch, &pages, rest, bills, err) < 0) return -1;
        rest.time.start = stretch.time.end;
    }
    return 0;
}

int drafting_run(const struct drafting *drafting, struct bills *bills, struct err *err) {
    const struct terms *terms = drafting->terms;
    struct range month = { terms_month(terms, drafting->month), 0, seal_of(terms, drafting->month) };
    scoped(pages_free) struct pages pages = { 0 };
    if (ledger_list(drafting->ledger, terms_tenant(terms), month, &pages, err) < 0) return -1;
    STRETCH_FOREACH(stretch, terms, month.time) {
        struct quantities quantities;
        if (sum(drafting, &pages, (struct range){ stretch.time, 0, month.end_page }, &quantities, err) < 0) return -1;
        bill_rate(bills_get(bills, stretch.plan->currency), &stretch, &quantities);
    }
    for (struct bill *bill = bills->items; bill < bills->items + bills->count; bill++) {
        money overshoot = 0;
        if (bill->above_minimum && overshoot_measure(drafting, month, bill->currency, &overshoot, err) < 0) return -1;
        bill_add(bill, LINE_KIND(OVERSHOOT), "Credit for what ran past a hard budget", month.time,
                 -MIN(overshoot, bill->above_minimum));
    }
    return correct(drafting, bills, err);
}

void drafting_use_credits(const struct drafting *drafting, struct bill *bill, Credit *const *credits, size_t count,
                          struct decimal *ret_used) {
    for (size_t i = 0; i < count; i++) {
        money used = MIN(money_read(credits[i]->remaining), MAX(bill->total, 0));
        scoped(drop_mem) char *title = mem_printf("Credit: %s", credits[i]->name);
        bill_add(bill, LINE_KIND(CREDIT), title, terms_month(drafting->terms, drafting->month), -used);
        ret_used[i] = money_text(used, bill->currency);
    }
}

int drafting_list_tenants(struct job *job, struct map *tenants, struct err *err) {
    books_list_accounts(job->billing->books, tenants);
    if (ledger_list_tenants(job->ledger, tenants, err) < 0) return -1;
    struct err foreign;
    MAP_FOREACH(entry, tenants)
        if (name_check("", entry->key, &foreign) < 0) map_remove(tenants, entry->key);
    return 0;
}

struct search {
    struct short_text month;
    struct map *numbers;
};

static bool add_if_of_month(void *ctx, const StoredInvoice *stored) {
    struct search *search = ctx;
    if (text_equal(stored->invoice->month, search->month.text))
        map_put(search->numbers, stored->invoice->number, search->numbers);
    return true;
}

void drafting_list_issued(struct books *books, const char *tenant, uint32_t month, struct map *numbers) {
    books_each_invoice(books, tenant, "", add_if_of_month, &(struct search){ month_text(month), numbers });
}
