/* The canonical JSON mapping of protobuf: lowerCamel names (either spelling is read), 64-bit integers as strings,
 * bytes as base64, enums by name, times as RFC 3339, durations like "1.5s". Fields at their default are written too,
 * so that an exit code of 0 shows. An unknown field is an error that names it, so that a typo does not pass. */
#pragma once

#include "proto/wire/message.h"

#include <jansson.h>

/* Appends the message that the JSON text describes, as protobuf. Empty text is an empty message. */
int json_to_protobuf(const ProtobufCMessageDescriptor *descriptor, struct slice text, struct buf *out, struct err *err);
/* Any JSON within the same bounds, whose strings may hold NULs. The caller owns it. */
json_t *json_parse_bounded(struct slice text, struct err *err);
/* The caller owns the result. The message's strings are UTF-8. */
json_t *json_from_message(const void *message);
json_t *base64_json(struct slice bytes); /* A string, which the caller owns. */
/* Appends the value on one line, with no newline, and releases it. */
void json_append(struct buf *out, json_t *value);
