/* A call for one page of a log, while it waits for Redis. */
#pragma once

#include "billing/billing.h"

#define PAGE_SIZE_DEFAULT 100
#define PAGE_SIZE_MAX 1000
/* For each tenant, and for the operator, since all share one connection to Redis. */
#define LISTS_PER_CALLER_MAX 16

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
