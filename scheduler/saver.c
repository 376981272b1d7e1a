#include "scheduler/saver.h"

#include "common/base/log.h"
#include "common/base/mem.h"
#include "scheduler/events.h"

#define FORMAT "5"
#define FORMAT_WITHOUT_EGRESS "4" /* It lacks two tables, and is otherwise the same. */
#define RETRY_MS 200

static const struct {
    const char *key;
    const ProtobufCMessageDescriptor *descriptor;
} tables[KIND_COUNT] = {
    [KIND_TENANT] = { "scheduler:tenants", &bothy__v1__tenant__descriptor },
    [KIND_PROJECT] = { "scheduler:projects", &bothy__v1__project__descriptor },
    [KIND_PRINCIPAL] = { "scheduler:principals", &bothy__v1__principal__descriptor },
    [KIND_TOKEN] = { "scheduler:tokens", &bothy__internal__v1__stored_token__descriptor },
    [KIND_WORKSPACE] = { "scheduler:workspaces", &bothy__internal__v1__stored_workspace__descriptor },
    [KIND_VOLUME] = { "scheduler:volumes", &bothy__internal__v1__stored_volume__descriptor },
    [KIND_NAME] = { "scheduler:names", &bothy__internal__v1__stored_name__descriptor },
    [KIND_BOUND] = { "scheduler:bounds", &bothy__internal__v1__stored_bound__descriptor },
    [KIND_SECRET] = { "scheduler:secrets", &bothy__internal__v1__stored_secret__descriptor },
};

struct saver {
    struct state *state;
    const struct saver_events *events;
    void *ctx;
    struct redis *redis;
    struct timer *start_saving;
    bool up, loaded;
    struct map waiting[KIND_COUNT], writing[KIND_COUNT];
    struct map waiting_events, writing_events; /* By id. */
    uint64_t writing_number;                   /* The change number of the transaction under way, or 0. */
};

static void on_written(void *ctx, const redisReply *reply, const struct err *err) {
    struct saver *saver = ctx;
    uint64_t number = saver->writing_number;
    saver->writing_number = 0;
    timer_start(saver->start_saving, err ? RETRY_MS : 0);
    if (err) {
        log_warn("cannot save yet: %s", err->text);
    } else {
        saver->state->saved_number = number;
        saver->events->saved(saver->ctx, &saver->writing[KIND_WORKSPACE], &saver->writing_events);
    }
    if (err)
        MAP_FOREACH(entry, &saver->writing_events) map_put(&saver->waiting_events, entry->key, entry->value);
    map_clear(&saver->writing_events, err ? NULL : message_free);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        if (err)
            MAP_FOREACH(entry, &saver->writing[kind]) map_put(&saver->waiting[kind], entry->key, saver);
        map_clear(&saver->writing[kind], NULL);
    }
}

static void write_key(struct saver *saver, enum kind kind, const char *key) {
    const void *message = state_get(saver->state, kind, key);
    if (!message) return redis_call(saver->redis, NULL, NULL, "HDEL", tables[kind].key, key);
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(message, &packed);
    struct redis_command command = { 0 };
    redis_add(&command, slice_str("HSET"));
    redis_add(&command, slice_str(tables[kind].key));
    redis_add(&command, slice_str(key));
    redis_add(&command, buf_slice(&packed));
    redis_send(saver->redis, &command, NULL, NULL);
}

static void save(void *ctx) {
    struct saver *saver = ctx;
    if (!saver->up || saver->writing_number || saver->state->saved_number == saver->state->change_number) return;
    saver->writing_number = saver->state->change_number;
    redis_call(saver->redis, NULL, NULL, "MULTI");
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        saver->writing[kind] = saver->waiting[kind];
        saver->waiting[kind] = (struct map){ 0 };
        MAP_FOREACH(entry, &saver->writing[kind]) write_key(saver, kind, entry->key);
    }
    saver->writing_events = saver->waiting_events;
    saver->waiting_events = (struct map){ 0 };
    MAP_FOREACH(entry, &saver->writing_events) events_write(saver->redis, saver->state, entry->value);
    redis_call(saver->redis, on_written, saver, "EXEC");
}

void saver_note(struct saver *saver, enum kind kind, const char *key) {
    map_put(&saver->waiting[kind], key, saver);
    timer_start(saver->start_saving, 0);
}

void saver_add_event(struct saver *saver, Event *event) {
    map_put(&saver->waiting_events, event->id, event);
    timer_start(saver->start_saving, 0);
}

