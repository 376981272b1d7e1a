#include "proto/wire/frame.h"

#include "common/base/text.h"

#include <endian.h>

int frame_parse(struct slice in, size_t body_bytes_max, struct frame *ret_frame, struct err *err) {
    struct slice head, body;
    if (!slice_take(&in, FRAME_HEAD_BYTES, &head)) return 0;
    uint32_t len;
    memcpy(&len, head.ptr + 1, sizeof len);
    len = be32toh(len);
    if (head.ptr[0] < FRAME_OPEN || head.ptr[0] > FRAME_CLOSE)
        return err_set(err, ERR_MALFORMED, 0, "a frame has the unknown type %u", head.ptr[0]);
    if (len > body_bytes_max)
        return err_set(err, ERR_TOO_BIG, 0, "a message is over the limit of %s", text_size(body_bytes_max).text);
    if (!slice_take(&in, len, &body)) return 0;
    *ret_frame = (struct frame){ head.ptr[0], body };
    return 1;
}

static void append_head(struct buf *out, enum frame_type type, size_t len) {
    uint8_t head[FRAME_HEAD_BYTES] = { type, len >> 24, len >> 16, len >> 8, len };
    buf_append(out, slice_of(head, sizeof head));
}

void frame_append(struct buf *out, enum frame_type type, struct slice body) {
    append_head(out, type, body.len);
    buf_append(out, body);
}

void frame_append_message(struct buf *out, enum frame_type type, const void *message) {
    append_head(out, type, protobuf_c_message_get_packed_size(message));
    message_pack(message, out);
}

void frame_append_close(struct buf *out, const struct err *err) {
    Bothy__Internal__V1__CallResult result = call_result_from_err(err);
    frame_append_message(out, FRAME_CLOSE, &result);
}

Bothy__Internal__V1__CallOpen call_open_describe(const char *path, const Bothy__Internal__V1__CallHeader *header) {
    Bothy__Internal__V1__CallOpen open = BOTHY__INTERNAL__V1__CALL_OPEN__INIT;
    open.version = TRANSPORT_VERSION;
    open.method = (char *)path;
    open.header = (Bothy__Internal__V1__CallHeader *)header;
    return open;
}

const struct method *call_open_method(const Bothy__Internal__V1__CallOpen *open, struct err *err) {
    const struct method *method = method_find(open->method);
    if (open->version != TRANSPORT_VERSION)
        err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                "a peer speaks transport version %u, not %d; upgrade the older program", open->version,
                TRANSPORT_VERSION);
    else if (!method)
        err_set(err, ERR_UNIMPLEMENTED, 0, "there is no method %s", open->method);
    else if (!open->header)
        err_set(err, ERR_MALFORMED, 0, "a call has no header");
    else
        return method;
    return NULL;
}
