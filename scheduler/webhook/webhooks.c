#include "scheduler/webhook/webhooks.h"

#include "common/base/clock.h"
#include "common/thread.h"
#include "proto/json.h"
#include "scheduler/events.h"
#include "scheduler/saving/saver.h"
#include "scheduler/vault.h"
#include "scheduler/webhook/post.h"

#include <curl/curl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/param.h>

#define BATCH_EVENTS 64
#define SENDERS_MAX 32
#define TURN_MS 5000 /* After this a batch gives way to its tenant's other webhooks. */

METRIC(delivered, counter, "bothy_webhook_requests_total", "Requests to webhooks.", "result=\"delivered\"")
METRIC(failed, counter, "bothy_webhook_requests_total", "", "result=\"failed\"")

/* One webhook's, for as long as it exists or has a batch. */
struct courier {
    struct webhooks *all;
    struct key key;
    char tenant[NAME_CHARS_MAX + 1];
    int64_t create_time_us;   /* Another may get its name. */
    struct short_text cursor; /* It may be ahead of the saved one, past events that were not wanted. */
    bool is_behind;
    uint32_t failure_count;
    struct err failure;
    uint64_t not_before_ms, served_number;

    /* The batch. Its thread has these. */
    StoredWebhook *stored;
    char *secret;
    Event *events[BATCH_EVENTS];
    size_t count, done_count, sent_count;
    struct thread *thread;
};

struct webhooks {
    struct scheduler *scheduler;
    struct map couriers; /* By the webhook's key. */
    struct map busy;     /* The tenants that have a batch. */
    struct timer *timer;
    uint64_t served_count;
    bool is_stopping;
};

char *webhooks_unseal(const struct vault *vault, const StoredWebhook *stored) {
    return vault_unseal(vault, slice_str(stored->webhook->url), slice_of_bytes(stored->sealed_secret));
}

static int64_t create_time_of(const StoredWebhook *stored) {
    return stored && stored->webhook->create_time ? timestamp_us(stored->webhook->create_time) : 0;
}

static bool is_wanted(const Bothy__V1__Webhook *webhook, const Event *event) {
    for (size_t i = 0; i < webhook->n_types; i++)
        if (fnmatch(webhook->types[i], event->type, 0) == 0) return true;
    return !webhook->n_types;
}

static int send_batch(void *ctx, struct err *err) {
    struct courier *courier = ctx;
    const struct settings *settings = courier->all->scheduler->settings;
    const Bothy__V1__Webhook *webhook = courier->stored->webhook;
    uint64_t end_ms = clock_monotonic_ms() + TURN_MS;
    for (; courier->done_count < courier->count && clock_monotonic_ms() < end_ms; courier->done_count++) {
        const Event *event = courier->events[courier->done_count];
        if (!is_wanted(webhook, event)) continue;
        if (!courier->secret) return err_set(err, ERR_DATA_LOSS, 0, "no key opens its secret; create it again");
        scoped(buf_free) struct buf body = { 0 };
        json_append(&body, json_from_message(event));
        struct post post = { webhook->url,
                             courier->secret,
                             event->id,
                             buf_cstr(&body),
                             &settings->cluster_addresses,
                             &settings->webhook_open,
                             settings->webhook_ca_file };
        int rc = post_send(&post, err);
        metric_add(rc < 0 ? &failed : &delivered, 1);
        if (rc < 0) return -1;
        courier->sent_count++;
    }
    return 0;
}

static void save_cursor(struct courier *courier, uint64_t dropped_count) {
    struct scheduler *scheduler = courier->all->scheduler;
    const StoredWebhook *present = state_get(&scheduler->state, KIND_WEBHOOK, courier->key.text);
    if (!present || create_time_of(present) != courier->create_time_us || courier->all->is_stopping) return;
    StoredWebhook stored = *present;
    Bothy__V1__Webhook webhook = *stored.webhook;
    webhook.cursor = courier->cursor.text;
    webhook.dropped_count += dropped_count;
    stored.webhook = &webhook;
    state_put(&scheduler->state, KIND_WEBHOOK, &stored);
    scheduler_flush(scheduler);
}

