#include "scheduler/saving/saver.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/metric.h"
#include "common/thread.h"
#include "proto/document/document.h"
#include "scheduler/saving/mirror.h"
#include "scheduler/saving/step.h"

#include <stdlib.h>
#include <string.h>

#define RETRY_MS 200
#define WATCH_MS 1000
/* A checkpoint costs as much as the state is large, and saves a leader that has lost Redis from reading each step. */
#define CHECKPOINT_STEPS_MIN 1000
#define RECORDS_PER_CHECKPOINT_STEP 10

METRIC(failures, counter, "bothy_scheduler_save_failures_total",
       "Writes of the state that Redis or the store did not take.")

struct saver {
    struct saver_options options;
    struct loop *loop;
    struct redis *redis;
    struct timer *next, *watch;
    bool redis_is_up, is_loaded, is_over;
    struct err store_trouble;

    struct records records; /* While it loads. */
    struct map waiting[KIND_COUNT], waiting_events;

    /* One thing at a time is asked of Redis or the store. */
    bool awaits_redis;
    struct thread *thread;
    uint64_t position;        /* The last in the store. */
    uint64_t mirror_position; /* The last in Redis, or 0 if that is to be replaced. */
    Transaction *step;        /* Under way, or NULL. */
    uint64_t step_number;     /* The state's change number as of that. */
    struct buf packed;
    uint64_t confirmed_ms; /* When it last knew that it leads. */

    struct thread *checkpointer;
    struct buf checkpoint;
    uint64_t checkpoint_position;
};

static void advance(void *ctx);

static void give_up(struct saver *saver, const struct err *err) {
    bool is_deposed = err->reason == ERR_ABORTED || strstr(err->text, MIRROR_STALE);
    saver->is_over = true;
    (is_deposed ? saver->options.events->deposed : saver->options.events->failed)(saver->options.ctx, err);
}

/* Returns whether the store's answer lets the saver go on. */
static bool note_store(struct saver *saver, const struct err *err) {
    saver->thread = NULL;
    if (saver->is_over) return false;
    if (err && !text_equal(err->text, saver->store_trouble.text) && err->reason != ERR_ABORTED)
        log_warn("%s", err->text);
    if (!err && saver->store_trouble.reason) log_info("the store answers again");
    saver->store_trouble = err ? *err : (struct err){ 0 };
    saver->confirmed_ms = err ? saver->confirmed_ms : clock_monotonic_ms();
    metric_add(&failures, err != NULL);
    timer_start(saver->next, err ? RETRY_MS : 0);
    if (err && (err->reason == ERR_ABORTED || (!saver->is_loaded && err->reason != ERR_UNAVAILABLE)))
        give_up(saver, err);
    return !err;
}

/* ---- Checkpoints ---- */

static int write_checkpoint(void *ctx, struct err *err) {
    struct saver *saver = ctx;
    return history_add_checkpoint(saver->options.store, saver->checkpoint_position, buf_slice(&saver->checkpoint), err);
}

static void on_checkpointed(void *ctx, const struct err *err) {
    struct saver *saver = ctx;
    if (err && !saver->is_over) log_warn("cannot write a checkpoint: %s", err->text);
    saver->checkpointer = NULL;
    buf_free(&saver->checkpoint);
}

/* As a step is cut, when the state is what that step makes it. It goes by position, so that restarts do not put it off.
 */
static void prepare_checkpoint(struct saver *saver) {
    const struct state *state = saver->options.state;
    size_t count = 0, unflushed = 0;
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        count += state->tables[kind].count;
        unflushed += state->changes[kind].count;
    }
    uint64_t steps = CHECKPOINT_STEPS_MIN * (1 + count / RECORDS_PER_CHECKPOINT_STEP / CHECKPOINT_STEPS_MIN);
    if (saver->checkpointer || unflushed || saver->step->position % steps) return;
    saver->checkpoint_position = saver->step->position;
    step_pack_state(state, saver->step->position, &saver->checkpoint);
}

/* ---- Steps ---- */

