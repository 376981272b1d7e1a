/* What paged calls share; and a call for one page of a log, while it waits for Redis. */
#pragma once

#include "billing/billing.h"

#include <sys/param.h>

#define PAGE_SIZE_DEFAULT 100
#define PAGE_SIZE_MAX 1000
/* For each tenant, and for the operator, since all share one connection to Redis. */
#define LISTS_PER_CALLER_MAX 16

struct span {
    int64_t start_us, end_us;
};
/* From a request's `start_time` and `end_time`. One that is absent leaves its part of *span as it was. */
int span_read(const Google__Protobuf__Timestamp *start, const Google__Protobuf__Timestamp *end, struct span *span,
              struct err *err);

static inline size_t page_size_of(uint32_t asked) { return MIN(asked ?: PAGE_SIZE_DEFAULT, PAGE_SIZE_MAX); }
int page_refuse_token(struct err *err); /* Returns -1. */

struct lister {
    LIST_ENTRY(lister) link;
    struct billing *billing;
    struct call *call;
    const void *request; /* Lent by the call. */
    size_t page_size, read_count;
};

/* Closes the call and returns NULL if its page token is not valid, or its caller has too many. */
struct lister *lister_new(struct billing *billing, struct call *call, const void *request, uint32_t page_size,
                          bool filters, bool has_valid_token);
void lister_end(struct lister *lister, const void *page, const struct err *err); /* Answers with one of the two. */
