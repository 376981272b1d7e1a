#include "common/base/date.h"

#include "common/base/clock.h"
#include "common/base/mem.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

#define DIGITS "0123456789"
#define YEAR_MIN 1970
#define YEAR_MAX 9998

struct date date_in_utc(int64_t second) {
    struct tm tm = { 0 };
    (void)gmtime_r(&(time_t){ second }, &tm);
    return (struct date){ (uint32_t)((tm.tm_year + 1900) * MONTHS_PER_YEAR + tm.tm_mon), (uint32_t)tm.tm_mday };
}

int64_t date_start_in_utc(struct date date) {
    return timegm(&(struct tm){ .tm_year = (int)(date.month / MONTHS_PER_YEAR) - 1900,
                                .tm_mon = (int)(date.month % MONTHS_PER_YEAR),
                                .tm_mday = (int)date.day ?: 1 });
}

struct short_text date_text(struct date date) {
    struct short_text out;
    int len = snprintf(out.text, sizeof out.text, "%04u-%02u", date.month / MONTHS_PER_YEAR,
                       date.month % MONTHS_PER_YEAR + 1);
    if (date.day) (void)snprintf(out.text + len, sizeof out.text - (size_t)len, "-%02u", date.day);
    return out;
}

/* Returns what follows the date, or NULL. */
static const char *take_date(const char *text, struct tm *ret_tm) {
    static const char *const year_first[] = { "%Y-%m-%d", "%Y/%m/%d", "%Y-%m", "%Y/%m" };
    static const char *const with_names[] = { "%d %b %Y", "%b %d, %Y", "%b %Y" };
    bool starts_with_year = strspn(text, DIGITS) == 4;
    size_t count = starts_with_year ? COUNT_OF(year_first) : COUNT_OF(with_names);
    for (size_t i = 0; i < count; i++) {
        *ret_tm = (struct tm){ 0 };
        const char *rest = strptime(text, starts_with_year ? year_first[i] : with_names[i], ret_tm);
        if (rest) return rest;
    }
    return NULL;
}

static const char *fault_of(const char *text, const char *rest) {
    size_t digits = strspn(text, DIGITS);
    if (rest && strchr("Tt ", *rest) && strchr(rest, ':') && !strpbrk(rest, "Zz+-"))
        return "is ambiguous, as it has no offset from UTC";
    if (digits && !text[digits]) return "is ambiguous, as it could be a year, a date or a count of seconds";
    if (digits && digits <= 2 && strchr("/.-", text[digits]) && isdigit((unsigned char)text[digits + 1]))
        return "is ambiguous, as countries differ on the order of day, month and year";
    return "is not a date or a time";
}

int when_parse(const char *text, struct when *ret_when, struct err *err) {
    *ret_when = (struct when){ 0 };
    if (clock_parse(text, &ret_when->wall_us, err) == 0) return 0;
    struct tm tm;
    const char *rest = take_date(text, &tm);
    int year = tm.tm_year + 1900;
    if (!rest || *rest || year < YEAR_MIN || year > YEAR_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "\"%.60s\" %s; write it like 2026-12, 2026-12-01 or 2026-12-01T09:00:00+01:00", text,
                       fault_of(text, rest));
    struct date date = { (uint32_t)(year * MONTHS_PER_YEAR + tm.tm_mon), (uint32_t)tm.tm_mday };
    if (date_in_utc(date_start_in_utc(date)).month != date.month)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.60s\" is not a date, as %s has no such day", text,
                       month_text(date.month).text);
    *ret_when = (struct when){ .is_date = true, .date = date };
    return 0;
}

int month_parse(const char *text, uint32_t *ret_month, struct err *err) {
    struct when when;
    if (!text[0]) return err_set(err, ERR_INVALID_ARGUMENT, 0, "no month is given; write one like 2026-12");
    if (when_parse(text, &when, err) < 0) return -1;
    if (!when.is_date || when.date.day)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.60s\" is not a whole month; write one like 2026-12", text);
    *ret_month = when.date.month;
    return 0;
}
