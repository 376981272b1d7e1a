/* One page of the audit log: one bounded read of an index, of which the filters keep a part. */
#include "billing/audit/store.h"
#include "billing/page.h"
#include "common/base/clock.h"

#include <sys/param.h>

typedef Bothy__V1__AuditServiceListRequest Request;
typedef Bothy__V1__AuditItem Item;

/* Each reference, then its entry. A script, so that none expires between the two reads. */
static const char script[] =
    "local found = {}\n"
    "for _, reference in ipairs(redis.call('ZRANGEBYLEX', KEYS[1], ARGV[1], ARGV[2], 'LIMIT', 0, ARGV[3])) do\n"
    "  found[#found + 1] = reference\n"
    "  found[#found + 1] = redis.call('HGET', '" KEY_AUDIT_ITEMS "', reference)\n"
    "end\n"
    "return found\n";

static bool has_filter(const Request *request) {
    return *request->principal || *request->token_id || *request->method || *request->result || *request->target;
}

static bool passes(const char *filter, const char *value) { return !*filter || text_equal(filter, value); }

static bool is_wanted(const Request *request, const Item *item) {
    bool has_target = !*request->target;
    for (size_t i = 0; i < item->n_target; i++) has_target |= text_equal(request->target, item->target[i]->value);
    return has_target && passes(request->principal, item->principal) && passes(request->token_id, item->token_id) &&
           passes(request->method, item->method) && passes(request->result, item->result);
}

/* One more entry was asked for than is read, to tell whether there is another page. */
static int fill_page(const struct lister *lister, const redisReply *found, Bothy__V1__AuditServiceListResponse *page,
                     struct err *err) {
    size_t count = found->elements / 2, read = 0;
    for (; read < MIN(count, lister->read_count) && page->n_items < lister->page_size; read++) {
        scoped(drop_message) Item *item = audit_unpack(redis_bytes(found->element[2 * read + 1]), err);
        if (!item) return -1;
        if (is_wanted(lister->request, item)) page->items[page->n_items++] = take_ptr(&item);
    }
    if (read < count) page->next_page_token = found->element[2 * (read - 1)]->str;
    return 0;
}

static void on_found(void *ctx, const redisReply *found, const struct err *err) {
    struct lister *lister = ctx;
    Item *items[PAGE_SIZE_MAX];
    Bothy__V1__AuditServiceListResponse page = BOTHY__V1__AUDIT_SERVICE_LIST_RESPONSE__INIT;
    page.items = items;
    struct err page_err;
    if (!err && fill_page(lister, found, &page, &page_err) < 0) err = &page_err;
    lister_end(lister, &page, err);
    for (size_t i = 0; i < page.n_items; i++) message_free(items[i]);
}

void audit_list_start(void *ctx, struct call *call, const void *message) {
    struct billing *billing = ctx;
    const Request *request = message;
    const CallHeader *caller = call_header(call);
    struct span span = { .end_us = INT64_C(1) << 59 }; /* After the year 9999. */
    struct err err;
    if (span_read(request->start_time, request->end_time, &span, &err) < 0) return call_close(call, &err);
    struct lister *lister = lister_new(billing, call, request, request->page_size, has_filter(request),
                                       !*request->page_token || audit_is_reference(request->page_token));
    if (!lister) return;
    struct short_text start = audit_time_mark(span.start_us);
    scoped(drop_mem) char *key = *caller->tenant ? mem_printf(KEY_AUDIT_TENANT "%s", caller->tenant) : NULL;
    scoped(drop_mem) char *from =
        mem_printf("(%s", strcmp(request->page_token, start.text) > 0 ? request->page_token : start.text);
    scoped(drop_mem) char *to = mem_printf("(%s", audit_time_mark(span.end_us).text);
    scoped(drop_mem) char *limit = mem_printf("%zu", lister->read_count + 1);
    redis_call(billing->redis, on_found, lister, "EVAL", script, "1", key ?: KEY_AUDIT_ALL, from, to, limit);
}
