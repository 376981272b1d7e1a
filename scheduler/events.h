/* Lifecycle events: storing them, and EventService/Watch.
 * An event is saved in the step of its change, so there is never one without the other. It is a member of
 * two sorted sets, `scheduler:events:<tenant>` and the operator's `scheduler:events:`: its id, then the Event. Sets
 * rather than streams, because adding a member again, after a lost connection, is harmless. */
#pragma once

#include "scheduler/saving/history.h"
#include "scheduler/scheduler.h"

struct key events_key(const char *tenant);
long long events_kept(const char *tenant);
Event *events_unpack(const redisReply *member, struct err *err); /* For message_free. */

void events_saved(struct scheduler *scheduler, const Transaction *step);

call_handler_fn events_watch;
void events_free(struct scheduler *scheduler); /* After Redis's callbacks have run. */
