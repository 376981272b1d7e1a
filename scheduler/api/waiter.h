/* Calls that cannot be answered yet. */
#pragma once

#include "scheduler/scheduler.h"

/* Answers the call and returns true, or returns false to go on waiting. `workspace` is the subject: NULL once it is
 * gone, or if that is a batch of forks. */
typedef bool waiter_fn(struct scheduler *scheduler, struct call *call, const struct workspace *workspace,
                       const void *memo);

/* Takes the call, and `memo`, which is NULL or for free(). Runs `try_answer` now, and after each change to the subject:
 * a workspace's id, a batch's, or a node's. `overdue` says what is still to happen, for the error at the deadline. */
void waiter_add(struct scheduler *scheduler, struct call *call, const char *subject, waiter_fn *try_answer, void *memo,
                const char *overdue);
/* Takes the call, flushes the state, and sends the response once all that it holds now is durable. If the response
 * has a field `unconfirmed_edges`, it also waits up to a second for every edge to confirm the changes, and lists there
 * those that have not. Likewise `unconfirmed_nodes`, for charters. */
void waiter_reply_when_saved(struct scheduler *scheduler, struct call *call, const void *response);
/* The same, after also waiting a few seconds at most for nodes to take the changes to the tenant's workspaces. */
void waiter_reply_when_settled(struct scheduler *scheduler, struct call *call, const void *response);
void waiter_reply_unconfirmed(struct scheduler *scheduler, struct call *call, const void *response); /* It asks none. */

void waiters_check(struct scheduler *scheduler, const char *subject);
void waiters_check_replies(void *scheduler);
void waiters_expire(struct scheduler *scheduler, uint64_t now_ms);
