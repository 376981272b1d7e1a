/* Pools, which free many allocations at once, and the results that callers get. A result is a public struct with a
 * hidden header, which holds a pool and the response that the struct's strings point into. */
#pragma once

#include "common/base/mem.h"
#include "proto/wire/message.h"

/* A zeroed pool is empty and ready. */
struct pool {
    struct buf pointers;
};
void *pool_keep(struct pool *pool, void *memory); /* Takes what free() releases, and returns it. */
void *pool_alloc(struct pool *pool, size_t count, size_t size);
void pool_free(struct pool *pool); /* Fits scoped(). */

/* `size` zeroed bytes. Takes the response, which may be NULL. */
void *result_new(size_t size, void *response);
struct pool *result_pool(const void *result);

/* Copies that end with NULL, in the pool. The first borrows the strings; the second makes "KEY=VALUE". */
const char *const *result_strings(struct pool *pool, char **strings, size_t count);
const char *const *result_pairs(struct pool *pool, struct message_pair **pairs, size_t count);
const char *result_os_text(struct pool *pool, const char *text); /* text_to_os */
const char *const *result_os_strings(struct pool *pool, char **strings, size_t count);
const char *result_bytes(struct pool *pool, ProtobufCBinaryData bytes);  /* With a NUL after them. */
uint64_t result_duration_ms(const Google__Protobuf__Duration *duration); /* As the next. */
int64_t result_time_us(const Google__Protobuf__Timestamp *time);         /* 0 if it is absent or out of range. */
/* "running" for WORKSPACE_STATE_RUNNING; "unknown" for zero, or a value from a newer server. */
const char *result_word(struct pool *pool, const ProtobufCEnumDescriptor *words, int value);
/* That list of names, which is empty if the response has no such field. */
const char *const *result_names(struct pool *pool, const void *response, const char *field);

/* How a public struct is made. `describe` fills it from a message, and from what the response says beside that,
 * keeping in the pool whatever it has to make. */
struct result_type {
    size_t size;
    void (*describe)(struct pool *pool, const void *message, const void *response, void *item);
};
/* Both take a response whose first field is the subject, and give NULL for NULL. The first makes one struct, of the
 * response itself if that field is no message. The second makes any bothy_*_list or bothy_*_page. */
const void *result_item(void *response, const struct result_type *type);
const void *result_list(void *response, const struct result_type *type);
/* A result of its own, made from a copy of one message out of a response. */
const void *result_part(const void *message, const struct result_type *type);
/* Frees one that a callback has had, and fails with CANCELED unless that returned 0. */
int result_handed(const void *result, int returned, struct err *err);
/* A struct within a result, in its pool. NULL for NULL. */
const void *result_member(struct pool *pool, const void *message, const struct result_type *type);

/* The same for each message of a repeated field: an array of pointers that ends with NULL. */
const void *result_members(struct pool *pool, const void *message, const char *field, const struct result_type *type);

extern const struct result_type revocation_type, file_change_type, task_type;
