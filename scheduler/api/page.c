#include "scheduler/api/page.h"

#include "proto/wire/field.h"

#define PAGE_ITEMS_DEFAULT 100
#define PAGE_ITEMS_MAX 1000
/* Stays under the 4 MiB that gRPC clients accept by default. */
#define PAGE_BYTES_MAX (2 * MIB)

struct key page_prefix(const struct call *call) {
    const char *tenant = call_header(call)->tenant;
    return tenant[0] ? state_key(tenant, "") : (struct key){ "" };
}

static void *member(const ProtobufCMessage *message, const char *name) {
    return field_at(message, protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name)->offset);
}

static void reply(struct call *call, void **items, size_t count, const char *next_token) {
    const ProtobufCMessageDescriptor *descriptor = method_response(call_method(call));
    scoped(drop_mem) ProtobufCMessage *response = mem_alloc(1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, response);
    *(void ***)field_at(response, descriptor->fields[0].offset) = items;
    *(size_t *)field_at(response, descriptor->fields[0].quantifier_offset) = count;
    *(const char **)member(response, "next_page_token") = next_token;
    call_reply(call, response);
}

void page_reply(struct call *call, const void *request, const struct map *map, const char *prefix,
                page_item_fn *describe, const void *ctx) {
    size_t count_max = *(uint32_t *)member(request, "page_size") ?: PAGE_ITEMS_DEFAULT, count = 0, bytes = 0;
    scoped(drop_mem) char *start = mem_printf("%s%s", prefix, message_get_string(request, "page_token"));
    void *items[PAGE_ITEMS_MAX];
    const char *last_token = "";
    struct map_entry *entry = map_next(map, prefix, start);
    for (; entry; entry = map_next(map, prefix, entry->key)) {
        scoped(drop_message) void *item = describe(entry->value, ctx);
        if (!item) continue;
        if (count == count_max || count == PAGE_ITEMS_MAX || bytes >= PAGE_BYTES_MAX) break;
        bytes += protobuf_c_message_get_packed_size(item);
        items[count++] = take_ptr(&item);
        last_token = entry->key + strlen(prefix);
    }
    reply(call, items, count, entry ? last_token : "");
    while (count) message_free(items[--count]);
}
