/* UTF-8, the kernel's strings, base64, numbers, sizes, durations and times. Input: one text for them all. */
#include "common/base/clock.h"
#include "common/crypto.h"
#include "proto/wire/message.h"
#include "tests/fuzz/support/fuzz.h"

#include <errno.h>
#include <jansson.h>

static void try_strings(struct slice input, const char *text) {
    json_auto_t *second_opinion = json_stringn((const char *)input.ptr, input.len);
    require(text_is_utf8(input) == (second_opinion != NULL));
    scoped(drop_mem) char *printable = mem_strdup(text);
    text_make_printable(printable);
    require(is_printable(printable) && text_equal(printable, text) == is_printable(text));
    scoped(drop_mem) char *travelling = text_from_os(text);
    scoped(drop_mem) char *back = text_to_os(travelling);
    require(text_is_utf8(slice_str(travelling)) && text_equal(back, text));
    /* A path is checked for these as text, and used as bytes. */
    scoped(drop_mem) char *bytes = text_to_os(text);
    require(!strchr(bytes, '/') == !strchr(text, '/') && !strchr(bytes, '.') == !strchr(text, '.'));
}

static void try_base64(struct slice input) {
    scoped(buf_free) struct buf encoded = { 0 };
    scoped(buf_free) struct buf decoded = { 0 };
    base64_encode(input, &encoded);
    require(base64_decode(buf_slice(&encoded), &decoded) && slice_equal(buf_slice(&decoded), input));
    buf_free(&encoded);
    buf_free(&decoded);
    if (!base64_decode(input, &decoded)) return;
    /* Only the last digit has bits that may be dropped. */
    base64_encode(buf_slice(&decoded), &encoded);
    size_t digits = input.len;
    while (digits && input.ptr[digits - 1] == '=') digits--;
    require(encoded.len >= digits && encoded.len < digits + 3);
    for (size_t i = 0; i + 1 < digits; i++)
        require(encoded.ptr[i] == (input.ptr[i] == '-' ? '+' : input.ptr[i] == '_' ? '/' : input.ptr[i]));
}

static void try_numbers(const char *text) {
    errno = 0;
    uint64_t expected = strtoull(text, NULL, 10), number = 0, again = 0;
    bool whole = text[0] && !text[strspn(text, "0123456789")] && errno == 0;
    require(text_parse_u64(text, &number) == whole && (!whole || number == expected));
    struct err err;
    if (succeeded(text_parse_size(text, &number, &err), &err)) require(whole ? number == expected : number >= expected);
    if (text_parse_permille(text, &number)) require(number / 1000 - expected <= !whole);
    uint32_t millicores = 0;
    if (succeeded(text_parse_cores(text, &millicores, &err), &err)) require(!whole || millicores == expected * 1000);
    if (!succeeded(text_parse_duration(text, &number, &err), &err)) return;
    require(whole ? number / 1000 == expected : number >= expected);
    Google__Protobuf__Duration duration = duration_from_ms(number);
    if (succeeded(duration_to_ms(&duration, "duration", &again, &err), &err)) require(again == number);
}

static void try_time(const char *text) {
    int64_t us = 0, again = 0;
    struct err err;
    if (!succeeded(clock_parse(text, &us, &err), &err)) return;
    require(clock_parse(clock_format(us).text, &again, &err) == 0 && again == us);
    Google__Protobuf__Timestamp timestamp = timestamp_from_us(us);
    require(timestamp_to_us(&timestamp, "time", &again, &err) == 0 && again == us);
}

void fuzz(struct slice input) {
    scoped(drop_mem) char *text = mem_copy(input.ptr, input.len);
    try_strings(input, text);
    try_base64(input);
    try_numbers(text);
    try_time(text);
}
