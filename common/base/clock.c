#include "common/base/clock.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

static int64_t read_us(clockid_t clock) {
    struct timespec now;
    (void)clock_gettime(clock, &now);
    return now.tv_sec * US_PER_S + now.tv_nsec / 1000;
}

uint64_t clock_monotonic_us(void) { return (uint64_t)read_us(CLOCK_MONOTONIC); }

int64_t clock_wall_us(void) { return read_us(CLOCK_REALTIME); }

struct short_text clock_format(int64_t wall_us) {
    int us = (int)(((wall_us % US_PER_S) + US_PER_S) % US_PER_S);
    time_t seconds = (wall_us - us) / US_PER_S;
    struct tm tm = { 0 };
    (void)gmtime_r(&seconds, &tm);
    struct short_text out;
    size_t len = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &tm);
    if (us == 0)
        (void)snprintf(out.text + len, sizeof out.text - len, "Z");
    else
        (void)snprintf(out.text + len, sizeof out.text - len, ".%0*dZ", us % 1000 ? 6 : 3, us % 1000 ? us : us / 1000);
    return out;
}

/* Takes exactly that many digits, then one of the separators if any are given. */
static bool take_field(const char **text, int digits, const char *separators, int *ret_value) {
    int value = 0;
    for (; digits > 0; digits--) {
        if (!isdigit((unsigned char)**text)) return false;
        value = value * 10 + *(*text)++ - '0';
    }
    *ret_value = value;
    if (!separators) return true;
    char separator = *(*text)++;
    return separator && strchr(separators, separator);
}

static bool take_offset(const char **text, int *ret_offset_s) {
    char sign = **text;
    if (!sign || !strchr("Zz+-", *(*text)++)) return false;
    int hours = 0, minutes = 0;
    if ((sign == '+' || sign == '-') && !(take_field(text, 2, ":", &hours) && take_field(text, 2, NULL, &minutes)))
        return false;
    *ret_offset_s = (sign == '-' ? -60 : 60) * (hours * 60 + minutes);
    return hours < 24 && minutes < 60;
}

static bool parse(const char *p, int64_t *ret_wall_us) {
    int year, month, day, hour, minute, second, offset_s, us = 0;
    if (!take_field(&p, 4, "-", &year) || !take_field(&p, 2, "-", &month) || !take_field(&p, 2, "Tt ", &day) ||
        !take_field(&p, 2, ":", &hour) || !take_field(&p, 2, ":", &minute) || !take_field(&p, 2, NULL, &second))
        return false;
    if (*p == '.') {
        if (!isdigit((unsigned char)*++p)) return false;
        for (int place = US_PER_S / 10; isdigit((unsigned char)*p); place /= 10) us += (*p++ - '0') * place;
    }
    if (!take_offset(&p, &offset_s) || *p || hour > 23 || minute > 59 || second > 59) return false;
    struct tm tm = {
        .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day, .tm_hour = hour, .tm_min = minute, .tm_sec = second
    };
    time_t seconds = timegm(&tm);
    if (tm.tm_mday != day || tm.tm_mon != month - 1) return false; /* timegm makes 30 February a day in March. */
    seconds -= offset_s;
    if (seconds < 0 || seconds > CLOCK_SECONDS_MAX) return false;
    *ret_wall_us = seconds * US_PER_S + us;
    return true;
}

int clock_parse(const char *text, int64_t *ret_wall_us, struct err *err) {
    if (parse(text, ret_wall_us)) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%s\" is not a time; write it like 2026-03-01T12:00:00Z", text);
}
