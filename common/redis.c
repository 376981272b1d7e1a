/* hiredis formats commands and parses replies on a non-blocking context. Its async layer is left out: it has no
 * timeouts or reconnection, and its libuv adapter hides connection errors. */
#include "common/redis.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#define RECONNECT_MS 50
#define SILENCE_MS_MAX 30000
#define AWAITED_MAX 200000

struct waiter {
    STAILQ_ENTRY(waiter) link;
    redis_reply_fn *reply;
    void *ctx;
};
STAILQ_HEAD(waiters, waiter);

struct redis {
    struct loop *loop;
    char *address;
    const struct redis_events *events;
    void *ctx;

    redisContext *context; /* NULL while disconnected. */
    struct watch *watch;
    struct timer *timer; /* While disconnected, the next attempt; otherwise the bound on silence. */
    struct task flush;
    bool up, ever_tried;
    struct err trouble; /* Set by the greeting, to end the connection once its callback has returned. */

    struct waiters sent, refused;
    size_t sent_count, awaited_count; /* The latter: those sent that have a callback. */
};

static void answer_first(struct waiters *waiters, const redisReply *reply, const struct err *err) {
    scoped(drop_mem) struct waiter *waiter = STAILQ_FIRST(waiters);
    STAILQ_REMOVE_HEAD(waiters, link);
    if (waiter->reply) waiter->reply(waiter->ctx, reply, err);
}

static void fail_refused(struct redis *redis) {
    struct waiters due = STAILQ_HEAD_INITIALIZER(due); /* A callback may be refused again. */
    STAILQ_CONCAT(&due, &redis->refused);
    struct err err = { ERR_UNAVAILABLE, "Redis is not answering; try again, or see logs/redis.log" };
    while (!STAILQ_EMPTY(&due)) answer_first(&due, NULL, &err);
}

static void close_connection(struct redis *redis) {
    watch_free(take_ptr(&redis->watch));
    if (redis->context) redisFree(take_ptr(&redis->context));
    redis->up = false;
    redis->sent_count = redis->awaited_count = 0;
    STAILQ_CONCAT(&redis->sent, &redis->refused);
    STAILQ_CONCAT(&redis->refused, &redis->sent);
    fail_refused(redis);
}

static void disconnect(struct redis *redis, const char *cause) {
    struct err err = redis->trouble;
    if (!err.reason) err_set(&err, ERR_UNAVAILABLE, 0, "lost Redis at %s: %s", redis->address, cause);
    bool worth_telling = redis->up || !redis->ever_tried || err.reason == ERR_FAILED_PRECONDITION;
    redis->ever_tried = true;
    close_connection(redis);
    redis->trouble = (struct err){ 0 };
    timer_start(redis->timer, RECONNECT_MS);
    if (worth_telling && redis->events->down) redis->events->down(redis->ctx, &err);
}

static const char *find_error(const redisReply *reply) {
    if (reply->type == REDIS_REPLY_ERROR) return reply->str;
    const char *error = NULL;
    for (size_t i = 0; !error && reply->type == REDIS_REPLY_ARRAY && i < reply->elements; i++)
        error = find_error(reply->element[i]);
    return error;
}

static void read_replies(struct redis *redis) {
    if (redisBufferRead(redis->context) != REDIS_OK) return disconnect(redis, redis->context->errstr);
    for (void *reply; !redis->trouble.reason; freeReplyObject(reply)) {
        if (redisGetReplyFromReader(redis->context, &reply) != REDIS_OK) return disconnect(redis, "a garbled reply");
        if (!reply) return;
        if (redis->sent_count == 0) {
            err_set(&redis->trouble, ERR_UNAVAILABLE, 0, "Redis sent a reply to no command");
            continue;
        }
        --redis->sent_count ? timer_start(redis->timer, SILENCE_MS_MAX) : timer_stop(redis->timer);
        redis->awaited_count -= STAILQ_FIRST(&redis->sent)->reply != NULL;
        struct err err;
        const char *error = find_error(reply);
        if (error) err_set(&err, ERR_INTERNAL, 0, "Redis refused a command: %s", error);
        answer_first(&redis->sent, error ? NULL : reply, error ? &err : NULL);
    }
    disconnect(redis, "");
}

static void flush(void *ctx) {
    struct redis *redis = ctx;
    fail_refused(redis);
    int done = 0;
    if (!redis->context) return;
    if (redisBufferWrite(redis->context, &done) != REDIS_OK) return disconnect(redis, redis->context->errstr);
    watch_set(redis->watch, done ? WATCH_READ : WATCH_READ | WATCH_WRITE);
}

static void on_ready(void *ctx, unsigned events) {
    struct redis *redis = ctx;
    if (events & WATCH_WRITE) task_schedule(&redis->flush);
    if (events & WATCH_READ) read_replies(redis);
}

static void submit(struct redis *redis, bool open, size_t count, const char **words, const size_t *lens,
                   redis_reply_fn *reply, void *ctx) {
    struct waiter *waiter = mem_new(struct waiter);
    *waiter = (struct waiter){ .reply = reply, .ctx = ctx };
    task_schedule(&redis->flush);
    if (!open) {
        STAILQ_INSERT_TAIL(&redis->refused, waiter, link);
        return;
    }
    if (redisAppendCommandArgv(redis->context, (int)count, words, lens) != REDIS_OK) abort(); /* Out of memory. */
    STAILQ_INSERT_TAIL(&redis->sent, waiter, link);
    if (redis->sent_count++ == 0) timer_start(redis->timer, SILENCE_MS_MAX);
    /* Refusing one command would tear a transaction, so a backlog ends the connection instead. The commands inside
     * a transaction do not count: one that was too long would be tried again, and fail, for ever. */
    if (reply && ++redis->awaited_count == AWAITED_MAX) timer_start(redis->timer, 0);
}

