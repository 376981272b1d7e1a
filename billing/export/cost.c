/* UsageService/GetCost. */
#include "billing/books/api.h"
#include "billing/export/api.h"
#include "billing/export/query.h"

typedef Bothy__V1__CostLine CostLine;

struct costing {
    struct query query;
    struct terms terms;
    struct pages pages;
    struct interval time; /* Of the present stretch, as are the quantities. */
    struct quantities quantities;
    CostLine **lines;
    size_t line_count;
};

static void costing_free(struct costing *costing) {
    terms_free(&costing->terms);
    pages_free(&costing->pages);
    while (costing->line_count) message_free(costing->lines[--costing->line_count]);
    free(costing->lines);
}

static int add_part(void *ctx, struct part *part, struct err *err) {
    struct costing *costing = ctx;
    struct usage usage;
    if (!query_reaches(&costing->query, part->life)) return 1;
    if (part_sum(part, costing->time, &usage, err) < 0) return -1;
    quantities_add(&costing->quantities, part->life, &usage);
    return 1;
}

static void add_lines(struct costing *costing, const struct plan *plan) {
    for (const struct price *price = plan->prices; price < plan->prices + plan->price_count; price++) {
        nano count = price_count(price, &costing->quantities);
        if (!count) continue;
        struct decimal quantity = nano_text(count), unit_price = nano_text(price->price),
                       amount = money_text(money_times(count, price->price), plan->currency);
        CostLine line = BOTHY__V1__COST_LINE__INIT;
        line.plan = (char *)plan->name;
        line.plan_version = plan->version;
        line.meter = (char *)meters[price->meter].name;
        line.quantity = quantity.text;
        line.unit = (char *)price->unit.name;
        line.unit_price = unit_price.text;
        line.amount = amount.text;
        line.currency = (char *)plan->currency;
        costing->lines = mem_resize(costing->lines, costing->line_count + 1, sizeof *costing->lines);
        costing->lines[costing->line_count++] = message_clone(&line);
    }
}

int api_usage_get_cost(struct job *job, struct err *err) {
    scoped(costing_free) struct costing costing = { .terms = books_terms(job->billing->books, job->caller->tenant) };
    const struct terms *terms = &costing.terms;
    uint64_t now = second_now();
    struct interval time, fallback = { terms_month(terms, terms_month_at(terms, now)).start, now + 1 };
    if (query_read(job->request, job->caller, &costing.query, err) < 0) return -1;
    if (costing.query.has_end) fallback.start = 0;
    if (query_time(&costing.query, terms, fallback, &time, err) < 0) return -1;
    struct range rest = { time, 0, EVERY_PAGE };
    if (ledger_list(job->ledger, job->caller->tenant, rest, &costing.pages, err) < 0) return -1;

    const char *currency = terms_stretch(terms, MIN(now, MAX(time.end, 1) - 1)).plan->currency;
    money total = 0;
    for (; (rest.time.start = pages_first_second(&costing.pages, rest)) < time.end;
         rest.time.start = costing.time.end) {
        struct stretch stretch = terms_stretch(terms, rest.time.start);
        costing.time = interval_common(rest.time, stretch.time);
        costing.quantities = (struct quantities){ 0 };
        struct scan scan = { { costing.time, 0, EVERY_PAGE }, &costing.query.selection };
        if (ledger_scan(job->ledger, &costing.pages, scan, add_part, &costing, err) < 0) return -1;
        add_lines(&costing, stretch.plan);
        if (text_equal(stretch.plan->currency, currency)) total += plan_list_cost(stretch.plan, &costing.quantities);
    }
    Google__Protobuf__Timestamp start = timestamp_of_second(time.start), end = timestamp_of_second(time.end);
    struct decimal amount = money_text(total, currency);
    Bothy__V1__Cost cost = BOTHY__V1__COST__INIT;
    cost.currency = (char *)currency;
    cost.amount = amount.text;
    cost.start_time = &start;
    cost.end_time = &end;
    cost.n_lines = costing.line_count;
    cost.lines = costing.lines;
    Bothy__V1__UsageServiceGetCostResponse response = BOTHY__V1__USAGE_SERVICE_GET_COST_RESPONSE__INIT;
    response.cost = &cost;
    return job_send(job, &response, err);
}
