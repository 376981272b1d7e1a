/* hiredis formats commands and parses replies on a non-blocking context. Its async layer is left out: it has no
 * timeouts or reconnection, and its libuv adapter hides connection errors. */
#include "common/redis.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include "common/base/fs.h"
#include "common/sentinel.h"
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#define RECONNECT_MS 50
#define SILENCE_MS_MAX 30000
#define GREETING_MS_MAX 2000 /* For a server across a network, and for any answer of a Sentinel. */
#define AWAITED_MAX 200000

struct waiter {
    STAILQ_ENTRY(waiter) link;
    redis_reply_fn *reply;
    void *ctx;
};
STAILQ_HEAD(waiters, waiter);

struct redis {
    struct loop *loop;
    const struct redis_settings *settings;
    struct sentinels *sentinels; /* NULL unless they say where the server is. */
    bool is_sentinel;
    char run_id[41], place[320];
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
    struct err err = { ERR_UNAVAILABLE, "Redis is not answering; try again, or see its log" };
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
    if (!err.reason) err_set(&err, ERR_UNAVAILABLE, 0, "lost Redis at %s: %s", redis->place, cause);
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

/* It is loading its data, or is a replica, or a primary that has lost its replicas. */
static bool is_not_serving(const char *error) {
    return text_after(error, "LOADING") || text_after(error, "READONLY") || text_after(error, "MASTERDOWN") ||
           text_after(error, "NOREPLICAS");
}

static uint64_t silence_ms_max(const struct redis *redis) {
    bool is_greeting = !redis->up && !text_after(redis->place, "unix:");
    return redis->is_sentinel || is_greeting ? GREETING_MS_MAX : SILENCE_MS_MAX;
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
        const char *error = find_error(reply);
        if (error && is_not_serving(error)) {
            err_set(&redis->trouble, ERR_UNAVAILABLE, 0, "Redis at %s is not serving: %s", redis->place, error);
            continue;
        }
        --redis->sent_count ? timer_start(redis->timer, silence_ms_max(redis)) : timer_stop(redis->timer);
        redis->awaited_count -= STAILQ_FIRST(&redis->sent)->reply != NULL;
        struct err err;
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
    if (redis->sent_count++ == 0) timer_start(redis->timer, silence_ms_max(redis));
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
        err_set(&redis->trouble, ERR_FAILED_PRECONDITION, 0, "Redis hides its settings; allow CONFIG GET%s",
                err && strstr(err->text, "NOAUTH") ? ", and give `redis_password_file`" : "");
        return;
    }
    const char *name = reply->element[0]->str, *value = reply->element[1]->str;
    for (size_t i = 0; i < COUNT_OF(safe_settings); i++)
        if (text_equal(name, safe_settings[i].name) && !text_equal(value, safe_settings[i].value))
            err_set(&redis->trouble, ERR_FAILED_PRECONDITION, 0, "Redis has `%s %s`, which can lose data; set it to %s",
                    name, value, safe_settings[i].value);
}

static void on_signed_in(void *ctx, const redisReply *reply, const struct err *err) {
    struct redis *redis = ctx;
    if (redis->context && err)
        err_set(&redis->trouble, ERR_FAILED_PRECONDITION, 0, "%s; correct `redis_password_file`", err->text);
}

static void on_info(void *ctx, const redisReply *reply, const struct err *err) {
    struct redis *redis = ctx;
    const char *field = reply && reply->str ? strstr(reply->str, "run_id:") : NULL;
    if (field) text_copy(redis->run_id, field + strlen("run_id:"));
}

static void on_role(void *ctx, const redisReply *reply, const struct err *err) {
    struct redis *redis = ctx;
    if (!redis->context) return;
    const char *role = reply && reply->elements ? reply->element[0]->str : NULL;
    if (err) {
        redis->trouble = *err;
    } else if (!role || !text_equal(role, redis->is_sentinel ? "sentinel" : "master")) {
        err_set(&redis->trouble, ERR_UNAVAILABLE, 0, "Redis at %s has the role %s", redis->place, role ?: "");
    } else {
        redis->up = true;
        redis->events->up(redis->ctx);
    }
}

