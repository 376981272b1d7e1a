#include "tools/sdk/c/core/result.h"

#include "common/base/text.h"
#include "proto/json.h"
#include "tools/sdk/c/core/member.h"

#include <bothy.h>

void *pool_keep(struct pool *pool, void *memory) {
    buf_append(&pool->pointers, slice_of(&memory, sizeof memory));
    return memory;
}

void *pool_alloc(struct pool *pool, size_t count, size_t size) { return pool_keep(pool, mem_alloc(count, size)); }

void pool_free(struct pool *pool) {
    for (size_t i = 0; i < pool->pointers.len / sizeof(void *); i++) free(((void **)pool->pointers.ptr)[i]);
    buf_free(&pool->pointers);
}

struct header {
    void *response;
    struct pool pool;
    struct buf json; /* Made when first asked for. */
    max_align_t result[];
};

static struct header *header_of(const void *result) {
    return (struct header *)((char *)result - offsetof(struct header, result));
}

void *result_new(size_t size, void *response) {
    struct header *header = mem_alloc(1, sizeof *header + size);
    header->response = response;
    return header->result;
}

struct pool *result_pool(const void *result) { return &header_of(result)->pool; }

void bothy_free(const void *result) {
    if (!result) return;
    struct header *header = header_of(result);
    message_free(header->response);
    pool_free(&header->pool);
    buf_free(&header->json);
    free(header);
}

const char *bothy_json(const void *result) {
    struct header *header = header_of(result);
    if (!header->response) return "{}";
    if (header->json.len == 0) json_append(&header->json, json_from_message(header->response));
    return buf_cstr(&header->json);
}

const char *const *result_strings(struct pool *pool, char **strings, size_t count) {
    const char **list = pool_alloc(pool, count + 1, sizeof *list);
    for (size_t i = 0; i < count; i++) list[i] = strings[i];
    return list;
}

const char *const *result_pairs(struct pool *pool, struct message_pair **pairs, size_t count) {
    const char **list = pool_alloc(pool, count + 1, sizeof *list);
    for (size_t i = 0; i < count; i++) {
        scoped(drop_mem) char *text = mem_printf("%s=%s", pairs[i]->key, pairs[i]->value);
        list[i] = pool_keep(pool, text_to_os(text));
    }
    return list;
}

const char *result_os_text(struct pool *pool, const char *text) { return pool_keep(pool, text_to_os(text)); }

const char *const *result_os_strings(struct pool *pool, char **strings, size_t count) {
    const char **list = pool_alloc(pool, count + 1, sizeof *list);
    for (size_t i = 0; i < count; i++) list[i] = result_os_text(pool, strings[i]);
    return list;
}

const char *result_bytes(struct pool *pool, ProtobufCBinaryData bytes) {
    return bytes.len ? pool_keep(pool, mem_copy(bytes.data, bytes.len)) : "";
}

uint64_t result_duration_ms(const Google__Protobuf__Duration *duration) {
    uint64_t ms = 0;
    struct err ignored;
    return duration_to_ms(duration, "duration", &ms, &ignored) < 0 ? 0 : ms;
}

int64_t result_time_us(const Google__Protobuf__Timestamp *time) {
    int64_t us = 0;
    struct err ignored;
    return timestamp_to_us(time, "time", &us, &ignored) < 0 ? 0 : us;
}

const char *result_word(struct pool *pool, const ProtobufCEnumDescriptor *words, int value) {
    const ProtobufCEnumValue *found = value ? protobuf_c_enum_descriptor_get_value(words, value) : NULL;
    if (!found) return "unknown";
    size_t prefix_len = strlen(words->values[0].name) - strlen("UNSPECIFIED");
    char *word = pool_keep(pool, mem_strdup(found->name + prefix_len));
    text_lower(word);
    return word;
}

const char *const *result_names(struct pool *pool, const void *response, const char *name) {
    const ProtobufCFieldDescriptor *field = member_field(response, name);
    struct field_values names = field ? field_values(response, field) : (struct field_values){ 0 };
    return result_strings(pool, names.first, names.count);
}

static void describe_revocation(struct pool *pool, const void *message, const void *response, void *item) {
    *(struct bothy_revocation *)item = (struct bothy_revocation){
        .unconfirmed_edges = result_names(pool, response, "unconfirmed_edges"),
        .revoked_count = member_field(response, "revoked_count") ? MEMBER(response, "revoked_count", uint32_t) : 0,
    };
}

const struct result_type revocation_type = { sizeof(struct bothy_revocation), describe_revocation };

static const ProtobufCFieldDescriptor *first_field(const ProtobufCMessage *message) {
    return &message->descriptor->fields[0];
}

const void *result_item(void *response, const struct result_type *type) {
    if (!response) return NULL;
    void *item = result_new(type->size, response);
    const ProtobufCFieldDescriptor *field = first_field(response);
    void *message = field->type == PROTOBUF_C_TYPE_MESSAGE ? *(void **)field_values(response, field).first : response;
    if (!message) {
        const ProtobufCMessageDescriptor *descriptor = field->descriptor;
        message = pool_alloc(result_pool(item), 1, descriptor->sizeof_message);
        protobuf_c_message_init(descriptor, message);
    }
    type->describe(result_pool(item), message, response, item);
    return item;
}

const void *result_part(const void *message, const struct result_type *type) {
    void *copy = message_clone(message), *item = result_new(type->size, copy);
    type->describe(result_pool(item), copy, copy, item);
    return item;
}

int result_handed(const void *result, int returned, struct err *err) {
    bothy_free(result);
    return returned ? err_set(err, ERR_CANCELED, 0, "the program's callback cancelled the call") : 0;
}

const void *result_member(struct pool *pool, const void *message, const struct result_type *type) {
    if (!message) return NULL;
    void *item = pool_alloc(pool, 1, type->size);
    type->describe(pool, message, message, item);
    return item;
}

const void *result_members(struct pool *pool, const void *message, const char *field, const struct result_type *type) {
    struct field_values values = field_values(message, member_field(message, field));
    const void **items = pool_alloc(pool, values.count + 1, sizeof *items);
    for (size_t i = 0; i < values.count; i++) items[i] = result_member(pool, ((void **)values.first)[i], type);
    return items;
}

const void *result_list(void *response, const struct result_type *type) {
    if (!response) return NULL;
    struct list {
        size_t count;
        void **items;
        const char *next_page_token;
    } *list = result_new(sizeof *list, response);
    struct pool *pool = result_pool(list);
    struct field_values values = field_values(response, first_field(response));
    *list = (struct list){ values.count, pool_alloc(pool, values.count + 1, sizeof *list->items),
                           message_get_string(response, "next_page_token") };
    for (size_t i = 0; i < values.count; i++) {
        list->items[i] = pool_alloc(pool, 1, type->size);
        type->describe(pool, ((void **)values.first)[i], response, list->items[i]);
    }
    return list;
}
