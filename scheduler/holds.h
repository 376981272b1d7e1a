/* The holds of exhausted budgets: taken from billing, applied to what is new, and passed on to the nodes.
 * They are kept in memory only. Billing sends them again after any break, and until then the nodes keep theirs. */
#pragma once

#include "scheduler/scheduler.h"

void holds_accept(struct scheduler *scheduler, struct call *call); /* HoldService/Publish. */
void holds_give(struct scheduler *scheduler, struct node *node);   /* To one that is attaching. */
/* After a node has confirmed or detached, or the state has been saved. */
void holds_confirm(struct scheduler *scheduler);
void holds_tell_of_deletion(struct scheduler *scheduler, const char *tenant);
void holds_free(struct scheduler *scheduler);
