/* JSON to protobuf and back. Input: a method, then its request. */
#include "proto/json.h"
#include "tests/fuzz/support/schema.h"

void fuzz(struct slice input) {
    const struct method *method = take_method(&input);
    scoped(buf_free) struct buf packed = { 0 };
    struct err err;
    if (!method || !succeeded(json_to_protobuf(method_request(method), input, &packed, &err), &err)) return;
    require(packed.len <= 6 * input.len); /* -1 is ten bytes and a tag. */
    scoped(drop_message) void *request = unpack_or_null(method_request(method), buf_slice(&packed));
    require(request);
    require_sound_message(request);
}
