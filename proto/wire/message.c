#include "proto/wire/message.h"

#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/base/mem.h"
#include "proto/wire/field.h"

#include <assert.h>

/* An empty submessage is 2 bytes on the wire and about 100 in memory, so the budget cannot be tight. */
#define UNPACK_BYTES_PER_BYTE 8
#define UNPACK_BYTES_BASE (4 * MIB)
#define FIELD_NUMBER_LAST ((1U << 29) - 1)

/* Each allocation remembers its size. protobuf-c gives a string exactly its length plus one, which is the only trace
 * it leaves of a NUL inside. */
struct block {
    size_t size;
    max_align_t data[];
};

static struct block *block_of(const void *ptr) { return (struct block *)((char *)ptr - offsetof(struct block, data)); }

static void *block_alloc(void *budget, size_t size) {
    size_t *left = budget, cost = sizeof(struct block) + size;
    if (cost > *left) {
        *left = 0;
        return NULL;
    }
    *left -= cost;
    struct block *block = mem_resize(NULL, 1, cost);
    block->size = size;
    return block->data;
}

static void block_free(void *budget, void *ptr) { free(block_of(ptr)); }

bool message_is_map(const ProtobufCFieldDescriptor *field) {
    if (field->type != PROTOBUF_C_TYPE_MESSAGE || field->label != PROTOBUF_C_LABEL_REPEATED) return false;
    const char *name = ((const ProtobufCMessageDescriptor *)field->descriptor)->name;
    size_t len = strlen(name);
    return len > 5 && text_equal(name + len - 5, "Entry");
}

const char *message_pairs_get(struct message_pair *const *pairs, size_t count, const char *key) {
    for (size_t i = 0; i < count; i++)
        if (text_equal(pairs[i]->key, key)) return pairs[i]->value;
    return NULL;
}

static int check_string(const ProtobufCFieldDescriptor *field, const char *text, struct err *err) {
    if (!text || text == field->default_value) return 0;
    size_t len = strlen(text);
    if (len + 1 != block_of(text)->size)
        return err_set(err, ERR_MALFORMED, 0, "`%s` holds a NUL character; remove it", field->name);
    if (!text_is_utf8(slice_of(text, len))) return err_set(err, ERR_MALFORMED, 0, "`%s` is not UTF-8", field->name);
    return 0;
}

static int check_map(const ProtobufCFieldDescriptor *field, struct field_values values, struct err *err) {
    if (values.count > MESSAGE_MAP_ENTRIES_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "`%s` has over %d entries", field->name, MESSAGE_MAP_ENTRIES_MAX);
    struct map seen = { 0 };
    int rc = 0;
    for (size_t i = 0; i < values.count && rc == 0; i++) {
        struct message_pair *pair = MESSAGE_PAIRS(values.first)[i];
        if (map_put(&seen, pair->key, pair))
            rc = err_set(err, ERR_MALFORMED, 0, "`%s` has the key \"%s\" twice", field->name, pair->key);
    }
    map_clear(&seen, NULL);
    return rc;
}

/* protobuf-c reads any number from a tag that is padded, and then cannot read what it writes for 0. */
static int check_unknown_fields(const ProtobufCMessage *message, struct err *err) {
    for (unsigned i = 0; i < message->n_unknown_fields; i++)
        if (message->unknown_fields[i].tag == 0 || message->unknown_fields[i].tag > FIELD_NUMBER_LAST)
            return err_set(err, ERR_MALFORMED, 0, "this %s has a field numbered %u, which protobuf does not allow",
                           message->descriptor->name, message->unknown_fields[i].tag);
    return 0;
}

