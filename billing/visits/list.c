/* One page of an access log: one bounded read of its stream, of which the filters keep a part. */
#include "billing/billing.h"
#include "billing/page.h"
#include "billing/usage/query.h"
#include "common/base/clock.h"
#include "proto/wire/caller.h"

#include <inttypes.h>
#include <sys/param.h>

/* An entry's id is when it was stored, which is after it ended, if the two clocks differ by no more than this. */
#define CLOCK_SLACK_MS 60000

typedef Bothy__V1__VisitServiceListRequest Request;
typedef Bothy__V1__Visit Visit;

static int read_span(const struct billing *billing, const Request *request, struct span *span, struct err *err) {
    *span = (struct span){ .end_us = INT64_MAX };
    if (span_read(request->start_time, request->end_time, span, err) < 0) return -1;
    int64_t now_ms = clock_wall_us() / 1000;
    span->start_us =
        MAX(span->start_us, (now_ms - (int64_t)MIN(billing->visits.retention_ms, (uint64_t)now_ms)) * 1000);
    return 0;
}

static bool is_wanted(const struct lister *lister, struct span span, const Visit *visit) {
    const Request *request = lister->request;
    const CallHeader *caller = call_header(lister->call);
    int64_t time_us = 0;
    struct err invalid;
    return timestamp_to_us(visit->time, "time", &time_us, &invalid) == 0 && time_us >= span.start_us &&
           time_us < span.end_us && caller_reaches(caller, caller->tenant, visit->project, visit->workspace_id) &&
           (!*request->route || strcasecmp(request->route, visit->route) == 0) &&
           (!*request->workspace || text_equal(request->workspace, visit->workspace) ||
            text_equal(request->workspace, visit->workspace_id));
}

static Visit *unpack(const redisReply *fields, struct err *err) {
    if (fields->elements == 2 && text_equal(fields->element[0]->str, VISITS_VERSION))
        return message_unpack(&bothy__v1__visit__descriptor, redis_bytes(fields->element[1]), err);
    err_set(err, ERR_UNSUPPORTED_VERSION, 0,
            "the access log is in another format; run the version of bothy that wrote it");
    return NULL;
}

/* One more entry was asked for than is read, to tell whether there is another page. */
static int fill_page(const struct lister *lister, const redisReply *found, Bothy__V1__VisitServiceListResponse *page,
                     struct err *err) {
    struct span span;
    size_t read = 0;
    if (read_span(lister->billing, lister->request, &span, err) < 0) return -1;
    for (; read < MIN(found->elements, lister->read_count) && page->n_visits < lister->page_size; read++) {
        scoped(drop_message) Visit *visit = unpack(found->element[read]->element[1], err);
        if (!visit) return -1;
        if (is_wanted(lister, span, visit)) page->visits[page->n_visits++] = take_ptr(&visit);
    }
    if (read < found->elements) page->next_page_token = found->element[read - 1]->element[0]->str;
    return 0;
}

static void on_found(void *ctx, const redisReply *found, const struct err *err) {
    struct lister *lister = ctx;
    Visit *visits[PAGE_SIZE_MAX];
    Bothy__V1__VisitServiceListResponse page = BOTHY__V1__VISIT_SERVICE_LIST_RESPONSE__INIT;
    page.visits = visits;
    struct err page_err;
    if (!err && fill_page(lister, found, &page, &page_err) < 0) err = &page_err;
    lister_end(lister, &page, err);
    for (size_t i = 0; i < page.n_visits; i++) message_free(visits[i]);
}

static bool is_entry_id(const char *text) {
    scoped(drop_mem) char *time = mem_copy(text, strcspn(text, "-"));
    uint64_t ms, serial;
    return text[strlen(time)] && text_parse_u64(time, &ms) && text_parse_u64(text + strlen(time) + 1, &serial) &&
           ms > 0 && ms < INT64_MAX;
}

void visit_list_start(void *ctx, struct call *call, const void *message) {
    struct billing *billing = ctx;
    const Request *request = message;
    struct span span;
    struct err err;
    if (read_span(billing, request, &span, &err) < 0) return call_close(call, &err);
    struct lister *lister = lister_new(billing, call, request, request->page_size, true,
                                       !*request->page_token || is_entry_id(request->page_token));
    if (!lister) return;
    scoped(drop_mem) char *key = mem_printf(KEY_VISITS, call_header(call)->tenant),
                          *oldest = mem_printf("%" PRId64, MAX(span.start_us / 1000 - CLOCK_SLACK_MS, 0)),
                          *after = *request->page_token ? mem_printf("(%s", request->page_token) : NULL,
                          *count = mem_printf("%zu", lister->read_count + 1);
    if (request->newest_first)
        redis_call(billing->redis, on_found, lister, "XREVRANGE", key, after ?: "+", oldest, "COUNT", count);
    else
        redis_call(billing->redis, on_found, lister, "XRANGE", key, after ?: oldest, "+", "COUNT", count);
}
