/* Lifecycle events: storing them, and EventService/Watch.
 * An event goes to Redis in the transaction of its change, so there is never one without the other. It is a member of
 * two sorted sets, `scheduler:events:<tenant>` and the operator's `scheduler:events:`: its id, then the Event. Sets
 * rather than streams, because adding a member again, after a lost connection, is harmless. */
#pragma once

#include "scheduler/scheduler.h"

void events_write(struct redis *redis, const struct state *state, const Event *event); /* Inside a transaction. */
void events_saved(struct scheduler *scheduler, const struct map *events);
call_handler_fn events_watch;
void events_free(struct scheduler *scheduler); /* After Redis's callbacks have run. */
