#include "billing/page.h"

#include "common/base/text.h"

#include <sys/param.h>

struct lister *lister_new(struct billing *billing, struct call *call, const void *request, uint32_t page_size,
                          bool filters, bool has_valid_token) {
    int count = 0;
    struct lister *lister;
    LIST_FOREACH(lister, &billing->lists, link)
        count += text_equal(call_header(lister->call)->tenant, call_header(call)->tenant);
    if (!has_valid_token) {
        call_refuse(call, ERR_INVALID_ARGUMENT,
                    "`page_token` is not one that this method gave; pass the last `next_page_token`, or none");
        return NULL;
    }
    if (count >= LISTS_PER_CALLER_MAX) {
        call_refuse(call, ERR_RESOURCE_EXHAUSTED, "%d of your pages are being read; wait for one", count);
        return NULL;
    }
    lister = mem_new(struct lister);
    *lister = (struct lister){ .billing = billing, .call = call, .request = request };
    lister->page_size = MIN(page_size ?: PAGE_SIZE_DEFAULT, PAGE_SIZE_MAX);
    lister->read_count = filters ? PAGE_SIZE_MAX : lister->page_size;
    LIST_INSERT_HEAD(&billing->lists, lister, link);
    return lister;
}

void lister_end(struct lister *lister, const void *page, const struct err *err) {
    err ? call_close(lister->call, err) : call_reply(lister->call, page);
    LIST_REMOVE(lister, link);
    free(lister);
}
