/* An export's query, and the audit log's span and page token. Input: a method, then its request. */
#include "billing/audit/store.h"
#include "billing/usage/query.h"
#include "tests/fuzz/support/schema.h"

#define YEAR_10000_S UINT64_C(253402300800)

static void try_export(const Bothy__V1__UsageServiceExportRequest *request) {
    Bothy__Internal__V1__CallHeader caller = BOTHY__INTERNAL__V1__CALL_HEADER__INIT;
    caller.tenant = "acme";
    struct query query;
    struct err err;
    if (!succeeded(query_from_request(request, &caller, FUZZ_NOW_US, &query, &err), &err)) return;
    require(text_equal(query.tenant, "acme"));
    require(query.start_second <= YEAR_10000_S && query.end_second <= YEAR_10000_S);
    require(!request->end_time || query.start_second <= query.end_second);
    require(query.period_seconds && SECONDS_PER_DAY % query.period_seconds == 0);
    require(protobuf_c_enum_descriptor_get_value(&bothy__v1__usage_format__descriptor, query.format));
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
    if (request && method->id == METHOD_AUDIT_LIST) try_list(request);
}
