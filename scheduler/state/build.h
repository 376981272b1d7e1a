/* Builds, from their request to their end. Workers do the work; builds/jobs.h deals with those. */
#pragma once

#include "scheduler/state/state.h"

#define BUILDS_OPEN_MAX 100 /* For each tenant: queued and running together, rollouts aside. */
#define BUILD_ATTEMPTS_MAX 3
#define BUILD_TIMEOUT_MS_DEFAULT (2 * 3600 * UINT64_C(1000))
#define BUILD_TIMEOUT_MS_MAX (24 * 3600 * UINT64_C(1000))
#define BUILD_RETENTION_MS_DEFAULT (30 * BUILD_TIMEOUT_MS_MAX)
#define BUILD_RETENTION_MS_MAX (3653 * BUILD_TIMEOUT_MS_MAX)
#define BUILD_AUTHORS_MAX 32

typedef Bothy__V1__Build Build;
typedef Bothy__V1__Source Source;
typedef Bothy__V1__Step Step;
typedef Bothy__Internal__V1__BuildPlan BuildPlan;
typedef Bothy__Internal__V1__JobServiceReportRequest JobReport;
#define BUILD_KIND(name) BOTHY__V1__BUILD_KIND__BUILD_KIND_##name
#define BUILD_STATE(name) BOTHY__V1__BUILD_STATE__BUILD_STATE_##name

/* Who asks for a build or a release, and when. */
struct asker {
    const char *api_key;
    struct key name; /* See access_author. */
    int64_t now_us;
};
struct asker build_asker(const struct state *state, const char *api_key, int64_t now_us);
/* Those, and the asker unless that is among them. `room` has BUILD_AUTHORS_MAX + 1. Returns the count. */
size_t build_add_author(char *const *authors, size_t count, const struct asker *asker, char **room);

/* Checks it. A workspace becomes its id, and must be in that project. */
int build_check_source(const struct state *state, const CallHeader *caller, const char *project, Source *source,
                       struct err *err);
/* The draft has its tenant, project and kind, and whatever of the request a Build shows. */
const StoredBuild *build_create(struct state *state, Build draft, BuildPlan plan, const struct asker *asker,
                                struct err *err);
const StoredBuild *build_get(const struct state *state, const char *tenant, const char *id); /* Or NULL. */
const StoredBuild *build_find(const struct state *state, const CallHeader *caller, const char *id, struct err *err);

/* Begins an attempt, with a token that has that id and hash. If it cannot, it ends the build and returns NULL. */
const StoredBuild *build_assign(struct state *state, const StoredBuild *stored, const char *token_id,
                                const char *token_hash, int64_t now_us);
void build_take_report(struct state *state, const StoredBuild *stored, const JobReport *report, int64_t now_us);
void build_set_log(struct state *state, const StoredBuild *stored, size_t step_index, const char *digest);
/* One that has not ended. CANCELED as the reason gives that state. */
void build_fail(struct state *state, const StoredBuild *stored, const struct err *why, int64_t now_us);
void build_drop(struct state *state, const StoredBuild *stored); /* A task's step, without a word to that. */
void builds_expire(struct state *state, int64_t now_us);         /* Those that have run out of time. */
/* Those that were made for that build, or for that release. */
void build_delete_workspaces(struct state *state, const char *id);
