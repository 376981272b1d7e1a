/* A field of a message by its name, for code that serves many types. The message must have it. */
#pragma once

#include "proto/wire/field.h"

#include <stdbool.h>

static inline const ProtobufCFieldDescriptor *member_field(const void *message, const char *name) {
    return protobuf_c_message_descriptor_get_field_by_name(((const ProtobufCMessage *)message)->descriptor, name);
}

/* MEMBER(request, "page_size", uint32_t) = 10; */
#define MEMBER(message, name, type) (*(type *)field_at(message, member_field(message, name)->offset))

/* False where the message has no such field. */
static inline bool member_flag(const void *message, const char *name) {
    return member_field(message, name) && MEMBER(message, name, protobuf_c_boolean);
}

/* Where the value is, if the message has the field and it is set: for a oneof, if it is the chosen one. */
static inline const void *member_if_set(const void *message, const char *name) {
    const ProtobufCFieldDescriptor *field = member_field(message, name);
    struct field_values values = field ? field_values(message, field) : (struct field_values){ 0 };
    return values.count ? values.first : NULL;
}

static inline void member_set_list(void *message, const char *name, void *items, size_t count) {
    MEMBER(message, name, void *) = items;
    *(size_t *)field_at(message, member_field(message, name)->quantifier_offset) = count;
}