static void end_batch(void *ctx, const struct err *err) {
    struct courier *courier = ctx;
    const Event *stuck = err && courier->done_count < courier->count ? courier->events[courier->done_count] : NULL;
    bool drops = stuck && stuck->time && clock_wall_us() / US_PER_S - stuck->time->seconds > WEBHOOK_EVENT_LIFETIME_S;
    size_t passed = courier->done_count + drops;
    if (passed) text_copy(courier->cursor.text, courier->events[passed - 1]->id);
    if (courier->sent_count || drops || passed == BATCH_EVENTS) save_cursor(courier, drops);
    if (courier->sent_count) courier->failure_count = 0;
    if (stuck) {
        courier->failure = *err;
        uint64_t wait_ms = (uint64_t)WEBHOOK_RETRY_FIRST_MS << MIN(courier->failure_count, 20);
        courier->not_before_ms =
            clock_monotonic_ms() + (drops ? WEBHOOK_RETRY_FIRST_MS : MIN(wait_ms, WEBHOOK_RETRY_MS_MAX));
        courier->failure_count++;
    } else if (err) {
        courier->not_before_ms = clock_monotonic_ms() + WEBHOOK_RETRY_FIRST_MS;
    }
    courier->is_behind |= err || courier->done_count < courier->count || courier->count == BATCH_EVENTS;
    while (courier->count) message_free(courier->events[--courier->count]);
    courier->done_count = courier->sent_count = 0;
    courier->thread = NULL;
    message_free(take_ptr(&courier->stored));
    free(take_ptr(&courier->secret));
    map_remove(&courier->all->busy, courier->tenant);
    timer_start(courier->all->timer, 0);
}

static void on_read(void *ctx, const redisReply *reply, const struct err *failure) {
    struct courier *courier = ctx;
    if (failure || courier->all->is_stopping) return end_batch(courier, failure);
    for (size_t i = 0; i < reply->elements; i++)
        courier->count += !!(courier->events[courier->count] = events_unpack(reply->element[i], &(struct err){ 0 }));
    courier->thread = thread_start(courier->all->scheduler->loop, send_batch, end_batch, courier);
}

static void begin_batch(struct courier *courier, const StoredWebhook *stored) {
    struct webhooks *all = courier->all;
    map_put(&all->busy, courier->tenant, courier);
    courier->is_behind = false;
    courier->served_number = ++all->served_count;
    courier->stored = message_clone(stored);
    courier->secret = webhooks_unseal(all->scheduler->vault, stored);
    /* An Event's first byte sorts before "~", so this lies between the cursor's event and the next. */
    scoped(drop_mem) char *bound = mem_printf("(%s~", courier->cursor.text), *count = mem_printf("%d", BATCH_EVENTS);
    redis_call(saver_redis(all->scheduler->saver), on_read, courier, "ZRANGEBYLEX", events_key(courier->tenant).text,
               bound, "+", "LIMIT", "0", count);
}

static void add_courier(struct webhooks *all, const char *key, const StoredWebhook *stored) {
    struct courier *courier = mem_new(struct courier);
    *courier = (struct courier){ all, .create_time_us = create_time_of(stored), .is_behind = true };
    text_copy(courier->key.text, key);
    text_copy(courier->tenant, stored->tenant);
    text_copy(courier->cursor.text, stored->webhook->cursor);
    map_put(&all->couriers, key, courier);
}

static int by_turn(const void *a, const void *b) {
    uint64_t one = (*(struct courier *const *)a)->served_number, other = (*(struct courier *const *)b)->served_number;
    return (one > other) - (one < other);
}

