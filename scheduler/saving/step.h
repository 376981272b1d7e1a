/* A Transaction, put together from the state. */
#pragma once

#include "scheduler/saving/history.h"
#include "scheduler/state/state.h"

/* It owns its changes and events. Start with step_new. */
Transaction *step_new(const struct state *state, uint64_t position);
void step_add(Transaction *step, const struct state *state, enum kind kind, const char *key); /* As it is now. */
void step_add_all(Transaction *step, const struct state *state);
void step_add_event(Transaction *step, Event *event); /* Takes it. */
void step_free(Transaction *step);                    /* Accepts NULL. */

/* The whole state as a document: a checkpoint, or a backup. */
void step_pack_state(const struct state *state, uint64_t position, struct buf *out);