static void on_mirrored(void *ctx, const redisReply *reply, const struct err *err) {
    struct saver *saver = ctx;
    saver->awaits_redis = false;
    if (saver->is_over) return;
    timer_start(saver->next, err ? RETRY_MS : 0);
    metric_add(&failures, err != NULL);
    if (err) return strstr(err->text, MIRROR_STALE) ? give_up(saver, err) : log_warn("cannot save yet: %s", err->text);
    Transaction *step = take_ptr(&saver->step);
    saver->mirror_position = step->position;
    saver->options.state->saved_number = saver->step_number;
    if (saver->is_loaded) {
        saver->options.events->saved(saver->options.ctx, step);
    } else {
        saver->is_loaded = true;
        saver->options.events->loaded(saver->options.ctx);
    }
    step_free(step);
}

static int append(void *ctx, struct err *err) {
    struct saver *saver = ctx;
    return history_append(saver->options.store, saver->step->position, buf_slice(&saver->packed), err);
}

static void on_appended(void *ctx, const struct err *err) {
    struct saver *saver = ctx;
    if (!note_store(saver, err)) return;
    saver->position = saver->step->position;
    buf_free(&saver->packed);
    if (!saver->checkpointer && saver->checkpoint.len)
        saver->checkpointer = thread_start(saver->loop, write_checkpoint, on_checkpointed, saver);
}

static void cut_step(struct saver *saver) {
    const struct state *state = saver->options.state;
    saver->step = step_new(state, saver->position + 1);
    saver->step_number = state->change_number;
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        MAP_FOREACH(entry, &saver->waiting[kind]) step_add(saver->step, state, kind, entry->key);
        map_clear(&saver->waiting[kind], NULL);
    }
    MAP_FOREACH(entry, &saver->waiting_events) step_add_event(saver->step, entry->value);
    map_clear(&saver->waiting_events, NULL);
    document_pack(saver->step, &saver->packed);
    prepare_checkpoint(saver);
}

/* ---- Loading ---- */

static int load_records(struct state *state, const struct records *records, struct err *err) {
    MAP_FOREACH(entry, &records->all) {
        const Change *change = entry->value;
        scoped(drop_message) void *message =
            state_unpack(change->kind, change->key, slice_of_bytes(change->value), err);
        if (!message) return err_wrap(err, "cannot load the state from the store");
        state_put(state, change->kind, message);
    }
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) map_clear(&state->changes[kind], NULL);
    state->epoch = records->epoch;
    return 0;
}

/* What Redis lacks is the first step, though the store has it already. */
static void cut_repair(struct saver *saver) {
    struct records *records = &saver->records;
    const struct state *state = saver->options.state;
    saver->position = records->position;
    saver->step = step_new(state, saver->position);
    saver->step->claimant = "this";
    saver->step_number = state->change_number;
    if (records->is_replaced) {
        saver->mirror_position = 0;
        step_add_all(saver->step, state);
    }
    MAP_FOREACH(entry, &records->changed) {
        char *key;
        unsigned long kind = strtoul(entry->key, &key, 10);
        if (kind < KIND_COUNT) step_add(saver->step, state, kind, key + 1);
    }
    MAP_FOREACH(entry, &records->events) step_add_event(saver->step, message_clone(entry->value));
    log_info("epoch %u: %zu tenants, %zu workspaces; %zu records are put back into Redis", state->epoch,
             state->tables[KIND_TENANT].count, state->tables[KIND_WORKSPACE].count, saver->step->n_changes);
}

static int claim(void *ctx, struct err *err) {
    struct saver *saver = ctx;
    return history_claim(saver->options.store, &saver->records, err);
}

static void on_claimed(void *ctx, const struct err *err) {
    struct saver *saver = ctx;
    struct err damage;
    if (note_store(saver, err))
        load_records(saver->options.state, &saver->records, &damage) < 0 ? give_up(saver, &damage) : cut_repair(saver);
    records_free(&saver->records);
}

static void on_fetched(void *ctx, const redisReply *reply, const struct err *failure) {
    struct saver *saver = ctx;
    struct err err;
    saver->awaits_redis = false;
    if (saver->is_over) return;
    if (failure)
        return failure->reason == ERR_UNAVAILABLE ? timer_start(saver->next, RETRY_MS) : give_up(saver, failure);
    saver->records = (struct records){ 0 };
    if (mirror_read(reply, &saver->records, &err) < 0) return give_up(saver, &err);
    saver->mirror_position = saver->records.position;
    saver->thread = thread_start(saver->loop, claim, on_claimed, saver);
}

