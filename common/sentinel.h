/* Follows where Redis's Sentinels say that the primary is. Only common/redis.c uses it. */
#pragma once

#include "common/redis.h"

struct sentinels;

/* `moved` runs when sentinels_primary has a new answer. Borrows the settings. */
struct sentinels *sentinels_new(struct loop *loop, const struct redis_settings *settings, loop_fn *moved, void *ctx,
                                struct err *err);
void sentinels_free(struct sentinels *sentinels); /* Accepts NULL. */
/* "tcp://HOST:PORT", by the newest word among a majority of them; until then, NULL with the cause. */
const char *sentinels_primary(const struct sentinels *sentinels, struct err *err);

/* From redis.c: a connection to one of them, which is spared the checks of a server. */
struct redis *redis_new_to_sentinel(struct loop *loop, const struct redis_settings *settings,
                                    const struct redis_events *events, void *ctx);
