/* A tenant's terms at one moment: its calendar, and which plan prices each second. Months tile all time, with no gap or
 * overlap, even across a change of time zone. Nothing about a closed month ever changes. */
#pragma once

#include "billing/price/plan.h"
#include "bothy/internal/v1/books.pb-c.h"

typedef Bothy__Internal__V1__StoredAccount StoredAccount;

struct closing {
    uint32_t month;
    uint64_t seal, end_second;
    char default_plan[NAME_CHARS_MAX + 1];
    bool complete;
};

/* Owns: the account and the two arrays. Borrows: the plans and the names. */
struct terms {
    StoredAccount *account;
    const struct plan **plans; /* In order of name and version. Every one that is named below is there. */
    struct closing *closings;  /* Of consecutive months. */
    size_t plan_count, closing_count;
    const char *default_plan;
    const char *only_plan; /* If set, it takes the place of every assignment. */
};
void terms_free(struct terms *terms); /* Fits scoped(). */
static inline const char *terms_tenant(const struct terms *terms) { return terms->account->account->tenant; }

/* Seconds since 1970, the end exclusive. */
struct interval {
    uint64_t start, end;
};

const char *terms_zone(const struct terms *terms, uint32_t month);
struct interval terms_month(const struct terms *terms, uint32_t month);
uint32_t terms_month_at(const struct terms *terms, uint64_t second);
struct interval terms_day_at(const struct terms *terms, uint64_t second);
/* The first second that starts at or after it. */
uint64_t terms_resolve(const struct terms *terms, struct when when);

const struct closing *terms_closing(const struct terms *terms, uint32_t month); /* NULL unless it is one of them. */
uint64_t terms_open_from(const struct terms *terms); /* The end of the last closed month, or 0. */

/* The longest time within one month that one version of a plan prices. */
struct stretch {
    const struct plan *plan;
    bool is_assigned; /* Rather than the default. */
    uint32_t month;
    struct interval time, whole_month;
};
struct stretch terms_stretch(const struct terms *terms, uint64_t second);
/* Each stretch that the interval touches. */
#define STRETCH_FOREACH(each, terms, interval) \
    for (struct stretch each = terms_stretch(terms, (interval).start); \
         MAX((each).time.start, (interval).start) < (interval).end; (each) = terms_stretch(terms, (each).time.end))

static inline Google__Protobuf__Timestamp timestamp_of_second(uint64_t second) {
    return timestamp_from_us((int64_t)second * US_PER_S);
}

static inline struct interval interval_between(const Google__Protobuf__Timestamp *start,
                                               const Google__Protobuf__Timestamp *end) {
    return (struct interval){ (uint64_t)start->seconds, (uint64_t)end->seconds };
}

static inline struct interval interval_common(struct interval a, struct interval b) {
    uint64_t start = MAX(a.start, b.start);
    return (struct interval){ start, MAX(start, MIN(a.end, b.end)) };
}
