#include "common/base/text.h"

#include "common/base/mem.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

const char *text_after(const char *text, const char *prefix) {
    size_t len = strlen(prefix);
    return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

size_t text_mark_len(struct slice text) { return text.len >= 3 && memcmp(text.ptr, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; }

void text_copy_into(char *out, size_t size, const char *text) {
    size_t len = strnlen(text, size - 1);
    memmove(out, text, len);
    out[len] = '\0';
}

/* The length of the character at p, or 0 if it is not well-formed (RFC 3629, section 4). */
static size_t decode(const uint8_t *p, size_t left, uint32_t *ret_point) {
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    size_t len = p[0] < 0x80 ? 1 : p[0] < 0xC0 ? 0 : p[0] < 0xE0 ? 2 : p[0] < 0xF0 ? 3 : p[0] < 0xF8 ? 4 : 0;
    if (len == 0 || len > left) return 0;
    uint32_t point = len == 1 ? p[0] : p[0] & (0x7FU >> len);
    for (size_t i = 1; i < len; i++) {
        if ((p[i] & 0xC0) != 0x80) return 0;
        point = point << 6 | (p[i] & 0x3FU);
    }
    if (point < smallest[len] || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF)) return 0;
    *ret_point = point;
    return len;
}

void text_lower(char *text) {
    for (; *text; text++)
        if (*text >= 'A' && *text <= 'Z') *text += 'a' - 'A';
}

bool text_is_utf8(struct slice bytes) {
    uint32_t point;
    for (size_t at = 0, len; at < bytes.len; at += len)
        if ((len = decode(bytes.ptr + at, bytes.len - at, &point)) == 0) return false;
    return true;
}

void text_make_printable(char *text) {
    for (size_t at = 0, end = strlen(text); at < end;) {
        uint32_t point = 0;
        size_t len = decode((uint8_t *)text + at, end - at, &point);
        if (len == 0 || point < 0x20 || (point >= 0x7F && point < 0xA0))
            text[at++] = '?';
        else
            at += len;
    }
}

static bool stands_for_a_byte(uint32_t point) { return point >= 0xEF80 && point <= 0xEFFF; }

char *text_from_os(const char *bytes) {
    size_t end = strlen(bytes), n = 0;
    uint8_t *out = mem_alloc(end + 1, 3);
    for (size_t at = 0; at < end;) {
        uint32_t point = 0;
        size_t len = decode((const uint8_t *)bytes + at, end - at, &point);
        if (len && !stands_for_a_byte(point)) {
            while (len--) out[n++] = (uint8_t)bytes[at++];
            continue;
        }
        uint8_t byte = (uint8_t)bytes[at++];
        out[n++] = 0xEE;
        out[n++] = 0xBC | byte >> 6;
        out[n++] = 0x80 | (byte & 0x3F);
    }
    return (char *)out;
}

char *text_to_os(const char *text) {
    size_t end = strlen(text), n = 0;
    char *out = mem_alloc(end + 1, 1);
    for (size_t at = 0; at < end;) {
        uint32_t point = 0;
        size_t len = decode((const uint8_t *)text + at, end - at, &point);
        if (len && stands_for_a_byte(point)) {
            out[n++] = (char)(point & 0xFF);
            at += len;
        } else {
            out[n++] = text[at++];
        }
    }
    return out;
}

void text_hex(struct slice bytes, char *out) {
    for (size_t i = 0; i < bytes.len; i++) {
        *out++ = "0123456789abcdef"[bytes.ptr[i] >> 4];
        *out++ = "0123456789abcdef"[bytes.ptr[i] & 15];
    }
    *out = '\0';
}

static bool take_digits(const char **text, uint64_t *ret_value) {
    const char *p = *text;
    uint64_t value = 0;
    for (; isdigit((unsigned char)*p); p++)
        if (__builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, *p - '0', &value)) return false;
    if (p == *text) return false;
    *text = p;
    *ret_value = value;
    return true;
}

