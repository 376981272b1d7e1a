/* Numbers in 7-bit groups, low group first, as in protobuf. protobuf-c keeps its own functions for them private. */
#pragma once

#include "common/base/buf.h"

#define VARINT_BYTES_MAX 10

static inline void varint_put(struct buf *out, uint64_t value) {
    uint8_t *next = buf_reserve(out, VARINT_BYTES_MAX);
    for (; value >= 0x80; value >>= 7, out->len++) *next++ = (uint8_t)(value | 0x80);
    *next = (uint8_t)value;
    out->len++;
}

static inline bool varint_take(struct slice *in, uint64_t *ret_value) {
    uint64_t value = 0;
    for (size_t i = 0; i < in->len && i < VARINT_BYTES_MAX; i++) {
        value |= (uint64_t)(in->ptr[i] & 0x7f) << (7 * i);
        if (in->ptr[i] & 0x80) continue;
        *in = slice_of(in->ptr + i + 1, in->len - i - 1);
        *ret_value = value;
        return true;
    }
    return false;
}

static inline void varint_put_bytes(struct buf *out, struct slice bytes) {
    varint_put(out, bytes.len);
    buf_append(out, bytes);
}

static inline bool varint_take_bytes(struct slice *in, struct slice *ret_bytes) {
    uint64_t len;
    return varint_take(in, &len) && slice_take(in, len, ret_bytes);
}
