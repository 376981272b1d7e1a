/* A Redis connection on the loop: pipelined, in order, reconnecting by itself.
 * A command that fails with UNAVAILABLE may or may not have run, so make every write safe to repeat. */
#pragma once

#include "common/base/buf.h"
#include "common/loop.h"

#include <hiredis/hiredis.h>

/* Exactly one of `reply` and `err` is NULL; both last until the callback returns. Redis's own errors arrive as `err`,
 * also from inside a transaction. The callback never runs from inside redis_send. */
typedef void redis_reply_fn(void *ctx, const redisReply *reply, const struct err *err);

struct redis_events {
    /* Connected, and Redis is set to sync every write and to evict nothing. Runs again after each reconnection. */
    void (*up)(void *ctx);
    /* The connection was lost, after the callbacks of its commands have run; or the first attempt to connect failed; or
     * (FAILED_PRECONDITION) Redis's settings are unsafe. May be NULL. */
    void (*down)(void *ctx, const struct err *err);
};

struct redis_settings {
    /* "unix:PATH", "tcp://HOST:PORT", or "sentinel://HOST:PORT,HOST:PORT,HOST:PORT/NAME" */
    char *address;
    char *password_file; /* NULL or "" for none. Sentinels are given the same password. */
};

/* Rows of a config table, for a struct redis_settings at that offset. */
#define REDIS_KEYS(at) \
    { "redis", CONFIG_STRING, (at) + offsetof(struct redis_settings, address), NULL }, \
        { "redis_password_file", CONFIG_STRING, (at) + offsetof(struct redis_settings, password_file), "" }

#define REDIS_SENTINEL_SCHEME "sentinel://"

struct redis;

/* Borrows the settings and the events. */
struct redis *redis_new(struct loop *loop, const struct redis_settings *settings, const struct redis_events *events,
                        void *ctx);
/* Of the server's process, as of the last `up`. Another one may lack the last writes of the one before. */
const char *redis_run_id(const struct redis *redis);
bool redis_can_fail_over(const struct redis *redis);
void redis_free(struct redis *redis); /* Fails the commands still waiting. Not from a callback. Accepts NULL. */

/* A command's words, which it copies. They are data, never syntax. A zeroed one is empty and ready. */
struct redis_command {
    struct buf words;
    size_t count;
};
void redis_add(struct redis_command *command, struct slice word);
void redis_addf(struct redis_command *command, const char *fmt, ...) __attribute__((format(printf, 2, 3)));
void redis_add_all(struct redis_command *command, struct redis_command *more); /* Empties that. */
/* Empties the command. `reply` may be NULL. Fails at once, from the loop, while Redis is away. */
void redis_send(struct redis *redis, struct redis_command *command, redis_reply_fn *reply, void *ctx);
/* The same for words that are C strings. */
#define redis_call(redis, reply, ctx, ...) redis_call_words(redis, reply, ctx, (const char *[]){ __VA_ARGS__, NULL })
void redis_call_words(struct redis *redis, redis_reply_fn *reply, void *ctx, const char *const *words);

static inline struct slice redis_bytes(const redisReply *reply) { return slice_of(reply->str, reply->len); }