static const struct {
    const char *name, *value;
} safe_settings[] = { { "appendonly", "yes" }, { "appendfsync", "always" }, { "maxmemory-policy", "noeviction" } };

static void on_setting(void *ctx, const redisReply *reply, const struct err *err) {
    struct redis *redis = ctx;
    if (!redis->context) return;
    if (!reply || reply->elements != 2) {
        err_set(&redis->trouble, ERR_FAILED_PRECONDITION, 0, "Redis hides its settings; allow CONFIG GET");
        return;
    }
    const char *name = reply->element[0]->str, *value = reply->element[1]->str;
    for (size_t i = 0; i < COUNT_OF(safe_settings); i++)
        if (text_equal(name, safe_settings[i].name) && !text_equal(value, safe_settings[i].value))
            err_set(&redis->trouble, ERR_FAILED_PRECONDITION, 0, "Redis has `%s %s`, which can lose data; set it to %s",
                    name, value, safe_settings[i].value);
}

static void on_pong(void *ctx, const redisReply *reply, const struct err *err) {
    struct redis *redis = ctx;
    if (!redis->context) return;
    if (err) { /* It is still loading its data. */
        redis->trouble = *err;
        return;
    }
    redis->up = true;
    redis->events->up(redis->ctx);
}

static void on_timer(void *ctx) {
    struct redis *redis = ctx;
    if (redis->context) return disconnect(redis, "it has stopped answering");
    const char *path = text_after(redis->address, "unix:");
    if (!path) {
        err_set(&redis->trouble, ERR_FAILED_PRECONDITION, 0, "Redis's address must be unix:PATH, not %s",
                redis->address);
        return disconnect(redis, "");
    }
    struct err err;
    redis->context = redisConnectUnixNonBlock(path);
    if (redis->context && redis->context->err)
        err_set(&redis->trouble, ERR_UNAVAILABLE, 0, "cannot reach Redis at %s (%s); start it, or correct `redis`",
                redis->address, redis->context->errstr);
    if (!redis->context || redis->context->err || fcntl(redis->context->fd, F_SETFD, FD_CLOEXEC) < 0 ||
        !(redis->watch = watch_new(redis->loop, redis->context->fd, on_ready, redis, &err)))
        return disconnect(redis, "cannot connect");
    for (size_t i = 0; i < COUNT_OF(safe_settings); i++)
        submit(redis, true, 3, (const char *[]){ "CONFIG", "GET", safe_settings[i].name }, NULL, on_setting, redis);
    submit(redis, true, 1, (const char *[]){ "PING" }, NULL, on_pong, redis);
}

struct redis *redis_new(struct loop *loop, const char *address, const struct redis_events *events, void *ctx) {
    struct redis *redis = mem_new(struct redis);
    *redis = (struct redis){ .loop = loop,
                             .address = mem_strdup(address),
                             .events = events,
                             .ctx = ctx,
                             .timer = timer_new(loop, on_timer, redis),
                             .flush = { .loop = loop, .run = flush, .ctx = redis } };
    STAILQ_INIT(&redis->sent);
    STAILQ_INIT(&redis->refused);
    timer_start(redis->timer, 0);
    return redis;
}

void redis_free(struct redis *redis) {
    if (!redis) return;
    do close_connection(redis);
    while (!STAILQ_EMPTY(&redis->refused));
    task_cancel(&redis->flush);
    timer_free(redis->timer);
    free(redis->address);
    free(redis);
}

/* `words` holds each word's length, then its bytes. */
void redis_add(struct redis_command *command, struct slice word) {
    buf_append(&command->words, slice_of(&word.len, sizeof word.len));
    buf_append(&command->words, word);
    command->count++;
}

void redis_addf(struct redis_command *command, const char *fmt, ...) {
    scoped(drop_mem) char *word = NULL;
    va_list args;
    va_start(args, fmt);
    int len = vasprintf(&word, fmt, args);
    va_end(args);
    if (len < 0) abort(); /* Out of memory. */
    redis_add(command, slice_of(word, (size_t)len));
}

void redis_add_all(struct redis_command *command, struct redis_command *more) {
    buf_append(&command->words, buf_slice(&more->words));
    command->count += more->count;
    buf_free(&more->words);
    more->count = 0;
}

void redis_send(struct redis *redis, struct redis_command *command, redis_reply_fn *reply, void *ctx) {
    scoped(drop_mem) const char **words = mem_alloc(command->count, sizeof *words);
    scoped(drop_mem) size_t *lens = mem_alloc(command->count, sizeof *lens);
    const uint8_t *at = command->words.ptr;
    for (size_t i = 0; i < command->count; i++) {
        memcpy(&lens[i], at, sizeof lens[i]);
        words[i] = (const char *)at + sizeof lens[i];
        at += sizeof lens[i] + lens[i];
    }
    submit(redis, redis->up, command->count, words, lens, reply, ctx);
    buf_free(&command->words);
    command->count = 0;
}

void redis_call_words(struct redis *redis, redis_reply_fn *reply, void *ctx, const char *const *words) {
    size_t count = 0;
    while (words[count]) count++;
    submit(redis, redis->up, count, (const char **)words, NULL, reply, ctx);
}
