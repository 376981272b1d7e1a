/* Dates and times as people type them. What could mean two things is refused, with the reason. */
#pragma once

#include "common/base/text.h"

#define MONTHS_PER_YEAR 12

/* A month counts from January of the year 0. A day counts from 1, and is 0 where a whole month is meant. */
struct date {
    uint32_t month, day;
};

struct date date_in_utc(int64_t second);
int64_t date_start_in_utc(struct date date);   /* In seconds. A day past the month's end is one of the next. */
struct short_text date_text(struct date date); /* "2026-12" or "2026-12-01" */
static inline struct short_text month_text(uint32_t month) { return date_text((struct date){ month, 0 }); }

/* A moment, or a date whose start depends on a time zone. */
struct when {
    bool is_date;
    struct date date;
    int64_t wall_us;
};

/* RFC 3339 with an offset; or "2026-12", "2026-12-01", "2026/12/1", "Dec 2026" or "1 December 2026". */
int when_parse(const char *text, struct when *ret_when, struct err *err);
int month_parse(const char *text, uint32_t *ret_month, struct err *err);