/* ---- What comes next ---- */

static void advance(void *ctx) {
    struct saver *saver = ctx;
    const struct state *state = saver->options.state;
    if (saver->is_over || saver->thread || saver->awaits_redis) return;
    if (saver->is_loaded && !saver->step && state->saved_number != state->change_number) cut_step(saver);
    if (saver->step && saver->position < saver->step->position) {
        saver->thread = thread_start(saver->loop, append, on_appended, saver);
    } else if (saver->redis_is_up && (saver->step || !saver->is_loaded)) {
        saver->awaits_redis = true;
        saver->step ? mirror_write(saver->redis, state, saver->step, saver->mirror_position, on_mirrored, saver)
                    : mirror_load(saver->redis, on_fetched, saver);
    }
}

static int check_end(void *ctx, struct err *err) {
    struct saver *saver = ctx;
    return history_check_end(saver->options.store, saver->position, err);
}

static void on_checked(void *saver, const struct err *err) { (void)note_store(saver, err); }

/* Without Redis there is no lease, and only the store can say whether another has taken over. */
static void on_watch(void *ctx) {
    struct saver *saver = ctx;
    if (lease_is_fresh(saver->options.lease) || !saver->is_loaded) saver->confirmed_ms = clock_monotonic_ms();
    if (saver->is_over || !saver->is_loaded) return;
    if (saver->store_trouble.reason && clock_monotonic_ms() - saver->confirmed_ms > SAVER_ALONE_MS_MAX)
        return give_up(saver, &(struct err){ ERR_ABORTED, "neither Redis nor the store answers, so another may lead" });
    bool is_appending = saver->step && saver->position < saver->step->position;
    if (!saver->thread && !is_appending && (saver->store_trouble.reason || !lease_is_fresh(saver->options.lease)))
        saver->thread = thread_start(saver->loop, check_end, on_checked, saver);
}

static void on_up(void *ctx) {
    struct saver *saver = ctx;
    if (saver->is_loaded) log_info("Redis answers again");
    saver->redis_is_up = true;
    advance(saver);
}

static void on_down(void *ctx, const struct err *err) {
    struct saver *saver = ctx;
    saver->redis_is_up = false;
    if (err->reason == ERR_FAILED_PRECONDITION) give_up(saver, err);
}

struct saver *saver_new(struct loop *loop, const struct saver_options *options) {
    static const struct redis_events redis_events = { on_up, on_down };
    struct saver *saver = mem_new(struct saver);
    *saver = (struct saver){ .options = *options,
                             .loop = loop,
                             .redis = redis_new(loop, options->redis, &redis_events, saver),
                             .next = timer_new(loop, advance, saver),
                             .watch = timer_new(loop, on_watch, saver) };
    timer_repeat(saver->watch, WATCH_MS);
    return saver;
}

void saver_free(struct saver *saver) {
    saver->is_over = true;
    thread_stop(&saver->thread);
    thread_stop(&saver->checkpointer);
    redis_free(saver->redis);
    timer_free(saver->next);
    timer_free(saver->watch);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) map_clear(&saver->waiting[kind], NULL);
    map_clear(&saver->waiting_events, message_free);
    records_free(&saver->records);
    step_free(saver->step);
    buf_free(&saver->packed);
    buf_free(&saver->checkpoint);
    free(saver);
}

const char *saver_trouble(const struct saver *saver) {
    return !saver->redis_is_up ? "Redis is away" : saver->store_trouble.reason ? "the store is away" : NULL;
}

struct redis *saver_redis(const struct saver *saver) { return saver->redis; }
uint64_t saver_position(const struct saver *saver) { return saver->position; }

void saver_note(struct saver *saver, enum kind kind, const char *key) {
    map_put(&saver->waiting[kind], key, saver);
    if (!saver->step) timer_start(saver->next, 0);
}

void saver_add_event(struct saver *saver, Event *event) {
    map_put(&saver->waiting_events, event->id, event);
    if (!saver->step) timer_start(saver->next, 0);
}
