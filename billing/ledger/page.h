/* The ledger is pages. A page has what arrived for one tenant and one hour between two seals; it is written in Redis,
 * sealed, and moved to the store. Nothing in a sealed page ever changes, and later usage for its hour goes to a new
 * one. So "the pages before seal N" names the same usage for ever, and is what an invoice bills. */
#pragma once

#include "billing/price/terms.h"

/* It seals every page of an hour before `hour`. Both rise, or stay. */
struct seal {
    uint64_t number, hour;
};

struct page {
    uint64_t hour;
    uint64_t number; /* Of the last seal of its hour before it was begun: 0 unless it is late. */
    bool in_redis;
    uint32_t first_volume; /* No earlier one has a key that the last scan wanted. */
};

static inline uint64_t page_number_for(struct seal seal, uint64_t hour) { return hour < seal.hour ? seal.number : 0; }
static inline bool page_is_sealed(struct page page, struct seal seal) {
    return page.hour < seal.hour && page.number < seal.number;
}

struct page_name {
    char text[NAME_CHARS_MAX + 80];
};
struct page_name page_name(const char *tenant, struct page page); /* "<tenant>:<hour>:<number>", in order as text. */
bool page_name_parse(const char *text, char ret_tenant[NAME_CHARS_MAX + 1], struct page *ret_page);

/* In the store: "usage/<tenant>/<month in UTC, or late>/<hour>-<number>-<volume>". */
#define USAGE_FOLDER "usage"
#define LATE_FOLDER "late"
struct page_name page_path(const char *tenant, struct page page, uint32_t volume);
bool page_file_parse(const char *file, struct page *ret_page); /* True only for a page's first volume. */

/* Seconds, and the numbers of the pages in which to look for them. */
struct range {
    struct interval time;
    uint64_t first_page, end_page;
};
#define EVERY_PAGE UINT64_MAX

/* Some of a tenant's, in order of hour and number. Zeroed, it is empty. */
struct pages {
    char tenant[NAME_CHARS_MAX + 1];
    struct page *items;
    size_t count;
};
void pages_free(struct pages *pages);                        /* Fits scoped(). */
size_t pages_find(const struct pages *pages, uint64_t hour); /* The first of that hour or a later one. */
/* The first second of the range that a page may have, or else its end. */
uint64_t pages_first_second(const struct pages *pages, struct range range);
