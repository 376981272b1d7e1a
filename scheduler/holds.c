#include "scheduler/holds.h"

#include "scheduler/attachment.h"

typedef Bothy__Internal__V1__HoldServicePublishRequest Request;
typedef Bothy__Internal__V1__HoldServicePublishResponse Response;
#define RESPONSE_INIT BOTHY__INTERNAL__V1__HOLD_SERVICE_PUBLISH_RESPONSE__INIT

void holds_give(struct scheduler *scheduler, struct node *node) {
    if (!scheduler->state.holds) return;
    Order order = ORDER_INIT;
    order.order_case = ORDER(HOLDS);
    order.holds = scheduler->state.holds;
    attachment_send(scheduler, node->name, &order);
}

void holds_confirm(struct scheduler *scheduler) {
    struct hold_feed *feed = &scheduler->hold_feed;
    if (!feed->unconfirmed_number || scheduler->state.saved_number < feed->change_number) return;
    MAP_FOREACH(entry, &scheduler->state.nodes) {
        const struct node *node = entry->value;
        if (node->ready && node->holds_number != scheduler->state.holds->number) return;
    }
    Response response = RESPONSE_INIT;
    response.confirmed_number = feed->unconfirmed_number;
    feed->unconfirmed_number = 0;
    call_send(feed->call, &response);
}

void holds_tell_of_deletion(struct scheduler *scheduler, const char *tenant) {
    Response response = RESPONSE_INIT;
    response.n_deleted_tenants = 1;
    response.deleted_tenants = (char **)&tenant;
    if (scheduler->hold_feed.call) call_send(scheduler->hold_feed.call, &response);
}

static void take(struct scheduler *scheduler, const Request *request) {
    struct state *state = &scheduler->state;
    struct hold_feed *feed = &scheduler->hold_feed;
    BudgetHolds holds = *request->holds;
    feed->unconfirmed_number = holds.number;
    holds.number = (state->holds ? state->holds->number : 0) + 1; /* Billing's start again when it does. */
    message_free(state->holds);
    state->holds = message_clone(&holds);
    MAP_FOREACH(entry, &scheduler->attachments) holds_give(scheduler, state_node(state, entry->key));
    for (size_t i = 0; i < request->n_events; i++) state_emit(state, *request->events[i]);
    if (request->n_events) feed->change_number = state->change_number;
    scheduler_flush(scheduler);
    holds_confirm(scheduler);
}

void holds_free(struct scheduler *scheduler) {
    call_close(scheduler->hold_feed.call, &(struct err){ ERR_UNAVAILABLE, "the scheduler has ended the stream" });
    scheduler->hold_feed = (struct hold_feed){ 0 };
}

static void pump(void *ctx) {
    struct scheduler *scheduler = ctx;
    const Request *request;
    struct err err;
    enum call_event event;
    while ((event = call_receive(scheduler->hold_feed.call, &request, &err)) == CALL_MESSAGE)
        if (request->holds) take(scheduler, request);
    if (event != CALL_WAIT) holds_free(scheduler);
}

void holds_accept(struct scheduler *scheduler, struct call *call) {
    holds_free(scheduler);
    scheduler->hold_feed.call = call;
    MAP_FOREACH(entry, &scheduler->state.tables[KIND_TENANT])
        if (((const Tenant *)entry->value)->state == TENANT_STATE(DELETED))
            holds_tell_of_deletion(scheduler, entry->key);
    call_watch(call, pump, scheduler);
}
