#include "scheduler/state/build.h"

#include "common/base/clock.h"
#include "common/digest/digest.h"
#include "proto/wire/caller.h"
#include "scheduler/state/access.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/release.h"
#include "scheduler/state/retention.h"
#include "scheduler/state/secret.h"
#include "scheduler/state/tenancy.h"

#include "scheduler/state/task.h"
#include <sys/param.h>

struct asker build_asker(const struct state *state, const char *api_key, int64_t now_us) {
    const StoredToken *key = map_get(&state->token_ids, api_key);
    return (struct asker){ api_key, key ? access_author(key->token) : (struct key){ "" }, now_us };
}

size_t build_add_author(char *const *authors, size_t count, const struct asker *asker, char **room) {
    bool is_new = true;
    for (size_t i = 0; i < count; i++) is_new &= !text_equal(room[i] = authors[i], asker->name.text);
    if (is_new) room[count++] = (char *)asker->name.text;
    return count;
}

/* ---- Making ---- */

static int check_git(const Source *source, struct err *err) {
    const char *rest = text_after(source->git_url, "https://") ?: text_after(source->git_url, "http://");
    bool is_plain = rest && *rest && !memchr(rest, '@', strcspn(rest, "/"));
    for (const char *at = source->git_url; *at; at++) is_plain &= *at > ' ' && *at <= '~';
    if (!is_plain)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "write a repository like https://github.com/acme/app.git, and put a password in a secret");
    if (source->git_ref[0] != '-' && !source->git_ref[strcspn(source->git_ref, " \t\r\n:^~?*[\\")]) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.80s\" is no branch, tag or commit", source->git_ref);
}

int build_check_source(const struct state *state, const CallHeader *caller, const char *project, Source *source,
                       struct err *err) {
    if (!source || !!source->blob_digest[0] + !!source->git_url[0] + !!source->workspace[0] != 1)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "give a source one of `blob_digest`, `git_url` and `workspace`");
    if ((!source->git_url[0] && (source->git_ref[0] || source->git_secret[0])) ||
        (!source->workspace[0] && source->snapshot[0]))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "`git_ref` and `git_secret` go with `git_url`, and `snapshot` with `workspace`");
    if (source->git_secret[0] && !secret_find(state, caller->tenant, project, source->git_secret, err)) return -1;
    if (source->git_url[0]) return check_git(source, err);
    if (source->blob_digest[0]) return retention_find_blob(state, caller->tenant, source->blob_digest, err) ? 0 : -1;
    const struct workspace *workspace = state_find_workspace(state, caller, source->workspace, err);
    if (!workspace || access_check_method(state, caller, METHOD_SNAPSHOT_EXPORT, err) < 0) return -1;
    const Placement *placement = workspace->stored->placement;
    source->workspace = placement->id;
    if (text_equal(placement->project, project)) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s is in the project %s; build it there", placement->name,
                   placement->project);
}

static const StoredBuild *put(struct state *state, StoredBuild stored, Build build, const char *event_type) {
    Event event = BOTHY__V1__EVENT__INIT;
    event.type = (char *)event_type;
    event.tenant = build.tenant;
    event.project = build.project;
    event.build = build.id;
    event.image = build.image;
    event.release = build.release;
    event.environment = build.environment;
    event.reason = build.state_reason;
    event.message = build.state_message;
    if (event_type && build.kind != BUILD_KIND(TASK)) state_emit(state, event);
    stored.build = &build;
    return state_put(state, KIND_BUILD, &stored);
}

static int check_room(struct state *state, const Build *draft, const BuildPlan *plan, struct err *err) {
    size_t count = 0;
    struct key prefix = state_key(draft->tenant, "");
    MAP_FOREACH_PREFIX(entry, &state->open_builds, prefix.text)
        count += ((const StoredBuild *)entry->value)->build->kind != BUILD_KIND(TASK);
    if (plan->timeout_ms > BUILD_TIMEOUT_MS_MAX || plan->retention_ms > BUILD_RETENTION_MS_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a build may take 24 hours and be kept for 10 years, at most");
    if (draft->n_authors >= BUILD_AUTHORS_MAX)
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "it has been repeated by too many; begin a new build");
    if (draft->kind == BUILD_KIND(ROLLOUT) || draft->kind == BUILD_KIND(TASK) || count < BUILDS_OPEN_MAX) return 0;
    err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "%d builds are waiting or running; wait for some, or cancel them",
            BUILDS_OPEN_MAX);
    err->retry_after_ms = 5000;
    return -1;
}

