#include "common/base/decimal.h"

#include <stdbool.h>
#include <string.h>

#define DIGITS "0123456789"
#define WHOLE_DIGITS_MAX 12

uint64_t ten_to_the(int power) {
    static const uint64_t powers[] = { 1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, NANO_ONE };
    return power <= NANO_PLACES ? powers[power] : powers[power - NANO_PLACES] * NANO_ONE;
}

__int128 decimal_read(const char *text, int places) {
    __int128 value = 0;
    for (bool is_fraction = false; *text; text++) {
        places -= is_fraction;
        is_fraction |= *text == '.';
        if (*text != '.') value = value * 10 + (*text - '0');
    }
    return value * ten_to_the(places);
}

int nano_parse(const char *text, nano *ret_value, struct err *err) {
    size_t whole = strspn(text, DIGITS), fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    const char *fault = NULL;
    if (strchr(text, ','))
        fault = "is ambiguous, as a comma may mark thousands or decimals";
    else if (text[0] == '-')
        fault = "is negative";
    else if (whole + fraction == 0 || text[whole + (fraction ? fraction + 1 : 0)])
        fault = "is not a plain number";
    else if (whole > WHOLE_DIGITS_MAX || fraction > NANO_PLACES)
        fault = "has over 12 digits before the point, or over 9 after it";
    if (fault) return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.60s\" %s; write it like 1500 or 0.25", text, fault);
    *ret_value = decimal_read(text, NANO_PLACES);
    return 0;
}

#define TENS(first) first "0" first "1" first "2" first "3" first "4" first "5" first "6" first "7" first "8" first "9"
static const char pairs[] =
    TENS("0") TENS("1") TENS("2") TENS("3") TENS("4") TENS("5") TENS("6") TENS("7") TENS("8") TENS("9");

/* Backwards from `end`, and with leading zeros up to that count. Returns the first digit. */
static char *put_digits(char *end, uint64_t number, int count_min) {
    char *first = end;
    for (; number >= 10; number /= 100) memcpy(first -= 2, &pairs[2 * (number % 100)], 2);
    if (number) *--first = (char)('0' + number);
    while (end - first < count_min) *--first = '0';
    return first;
}

/* printf would take most of an export's time. */
char *decimal_put(char *out, __int128 value, int places, int places_min) {
    char digits[DECIMAL_BYTES_MAX], *end = digits + sizeof digits, *first = end;
    if (!places && value >= 0 && value < 10) return mempcpy(out, &DIGITS[value], 1);
    if (value < 0) *out++ = '-';
    unsigned __int128 rest = value < 0 ? -(unsigned __int128)value : (unsigned __int128)value;
    for (; rest >> 64; rest /= TEN_TO_THE_18) first = put_digits(first, (uint64_t)(rest % TEN_TO_THE_18), 18);
    first = put_digits(first, (uint64_t)rest, places + 1 - (int)(end - first));
    const char *point = end - places;
    while (end > point + places_min && end[-1] == '0') end--;
    out = mempcpy(out, first, (size_t)(point - first));
    if (end == point) return out;
    *out++ = '.';
    return mempcpy(out, point, (size_t)(end - point));
}

struct decimal nano_text(nano value) {
    struct decimal out;
    *decimal_put(out.text, value, NANO_PLACES, 0) = '\0';
    return out;
}