bool text_parse_u64(const char *text, uint64_t *ret_value) {
    uint64_t value;
    if (!take_digits(&text, &value) || *text) return false;
    *ret_value = value;
    return true;
}

struct unit {
    const char *name;
    uint64_t factor;
};

/* Takes a decimal number and one of the units, and gives their product, rounded up so that a small one is not 0. */
static bool take_quantity(const char **text, const struct unit *units, uint64_t *ret_value) {
    const char *p = *text;
    uint64_t whole = 0, fraction = 0, scale = 1;
    if (*p != '.' && !take_digits(&p, &whole)) return false;
    if (*p == '.') {
        const char *first = ++p;
        if (!take_digits(&p, &fraction) || p - first > 9) return false;
        while (first++ < p) scale *= 10;
    }
    p += strspn(p, " ");
    size_t len = 0;
    while (isalpha((unsigned char)p[len])) len++;
    while (units->name && (strlen(units->name) != len || strncasecmp(units->name, p, len) != 0)) units++;
    if (!units->name || __builtin_mul_overflow(whole, units->factor, &whole)) return false;
    *text = p + len;
    return !__builtin_add_overflow(whole, ((unsigned __int128)fraction * units->factor + scale - 1) / scale, ret_value);
}

bool text_parse_permille(const char *text, uint64_t *ret_value) {
    static const struct unit units[] = { { "", 1000 }, { 0 } };
    return take_quantity(&text, units, ret_value) && !*text;
}

int text_parse_size(const char *text, uint64_t *ret_bytes, struct err *err) {
    static const struct unit units[] = {
        { "", 1 },           { "B", 1 },          { "K", KIB },         { "KB", KIB },  { "Ki", KIB },
        { "KiB", KIB },      { "M", MIB },        { "MB", MIB },        { "Mi", MIB },  { "MiB", MIB },
        { "G", GIB },        { "GB", GIB },       { "Gi", GIB },        { "GiB", GIB }, { "T", GIB << 10 },
        { "TB", GIB << 10 }, { "Ti", GIB << 10 }, { "TiB", GIB << 10 }, { 0 },
    };
    const char *rest = text;
    uint64_t bytes;
    if (!take_quantity(&rest, units, &bytes) || *rest)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%s\" is not a size; write it like 512M or 4G", text);
    *ret_bytes = bytes;
    return 0;
}

int text_parse_duration(const char *text, uint64_t *ret_ms, struct err *err) {
    static const struct unit units[] = {
        { "", 1000 }, { "ms", 1 }, { "s", 1000 }, { "m", 60000 }, { "h", 3600000 }, { "d", 86400000 }, { 0 },
    };
    const char *rest = text;
    uint64_t total_ms = 0, ms;
    do {
        /* A bare number stands only alone: the 30 of "1h30" could be minutes or seconds. */
        const struct unit *allowed = rest == text && !text[strspn(text, "0123456789.")] ? units : units + 1;
        if (!take_quantity(&rest, allowed, &ms) || __builtin_add_overflow(total_ms, ms, &total_ms))
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%s\" is not a duration; write it like 30s, 10m or 1h30m",
                           text);
    } while (*rest);
    *ret_ms = total_ms;
    return 0;
}

int text_parse_cores(const char *text, uint32_t *ret_millicores, struct err *err) {
    static const struct unit units[] = { { "", 1000 }, { "m", 1 }, { 0 } };
    const char *rest = text;
    uint64_t millicores;
    if (!take_quantity(&rest, units, &millicores) || *rest || millicores > UINT32_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%s\" is not a number of cores; write it like 2 or 0.5", text);
    *ret_millicores = (uint32_t)millicores;
    return 0;
}

struct short_text text_size(uint64_t bytes) {
    static const char *const names[] = { "bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
    unsigned power = 0;
    while (power < 6 && bytes >> (10 * (power + 1))) power++;
    uint64_t unit = (uint64_t)1 << (10 * power);
    struct short_text out;
    (void)snprintf(out.text, sizeof out.text, "%.*f %s", bytes % unit ? 1 : 0, (double)bytes / (double)unit,
                   names[power]);
    return out;
}