const StoredBuild *build_create(struct state *state, Build draft, BuildPlan plan, const struct asker *asker,
                                struct err *err) {
    if (!asker->name.text[0]) err_set(err, ERR_TOKEN_REVOKED, 0, "the API key that asked for it has been revoked");
    if (!asker->name.text[0] ||
        (draft.kind != BUILD_KIND(TASK) && tenancy_admit_bytes(state, draft.tenant, 0, err) < 0) ||
        check_room(state, &draft, &plan, err) < 0 ||
        !tenancy_ensure_project(state, draft.tenant, draft.project, asker->now_us, err))
        return NULL;
    plan.timeout_ms = plan.timeout_ms ?: BUILD_TIMEOUT_MS_DEFAULT;
    plan.retention_ms = plan.retention_ms ?: BUILD_RETENTION_MS_DEFAULT;
    struct short_text id = state_new_id(state, KIND_BUILD, draft.tenant, asker->now_us);
    Google__Protobuf__Timestamp now = timestamp_from_us(asker->now_us);
    char *authors[BUILD_AUTHORS_MAX + 1];
    draft.id = id.text;
    draft.state = BUILD_STATE(QUEUED);
    draft.state_reason = "NO_WORKER";
    draft.state_message = "it waits for a worker";
    draft.n_authors = build_add_author(draft.authors, draft.n_authors, asker, authors);
    draft.authors = authors;
    draft.create_time = &now;
    StoredBuild stored = BOTHY__INTERNAL__V1__STORED_BUILD__INIT;
    stored.tenant = draft.tenant;
    stored.name = id.text;
    stored.plan = &plan;
    stored.api_key = (char *)asker->api_key;
    return put(state, stored, draft, "build.created");
}

const StoredBuild *build_get(const struct state *state, const char *tenant, const char *id) {
    return state_get(state, KIND_BUILD, state_key(tenant, id).text);
}

const StoredBuild *build_find(const struct state *state, const CallHeader *caller, const char *id, struct err *err) {
    const StoredBuild *stored = build_get(state, caller->tenant, id);
    if (stored && !stored->plan->task[0] && caller_reaches(caller, stored->tenant, stored->build->project, ""))
        return stored;
    err_set(err, ERR_BUILD_NOT_FOUND, 0, "there is no build \"%.80s\"; `bothy build ls` lists them", id);
    return NULL;
}

/* ---- Ending ---- */

void build_delete_workspaces(struct state *state, const char *id) {
    struct key prefix = state_key(id, "");
    MAP_FOREACH_PREFIX(entry, &state->job_workspaces, prefix.text) lifecycle_delete(state, entry->value);
}

/* Its worker can do nothing more, and what that had begun is cleared away. */
static void end_attempt(struct state *state, const StoredBuild *stored) {
    const StoredToken *token = map_get(&state->token_ids, stored->token_id);
    if (token) access_revoke(state, token);
    build_delete_workspaces(state, stored->name);
}

static void promote(struct state *state, const StoredBuild *stored, int64_t now_us) {
    struct asker asker = build_asker(state, stored->api_key, now_us);
    struct err err;
    const StoredRelease *release = release_create(state, stored->build, stored->build->environment, &asker, &err);
    Build build = *stored->build;
    build.release = release ? release->name : "";
    if (!release) err_prefix(&err, "it was not promoted");
    build.state_reason = release ? "" : (char *)err_reason_name(err.reason);
    build.state_message = release ? "" : err.text;
    put(state, *stored, build, NULL);
}

void build_drop(struct state *state, const StoredBuild *stored) {
    end_attempt(state, stored);
    state_remove(state, KIND_BUILD, stored);
}

/* Its task has all that is worth keeping of it. */
static void end_task_step(struct state *state, const StoredBuild *stored, const TaskFindings *findings,
                          const struct err *why, int64_t now_us) {
    scoped(drop_message) StoredBuild *ended = message_clone(stored);
    build_drop(state, stored);
    task_end_step(state, ended, findings, why, now_us);
}

/* `why` is NULL for success. */
static void end(struct state *state, const StoredBuild *stored, Build build, const struct err *why, int64_t now_us) {
    if (stored->plan->task[0]) return end_task_step(state, stored, NULL, why, now_us);
    end_attempt(state, stored);
    bool is_canceled = why && why->reason == ERR_CANCELED;
    Google__Protobuf__Timestamp now = timestamp_from_us(now_us),
                                expiry = timestamp_from_us(now_us + (int64_t)stored->plan->retention_ms * 1000);
    build.state = !why ? BUILD_STATE(SUCCEEDED) : is_canceled ? BUILD_STATE(CANCELED) : BUILD_STATE(FAILED);
    build.state_reason = why ? (char *)err_reason_name(why->reason) : "";
    build.state_message = why ? (char *)why->text : "";
    build.end_time = &now;
    build.expire_time = &expiry;
    scoped(drop_message) Build *ended = message_clone(&build);
    for (size_t i = 0; i < ended->n_steps; i++)
        if (ended->steps[i]->state < BUILD_STATE(SUCCEEDED)) ended->steps[i]->state = BUILD_STATE(CANCELED);
    stored = put(state, *stored, *ended, !why ? "build.succeeded" : is_canceled ? "build.canceled" : "build.failed");
    if (ended->kind == BUILD_KIND(ROLLOUT))
        release_end_rollout(state, ended, why);
    else if (!why && ended->environment[0])
        promote(state, stored, now_us);
}

