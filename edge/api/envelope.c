#include "edge/api/envelope.h"

#include <endian.h>

int envelope_parse_head(struct slice in, size_t *ret_len, struct err *err) {
    struct slice head;
    if (!slice_take(&in, ENVELOPE_HEAD_BYTES, &head)) return 0;
    /* Both protocols make this INTERNAL: a request that names an encoding was refused before it got here. */
    if (head.ptr[0] == ENVELOPE_COMPRESSED)
        return err_set(err, ERR_INTERNAL, 0, "a message is marked as compressed; send it uncompressed");
    if (head.ptr[0] != ENVELOPE_PLAIN)
        return err_set(err, ERR_MALFORMED, 0,
                       "a message lacks its envelope; put a zero byte and a 4-byte big-endian length before it, or "
                       "send plain JSON with \"Content-Type: application/json\"");
    uint32_t len;
    memcpy(&len, head.ptr + 1, sizeof len);
    *ret_len = be32toh(len);
    return 1;
}

struct envelope_head {
    uint8_t bytes[ENVELOPE_HEAD_BYTES];
};

static struct envelope_head head_of(enum envelope_flags flags, size_t len) {
    return (struct envelope_head){ { flags, len >> 24, len >> 16, len >> 8, len } };
}

void envelope_append(struct buf *out, enum envelope_flags flags, struct slice payload) {
    buf_append(out, slice_of(head_of(flags, payload.len).bytes, ENVELOPE_HEAD_BYTES));
    buf_append(out, payload);
}

void envelope_send(struct http_exchange *exchange, enum envelope_flags flags, struct slice payload) {
    http_send(exchange, slice_of(head_of(flags, payload.len).bytes, ENVELOPE_HEAD_BYTES));
    http_send(exchange, payload);
}
