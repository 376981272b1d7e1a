#include "scheduler/saving/step.h"

#include "common/base/clock.h"
#include "proto/document/document.h"

#include <stdlib.h>
#include <string.h>

Transaction *step_new(const struct state *state, uint64_t position) {
    Transaction *step = mem_new(Transaction);
    bothy__internal__v1__transaction__init(step);
    step->format = HISTORY_FORMAT;
    step->position = position;
    step->epoch = state->epoch;
    step->time_us = clock_wall_us();
    return step;
}

/* It doubles whenever the count is a power of two. */
static void *with_room(void *array, size_t count) {
    return count & (count - 1) ? array : mem_resize(array, 2 * count + 1, sizeof(void *));
}

void step_add(Transaction *step, const struct state *state, enum kind kind, const char *key) {
    const ProtobufCMessage *message = state_get(state, kind, key);
    size_t key_size = strlen(key) + 1, value_size = message ? protobuf_c_message_get_packed_size(message) : 0;
    Change *change = mem_alloc(1, sizeof *change + key_size + value_size);
    bothy__internal__v1__change__init(change);
    change->kind = kind;
    change->key = memcpy(change + 1, key, key_size);
    change->removed = !message;
    change->value = (ProtobufCBinaryData){ value_size, (uint8_t *)change->key + key_size };
    if (message) protobuf_c_message_pack(message, change->value.data);
    step->changes = with_room(step->changes, step->n_changes);
    step->changes[step->n_changes++] = change;
}

void step_add_all(Transaction *step, const struct state *state) {
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        MAP_FOREACH(entry, &state->tables[kind]) step_add(step, state, kind, entry->key);
}

void step_add_event(Transaction *step, Event *event) {
    step->events = with_room(step->events, step->n_events);
    step->events[step->n_events++] = event;
}

void step_free(Transaction *step) {
    if (!step) return;
    for (size_t i = 0; i < step->n_changes; i++) free(step->changes[i]);
    for (size_t i = 0; i < step->n_events; i++) message_free(step->events[i]);
    free(step->changes);
    free(step->events);
    free(step);
}

void step_pack_state(const struct state *state, uint64_t position, struct buf *out) {
    Transaction *whole = step_new(state, position);
    step_add_all(whole, state);
    document_pack(whole, out);
    step_free(whole);
}
