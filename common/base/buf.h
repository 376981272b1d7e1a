/* Bytes with a length: a borrowed slice, and an owned buffer that is appended at the back and consumed at the front.
 * A buffer grows as needed; whoever fills one with another's bytes checks `len` against a named limit first. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct slice {
    const uint8_t *ptr; /* No trailing NUL. May be NULL when len is 0. */
    size_t len;
};

/* printf("%.*s", SLICE_ARG(s)) */
#define SLICE_ARG(s) (int)(s).len, (s).ptr ? (const char *)(s).ptr : ""

static inline struct slice slice_of(const void *ptr, size_t len) { return (struct slice){ ptr, len }; }
static inline struct slice slice_str(const char *text) { return slice_of(text, strlen(text)); }
bool slice_equal(struct slice a, struct slice b);
/* Moves the first n bytes of *in to *ret_head, if it has as many. */
bool slice_take(struct slice *in, size_t n, struct slice *ret_head);

/* A zeroed buf is empty and ready. */
struct buf {
    uint8_t *ptr; /* The first unconsumed byte. Moves when the buffer grows. */
    size_t len;
    uint8_t *base;
    size_t cap;
};

static inline struct slice buf_slice(const struct buf *buf) { return slice_of(buf->ptr, buf->len); }
void buf_append(struct buf *buf, struct slice bytes);
void buf_printf(struct buf *buf, const char *fmt, ...) __attribute__((format(printf, 2, 3)));
/* As a URL has it: percent-encoded, but for letters, digits, "-._~" and the characters of `kept`. */
void buf_append_escaped(struct buf *buf, const char *text, const char *kept);
/* Room for n more bytes; write into it, then add what was written to `len`. */
uint8_t *buf_reserve(struct buf *buf, size_t n) __attribute__((returns_nonnull));
void buf_consume(struct buf *buf, size_t n);
/* The contents as a C string, valid until the next change. */
const char *buf_cstr(struct buf *buf);
/* Leaves it empty and ready. Fits scoped(). */
void buf_free(struct buf *buf);
