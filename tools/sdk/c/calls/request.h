/* Sets the fields that several requests share, by their names, from the caller's options. What these make lives in
 * the pool. Pure. */
#pragma once

#include "tools/sdk/c/core/client.h"

char *request_text(struct pool *pool, const char *bytes);                               /* text_from_os; "" for NULL. */
void *request_message(struct pool *pool, const ProtobufCMessageDescriptor *descriptor); /* An empty one. */
/* Each is NULL for 0, which the API takes as the default. */
Google__Protobuf__Duration *request_duration(struct pool *pool, uint64_t ms);
Google__Protobuf__Timestamp *request_time(struct pool *pool, int64_t wall_us);
/* An enum, from a word such as result_word makes. No word leaves it unspecified. */
int request_set_word(void *request, const char *field, const char *word, struct err *err);
void request_set_strings(struct pool *pool, void *request, const char *field, const char *const *list); /* Or NULL. */
Bothy__V1__Resources *request_resources(struct pool *pool, const struct bothy_container *container);
/* A request for that method, whose first fields, which are text, have these values. Any may be NULL. */
#define request_of(pool, method, ...) \
    request_of_texts(pool, method, (const char *[]){ __VA_ARGS__ }, COUNT_OF(((const char *[]){ __VA_ARGS__ })))
void *request_of_texts(struct pool *pool, enum method_id method, const char *const *texts, size_t count);

/* A map, from two lists of "KEY=VALUE", either of which may be NULL. The last value of a key wins. */
int request_set_pairs(struct pool *pool, void *request, const char *field, const char *const *first,
                      const char *const *second, struct err *err);
/* image, project, resources, labels, mounts, scheduling and egress. */
int request_set_container(struct pool *pool, void *request, const struct bothy_container *container, struct err *err);
/* argv or shell, cwd, user, grace_period, and env, which is `base_env` and then the command's. */
int request_set_program(struct pool *pool, void *request, const struct bothy_command *command,
                        const char *const *base_env, struct err *err);
/* All that, the time limits and the terminal. */
int request_set_command(struct pool *pool, void *request, const struct bothy_command *command,
                        const char *const *base_env, struct err *err);
Bothy__V1__Terminal *request_terminal(struct pool *pool, uint32_t columns, uint32_t rows);
