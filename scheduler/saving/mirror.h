/* The scheduler's state in Redis, from which a new leader loads it, and where billing and event streams read theirs.
 *
 *   scheduler:format     HISTORY_FORMAT
 *   scheduler:position   the step of the history that it has reached, and
 *   scheduler:epoch      that step's epoch
 *   scheduler:tenants, :projects, :principals, :tokens, :workspaces, :volumes, :names, :bounds, :secrets, :nodes,
 *   :images, :webhooks, :cluster, :blobs, :manifests, :tags, :builds, :outcomes, :triggers, :environments,
 *   :releases, :tasks and :comments   hashes, as enum kind describes them
 *
 * events.h and proto/wire/shared_keys.h have the other keys. */
#pragma once

#include "common/redis.h"
#include "scheduler/saving/history.h"
#include "scheduler/state/state.h"

/* mirror_read takes the reply. */
void mirror_load(struct redis *redis, redis_reply_fn *reply, void *ctx);
int mirror_read(const redisReply *reply, struct records *records, struct err *err);

/* The changes since that position, or with 0 the whole state, applied whole or not at all. It may be repeated. It fails
 * with a sentence that has MIRROR_STALE in it if Redis has a later epoch, or has not reached that position. */
#define MIRROR_STALE "STALE"
void mirror_write(struct redis *redis, const struct state *state, const Transaction *step, uint64_t from_position,
                  redis_reply_fn *reply, void *ctx);
