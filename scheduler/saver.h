/* Loads the state from Redis, then keeps Redis equal to it. Changes made while one transaction is under way share the
 * next, and so one fsync. What a lost connection leaves in doubt is written again.
 *   scheduler:format  5
 *   scheduler:epoch   raised at each start
 *   scheduler:tenants, :projects, :principals, :tokens, :workspaces, :volumes, :names, :bounds and :secrets
 *                     hashes, as enum kind describes them
 * Events are written in the same transaction; events.h has their keys. */
#pragma once

#include "common/redis.h"
#include "scheduler/state/state.h"

struct saver_events {
    void (*loaded)(void *ctx);
    /* The state's saved_number has risen, and these workspaces and events have been written. */
    void (*saved)(void *ctx, const struct map *workspace_ids, const struct map *events);
    void (*failed)(void *ctx, const struct err *err); /* For good. */
};

struct saver;
/* Borrows the state and the events. */
struct saver *saver_new(struct loop *loop, const char *redis_address, struct state *state,
                        const struct saver_events *events, void *ctx);
void saver_free(struct saver *saver);
bool saver_is_up(const struct saver *saver);
struct redis *saver_redis(const struct saver *saver);
void saver_add_event(struct saver *saver, Event *event); /* Takes it. */
void saver_note(struct saver *saver, enum kind kind, const char *key);
