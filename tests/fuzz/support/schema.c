#include "tests/fuzz/support/schema.h"

#include "proto/json.h"
#include "proto/wire/field.h"

const struct method *take_method(struct slice *input) {
    scoped(drop_mem) char *name = take_line(input);
    scoped(drop_mem) char *path = mem_printf("/bothy.v1.%s", name);
    return method_find(path);
}

void *unpack_or_null(const ProtobufCMessageDescriptor *descriptor, struct slice bytes) {
    struct err err;
    void *message = message_unpack(descriptor, bytes, &err);
    if (!message) require_sentence(&err);
    return message;
}

/* JSON's reader keeps whole milliseconds, and takes no negative duration. */
static bool is_plain_duration(const Google__Protobuf__Duration *duration) {
    uint64_t ms = 0;
    struct err err;
    return succeeded(duration_to_ms(duration, "duration", &ms, &err), &err) && duration->nanos % 1000000 == 0;
}

/* Returns whether JSON can carry it exactly. */
static bool inspect(const ProtobufCMessage *message) {
    if (message->descriptor == &google__protobuf__duration__descriptor) return is_plain_duration((const void *)message);
    bool exact = true;
    for (unsigned f = 0; f < message->descriptor->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
        struct field_values values = field_values(message, field);
        require(!message_is_map(field) || values.count <= MESSAGE_MAP_ENTRIES_MAX);
        for (size_t i = 0; i < values.count; i++) {
            if (field->type == PROTOBUF_C_TYPE_STRING) require(text_is_utf8(slice_str(((char **)values.first)[i])));
            if (field->type == PROTOBUF_C_TYPE_MESSAGE) exact &= inspect(((void **)values.first)[i]);
        }
    }
    return exact;
}

void require_sound_message(const void *message) {
    const ProtobufCMessageDescriptor *descriptor = ((const ProtobufCMessage *)message)->descriptor;
    bool exact = inspect(message);
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(message, &packed);
    scoped(drop_message) void *again = unpack_or_null(descriptor, buf_slice(&packed));
    require(again && message_equal(message, again));

    scoped(buf_free) struct buf text = { 0 };
    json_append(&text, json_from_message(message));
    require(text_is_utf8(buf_slice(&text)) && !memchr(text.ptr, '\n', text.len));
    if (!exact) return;
    struct err err;
    buf_consume(&packed, packed.len);
    require(json_to_protobuf(descriptor, buf_slice(&text), &packed, &err) == 0);
    scoped(drop_message) void *from_json = unpack_or_null(descriptor, buf_slice(&packed));
    require(from_json);
    scoped(buf_free) struct buf text_again = { 0 };
    json_append(&text_again, json_from_message(from_json));
    require(slice_equal(buf_slice(&text), buf_slice(&text_again)));
}
