#include "scheduler/api/waiter.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "proto/wire/field.h"
#include "scheduler/charters.h"
#include "scheduler/directory.h"
#include "scheduler/state/lifecycle.h"

#include <inttypes.h>

#define WAIT_MS 120000
#define CONFIRM_MS 1000
#define SETTLE_MS 5000
/* The subject of the replies that wait for Redis and the edges. No workspace has this id. */
#define REPLIES "-"

/* Their number is bounded by the calls that the bus admits. */
struct waiter {
    struct call *call;
    uint64_t deadline_ms;
    const char *overdue;
    void *memo;
    waiter_fn *try_answer; /* Or else: */
    void *response;
    uint64_t change_number;
    const ProtobufCFieldDescriptor
        *unconfirmed; /* The field that lists who has not confirmed. NULL if none is asked. */
    uint64_t confirm_counter, confirm_deadline_ms;
    uint64_t settle_deadline_ms; /* Until then it waits for the nodes of the tenant's workspaces too. */
    struct timer *confirm_timer;
};

static void add(struct scheduler *scheduler, const char *subject, struct waiter waiter) {
    waiter.deadline_ms = clock_monotonic_ms() + WAIT_MS;
    scoped(drop_mem) char *key = mem_printf("%s/%016" PRIx64, subject, ++scheduler->waiter_serial);
    map_put(&scheduler->waiters, key, mem_copy(&waiter, sizeof waiter));
}

static void forget(struct scheduler *scheduler, const char *key) {
    scoped(drop_mem) struct waiter *waiter = map_remove(&scheduler->waiters, key);
    free(waiter->memo);
    message_free(waiter->response);
    timer_free(waiter->confirm_timer);
}

void waiter_add(struct scheduler *scheduler, struct call *call, const char *subject, waiter_fn *try_answer, void *memo,
                const char *overdue) {
    if (try_answer(scheduler, call, state_workspace(&scheduler->state, subject), memo)) return free(memo);
    add(scheduler, subject,
        (struct waiter){ .call = call, .try_answer = try_answer, .memo = memo, .overdue = overdue });
}

static const ProtobufCFieldDescriptor *unconfirmed_field(const ProtobufCMessage *response) {
    return protobuf_c_message_descriptor_get_field_by_name(response->descriptor, "unconfirmed_edges")
               ?: protobuf_c_message_descriptor_get_field_by_name(response->descriptor, "unconfirmed_nodes");
}

static bool asks_nodes(const struct waiter *waiter) {
    return text_equal(waiter->unconfirmed->name, "unconfirmed_nodes");
}

static void add_reply(struct scheduler *scheduler, struct call *call, const void *response,
                      const ProtobufCFieldDescriptor *unconfirmed, uint64_t settle_ms) {
    scheduler_flush(scheduler);
    struct waiter waiter = { .call = call,
                             .overdue = "the change has not been saved",
                             .response = message_clone(response),
                             .change_number = scheduler->state.change_number,
                             .settle_deadline_ms = clock_monotonic_ms() + settle_ms };
    if ((waiter.unconfirmed = unconfirmed)) {
        waiter.confirm_counter =
            asks_nodes(&waiter) ? scheduler->charter_number : directory_ask_confirmation(scheduler->directory);
        waiter.confirm_deadline_ms = clock_monotonic_ms() + CONFIRM_MS;
    }
    if (unconfirmed || settle_ms) {
        waiter.confirm_timer = timer_new(scheduler->loop, waiters_check_replies, scheduler);
        timer_repeat(waiter.confirm_timer, CONFIRM_MS / 20); /* The loop's clock is coarser than ours. */
    }
    add(scheduler, REPLIES, waiter);
    if (scheduler->state.saved_number == waiter.change_number) waiters_check_replies(scheduler);
}

void waiter_reply_when_saved(struct scheduler *scheduler, struct call *call, const void *response) {
    add_reply(scheduler, call, response, unconfirmed_field(response), 0);
}

void waiter_reply_when_settled(struct scheduler *scheduler, struct call *call, const void *response) {
    add_reply(scheduler, call, response, unconfirmed_field(response), SETTLE_MS);
}

void waiter_reply_unconfirmed(struct scheduler *scheduler, struct call *call, const void *response) {
    add_reply(scheduler, call, response, NULL, 0);
}

static bool has_confirmed(struct scheduler *scheduler, const struct waiter *waiter, const char *name) {
    if (!asks_nodes(waiter)) return directory_is_confirmed(scheduler->directory, name, waiter->confirm_counter);
    return charters_are_confirmed(scheduler, state_node(&scheduler->state, name), call_header(waiter->call)->tenant,
                                  waiter->confirm_counter);
}

/* One with no status has a node that is away, and is told when that attaches. */
static bool awaits_a_node(const struct state *state, const char *tenant) {
    MAP_FOREACH_PREFIX(entry, &state->names, state_key(tenant, "").text) {
        const struct workspace *workspace = entry->value;
        if (workspace->status && !lifecycle_is_settled(workspace)) return true;
    }
    return false;
}

static bool try_reply(struct scheduler *scheduler, const struct waiter *waiter) {
    if (waiter->change_number > scheduler->state.saved_number) return false;
    if (clock_monotonic_ms() < waiter->settle_deadline_ms &&
        awaits_a_node(&scheduler->state, call_header(waiter->call)->tenant))
        return false;
    const ProtobufCMessage *kept = waiter->response;
    scoped(drop_mem) ProtobufCMessage *response = mem_copy(kept, kept->descriptor->sizeof_message);
    const struct settings *settings = scheduler->settings;
    const struct map *nodes = &scheduler->state.tables[KIND_NODE];
    scoped(drop_mem) char **silent = mem_alloc(settings->edges.count + nodes->count + 1, sizeof *silent);
    if (waiter->unconfirmed) {
        size_t count = 0;
        MAP_FOREACH(peer, asks_nodes(waiter) ? nodes : &settings->edges)
            if (!has_confirmed(scheduler, waiter, peer->key)) silent[count++] = peer->key;
        if (count && clock_monotonic_ms() < waiter->confirm_deadline_ms) return false;
        *(char ***)field_at(response, waiter->unconfirmed->offset) = silent;
        *(size_t *)field_at(response, waiter->unconfirmed->quantifier_offset) = count;
    }
    call_reply(waiter->call, response);
    return true;
}

void waiters_check_replies(void *ctx) {
    struct scheduler *scheduler = ctx;
    MAP_FOREACH_PREFIX(entry, &scheduler->waiters, REPLIES "/")
        if (try_reply(scheduler, entry->value)) forget(scheduler, entry->key);
}

void waiters_check(struct scheduler *scheduler, const char *subject) {
    struct key prefix = state_key(subject, "");
    MAP_FOREACH_PREFIX(entry, &scheduler->waiters, prefix.text) {
        const struct waiter *waiter = entry->value;
        if (waiter->try_answer &&
            waiter->try_answer(scheduler, waiter->call, state_workspace(&scheduler->state, subject), waiter->memo))
            forget(scheduler, entry->key);
    }
}

void waiters_expire(struct scheduler *scheduler, uint64_t now_ms) {
    MAP_FOREACH(entry, &scheduler->waiters) {
        struct waiter *waiter = entry->value;
        if (waiter->deadline_ms > now_ms && !call_peer_closed(waiter->call)) continue;
        call_refuse(waiter->call, ERR_DEADLINE_EXCEEDED, "%s after %d s, but still may; check before you try again",
                    waiter->overdue, WAIT_MS / 1000);
        forget(scheduler, entry->key);
    }
}
