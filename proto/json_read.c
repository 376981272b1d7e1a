/* JSON becomes protobuf's wire format directly, so that a request meets the same checks in either encoding. */
#include "common/base/clock.h"
#include "common/base/mem.h"
#include "common/crypto.h"
#include "proto/json.h"
#include "proto/json_name.h"

/* jansson takes about 100 bytes for each value, however short, so their number is bounded before it runs. */
#define VALUES_MAX 200000
/* It also recurses, and its own bound is whatever the distribution built it with. */
#define DEPTH_MAX 32

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

static void put_varint(struct buf *out, uint64_t value) {
    uint8_t bytes[10];
    size_t len = 0;
    for (; value >= 0x80; value >>= 7) bytes[len++] = (uint8_t)value | 0x80;
    bytes[len++] = (uint8_t)value;
    buf_append(out, slice_of(bytes, len));
}

static int put_number(struct buf *out, uint32_t id, uint64_t value) {
    put_varint(out, id << 3 | WIRE_VARINT);
    put_varint(out, value);
    return 0;
}

static int put_bytes(struct buf *out, uint32_t id, struct slice bytes) {
    put_varint(out, id << 3 | WIRE_BYTES);
    put_varint(out, bytes.len);
    buf_append(out, bytes);
    return 0;
}

static int expected(const ProtobufCFieldDescriptor *field, const char *what, struct err *err) {
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "`%s` must be %s", json_name(field).text, what);
}

static int read_integer(const ProtobufCFieldDescriptor *field, json_t *value, int64_t min, uint64_t max,
                        struct buf *out, struct err *err) {
    bool negative = false, whole = true;
    uint64_t magnitude = 0;
    if (json_is_string(value)) {
        negative = json_string_value(value)[0] == '-';
        whole = text_parse_u64(json_string_value(value) + negative, &magnitude);
    } else if (json_is_integer(value)) {
        negative = json_integer_value(value) < 0;
        magnitude = negative ? -(uint64_t)json_integer_value(value) : (uint64_t)json_integer_value(value);
    } else { /* 1e9 and 2.0 are integers too, up to where a double is exact. */
        double real = json_real_value(value);
        negative = real < 0;
        real = negative ? -real : real;
        whole = json_is_real(value) && real <= 0x1p53 && (double)(magnitude = (uint64_t)real) == real;
    }
    if (!whole) return expected(field, "a whole number", err);
    if (magnitude > (negative ? -(uint64_t)min : max)) return expected(field, negative ? "larger" : "smaller", err);
    return put_number(out, field->id, negative ? -magnitude : magnitude);
}

static int read_enum(const ProtobufCFieldDescriptor *field, json_t *value, struct buf *out, struct err *err) {
    const ProtobufCEnumDescriptor *descriptor = field->descriptor;
    if (!json_is_string(value)) return read_integer(field, value, INT32_MIN, INT32_MAX, out, err);
    const ProtobufCEnumValue *known =
        protobuf_c_enum_descriptor_get_value_by_name(descriptor, json_string_value(value));
    if (known) return put_number(out, field->id, (uint64_t)known->value);
    scoped(buf_free) struct buf names = { 0 };
    for (unsigned i = 1; i < descriptor->n_values; i++)
        buf_printf(&names, "%s%s", i == 1 ? "one of " : ", ", descriptor->values[i].name);
    return expected(field, buf_cstr(&names), err);
}

static int read_object(const ProtobufCMessageDescriptor *descriptor, json_t *object, struct buf *out, struct err *err);

/* The canonical form of a duration is "1.5s"; the CLI's other units are taken too. */
static int read_message(const ProtobufCFieldDescriptor *field, json_t *value, struct buf *out, struct err *err) {
    const char *text = json_string_value(value);
    if (field->descriptor == &google__protobuf__timestamp__descriptor) {
        int64_t us;
        if (!text || clock_parse(text, &us, err) < 0) return expected(field, "like \"2026-03-01T12:00:00Z\"", err);
        Google__Protobuf__Timestamp timestamp = timestamp_from_us(us);
        message_pack(&timestamp, out);
        return 0;
    }
    if (field->descriptor == &google__protobuf__duration__descriptor) {
        uint64_t ms;
        if (!text || text_parse_duration(text, &ms, err) < 0) return expected(field, "a duration like \"30s\"", err);
        Google__Protobuf__Duration duration = duration_from_ms(ms);
        message_pack(&duration, out);
        return 0;
    }
    return json_is_object(value) ? read_object(field->descriptor, value, out, err) : expected(field, "an object", err);
}

