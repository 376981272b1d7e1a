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

void envelope_send(struct http_exchange *exchange, enum envelope_flags flags, struct slice payload) {
    size_t len = payload.len;
    uint8_t head[ENVELOPE_HEAD_BYTES] = { flags, len >> 24, len >> 16, len >> 8, len };
    http_send(exchange, slice_of(head, sizeof head));
    http_send(exchange, payload);
}
