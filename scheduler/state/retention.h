/* How long builds, outcomes, manifests and blobs are kept. A blob's packs are collected once its record has gone. */
#pragma once

#include "scheduler/state/state.h"

/* For each tenant. Past the first two the oldest go. */
#define BUILDS_MAX 2000
#define OUTCOMES_MAX 10000
#define BLOBS_MAX 200000
#define OUTCOME_UNUSED_DAYS 7

const StoredBlob *retention_find_blob(const struct state *state, const char *tenant, const char *digest,
                                      struct err *err);
/* That blob or manifest stays for the grace period, and while any build that is open now still is. */
void retention_want(struct state *state, const char *tenant, const char *digest, int64_t now_us);

struct sweep_times {
    int64_t now_us, grace_us;
    int64_t start_us; /* Nothing is known of what was wanted before this. */
};
void retention_sweep(struct state *state, const char *tenant, struct sweep_times times);
int retention_delete_build(struct state *state, const StoredBuild *stored, struct err *err);
/* Fails, changing nothing, while it has an environment or an open build. */
int retention_forget_project(struct state *state, const char *tenant, const char *project, struct err *err);
