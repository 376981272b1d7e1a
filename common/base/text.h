/* Text: UTF-8, the kernel's byte strings, and the numbers, sizes and durations that people type. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

static inline bool text_equal(const char *a, const char *b) { return strcmp(a, b) == 0; }
/* What follows the prefix, or NULL if text does not start with it. */
const char *text_after(const char *text, const char *prefix);
/* Of the UTF-8 byte-order mark with which some editors start a file: 3, or 0 if there is none. */
size_t text_mark_len(struct slice text);
/* Copies into a char array, cutting what does not fit. */
#define text_copy(array, text) text_copy_into(array, sizeof(array), text)
void text_copy_into(char *out, size_t size, const char *text);

void text_lower(char *text); /* Its ASCII letters, whatever the locale. */

bool text_is_utf8(struct slice bytes);
/* Replaces control characters and invalid UTF-8 with '?', so that the text is safe in a log line or a terminal. */
void text_make_printable(char *text);

/* File names, arguments and environment values are bytes to the kernel but strings in the API. A byte B that is not
 * valid UTF-8 travels as the private-use character U+EF00+B (and those characters themselves as their three bytes), so
 * every name survives the round trip. The caller frees the result. */
char *text_from_os(const char *bytes);
char *text_to_os(const char *text);

/* Writes 2 * bytes.len digits and a NUL. */
void text_hex(struct slice bytes, char *out);

/* Decimal digits and nothing else. */
bool text_parse_u64(const char *text, uint64_t *ret_value);
/* "1.5" gives 1500. */
bool text_parse_permille(const char *text, uint64_t *ret_value);
/* "512M", "1.5GiB", "4096". K, M, G and T are powers of 1024. */
int text_parse_size(const char *text, uint64_t *ret_bytes, struct err *err);
/* "250ms", "30s", "1.5h", "1h30m", "2d". A bare number is seconds. */
int text_parse_duration(const char *text, uint64_t *ret_ms, struct err *err);
/* "0.5" or "2" cores. */
int text_parse_cores(const char *text, uint32_t *ret_millicores, struct err *err);

/* Returned by value, so that a call can be a printf argument: text_size(n).text */
struct short_text {
    char text[40];
};
struct short_text text_size(uint64_t bytes); /* "512 MiB", "1.5 GiB" */
