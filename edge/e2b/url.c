#include "edge/e2b/url.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <ctype.h>

static uint8_t digit_value(uint8_t digit) {
    return (uint8_t)(isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10);
}

char *url_decode(struct slice text, bool plus) {
    scoped(drop_mem) char *out = mem_alloc(text.len + 1, 1);
    size_t len = 0;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.ptr[i] == '+' && plus ? ' ' : text.ptr[i];
        if (byte == '%' && text.len - i > 2 && isxdigit(text.ptr[i + 1]) && isxdigit(text.ptr[i + 2])) {
            byte = (uint8_t)(digit_value(text.ptr[i + 1]) << 4 | digit_value(text.ptr[i + 2]));
            i += 2;
        }
        out[len++] = (char)byte;
    }
    return strlen(out) == len && text_is_utf8(slice_str(out)) ? take_ptr(&out) : NULL;
}

json_t *url_read_query(const char *query) {
    json_auto_t *all = json_object();
    for (size_t len; *query; query += len + (query[len] == '&')) {
        len = strcspn(query, "&");
        size_t key_len = strcspn(query, "&="), skipped = key_len + (key_len < len);
        scoped(drop_mem) char *key = url_decode(slice_of(query, key_len), true),
                              *value = url_decode(slice_of(query + skipped, len - skipped), true);
        if (!key || !value) return NULL;
        if (len) json_object_set_new(all, key, json_string(value));
    }
    return json_incref(all);
}

bool url_match(const char *pattern, const char *path, struct slice ret_words[2]) {
    ret_words[0] = ret_words[1] = slice_str("");
    for (; *pattern; pattern++) {
        size_t len = *pattern == '*' ? strcspn(path, "/?") : *pattern == *path;
        if (!len) return false;
        if (*pattern == '*') *ret_words++ = slice_of(path, len);
        path += len;
    }
    return !*path || *path == '?';
}

char *url_confine(const char *path) {
    char *out = mem_alloc(strlen(path) + 2, 1), *end = out;
    for (size_t len; *path; path += len + (path[len] == '/')) {
        len = strcspn(path, "/");
        if (len == 2 && path[0] == '.' && path[1] == '.') {
            end = memrchr(out, '/', (size_t)(end - out)) ?: out;
        } else if (len > 1 || (len && *path != '.')) {
            *end = '/';
            end = mempcpy(end + 1, path, len);
        }
    }
    if (end == out) *end++ = '/';
    *end = '\0';
    return out;
}
