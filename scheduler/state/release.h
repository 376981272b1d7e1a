/* Releases: what an environment's rule admits, and which of them its route leads to. At most one of an environment's
 * is starting, and one serving. A rollout, which is a build, makes a release's replicas and drains the last one's. */
#pragma once

#include "scheduler/state/build.h"
#include "scheduler/state/environment.h"

#define RELEASES_KEPT 50 /* For each environment, of those that are over. */
#define RELEASES_PENDING_MAX 20

typedef Bothy__V1__Release Release;
#define RELEASE_STATE(name) BOTHY__V1__RELEASE_STATE__RELEASE_STATE_##name

const StoredRelease *release_get(const struct state *state, const char *tenant, const char *id); /* Or NULL. */
const StoredRelease *release_find(const struct state *state, const CallHeader *caller, const char *id, struct err *err);

const StoredRelease *release_create(struct state *state, const Build *build, const char *environment,
                                    const struct asker *asker, struct err *err);
/* `target` may be NULL, for the one before. */
const StoredRelease *release_roll_back(struct state *state, const char *tenant, const Environment *environment,
                                       const StoredRelease *target, const struct asker *asker, struct err *err);
const StoredRelease *release_approve(struct state *state, const StoredRelease *stored,
                                     const Bothy__V1__ReleaseServiceApproveRequest *request, const struct asker *asker,
                                     struct err *err);
int release_cancel(struct state *state, const StoredRelease *stored, const struct asker *asker, struct err *err);
void releases_delete(struct state *state, const char *tenant, const Environment *environment, int64_t now_us);

/* For its rollout. The first may be repeated. */
const StoredRelease *release_switch(struct state *state, const Build *rollout, int64_t now_us, struct err *err);
void release_restart_rollout(struct state *state, const Build *rollout);
void release_end_rollout(struct state *state, const Build *rollout, const struct err *why); /* NULL is success. */
/* Those of its workspaces that are still there. Returns the count. */
size_t release_list_workspaces(const struct state *state, const char *id, char *out[REPLICAS_MAX]);
