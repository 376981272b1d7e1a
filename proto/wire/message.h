/* Protobuf messages, with the checks that protobuf-c leaves out. `void *message` is any generated message struct.
 * Unpack only here, never with the generated *__unpack. */
#pragma once

#include "bothy/internal/v1/transport.pb-c.h"
#include "common/base/buf.h"
#include "common/base/err.h"
#include "google/protobuf/duration.pb-c.h"
#include "google/protobuf/timestamp.pb-c.h"

#define MESSAGE_MAP_ENTRIES_MAX 1024

/* Refuses strings that hold a NUL or are not UTF-8, maps with a repeated key or too many, impossible field
 * numbers, and input that would take far more memory than its size. Returns NULL on failure. Treat the result as
 * read-only: to send a changed message, copy the struct and change the copy. */
void *message_unpack(const ProtobufCMessageDescriptor *descriptor, struct slice bytes, struct err *err);
void *message_clone(const void *message) __attribute__((returns_nonnull)); /* Of a valid message. */
void message_free(void *message);                        /* For the results of those two. Accepts NULL. */
void drop_message(void *variable);                       /* For scoped(). */
bool message_equal(const void *a, const void *b);        /* Maps count as equal only in the same order. */
void message_pack(const void *message, struct buf *out); /* Appends. */

/* A field by name, for code that serves many message types: "" or NULL where there is no such field. */
const char *message_get_string(const void *message, const char *field);
uint32_t message_get_number(const void *message, const char *field); /* A uint32 or a bool; else 0. */
void *message_get_message(const void *message, const char *field);

/* Any map<string, string>: the entry types that protoc makes all have this layout. */
struct message_pair {
    ProtobufCMessage base;
    char *key, *value;
};
#define MESSAGE_PAIRS(entries) ((struct message_pair **)(entries))
const char *message_pairs_get(struct message_pair *const *pairs, size_t count, const char *key); /* Or NULL. */
bool message_is_map(const ProtobufCFieldDescriptor *field);

static inline struct slice slice_of_bytes(ProtobufCBinaryData bytes) { return slice_of(bytes.data, bytes.len); }
static inline ProtobufCBinaryData bytes_of_slice(struct slice s) {
    return (ProtobufCBinaryData){ .len = s.len, .data = (uint8_t *)s.ptr };
}

Google__Protobuf__Timestamp timestamp_from_us(int64_t wall_us);
int64_t timestamp_us(const Google__Protobuf__Timestamp *timestamp); /* Of one that is known to be in range. */
/* `name` is the field's, for the error. An absent field leaves *ret as it was. */
int timestamp_to_us(const Google__Protobuf__Timestamp *timestamp, const char *name, int64_t *ret_us, struct err *err);
Google__Protobuf__Duration duration_from_ms(uint64_t ms);
/* Rounds up. Refuses a negative one. An absent or zero field leaves *ret as it was. */
int duration_to_ms(const Google__Protobuf__Duration *duration, const char *name, uint64_t *ret_ms, struct err *err);

/* Borrows from err, which is NULL for success. */
Bothy__Internal__V1__CallResult call_result_from_err(const struct err *err);
/* 0 for success, else -1 with *err filled. */
int call_result_to_err(const Bothy__Internal__V1__CallResult *result, struct err *err);
