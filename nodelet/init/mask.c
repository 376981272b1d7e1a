#include "nodelet/init/mask.h"

#include "common/base/mem.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static char *masks[MASKS_MAX];
static size_t mask_count, next_slot;

static void add(const char *start, size_t len) {
    if (len < MASK_BYTES_MIN) return;
    for (size_t i = 0; i < mask_count; i++)
        if (slice_equal(slice_str(masks[i]), slice_of(start, len))) return;
    free(masks[next_slot]);
    masks[next_slot] = mem_copy(start, len);
    mask_count = MAX(mask_count, next_slot + 1);
    next_slot = (next_slot + 1) % MASKS_MAX;
}

void masks_add(const char *value) {
    for (const char *line = value; *line; line += strspn(line, "\r\n")) {
        size_t len = strcspn(line, "\r\n");
        add(line, len);
        line += len;
    }
    add(value, strlen(value));
}

void masks_clear(void) {
    while (mask_count) free(take_ptr(&masks[--mask_count]));
    next_slot = 0;
}

/* The length of the longest end of the text that is a start of the secret, but not all of it. */
static size_t overlap(struct slice text, struct slice secret) {
    const uint8_t *end = text.ptr + text.len;
    for (const uint8_t *at = end - MIN(text.len, secret.len - 1); (at = memchr(at, secret.ptr[0], (size_t)(end - at)));
         at++)
        if (memcmp(at, secret.ptr, (size_t)(end - at)) == 0) return (size_t)(end - at);
    return 0;
}

/* Looks in the original, so that a secret which overlaps another is found too. */
static void blot(struct slice original, uint8_t *copy) {
    const uint8_t *end = original.ptr + original.len;
    for (size_t i = 0; i < mask_count; i++) {
        size_t len = strlen(masks[i]);
        for (const uint8_t *at = original.ptr; (at = memmem(at, (size_t)(end - at), masks[i], len)); at += len)
            memset(copy + (at - original.ptr), '*', len);
    }
}

/* `held` is the original bytes, followed by as many that are masked so far. */
void mask_output(struct buf *queue, size_t fresh_bytes, struct buf *held) {
    if (mask_count == 0 || fresh_bytes == 0) return;
    size_t held_bytes = held->len / 2;
    scoped(buf_free) struct buf original = { 0 };
    queue->len -= fresh_bytes;
    buf_append(&original, slice_of(held->ptr, held_bytes));
    buf_append(&original, slice_of(queue->ptr + queue->len, fresh_bytes));
    mask_release(queue, held);
    buf_append(queue, slice_of(original.ptr + held_bytes, fresh_bytes));
    blot(buf_slice(&original), queue->ptr + queue->len - original.len);
    size_t doubtful = 0;
    for (size_t i = 0; i < mask_count; i++) {
        size_t len = overlap(buf_slice(&original), slice_str(masks[i]));
        doubtful = MAX(doubtful, len);
    }
    if (doubtful == 0) return;
    queue->len -= doubtful;
    buf_append(held, slice_of(original.ptr + original.len - doubtful, doubtful));
    buf_append(held, slice_of(queue->ptr + queue->len, doubtful));
}

void mask_release(struct buf *queue, struct buf *held) {
    if (held->len) buf_append(queue, slice_of(held->ptr + held->len / 2, held->len / 2));
    buf_free(held);
}
