/* A commit is one atomic change to Redis: what some records of a sender's journal add, and the cursor after them.
 *
 * After a lost connection nobody knows whether a commit ran, and it may even be yet to run. So a sender's stream starts
 * by writing a new session word and only then reads the sender's state, and a commit does nothing unless the word, the
 * cursor, the seal and the fences are still those that it was built on. */
#pragma once

#include "common/base/map.h"
#include "common/redis.h"

struct commit_guard {
    const char *key; /* The sender's hash. */
    const char *session, *journal_id;
    uint64_t cursor;
    uint64_t seal;          /* The number of the last seal that it was built under. */
    const char *fences_key; /* Of the sender's fences, and how many of them it was built with. */
    size_t fence_count;
};

struct commit {
    struct redis_command words;
    struct map hashes; /* By key: the fields and values that commit_set has gathered. */
};

void commit_begin(struct commit *commit, const struct commit_guard *guard);
/* Starts a command, or one of the procedures audit_put and trace_put, with `count` words after its name, which the
 * caller adds to the result.
 */
struct redis_command *commit_add(struct commit *commit, const char *name, unsigned count);
/* An HSET, which may run after commands that are added later. Those of one key become one command, since a command
 * costs Redis far more than a field does. */
void commit_set(struct commit *commit, const char *key, struct slice field, struct slice value);
/* Empties the commit. If it did nothing, or may have done nothing, `reply` gets an error. */
void commit_send(struct commit *commit, struct redis *redis, const struct commit_guard *guard, uint64_t new_cursor,
                 redis_reply_fn *reply, void *ctx);
void commit_free(struct commit *commit); /* Fits scoped(). */
