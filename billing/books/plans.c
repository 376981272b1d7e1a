/* PlanService. */
#include "billing/books/api.h"
#include "billing/page.h"
#include "billing/price/rating.h"

typedef Bothy__V1__Quote Quote;

/* A date is each tenant's own, so it must lie after the last closed month; and a time after that ended for them all. */
static bool is_closed(const struct terms *terms, struct when when) {
    if (!terms->closing_count) return false;
    const struct closing *last = &terms->closings[terms->closing_count - 1];
    return when.is_date ? when.date.month <= last->month : terms_resolve(terms, when) < last->end_second;
}

static int check_successor(const struct terms *terms, const struct plan *last, const struct plan *plan,
                           struct err *err) {
    if (plan->version <= last->version)
        return err_set(err, ERR_ALREADY_EXISTS, 0,
                       "the plan %s is at version %u, and a version never changes; give this one `version: %u`",
                       plan->name, last->version, last->version + 1);
    if (!text_equal(plan->currency, last->currency))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "the plan %s is in %s; for %s, make a plan with another name",
                       plan->name, last->currency, plan->currency);
    if (is_closed(terms, plan->effective))
        return err_set(err, ERR_MONTH_CLOSED, 0,
                       "%s has been closed, so no price in it can change; make `effective` later",
                       month_text(terms->closings[terms->closing_count - 1].month).text);
    if (terms_resolve(terms, plan->effective) >= terms_resolve(terms, last->effective)) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "version %u takes effect at %s; make `effective` that, or later",
                   last->version, when_text(last->effective).text);
}

int api_plan_create(struct job *job, struct err *err) {
    const Bothy__V1__PlanServiceCreateRequest *request = job->request;
    scoped(drop_mem) struct plan *draft = plan_parse(request->source, err);
    if (!draft) return -1;
    scoped(books_drop_pen) struct books *books = books_take_pen(job->billing->books);
    scoped(terms_free) struct terms terms = books_terms(books, "");
    const struct plan *last = NULL, *plan = NULL;
    for (size_t i = 0; i < terms.plan_count; i++) {
        if (text_equal(terms.plans[i]->name, draft->name)) last = terms.plans[i];
        if (last == terms.plans[i] && plan_equal(last, draft)) plan = last;
    }
    Bothy__V1__PlanServiceCreateResponse response = BOTHY__V1__PLAN_SERVICE_CREATE_RESPONSE__INIT;
    response.created = !plan;
    if (!plan && terms.plan_count >= PLAN_VERSIONS_MAX)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                       "a cluster has at most %d versions of plans; assign one of those", PLAN_VERSIONS_MAX);
    if (!plan && ((last && check_successor(&terms, last, draft, err) < 0) ||
                  !(plan = books_add_plan(books, take_ptr(&draft), err))))
        return -1;
    scoped(drop_message) Bothy__V1__Plan *described = response.plan = plan_describe(plan);
    return job_send(job, &response, err);
}

static bool is_visible(const struct plan *plan, const struct terms *terms, const CallHeader *caller) {
    const Bothy__V1__Account *account = terms->account->account;
    bool is_own = text_equal(plan->name, terms->default_plan);
    for (size_t i = 0; i < account->n_assignments; i++) is_own |= text_equal(account->assignments[i]->plan, plan->name);
    return !plan->is_private || is_own || caller->scopes & SCOPE_ACCOUNTING;
}

/* The token counts the versions before the page. None is ever removed, so at worst one comes twice. */
int api_plan_list(struct job *job, struct err *err) {
    const Bothy__V1__PlanServiceListRequest *request = job->request;
    scoped(terms_free) struct terms terms = books_terms(job->billing->books, job->caller->tenant);
    uint64_t skipped = 0, seen = 0;
    if (request->page_token[0] && !text_parse_u64(request->page_token, &skipped)) return page_refuse_token(err);
    scoped(buf_free) struct buf token = { 0 };
    scoped(drop_mem) Bothy__V1__Plan **plans = mem_alloc(terms.plan_count, sizeof *plans);
    Bothy__V1__PlanServiceListResponse response = BOTHY__V1__PLAN_SERVICE_LIST_RESPONSE__INIT;
    response.plans = plans;
    for (size_t i = 0, bytes = 0; i < terms.plan_count && !token.len; i++) {
        if (!is_visible(terms.plans[i], &terms, job->caller) || seen++ < skipped) continue;
        if (response.n_plans == page_size_of(request->page_size) || bytes > MIB)
            buf_printf(&token, "%ju", (uintmax_t)seen - 1);
        else
            bytes +=
                protobuf_c_message_get_packed_size(&(plans[response.n_plans++] = plan_describe(terms.plans[i]))->base);
    }
    response.next_page_token = (char *)buf_cstr(&token);
    int rc = job_send(job, &response, err);
    while (response.n_plans) message_free(plans[--response.n_plans]);
    return rc;
}

