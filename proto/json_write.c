#include "common/base/clock.h"
#include "common/base/mem.h"
#include "common/crypto.h"
#include "proto/json.h"
#include "proto/json_name.h"
#include "proto/wire/field.h"

#include <assert.h>
#include <inttypes.h>

static json_t *write_duration(const Google__Protobuf__Duration *duration) {
    int nanos = abs(duration->nanos), digits = 9;
    for (; digits && nanos % 1000 == 0; digits -= 3) nanos /= 1000;
    return json_sprintf("%s%" PRId64 "%s%.*ds", duration->seconds == 0 && duration->nanos < 0 ? "-" : "",
                        duration->seconds, digits ? "." : "", digits, nanos);
}

static json_t *write_timestamp(const Google__Protobuf__Timestamp *timestamp) {
    int64_t us = 0;
    struct err ignored; /* A time that cannot be written shows as 1970. */
    (void)timestamp_to_us(timestamp, "", &us, &ignored);
    return json_string(clock_format(us).text);
}

static json_t *write_bytes(ProtobufCBinaryData bytes) {
    scoped(buf_free) struct buf text = { 0 };
    base64_encode(slice_of_bytes(bytes), &text);
    return json_stringn_nocheck((const char *)text.ptr, text.len);
}

static json_t *write_enum(const ProtobufCEnumDescriptor *descriptor, int number) {
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(descriptor, number);
    return value ? json_string(value->name) : json_integer(number);
}

static json_t *write_value(const ProtobufCFieldDescriptor *field, const void *values, size_t i) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL: return json_boolean(((const protobuf_c_boolean *)values)[i]);
    case PROTOBUF_C_TYPE_INT32: return json_integer(((const int32_t *)values)[i]);
    case PROTOBUF_C_TYPE_UINT32: return json_integer(((const uint32_t *)values)[i]);
    case PROTOBUF_C_TYPE_INT64: return json_sprintf("%" PRId64, ((const int64_t *)values)[i]);
    case PROTOBUF_C_TYPE_UINT64: return json_sprintf("%" PRIu64, ((const uint64_t *)values)[i]);
    case PROTOBUF_C_TYPE_ENUM: return write_enum(field->descriptor, ((const int *)values)[i]);
    case PROTOBUF_C_TYPE_STRING: return json_string(((char *const *)values)[i] ?: "");
    case PROTOBUF_C_TYPE_BYTES: return write_bytes(((const ProtobufCBinaryData *)values)[i]);
    case PROTOBUF_C_TYPE_MESSAGE: return json_from_message(((void *const *)values)[i]);
    default: abort(); /* A test keeps the public schema to the types above. */
    }
}

static json_t *write_field(const ProtobufCFieldDescriptor *field, struct field_values values) {
    if (field->label != PROTOBUF_C_LABEL_REPEATED) return write_value(field, values.first, 0);
    json_t *all = message_is_map(field) ? json_object() : json_array();
    for (size_t i = 0; i < values.count; i++) {
        if (json_is_array(all)) {
            json_array_append_new(all, write_value(field, values.first, i));
        } else {
            const struct message_pair *pair = MESSAGE_PAIRS(values.first)[i];
            json_object_set_new(all, pair->key, json_string(pair->value));
        }
    }
    return all;
}

json_t *json_from_message(const void *message) {
    const ProtobufCMessageDescriptor *descriptor = ((const ProtobufCMessage *)message)->descriptor;
    if (descriptor == &google__protobuf__timestamp__descriptor) return write_timestamp(message);
    if (descriptor == &google__protobuf__duration__descriptor) return write_duration(message);
    json_t *object = json_object();
    for (unsigned f = 0; f < descriptor->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &descriptor->fields[f];
        struct field_values values = field_values(message, field);
        if (values.count || field->label == PROTOBUF_C_LABEL_REPEATED)
            json_object_set_new(object, json_name(field).text, write_field(field, values));
    }
    return object;
}

static int append_text(const char *text, size_t len, void *out) {
    buf_append(out, slice_of(text, len));
    return 0;
}

void json_append(struct buf *out, json_t *value) {
    int rc = json_dump_callback(value, append_text, out, JSON_COMPACT | JSON_ENCODE_ANY);
    assert(rc == 0);
    json_decref(value);
}

json_t *base64_json(struct slice bytes) {
    scoped(buf_free) struct buf text = { 0 };
    base64_encode(bytes, &text);
    return json_string(buf_cstr(&text));
}
