/* The comments on a task. Those that change them set *task to the task as it is then. */
#pragma once

#include "scheduler/state/task.h"

#define TASK_COMMENTS_MAX 500
#define COMMENTS_MAX 50000 /* For each tenant. */
#define ANCHOR_BYTES_MAX KIB

typedef Bothy__V1__Comment Comment;

struct key comments_prefix(const StoredTask *task); /* Of their keys. */

const StoredComment *comment_add(struct state *state, const StoredTask **task, const struct actor *actor,
                                 const Bothy__V1__CommentServiceCreateRequest *request, struct err *err);
/* Returns the thread's first. */
const StoredComment *comment_resolve(struct state *state, const StoredTask **task, const struct actor *actor,
                                     uint32_t number, bool resolves, struct err *err);
/* The comments of the open threads whose last word is not an agent's, or that token's. `out` may be NULL. */
size_t comments_awaiting(const struct state *state, const StoredTask *task, const char *token_id,
                         Comment *out[TASK_COMMENTS_MAX]);
void comments_forget(struct state *state, const StoredTask *task);