/* What the whole month holds serves every plan that does not change within it. */
struct comparison {
    struct ledger *ledger;
    struct terms terms;
    struct pages pages;
    struct range month;
    struct quantities whole;
    Quote **quotes;
    size_t quote_count;
};

static void comparison_free(struct comparison *comparison) {
    terms_free(&comparison->terms);
    pages_free(&comparison->pages);
    while (comparison->quote_count) message_free(comparison->quotes[--comparison->quote_count]);
    free(comparison->quotes);
}

static int add_quote(struct comparison *comparison, const struct plan *plan, bool is_current, struct err *err) {
    scoped(bill_free) struct bill bill = { 0 };
    text_copy(bill.currency, plan->currency);
    comparison->terms.only_plan = plan->name;
    STRETCH_FOREACH(stretch, &comparison->terms, comparison->month.time) {
        bool is_whole = stretch.time.start == stretch.whole_month.start && stretch.time.end == stretch.whole_month.end;
        struct quantities own = { 0 };
        struct scan scan = { .range = { stretch.time, 0, EVERY_PAGE } };
        if (!is_whole && ledger_sum(comparison->ledger, &comparison->pages, scan, &own, NULL, err) < 0) return -1;
        bill_rate(&bill, &stretch, is_whole ? &comparison->whole : &own);
    }
    struct decimal total = money_text(bill.total, bill.currency);
    Quote quote = BOTHY__V1__QUOTE__INIT;
    quote.plan = (char *)plan->name;
    quote.currency = bill.currency;
    quote.total = total.text;
    quote.current = is_current;
    quote.n_lines = bill.line_count;
    quote.lines = bill.lines;
    comparison->quotes[comparison->quote_count++] = message_clone(&quote);
    return 0;
}

static int compare_quotes(const void *first, const void *second) {
    const Quote *a = *(Quote *const *)first, *b = *(Quote *const *)second;
    money difference = money_read(a->total) - money_read(b->total);
    return strcmp(a->currency, b->currency) ?: difference ? difference < 0 ? -1 : 1 : strcmp(a->plan, b->plan);
}

int api_plan_compare(struct job *job, struct err *err) {
    const Bothy__V1__PlanServiceCompareRequest *request = job->request;
    scoped(comparison_free) struct comparison comparison = { job->ledger,
                                                             books_terms(job->billing->books, job->caller->tenant) };
    const struct terms *terms = &comparison.terms;
    uint32_t month = terms_month_at(terms, second_now());
    if (request->month[0] && month_parse(request->month, &month, err) < 0) return -1;
    comparison.month = (struct range){ terms_month(terms, month), 0, EVERY_PAGE };
    const char *current = terms_stretch(terms, MIN(second_now(), comparison.month.time.end - 1)).plan->name;
    if (ledger_list(job->ledger, job->caller->tenant, comparison.month, &comparison.pages, err) < 0 ||
        ledger_sum(job->ledger, &comparison.pages, (struct scan){ comparison.month }, &comparison.whole, NULL, err) < 0)
        return -1;
    comparison.quotes = mem_alloc(terms->plan_count, sizeof(void *));
    for (size_t i = 0; i < terms->plan_count; i++) {
        const struct plan *plan = terms->plans[i];
        bool is_newest = i + 1 == terms->plan_count || !text_equal(plan->name, terms->plans[i + 1]->name);
        bool is_hidden = false;
        for (size_t k = 0; is_newest && k <= i; k++)
            is_hidden |=
                text_equal(terms->plans[k]->name, plan->name) && !is_visible(terms->plans[k], terms, job->caller);
        if (is_newest && !is_hidden && add_quote(&comparison, plan, text_equal(plan->name, current), err) < 0)
            return -1;
    }
    qsort(comparison.quotes, comparison.quote_count, sizeof(void *), compare_quotes);
    Bothy__V1__PlanServiceCompareResponse response = BOTHY__V1__PLAN_SERVICE_COMPARE_RESPONSE__INIT;
    response.n_quotes = comparison.quote_count;
    response.quotes = comparison.quotes;
    return job_send(job, &response, err);
}
