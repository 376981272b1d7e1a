/* Loads the state and claims an epoch, then keeps the store's history and Redis equal to the state. A change is saved
 * once both have it. Changes made while one step is under way share the next. What is left in doubt is written again.
 */
#pragma once

#include "common/lease.h"
#include "scheduler/saving/history.h"
#include "scheduler/state/state.h"

/* A leader that for so long has reached neither Redis nor the store cannot know that it still is one. */
#define SAVER_ALONE_MS_MAX 20000

struct saver_events {
    void (*loaded)(void *ctx);
    void (*saved)(void *ctx, const Transaction *step); /* The state's saved_number has risen. */
    void (*deposed)(void *ctx, const struct err *why); /* The state in memory is of no more use. */
    void (*failed)(void *ctx, const struct err *err);  /* For good. */
};

/* It borrows them all. */
struct saver_options {
    const struct redis_settings *redis;
    struct store *store;
    const struct lease *lease;
    struct state *state;
    const struct saver_events *events;
    void *ctx;
};

struct saver;
struct saver *saver_new(struct loop *loop, const struct saver_options *options);
void saver_free(struct saver *saver); /* It may turn the loop. */

const char *saver_trouble(const struct saver *saver); /* What keeps it from saving, or NULL. */
struct redis *saver_redis(const struct saver *saver);
uint64_t saver_position(const struct saver *saver);

void saver_add_event(struct saver *saver, Event *event); /* Takes it. */
void saver_note(struct saver *saver, enum kind kind, const char *key);
