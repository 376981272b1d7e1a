/* One page of a log: one bounded read of its stream, of which the filters keep a part. */
#include "billing/logs/scan.h"
#include <string.h>
#include <sys/param.h>

/* The responses of both methods have this layout. */
typedef Bothy__V1__VisitServiceListResponse Page;
_Static_assert(sizeof(Page) == sizeof(Bothy__V1__EgressServiceListDecisionsResponse), "the two pages differ");

static int fill_page(const struct lister *lister, const redisReply *found, Page *page, struct err *err) {
    struct span span;
    size_t read = 0;
    if (scan_span(lister->billing, lister->call, lister->request, &span, err) < 0) return -1;
    for (; read < MIN(found->elements, lister->read_count) && page->n_visits < lister->page_size; read++) {
        scoped(drop_message) void *line = log_unpack(scan_kind(lister->call), found->element[read]->element[1], err);
        if (!line) return -1;
        if (scan_wants(lister, span, line)) page->visits[page->n_visits++] = take_ptr(&line);
    }
    if (read < found->elements) page->next_page_token = found->element[read - 1]->element[0]->str;
    return 0;
}

static void on_found(void *ctx, const redisReply *found, const struct err *err) {
    struct lister *lister = ctx;
    Bothy__V1__Visit *lines[PAGE_SIZE_MAX];
    Page page;
    protobuf_c_message_init(method_response(call_method(lister->call)), &page);
    page.visits = lines;
    struct err page_err;
    if (!err && fill_page(lister, found, &page, &page_err) < 0) err = &page_err;
    lister_end(lister, &page, err);
    for (size_t i = 0; i < page.n_visits; i++) message_free(lines[i]);
}

static bool is_entry_id(const char *text) {
    scoped(drop_mem) char *time = mem_copy(text, strcspn(text, "-"));
    uint64_t ms, serial;
    return text[strlen(time)] && text_parse_u64(time, &ms) && text_parse_u64(text + strlen(time) + 1, &serial) &&
           ms > 0 && ms < INT64_MAX;
}

void log_list_start(void *billing, struct call *call, const void *request) {
    const char *token = message_get_string(request, "page_token");
    struct span span;
    struct err err;
    if (call_header(call)->by_review && !message_get_string(request, "token_id")[0])
        return call_refuse(call, ERR_PERMISSION_DENIED, "a review link sees only its own visits; give `token_id`");
    if (scan_span(billing, call, request, &span, &err) < 0) return call_close(call, &err);
    struct lister *lister = lister_new(billing, call, request, message_get_number(request, "page_size"), true,
                                       !*token || is_entry_id(token));
    if (lister) scan_start(lister, span, token, message_get_number(request, "newest_first"), on_found, lister);
}