static int read_value(const ProtobufCFieldDescriptor *field, json_t *value, struct buf *out, struct err *err) {
    scoped(buf_free) struct buf inner = { 0 };
    struct slice text = slice_of(json_string_value(value), json_string_length(value));
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32: return read_integer(field, value, INT32_MIN, INT32_MAX, out, err);
    case PROTOBUF_C_TYPE_UINT32: return read_integer(field, value, 0, UINT32_MAX, out, err);
    case PROTOBUF_C_TYPE_INT64: return read_integer(field, value, INT64_MIN, INT64_MAX, out, err);
    case PROTOBUF_C_TYPE_UINT64: return read_integer(field, value, 0, UINT64_MAX, out, err);
    case PROTOBUF_C_TYPE_ENUM: return read_enum(field, value, out, err);
    case PROTOBUF_C_TYPE_BOOL:
        if (!json_is_boolean(value)) return expected(field, "true or false", err);
        return put_number(out, field->id, json_is_true(value));
    case PROTOBUF_C_TYPE_STRING: return text.ptr ? put_bytes(out, field->id, text) : expected(field, "a string", err);
    case PROTOBUF_C_TYPE_BYTES:
        if (!text.ptr || !base64_decode(text, &inner)) return expected(field, "bytes in base64", err);
        return put_bytes(out, field->id, buf_slice(&inner));
    case PROTOBUF_C_TYPE_MESSAGE:
        return read_message(field, value, &inner, err) < 0 ? -1 : put_bytes(out, field->id, buf_slice(&inner));
    default: abort(); /* A test keeps the public schema to the types above. */
    }
}

static int read_map(const ProtobufCFieldDescriptor *field, json_t *object, struct buf *out, struct err *err) {
    if (!json_is_object(object)) return expected(field, "an object of strings", err);
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (!json_is_string(value)) return expected(field, "an object of strings", err);
        scoped(buf_free) struct buf pair = { 0 };
        put_bytes(&pair, 1, slice_str(key));
        put_bytes(&pair, 2, slice_str(json_string_value(value)));
        put_bytes(out, field->id, buf_slice(&pair));
    }
    return 0;
}

static int read_field(const ProtobufCFieldDescriptor *field, json_t *value, struct buf *out, struct err *err) {
    if (json_is_null(value)) return 0;
    if (message_is_map(field)) return read_map(field, value, out, err);
    if (field->label != PROTOBUF_C_LABEL_REPEATED) return read_value(field, value, out, err);
    if (!json_is_array(value)) return expected(field, "an array", err);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (read_value(field, json_array_get(value, i), out, err) < 0) return -1;
    return 0;
}

static int refuse_unknown(const ProtobufCMessageDescriptor *descriptor, const char *key, struct err *err) {
    scoped(buf_free) struct buf names = { 0 };
    for (unsigned f = 0; f < descriptor->n_fields; f++)
        buf_printf(&names, "%s%s", f ? ", " : "", json_name(&descriptor->fields[f]).text);
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s has no field `%.64s`; it has %s", descriptor->short_name, key,
                   names.len ? buf_cstr(&names) : "none");
}

static int read_object(const ProtobufCMessageDescriptor *descriptor, json_t *object, struct buf *out, struct err *err) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        const ProtobufCFieldDescriptor *field = descriptor->fields, *end = field + descriptor->n_fields;
        while (field != end && !text_equal(field->name, key) && !text_equal(json_name(field).text, key)) field++;
        if (field == end) return refuse_unknown(descriptor, key, err);
        if (!text_equal(field->name, key) && json_object_get(object, field->name))
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "`%s` and `%s` are one field; give one", key, field->name);
        if (read_field(field, value, out, err) < 0) return -1;
    }
    return 0;
}

/* Each value but the first follows one of three characters. */
static int check_bounds(struct slice text, struct err *err) {
    long count = 1, depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.ptr[i];
        if (c == '\\') i++;
        if (c == '"') quoted = !quoted;
        if (quoted) continue;
        bool opens = c == '[' || c == '{';
        if ((count += opens || c == ',') > VALUES_MAX)
            return err_set(err, ERR_TOO_BIG, 0, "the JSON has over %d values; send fewer in each message", VALUES_MAX);
        if ((depth += opens - (c == ']' || c == '}')) > DEPTH_MAX)
            return err_set(err, ERR_TOO_BIG, 0, "the JSON is nested over %d deep, which no request needs; flatten it",
                           DEPTH_MAX);
    }
    return 0;
}

int json_to_protobuf(const ProtobufCMessageDescriptor *descriptor, struct slice text, struct buf *out,
                     struct err *err) {
    struct slice mark;
    if (text.len) slice_take(&text, text_mark_len(text), &mark);
    if (text.len == 0) return 0;
    if (check_bounds(text, err) < 0) return -1;
    json_error_t problem;
    json_auto_t *object =
        json_loadb((const char *)text.ptr, text.len, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &problem);
    if (!object && json_error_code(&problem) == json_error_null_character)
        return err_set(err, ERR_MALFORMED, 0, "a string on line %d holds a NUL character; remove it", problem.line);
    if (!object)
        return err_set(err, ERR_MALFORMED, 0, "the request is not JSON: %s, at line %d, column %d", problem.text,
                       problem.line, problem.column);
    if (!json_is_object(object)) return err_set(err, ERR_MALFORMED, 0, "the request must be a JSON object");
    return read_object(descriptor, object, out, err);
}

json_t *json_parse_bounded(struct slice text, struct err *err) {
    json_error_t problem = { .text = "it is empty" };
    if (check_bounds(text, err) < 0) return NULL;
    json_t *value = text.len ? json_loadb((const char *)text.ptr, text.len, JSON_ALLOW_NUL, &problem) : NULL;
    if (!value) err_set(err, ERR_MALFORMED, 0, "the request is not JSON: %s", problem.text);
    return value;
}