static int greet(struct redis *redis, struct err *err) {
    const char *password_file = redis->settings->password_file;
    if (password_file && password_file[0]) {
        scoped(drop_mem) char *password = fs_read_line(password_file, err);
        if (!password) return err_set(err, ERR_FAILED_PRECONDITION, 0, "%s", err->text);
        submit(redis, true, 2, (const char *[]){ "AUTH", password }, NULL, on_signed_in, redis);
    }
    for (size_t i = 0; i < COUNT_OF(safe_settings) && !redis->is_sentinel; i++)
        submit(redis, true, 3, (const char *[]){ "CONFIG", "GET", safe_settings[i].name }, NULL, on_setting, redis);
    submit(redis, true, 2, (const char *[]){ "INFO", "server" }, NULL, on_info, redis);
    /* A write that changes nothing, so that a primary which lacks its replicas does not come up and go down by turns.
     */
    if (redis->sentinels) submit(redis, true, 2, (const char *[]){ "DEL", "cluster:nothing" }, NULL, NULL, NULL);
    submit(redis, true, 1, (const char *[]){ "ROLE" }, NULL, on_role, redis);
    return 0;
}

static int dial(struct redis *redis, struct err *err) {
    const char *path = text_after(redis->place, "unix:"), *host = text_after(redis->place, "tcp://");
    const char *colon = host ? strrchr(host, ':') : NULL;
    uint64_t port;
    if (path) {
        redis->context = redisConnectUnixNonBlock(path);
    } else if (colon && text_parse_u64(colon + 1, &port) && port <= UINT16_MAX) {
        bool bracketed = *host == '[' && colon[-1] == ']';
        scoped(drop_mem) char *name = mem_copy(host + bracketed, (size_t)(colon - host) - (bracketed ? 2 : 0));
        redis->context = redisConnectNonBlock(name, (int)port);
    } else {
        return err_set(err, ERR_FAILED_PRECONDITION, 0,
                       "Redis's address must be unix:PATH, tcp://HOST:PORT or sentinel://HOST:PORT,.../NAME, not %s",
                       redis->place);
    }
    if (!redis->context) abort(); /* Out of memory. */
    if (redis->context->err || fcntl(redis->context->fd, F_SETFD, FD_CLOEXEC) < 0)
        return err_set(err, ERR_UNAVAILABLE, 0, "cannot reach Redis at %s (%s); start it, or correct `redis`",
                       redis->place, redis->context->errstr);
    return (redis->watch = watch_new(redis->loop, redis->context->fd, on_ready, redis, err)) ? greet(redis, err) : -1;
}

static void on_moved(void *ctx) {
    struct redis *redis = ctx;
    if (redis->context) err_set(&redis->trouble, ERR_UNAVAILABLE, 0, "Redis has failed over from %s", redis->place);
    timer_start(redis->timer, 0);
}

static void on_timer(void *ctx) {
    struct redis *redis = ctx;
    if (redis->context) return disconnect(redis, "it has stopped answering");
    const char *place = redis->settings->address;
    if (redis_can_fail_over(redis) && !redis->sentinels) {
        redis->sentinels = sentinels_new(redis->loop, redis->settings, on_moved, redis, &redis->trouble);
        return redis->sentinels ? timer_start(redis->timer, GREETING_MS_MAX) : disconnect(redis, "");
    }
    if (redis->sentinels && !(place = sentinels_primary(redis->sentinels, &redis->trouble)))
        return disconnect(redis, "");
    text_copy(redis->place, place);
    struct err err;
    if (dial(redis, &err) == 0) return;
    redis->trouble = err;
    disconnect(redis, "");
}

struct redis *redis_new(struct loop *loop, const struct redis_settings *settings, const struct redis_events *events,
                        void *ctx) {
    struct redis *redis = mem_new(struct redis);
    *redis = (struct redis){ .loop = loop,
                             .settings = settings,
                             .events = events,
                             .ctx = ctx,
                             .timer = timer_new(loop, on_timer, redis),
                             .flush = { .loop = loop, .run = flush, .ctx = redis } };
    STAILQ_INIT(&redis->sent);
    STAILQ_INIT(&redis->refused);
    timer_start(redis->timer, 0);
    return redis;
}

struct redis *redis_new_to_sentinel(struct loop *loop, const struct redis_settings *settings,
                                    const struct redis_events *events, void *ctx) {
    struct redis *redis = redis_new(loop, settings, events, ctx);
    redis->is_sentinel = true;
    return redis;
}

const char *redis_run_id(const struct redis *redis) { return redis->run_id; }

bool redis_can_fail_over(const struct redis *redis) {
    return text_after(redis->settings->address, REDIS_SENTINEL_SCHEME);
}

void redis_free(struct redis *redis) {
    if (!redis) return;
    do close_connection(redis);
    while (!STAILQ_EMPTY(&redis->refused));
    task_cancel(&redis->flush);
    timer_free(redis->timer);
    sentinels_free(redis->sentinels);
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
