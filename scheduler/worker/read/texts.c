#include "scheduler/worker/read/texts.h"

#include "proto/wire/field.h"
#include "tools/sdk/c/calls/request.h"

void texts_add(struct pool *pool, struct texts *texts, const char *text) {
    if (!(texts->count & (texts->count - 1))) {
        char **items = pool_alloc(pool, 2 * texts->count + 1, sizeof *items);
        if (texts->count) memcpy(items, texts->items, texts->count * sizeof *items);
        texts->items = items;
    }
    texts->items[texts->count++] = (char *)text;
}

void texts_add_all(struct pool *pool, struct texts *texts, char *const *items, size_t count) {
    for (size_t i = 0; i < count; i++) texts_add(pool, texts, items[i]);
}

void texts_set_pairs(struct pool *pool, void *message, const char *name, const struct map *pairs) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(((const ProtobufCMessage *)message)->descriptor, name);
    struct message_pair **entries = pool_alloc(pool, pairs->count + 1, sizeof *entries), **next = entries;
    MAP_FOREACH(pair, pairs) {
        *next = request_message(pool, field->descriptor);
        (*next)->key = pair->key;
        (*next++)->value = pair->value;
    }
    *(void **)field_at(message, field->offset) = entries;
    *(size_t *)field_at(message, field->quantifier_offset) = pairs->count;
}
