/* A lease in Redis, by which one of several like programs leads while the others stand by. It only keeps them from
 * taking turns needlessly: what makes a deposed leader harmless is the epoch that its successor claims in the store.
 * It is renewed on a thread of its own, so that a leader can load a large state; but not once the loop has hung. */
#pragma once

#include "common/redis.h"

#define LEASE_MS 2000
#define LEASE_HANG_MS 30000

struct lease_events {
    void (*standing_by)(void *ctx, const char *holder); /* At most once, before `won`. */
    void (*won)(void *ctx);                             /* Once. */
    /* Once: another has held it since, or Redis has failed over. Free the lease, and begin again. */
    void (*lost)(void *ctx, const struct err *why);
    void (*failed)(void *ctx, const struct err *err); /* Redis's settings are unsafe or wrong. */
};

struct lease;
/* A successor with the same `place` on the same machine need not wait for it. Borrows the settings and the events. */
struct lease *lease_new(struct loop *loop, const struct redis_settings *settings, const char *key, const char *place,
                        const struct lease_events *events, void *ctx);
/* Gives it up, which blocks for a moment. Not from one of its events. Accepts NULL. */
void lease_free(struct lease *lease);

/* Whether nobody else can hold it now. Threads: any. */
bool lease_is_fresh(const struct lease *lease);