static bool is_whole(enum kind kind, const void *message) {
    if (kind == KIND_TOKEN) return ((const StoredToken *)message)->token;
    if (kind == KIND_BOUND) return ((const StoredBound *)message)->bound;
    if (kind == KIND_VOLUME) return ((const StoredVolume *)message)->volume;
    const Placement *placement = message_get_message(message, "placement");
    return kind != KIND_WORKSPACE || (placement && placement->resources &&
                                      state_attachments_are_whole(placement->attachments, placement->n_attachments));
}

static int load_table(struct state *state, enum kind kind, const redisReply *pairs, struct err *err) {
    for (size_t i = 0; i + 1 < pairs->elements; i += 2) {
        scoped(drop_message) void *message =
            message_unpack(tables[kind].descriptor, redis_bytes(pairs->element[i + 1]), err);
        if (!message || !is_whole(kind, message))
            return err_set(err, ERR_DATA_LOSS, 0, "field %s of %s in Redis is damaged; restore it or remove it",
                           pairs->element[i]->str, tables[kind].key);
        state_put(state, kind, message);
    }
    map_clear(&state->changes[kind], NULL);
    return 0;
}

static void on_loaded(void *ctx, const redisReply *reply, const struct err *failure) {
    struct saver *saver = ctx;
    struct state *state = saver->state;
    if (failure) return failure->reason == ERR_UNAVAILABLE ? (void)0 : saver->events->failed(saver->ctx, failure);
    struct err err;
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        if (load_table(state, kind, reply->element[kind], &err) < 0) return saver->events->failed(saver->ctx, &err);
    state->epoch = (uint32_t)reply->element[KIND_COUNT]->integer;
    state->saved_number = state->change_number;
    saver->loaded = saver->up = true;
    log_info("epoch %u: %zu tenants, %zu workspaces", state->epoch, state->tables[KIND_TENANT].count,
             state->tables[KIND_WORKSPACE].count);
    saver->events->loaded(saver->ctx);
}

static void on_format(void *ctx, const redisReply *reply, const struct err *failure) {
    struct saver *saver = ctx;
    if (failure) return on_loaded(saver, NULL, failure);
    if (reply->str && !text_equal(reply->str, FORMAT) && !text_equal(reply->str, FORMAT_WITHOUT_EGRESS)) {
        struct err err;
        err_set(&err, ERR_UNSUPPORTED_VERSION, 0,
                "Redis holds the scheduler's format %s, not " FORMAT "; run the version of bothy that wrote it",
                reply->str);
        return saver->events->failed(saver->ctx, &err);
    }
    redis_call(saver->redis, NULL, NULL, "MULTI");
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        redis_call(saver->redis, NULL, NULL, "HGETALL", tables[kind].key);
    redis_call(saver->redis, NULL, NULL, "INCR", "scheduler:epoch");
    redis_call(saver->redis, NULL, NULL, "SET", "scheduler:format", FORMAT);
    redis_call(saver->redis, on_loaded, saver, "EXEC");
}

static void on_up(void *ctx) {
    struct saver *saver = ctx;
    if (!saver->loaded) return redis_call(saver->redis, on_format, saver, "GET", "scheduler:format");
    log_info("Redis answers again");
    saver->up = true;
    save(saver);
}

static void on_down(void *ctx, const struct err *err) {
    struct saver *saver = ctx;
    saver->up = false;
    err->reason == ERR_FAILED_PRECONDITION ? saver->events->failed(saver->ctx, err) : log_warn("%s", err->text);
}

struct saver *saver_new(struct loop *loop, const char *redis_address, struct state *state,
                        const struct saver_events *events, void *ctx) {
    static const struct redis_events redis_events = { on_up, on_down };
    struct saver *saver = mem_new(struct saver);
    *saver = (struct saver){ .state = state,
                             .events = events,
                             .ctx = ctx,
                             .redis = redis_new(loop, redis_address, &redis_events, saver),
                             .start_saving = timer_new(loop, save, saver) };
    return saver;
}

void saver_free(struct saver *saver) {
    redis_free(saver->redis);
    timer_free(saver->start_saving);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) map_clear(&saver->waiting[kind], NULL);
    map_clear(&saver->waiting_events, message_free);
    free(saver);
}

struct redis *saver_redis(const struct saver *saver) { return saver->redis; }

bool saver_is_up(const struct saver *saver) { return saver->up; }
