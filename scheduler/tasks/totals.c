#include "common/base/clock.h"
#include "proto/wire/shared_keys.h"
#include "scheduler/builds/jobs.h"
#include "scheduler/saving/saver.h"
#include "scheduler/state/spend.h"
#include "scheduler/tasks/api.h"

#define TICK_MS 250
/* Records come a moment after what they tell of; and much later, if billing was away. */
#define LATE_MS 5000
#define SLOW_TICKS 40
#define CLOSED_WATCHED_MS (10 * 60 * 1000)
#define TOTALS_KEPT 64

struct task_watch {
    struct scheduler *scheduler;
    struct timer *timer;
    uint64_t tick_count;
    struct map watched; /* By the task's key. */
    size_t asked_count;
};

struct watched {
    uint64_t open_ms, running_ms; /* When it was last seen so. */
};

struct question {
    struct task_watch *watch;
    char key[];
};

static void judge(struct scheduler *scheduler) {
    if (saver_trouble(scheduler->saver)) return;
    tasks_judge(&scheduler->state, clock_wall_us());
    if (scheduler->state.changes[KIND_TASK].count) jobs_dispatch(scheduler);
}

static void take_totals(struct state *state, const StoredTask *stored, const redisReply *hash) {
    uint64_t values[TOTALS_KEPT];
    scoped(map_drop) struct map totals = { 0 };
    const char *currency = "";
    for (size_t i = 0; i + 1 < hash->elements && totals.count < TOTALS_KEPT; i += 2) {
        const char *name = hash->element[i]->str, *value = hash->element[i + 1]->str;
        if (!text_is_utf8(slice_str(name)) || !text_is_utf8(slice_str(value))) continue;
        if (text_equal(name, TOTAL_CURRENCY)) currency = value;
        if (text_parse_u64(value, &values[totals.count])) map_put(&totals, name, &values[totals.count]);
    }
    spend_take_totals(state, stored, &totals, currency);
}

static void on_totals(void *ctx, const redisReply *hash, const struct err *err) {
    scoped(drop_mem) struct question *question = ctx;
    struct task_watch *watch = question->watch;
    watch->asked_count--;
    if (!watch->timer) return;
    struct scheduler *scheduler = watch->scheduler;
    const StoredTask *stored = state_get(&scheduler->state, KIND_TASK, question->key);
    if (hash && stored && !saver_trouble(scheduler->saver)) take_totals(&scheduler->state, stored, hash);
    if (!watch->asked_count) judge(scheduler);
}

static void ask(struct task_watch *watch, const char *key, const StoredTask *stored) {
    struct question *question = mem_alloc(1, sizeof *question + strlen(key) + 1);
    question->watch = watch;
    memcpy(question->key, key, strlen(key) + 1);
    scoped(drop_mem) char *totals = mem_printf(KEY_TASK_TOTALS, stored->tenant, stored->name);
    watch->asked_count++;
    redis_call(saver_redis(watch->scheduler->saver), on_totals, question, "HGETALL", totals);
}

static void on_tick(void *ctx) {
    struct task_watch *watch = ctx;
    struct state *state = &watch->scheduler->state;
    uint64_t now_ms = clock_monotonic_ms();
    bool is_slow_tick = ++watch->tick_count % SLOW_TICKS == 0;
    if (watch->asked_count) return;
    MAP_FOREACH(entry, &watch->watched) {
        const StoredTask *stored = state_get(state, KIND_TASK, entry->key);
        struct watched *watched = entry->value;
        if (stored && !stored->task->close_time) watched->open_ms = now_ms;
        if (stored && stored->round_start_us) watched->running_ms = now_ms;
        if (!stored || now_ms - watched->open_ms > CLOSED_WATCHED_MS) {
            message_free(map_remove(&state->task_totals, entry->key));
            free(map_remove(&watch->watched, entry->key));
        } else if (is_slow_tick || now_ms - watched->running_ms < LATE_MS) {
            ask(watch, entry->key, stored);
        }
    }
    if (!watch->asked_count) judge(watch->scheduler);
}

void task_watch_note(struct task_watch *watch, const char *task_key) {
    const StoredTask *stored = watch ? state_get(&watch->scheduler->state, KIND_TASK, task_key) : NULL;
    if (!stored || stored->task->close_time) return;
    struct watched *watched = map_get(&watch->watched, task_key);
    if (!watched) map_put(&watch->watched, task_key, watched = mem_new(struct watched));
    if (!watched->open_ms || stored->round_start_us) watched->open_ms = watched->running_ms = clock_monotonic_ms();
}

struct task_watch *task_watch_new(struct scheduler *scheduler) {
    struct task_watch *watch = mem_new(struct task_watch);
    *watch = (struct task_watch){ scheduler, timer_new(scheduler->loop, on_tick, watch) };
    timer_repeat(watch->timer, TICK_MS);
    MAP_FOREACH(entry, &scheduler->state.tables[KIND_TASK]) task_watch_note(watch, entry->key);
    return watch;
}

void task_watch_stop(struct task_watch *watch) {
    if (watch) timer_free(take_ptr(&watch->timer));
}

void task_watch_free(struct task_watch *watch) {
    if (watch) map_clear(&watch->watched, free);
    free(watch);
}
