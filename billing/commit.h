/* A commit is one atomic change to Redis: what some records of a sender's journal add, and the cursor after them.
 *
 * After a lost connection nobody knows whether a commit ran, and it may even be yet to run. So a sender's stream starts
 * by writing a new session word and only then reads the sender's state, and a commit does nothing unless the word and
 * the cursor are still those that it was built on. */
#pragma once

#include "common/redis.h"

struct commit_guard {
    const char *key; /* The sender's hash. */
    const char *session, *journal_id;
    uint64_t cursor;
};

struct commit {
    struct redis_command words;
};

void commit_begin(struct commit *commit, const struct commit_guard *guard);
/* Starts a command, or the procedure audit_put, with `count` words after its name, which the caller adds to the result.
 */
struct redis_command *commit_add(struct commit *commit, const char *name, unsigned count);
/* Empties the commit. If it did nothing, or may have done nothing, `reply` gets an error. */
void commit_send(struct commit *commit, struct redis *redis, const struct commit_guard *guard, uint64_t new_cursor,
                 redis_reply_fn *reply, void *ctx);
void commit_free(struct commit *commit); /* Fits scoped(). */
