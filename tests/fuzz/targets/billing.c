/* An export's query, a plan, a budget, and the audit log's span and page token. Input: a method, then its request. */
#include "billing/audit/store.h"
#include "billing/budget/gauge.h"
#include "billing/export/query.h"
#include "billing/page.h"
#include "billing/price/rating.h"
#include "tests/fuzz/support/schema.h"

#define YEAR_10000_S UINT64_C(253402300800)

static void try_export(const Bothy__V1__UsageServiceExportRequest *request) {
    Bothy__Internal__V1__CallHeader caller = BOTHY__INTERNAL__V1__CALL_HEADER__INIT;
    caller.tenant = "acme";
    struct query query;
    struct interval time;
    struct err err;
    struct terms terms = { &(StoredAccount){ .account = &(Bothy__V1__Account){ .time_zone = "" } } };
    if (!succeeded(query_read(request, &caller, &query, &err), &err) ||
        !succeeded(query_time(&query, &terms, (struct interval){ 0, FUZZ_NOW_US / US_PER_S }, &time, &err), &err))
        return;
    require(time.start <= time.end && time.end <= YEAR_10000_S + SECONDS_PER_DAY);
    require(query.period && protobuf_c_enum_descriptor_get_value(&bothy__v1__usage_period__descriptor, query.period));
    require(protobuf_c_enum_descriptor_get_value(&bothy__v1__usage_format__descriptor, query.format));
}

/* Whatever a plan says, its lines add up to its total, and that is no less than its minimum. */
static void try_plan(const char *source) {
    struct err err;
    scoped(drop_mem) struct plan *plan = plan_parse(source, &err);
    if (!succeeded(plan ? 0 : -1, &err)) return;
    struct quantities quantities;
    for (enum meter meter = 0; meter < METER_COUNT; meter++)
        quantities.raw[meter] = (wide)1 << (strlen(source) + meter) % 64;
    scoped(bill_free) struct bill bill = { 0 };
    text_copy(bill.currency, plan->currency);
    bill_rate(&bill, &(struct stretch){ plan, true, 0, { 0, 2678400 }, { 0, 2678400 } }, &quantities);
    money sum = 0;
    for (size_t i = 0; i < bill.line_count; i++) sum += money_read(bill.lines[i]->amount);
    require(sum == bill.total && sum >= plan->minimum && plan_equal(plan, plan));
}

static void try_budget(const Bothy__V1__BudgetServiceSetRequest *request) {
    struct err err;
    scoped(drop_message) Budget *budget = budget_from_request(request, "USD", &err);
    if (!succeeded(budget ? 0 : -1, &err) || !budget) return;
    require(money_read(budget->amount) > 0 &&
            budget->alert_percents[budget->n_alert_percents - 1] == EXHAUSTED_PERCENT);
}

/* Redis compares marks and page tokens as text, which must give the order of time. */
static void try_list(const Bothy__V1__AuditServiceListRequest *request) {
    struct span span = { .end_us = (int64_t)YEAR_10000_S * 1000000 };
    struct err err;
    if (!succeeded(span_read(request->start_time, request->end_time, &span, &err), &err)) return;
    struct short_text start = audit_time_mark(span.start_us), end = audit_time_mark(span.end_us);
    require(span.start_us <= span.end_us && (strcmp(start.text, end.text) < 0) == (span.start_us < span.end_us));
    if (!audit_is_reference(request->page_token)) return;
    uint64_t token_us = strtoull(request->page_token, NULL, 16);
    require((strcmp(request->page_token, start.text) > 0) == (token_us >= (uint64_t)span.start_us));
}

void fuzz(struct slice input) {
    const struct method *method = take_method(&input);
    scoped(drop_message) void *request = method ? unpack_or_null(method_request(method), input) : NULL;
    if (request && method->id == METHOD_USAGE_EXPORT) try_export(request);
    if (request && method->id == METHOD_PLAN_CREATE) try_plan(message_get_string(request, "source"));
    if (request && method->id == METHOD_BUDGET_SET) try_budget(request);
    if (request && method->id == METHOD_AUDIT_LIST) try_list(request);
}
