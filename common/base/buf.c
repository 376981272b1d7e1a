#include "common/base/buf.h"

#include "common/base/mem.h"

#include <assert.h>
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

bool slice_equal(struct slice a, struct slice b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

bool slice_take(struct slice *in, size_t n, struct slice *ret_head) {
    if (n > in->len) return false;
    *ret_head = slice_of(in->ptr, n);
    if (n) *in = slice_of(in->ptr + n, in->len - n);
    return true;
}

uint8_t *buf_reserve(struct buf *buf, size_t n) {
    size_t consumed = buf->base ? (size_t)(buf->ptr - buf->base) : 0;
    if (buf->base && n <= buf->cap - consumed - buf->len) return buf->ptr + buf->len;
    assert(n < SIZE_MAX / 4 && buf->len < SIZE_MAX / 4);
    if (consumed) memmove(buf->base, buf->ptr, buf->len);
    /* Half as much again as it holds, so that each byte is moved a constant number of times on average. */
    size_t wanted = buf->len + buf->len / 2 + n;
    if (!buf->base || wanted > buf->cap) {
        buf->cap = wanted < 64 ? 64 : wanted;
        buf->base = mem_resize(buf->base, buf->cap, 1);
    }
    buf->ptr = buf->base;
    return buf->ptr + buf->len;
}

void buf_append(struct buf *buf, struct slice bytes) {
    if (bytes.len == 0) return;
    memcpy(buf_reserve(buf, bytes.len), bytes.ptr, bytes.len);
    buf->len += bytes.len;
}

void buf_printf(struct buf *buf, const char *fmt, ...) {
    for (size_t room = 128;;) {
        va_list args;
        va_start(args, fmt);
        int len = vsnprintf((char *)buf_reserve(buf, room), room, fmt, args);
        va_end(args);
        assert(len >= 0);
        if ((size_t)len < room) {
            buf->len += (size_t)len;
            return;
        }
        room = (size_t)len + 1;
    }
}

void buf_append_escaped(struct buf *buf, const char *text, const char *kept) {
    for (const uint8_t *c = (const uint8_t *)text; *c; c++) {
        bool is_plain = (*c < 0x80 && isalnum(*c)) || strchr("-._~", *c) || strchr(kept, *c);
        is_plain ? buf_append(buf, slice_of(c, 1)) : buf_printf(buf, "%%%02X", *c);
    }
}

void buf_consume(struct buf *buf, size_t n) {
    assert(n <= buf->len);
    buf->len -= n;
    buf->ptr = buf->len ? buf->ptr + n : buf->base;
}

const char *buf_cstr(struct buf *buf) {
    *buf_reserve(buf, 1) = '\0';
    return (const char *)buf->ptr;
}

void buf_free(struct buf *buf) {
    free(buf->base);
    *buf = (struct buf){ 0 };
}