static void advance(void *ctx) {
    struct webhooks *all = ctx;
    const struct map *table = &all->scheduler->state.tables[KIND_WEBHOOK];
    if (all->is_stopping) return;
    MAP_FOREACH(entry, &all->couriers) {
        const struct courier *courier = entry->value;
        if (!courier->stored && create_time_of(map_get(table, entry->key)) != courier->create_time_us)
            free(map_remove(&all->couriers, entry->key));
    }
    scoped(drop_mem) struct courier **due = mem_alloc(table->count + 1, sizeof *due);
    size_t count = 0;
    uint64_t now_ms = clock_monotonic_ms(), next_ms = UINT64_MAX;
    MAP_FOREACH(entry, table) {
        if (!map_get(&all->couriers, entry->key)) add_courier(all, entry->key, entry->value);
        struct courier *courier = map_get(&all->couriers, entry->key);
        if (courier->is_behind && courier->not_before_ms > now_ms) next_ms = MIN(next_ms, courier->not_before_ms);
        if (courier->is_behind && courier->not_before_ms <= now_ms) due[count++] = courier;
    }
    qsort(due, count, sizeof *due, by_turn);
    for (size_t i = 0; i < count && all->busy.count < SENDERS_MAX; i++)
        if (!map_get(&all->busy, due[i]->tenant)) begin_batch(due[i], map_get(table, due[i]->key.text));
    if (next_ms != UINT64_MAX) timer_start(all->timer, next_ms - now_ms + 1);
}

static bool wake(struct webhooks *all, const char *tenant) {
    struct key prefix = state_key(tenant, "");
    MAP_FOREACH_PREFIX(entry, &all->couriers, prefix.text) ((struct courier *)entry->value)->is_behind = true;
    return map_next(&all->couriers, prefix.text, NULL);
}

void webhooks_note_saved(struct webhooks *all, const Transaction *step) {
    bool is_due = step->n_events && wake(all, "");
    for (size_t i = 0; i < step->n_events; i++) is_due |= wake(all, step->events[i]->tenant);
    for (size_t i = 0; i < step->n_changes; i++) is_due |= step->changes[i]->kind == KIND_WEBHOOK;
    if (is_due) timer_start(all->timer, 0);
}

struct webhooks *webhooks_new(struct scheduler *scheduler) {
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) abort();
    struct webhooks *all = mem_new(struct webhooks);
    *all = (struct webhooks){ scheduler, .timer = timer_new(scheduler->loop, advance, all) };
    timer_start(all->timer, 0);
    return all;
}

void webhooks_stop(struct webhooks *all) {
    if (!all) return;
    all->is_stopping = true;
    MAP_FOREACH(entry, &all->couriers) thread_cancel(((struct courier *)entry->value)->thread);
    MAP_FOREACH(entry, &all->couriers) thread_stop(&((struct courier *)entry->value)->thread);
}

void webhooks_free(struct webhooks *all) {
    if (!all) return;
    timer_free(all->timer);
    map_clear(&all->couriers, free);
    free(all);
}

Bothy__V1__Webhook *webhooks_describe(const struct webhooks *all, const StoredWebhook *stored) {
    const struct courier *courier = all ? map_get(&all->couriers, state_key(stored->tenant, stored->name).text) : NULL;
    Bothy__V1__Webhook view = *stored->webhook;
    Google__Protobuf__Timestamp retry_time;
    if (courier && courier->failure_count && courier->create_time_us == create_time_of(stored)) {
        retry_time =
            timestamp_from_us(clock_wall_us() + (int64_t)(courier->not_before_ms - clock_monotonic_ms()) * 1000);
        view.failure_count = courier->failure_count;
        view.error = (char *)courier->failure.text;
        view.retry_time = &retry_time;
    }
    return message_clone(&view);
}

size_t webhooks_count_failing(const struct webhooks *all) {
    size_t count = 0;
    MAP_FOREACH(entry, &all->couriers) count += ((const struct courier *)entry->value)->failure_count > 0;
    return count;
}
