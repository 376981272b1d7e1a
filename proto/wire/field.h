/* A field of any message, found through its descriptor. */
#pragma once

#include <protobuf-c/protobuf-c.h>

struct field_values {
    void *first;  /* An array of the field's C type. */
    size_t count; /* 0 for an absent message, or a member of a oneof that is not the chosen one. */
};

static inline void *field_at(const void *message, unsigned offset) { return (char *)message + offset; }

static inline struct field_values field_values(const void *message, const ProtobufCFieldDescriptor *field) {
    void *member = field_at(message, field->offset), *quantifier = field_at(message, field->quantifier_offset);
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return (struct field_values){ *(void **)member, *(size_t *)quantifier };
    if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) && *(uint32_t *)quantifier != field->id)
        return (struct field_values){ member, 0 };
    return (struct field_values){ member, field->type != PROTOBUF_C_TYPE_MESSAGE || *(void **)member };
}
