/* The lives of volumes and caches. A volume is on one node, and like a workspace goes only by a recorded deletion.
 * A cache may have a copy on any node, and a copy that nothing here accounts for is deleted. */
#pragma once

#include "scheduler/state/state.h"

#define VOLUMES_MAX 1000 /* For each tenant. */
#define VOLUME_SIZE_DEFAULT_BYTES (4 * GIB)

typedef Bothy__Internal__V1__VolumeStatus VolumeStatus;

/* By id or name, within the project. If that is NULL: by id in any, or by name in `default`. */
const StoredVolume *volume_find(const struct state *state, const char *tenant, const char *project,
                                const char *name_or_id, struct err *err);
/* Checks a draft's name, size and labels, and fills in the default size. */
int volume_complete(Volume *draft, struct err *err);
/* The first thing that the draft, not yet completed, asks for and the volume does not have; or NULL. */
const char *volume_difference(const Volume *draft, const Volume *existing);
/* Of a completed draft that its tenant's quota admits. */
const StoredVolume *volume_create(struct state *state, const Volume *draft);
/* It is mounted on that node, which for a cache is then where its next user goes by preference. */
void volume_settle_on(struct state *state, const StoredVolume *stored, const char *node);
void volume_announce(struct state *state, const Volume *volume, const char *type);

int volume_check_unused(const struct state *state, const Volume *volume, struct err *err);
void volume_delete(struct state *state, const StoredVolume *stored);

/* Takes back one that a restored state lacks. A known one is left as it is. */
int volume_adopt(struct state *state, const struct node *node, const Volume *listed, uint64_t generation,
                 struct err *err);
/* Returns 1 if the node is to delete its copy. Fails, changing nothing, if it speaks of what is not its own. */
int volume_report(struct state *state, struct node *node, const VolumeStatus *status, struct err *err);

/* Calls `order` for each deletion that is durable, and that a ready node has not had since it attached. */
typedef void volume_order_fn(void *ctx, const struct node *node, const char *id);
void volume_take_orders(struct state *state, volume_order_fn *order, void *ctx);
