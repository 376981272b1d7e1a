/* A field's name in JSON, which protobuf-c's descriptors leave out. */
#pragma once

#include "common/base/text.h"

#include <ctype.h>
#include <protobuf-c/protobuf-c.h>

/* "exit_code" gives "exitCode". */
static inline struct short_text json_name(const ProtobufCFieldDescriptor *field) {
    struct short_text name = { "" };
    size_t len = 0;
    for (const char *c = field->name; *c && len < sizeof name.text - 1; c++)
        if (*c != '_') name.text[len++] = c > field->name && c[-1] == '_' ? (char)toupper(*c) : *c;
    return name;
}