/* The recursion is bounded: no message type contains itself, and a test keeps it so. */
static int check(const ProtobufCMessage *message, struct err *err) {
    for (unsigned f = 0; f < message->descriptor->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
        if (field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
        struct field_values values = field_values(message, field);
        for (size_t i = 0; i < values.count; i++) {
            void *value = ((void **)values.first)[i];
            if ((field->type == PROTOBUF_C_TYPE_STRING ? check_string(field, value, err) : check(value, err)) < 0)
                return -1;
        }
        if (message_is_map(field) && check_map(field, values, err) < 0) return -1;
    }
    return check_unknown_fields(message, err);
}

static void *unpack(const ProtobufCMessageDescriptor *descriptor, struct slice bytes, size_t *budget) {
    ProtobufCAllocator allocator = { block_alloc, block_free, budget };
    return protobuf_c_message_unpack(descriptor, &allocator, bytes.len, bytes.ptr);
}

void *message_unpack(const ProtobufCMessageDescriptor *descriptor, struct slice bytes, struct err *err) {
    size_t budget = UNPACK_BYTES_BASE + bytes.len * UNPACK_BYTES_PER_BYTE;
    scoped(drop_message) void *message = unpack(descriptor, bytes, &budget);
    if (!message && budget == 0)
        err_set(err, ERR_TOO_BIG, 0, "this %s has too many parts; send fewer in each message", descriptor->name);
    else if (!message)
        err_set(err, ERR_MALFORMED, 0, "the bytes are not a protobuf %s", descriptor->name);
    return message && check(message, err) == 0 ? take_ptr(&message) : NULL;
}

void *message_clone(const void *message) {
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(message, &packed);
    size_t budget = SIZE_MAX;
    void *clone = unpack(((const ProtobufCMessage *)message)->descriptor, buf_slice(&packed), &budget);
    assert(clone);
    return clone;
}

void message_free(void *message) {
    if (message) protobuf_c_message_free_unpacked(message, &(ProtobufCAllocator){ .free = block_free });
}

void drop_message(void *variable) {
    void *message;
    memcpy(&message, variable, sizeof message);
    message_free(message);
}

void message_pack(const void *message, struct buf *out) {
    uint8_t *room = buf_reserve(out, protobuf_c_message_get_packed_size(message));
    out->len += protobuf_c_message_pack(message, room);
}

bool message_equal(const void *a, const void *b) {
    scoped(buf_free) struct buf packed_a = { 0 };
    scoped(buf_free) struct buf packed_b = { 0 };
    message_pack(a, &packed_a);
    message_pack(b, &packed_b);
    return slice_equal(buf_slice(&packed_a), buf_slice(&packed_b));
}

static void *get_pointer(const ProtobufCMessage *message, const char *name, ProtobufCType type) {
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
    if (!field || field->type != type || field->label == PROTOBUF_C_LABEL_REPEATED) return NULL;
    struct field_values values = field_values(message, field);
    return values.count ? *(void **)values.first : NULL;
}

const char *message_get_string(const void *message, const char *field) {
    const char *text = get_pointer(message, field, PROTOBUF_C_TYPE_STRING);
    return text ? text : "";
}

uint32_t message_get_number(const void *message, const char *name) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(((const ProtobufCMessage *)message)->descriptor, name);
    bool fits = field && field->label != PROTOBUF_C_LABEL_REPEATED &&
                (field->type == PROTOBUF_C_TYPE_UINT32 || field->type == PROTOBUF_C_TYPE_BOOL);
    return fits ? *(const uint32_t *)field_at(message, field->offset) : 0;
}

void *message_get_message(const void *message, const char *field) {
    return get_pointer(message, field, PROTOBUF_C_TYPE_MESSAGE);
}

Google__Protobuf__Timestamp timestamp_from_us(int64_t wall_us) {
    Google__Protobuf__Timestamp timestamp = GOOGLE__PROTOBUF__TIMESTAMP__INIT;
    int64_t us = ((wall_us % US_PER_S) + US_PER_S) % US_PER_S;
    timestamp.seconds = (wall_us - us) / US_PER_S;
    timestamp.nanos = (int32_t)us * 1000;
    return timestamp;
}

static bool in_range(int64_t seconds, int32_t nanos) {
    return seconds >= 0 && seconds <= CLOCK_SECONDS_MAX && nanos >= 0 && nanos < 1000000000;
}

int64_t timestamp_us(const Google__Protobuf__Timestamp *timestamp) {
    return timestamp->seconds * US_PER_S + timestamp->nanos / 1000;
}

int timestamp_to_us(const Google__Protobuf__Timestamp *timestamp, const char *name, int64_t *ret_us, struct err *err) {
    if (!timestamp) return 0;
    if (!in_range(timestamp->seconds, timestamp->nanos))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`%s` must lie between the years 1970 and 9999", name);
    *ret_us = timestamp_us(timestamp);
    return 0;
}

Google__Protobuf__Duration duration_from_ms(uint64_t ms) {
    Google__Protobuf__Duration duration = GOOGLE__PROTOBUF__DURATION__INIT;
    duration.seconds = (int64_t)(ms / 1000);
    duration.nanos = (int32_t)(ms % 1000) * 1000000;
    return duration;
}

int duration_to_ms(const Google__Protobuf__Duration *duration, const char *name, uint64_t *ret_ms, struct err *err) {
    if (!duration || (duration->seconds == 0 && duration->nanos == 0)) return 0;
    if (!in_range(duration->seconds, duration->nanos))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`%s` is negative or far too long", name);
    *ret_ms = (uint64_t)duration->seconds * 1000 + ((uint64_t)duration->nanos + 999999) / 1000000;
    return 0;
}

Bothy__Internal__V1__CallResult call_result_from_err(const struct err *err) {
    Bothy__Internal__V1__CallResult result = BOTHY__INTERNAL__V1__CALL_RESULT__INIT;
    if (!err) return result;
    result.code = err_code(err->reason);
    result.reason = (char *)err_reason_name(err->reason);
    result.message = (char *)err->text;
    result.retry_after_ms = err->retry_after_ms;
    return result;
}

int call_result_to_err(const Bothy__Internal__V1__CallResult *result, struct err *err) {
    if (result->code == CODE_OK) return 0;
    err_set(err, err_reason_from_wire(result->reason, (int)result->code), 0, "%s", result->message);
    err->retry_after_ms = result->retry_after_ms;
    return -1;
}