void build_fail(struct state *state, const StoredBuild *stored, const struct err *why, int64_t now_us) {
    end(state, stored, *stored->build, why, now_us);
}

/* Ending one may end or begin another, so this finds its place again by key. */
void builds_expire(struct state *state, int64_t now_us) {
    struct key last = { "" };
    for (const struct map_entry *entry; (entry = map_next(&state->open_builds, "", last.text));) {
        const StoredBuild *stored = entry->value;
        text_copy(last.text, entry->key);
        if (now_us < timestamp_us(stored->build->create_time) + (int64_t)stored->plan->timeout_ms * 1000) continue;
        struct err why;
        err_set(&why, ERR_DEADLINE_EXCEEDED, 0, "the build %s within its limit of %g s; raise its timeout",
                stored->attempt ? "did not end" : "got no worker", (double)stored->plan->timeout_ms / 1000);
        if (stored->plan->task[0] && !stored->attempt)
            err_set(&why, ERR_UNAVAILABLE, 0, "no worker was free for it; try again, or ask the operator");
        build_fail(state, stored, &why, now_us);
    }
}

/* ---- Running ---- */

const StoredBuild *build_assign(struct state *state, const StoredBuild *stored, const char *token_id,
                                const char *token_hash, int64_t now_us) {
    struct err err = { ERR_UNAVAILABLE, "its worker was lost time after time; retry it, or ask the operator" };
    end_attempt(state, stored);
    if (stored->build->kind == BUILD_KIND(ROLLOUT)) release_restart_rollout(state, stored->build);
    if (stored->attempt >= BUILD_ATTEMPTS_MAX || !access_lend(state, stored, token_id, token_hash, now_us, &err)) {
        build_fail(state, stored, &err, now_us);
        return NULL;
    }
    StoredBuild next = *stored;
    Build build = *stored->build;
    next.attempt++;
    next.token_id = (char *)token_id;
    build.state = BUILD_STATE(RUNNING);
    build.state_reason = build.state_message = "";
    return put(state, next, build, NULL);
}

static void keep_outcome(struct state *state, const Build *build, const Step *step, int64_t now_us) {
    struct key name = state_key(build->project, step->inputs_digest);
    const StoredOutcome *old = state_get(state, KIND_OUTCOME, state_key(build->tenant, name.text).text);
    if (step->cached && old && now_us - old->use_time_us < (int64_t)24 * 3600 * US_PER_S) return;
    StoredOutcome outcome = BOTHY__INTERNAL__V1__STORED_OUTCOME__INIT;
    outcome.tenant = build->tenant;
    outcome.name = name.text;
    outcome.n_artifacts = step->n_artifacts;
    outcome.artifacts = step->artifacts;
    outcome.n_hosts = step->n_hosts;
    outcome.hosts = step->hosts;
    outcome.use_time_us = now_us;
    state_put(state, KIND_OUTCOME, &outcome);
}

static void keep_outcomes(struct state *state, const Build *before, const Build *now, int64_t now_us) {
    for (size_t i = 0; i < now->n_steps && !before->verifies; i++) {
        const Step *step = now->steps[i];
        bool is_news = i >= before->n_steps || !message_equal(before->steps[i], step);
        if (is_news && step->state == BUILD_STATE(SUCCEEDED) && digest_digits(step->inputs_digest))
            keep_outcome(state, before, step, now_us);
    }
}

void build_take_report(struct state *state, const StoredBuild *stored, const JobReport *report, int64_t now_us) {
    const Build *told = report->build;
    Build build = *stored->build;
    keep_outcomes(state, &build, told, now_us);
    build.source_digest = told->source_digest;
    build.git_commit = told->git_commit;
    build.n_steps = told->n_steps;
    build.steps = told->steps;
    build.image = told->image;
    build.image_digest = told->image_digest;
    build.app = told->app;
    build.n_differences = told->n_differences;
    build.differences = told->differences;
    struct err err;
    if (told->state == BUILD_STATE(RUNNING)) return (void)put(state, *stored, build, NULL);
    err_set(&err, err_reason_from_wire(told->state_reason, CODE_INTERNAL), 0, "%s", told->state_message);
    const struct err *why = told->state == BUILD_STATE(SUCCEEDED) ? NULL : &err;
    stored->plan->task[0] ? end_task_step(state, stored, report->findings, why, now_us)
                          : end(state, stored, build, why, now_us);
}

void build_set_log(struct state *state, const StoredBuild *stored, size_t step_index, const char *digest) {
    Build build = *stored->build;
    scoped(drop_mem) Step **steps = build.steps = mem_copy(build.steps, build.n_steps * sizeof *steps);
    Step step = *steps[step_index];
    step.log_digest = (char *)digest;
    steps[step_index] = &step;
    put(state, *stored, build, NULL);
}
