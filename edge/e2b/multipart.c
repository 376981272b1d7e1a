#include "edge/e2b/multipart.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <sys/param.h>

#define BOUNDARY_CHARS_MAX 70

int multipart_start(struct multipart *parts, const char *content_type, struct err *err) {
    const char *found = strcasestr(content_type, "boundary="), *boundary = found ? found + strlen("boundary=") : "";
    bool is_quoted = *boundary == '"';
    size_t len = strcspn(boundary += is_quoted, is_quoted ? "\"" : "; ");
    if (!len || len > BOUNDARY_CHARS_MAX)
        return err_set(err, ERR_MALFORMED, 0, "the form's content type names no boundary of 1 to %d characters",
                       BOUNDARY_CHARS_MAX);
    buf_printf(&parts->delimiter, "\r\n--%.*s", (int)len, boundary);
    buf_printf(&parts->pending, "\r\n"); /* The first delimiter has none before it. */
    return 0;
}

void multipart_feed(struct multipart *parts, struct slice bytes) {
    if (parts->state != MULTIPART_CLOSED) buf_append(&parts->pending, bytes);
}

/* Browsers and Node escape these three, and nothing else. */
static void read_name(struct slice head, struct buf *name) {
    static const char *const escapes[] = { "%22\"", "%0D\r", "%0A\n" };
    scoped(drop_mem) char *text = mem_copy(head.ptr, head.len);
    const char *at = strcasestr(text, "; filename=\"");
    buf_consume(name, name->len);
    for (at = at ? strchr(at, '"') + 1 : ""; *at && *at != '"';) {
        size_t which = 0;
        while (which < COUNT_OF(escapes) && strncmp(at, escapes[which], 3) != 0) which++;
        bool is_escape = which < COUNT_OF(escapes);
        buf_append(name, slice_of(is_escape ? escapes[which] + 3 : at, 1));
        at += is_escape ? 3 : 1;
    }
    (void)buf_cstr(name);
}

static enum multipart_event read_head(struct multipart *parts, struct slice *ret_name, struct err *err) {
    struct buf *pending = &parts->pending;
    if (pending->len < 2) return PART_AWAITED;
    if (memcmp(pending->ptr, "--", 2) == 0) return parts->state = MULTIPART_CLOSED, PARTS_ARE_OVER;
    const uint8_t *end = memmem(pending->ptr, MIN(pending->len, MULTIPART_HEAD_BYTES_MAX), "\r\n\r\n", 4);
    if (!end && pending->len < MULTIPART_HEAD_BYTES_MAX) return PART_AWAITED;
    if (!end)
        return err_set(err, ERR_MALFORMED, 0, "a part of the form has a head of over %s",
                       text_size(MULTIPART_HEAD_BYTES_MAX).text);
    parts->given_bytes = (size_t)(end - pending->ptr) + 4;
    read_name(slice_of(pending->ptr, parts->given_bytes), &parts->name);
    *ret_name = buf_slice(&parts->name);
    parts->state = MULTIPART_BODY;
    return PART_BEGINS;
}

enum multipart_event multipart_next(struct multipart *parts, struct slice *ret_bytes, struct err *err) {
    struct buf *pending = &parts->pending;
    for (;;) {
        buf_consume(pending, parts->given_bytes);
        parts->given_bytes = 0;
        if (parts->state == MULTIPART_CLOSED) return PARTS_ARE_OVER;
        if (parts->state == MULTIPART_HEAD) return read_head(parts, ret_bytes, err);
        if (pending->len < parts->delimiter.len) return PART_AWAITED;
        const uint8_t *found = memmem(pending->ptr, pending->len, parts->delimiter.ptr, parts->delimiter.len);
        size_t len = found ? (size_t)(found - pending->ptr) : pending->len - parts->delimiter.len + 1;
        bool is_in_part = parts->state == MULTIPART_BODY;
        parts->given_bytes = len ?: parts->delimiter.len;
        *ret_bytes = slice_of(pending->ptr, len);
        if (!len) parts->state = MULTIPART_HEAD;
        if (is_in_part) return len ? PART_GOES_ON : PART_ENDS;
    }
}

void multipart_free(struct multipart *parts) {
    buf_free(&parts->delimiter);
    buf_free(&parts->pending);
    buf_free(&parts->name);
}
