#include "billing/page.h"

#include "common/base/clock.h"
#include "common/base/text.h"

int span_read(const Google__Protobuf__Timestamp *start, const Google__Protobuf__Timestamp *end, struct span *span,
              struct err *err) {
    if (timestamp_to_us(start, "start_time", &span->start_us, err) < 0 ||
        timestamp_to_us(end, "end_time", &span->end_us, err) < 0)
        return -1;
    if (!start || !end || span->start_us <= span->end_us) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "the start, %s, is after the end, %s; swap them",
                   clock_format(span->start_us).text, clock_format(span->end_us).text);
}

int page_refuse_token(struct err *err) {
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "`page_token` is not one that this method gave; pass the last `next_page_token`, or none");
}

struct lister *lister_new(struct billing *billing, struct call *call, const void *request, uint32_t page_size,
                          bool filters, bool has_valid_token) {
    int count = 0;
    struct lister *lister;
    LIST_FOREACH(lister, &billing->lists, link)
        count += text_equal(call_header(lister->call)->tenant, call_header(call)->tenant);
    if (!has_valid_token) {
        struct err err;
        page_refuse_token(&err);
        call_close(call, &err);
        return NULL;
    }
    if (count >= LISTS_PER_CALLER_MAX) {
        call_refuse(call, ERR_RESOURCE_EXHAUSTED, "%d of your pages are being read; wait for one", count);
        return NULL;
    }
    lister = mem_new(struct lister);
    *lister = (struct lister){ .billing = billing, .call = call, .request = request };
    lister->page_size = page_size_of(page_size);
    lister->read_count = filters ? PAGE_SIZE_MAX : lister->page_size;
    LIST_INSERT_HEAD(&billing->lists, lister, link);
    return lister;
}

void lister_end(struct lister *lister, const void *page, const struct err *err) {
    err ? call_close(lister->call, err) : call_reply(lister->call, page);
    LIST_REMOVE(lister, link);
    free(lister);
}
