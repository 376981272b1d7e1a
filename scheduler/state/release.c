#include "scheduler/state/release.h"

#include "common/digest/digest.h"
#include "proto/wire/caller.h"
#include "scheduler/state/image.h"
#include "scheduler/state/route.h"
#include "scheduler/state/spec.h"

#define ROLLOUT_TIMEOUT_MS (4 * 3600 * UINT64_C(1000))

typedef Bothy__V1__Approval Approval;

const StoredRelease *release_get(const struct state *state, const char *tenant, const char *id) {
    return state_get(state, KIND_RELEASE, state_key(tenant, id).text);
}

const StoredRelease *release_find(const struct state *state, const CallHeader *caller, const char *id,
                                  struct err *err) {
    const StoredRelease *stored = release_get(state, caller->tenant, id);
    if (stored && caller_reaches(caller, stored->tenant, stored->release->project, "")) return stored;
    err_set(err, ERR_RELEASE_NOT_FOUND, 0, "there is no release \"%.80s\"; `bothy release ls` lists them", id);
    return NULL;
}

static const Environment *environment_of(const struct state *state, const Release *release) {
    return environment_get(state, release->tenant, release->project, release->environment);
}

/* The next of that environment's, newest first, or NULL. `cursor` starts empty, and the state may change meanwhile. */
static const StoredRelease *next_in(const struct state *state, const char *tenant, const char *project,
                                    const char *environment, struct key *cursor) {
    struct key prefix = state_key(tenant, "");
    for (const struct map_entry *entry; (entry = map_next(&state->tables[KIND_RELEASE], prefix.text, cursor->text));) {
        const Release *release = ((const StoredRelease *)entry->value)->release;
        text_copy(cursor->text, entry->key);
        if (text_equal(release->project, project) && text_equal(release->environment, environment)) return entry->value;
    }
    return NULL;
}

static const StoredRelease *put(struct state *state, StoredRelease stored, Release release, const char *event_type) {
    Event event = BOTHY__V1__EVENT__INIT;
    event.type = (char *)event_type;
    event.tenant = release.tenant;
    event.project = release.project;
    event.environment = release.environment;
    event.release = release.id;
    event.build = release.build;
    event.message = release.state_message;
    state_emit(state, event);
    stored.release = &release;
    return state_put(state, KIND_RELEASE, &stored);
}

/* For one that has not served. */
static void give_up(struct state *state, const StoredRelease *stored, const struct err *why) {
    Release release = *stored->release;
    bool is_canceled = why->reason == ERR_CANCELED;
    release.state = is_canceled ? RELEASE_STATE(CANCELED) : RELEASE_STATE(FAILED);
    release.state_message = (char *)why->text;
    build_delete_workspaces(state, release.id);
    put(state, *stored, release, is_canceled ? "release.canceled" : "release.failed");
}

static void cancel(struct state *state, const StoredRelease *stored, const char *who, int64_t now_us) {
    struct err why;
    err_set(&why, ERR_CANCELED, 0, "it was cancelled by %s", who);
    const StoredBuild *rollout = build_get(state, stored->tenant, stored->release->rollout_build);
    if (rollout && !rollout->build->end_time)
        build_fail(state, rollout, &why, now_us);
    else if (stored->release->state <= RELEASE_STATE(STARTING))
        give_up(state, stored, &why);
}

/* ---- The rule ---- */

static int check_steps(const Environment *environment, const Build *build, struct err *err) {
    for (size_t i = 0; environment->rule && i < environment->rule->n_steps; i++) {
        const char *name = environment->rule->steps[i];
        bool has_passed = false;
        for (size_t k = 0; build && build->kind == BUILD_KIND(PIPELINE) && k < build->n_steps; k++)
            has_passed |= text_equal(build->steps[k]->name, name) && build->steps[k]->state == BUILD_STATE(SUCCEEDED);
        if (!has_passed)
            return err_set(err, ERR_RULE_NOT_MET, 0, "%s takes only builds whose step \"%s\" has passed; add that step",
                           environment->name, name);
    }
    return 0;
}

static bool is_author(const Release *release, const char *principal) {
    for (size_t i = 0; i < release->n_authors; i++)
        if (text_equal(release->authors[i], principal)) return true;
    return false;
}

static int check_approvals(const Environment *environment, const Release *release, struct err *err) {
    uint32_t needed = environment->rule ? environment->rule->approvals : 0;
    for (size_t i = 0; needed && i < release->n_approvals; i++)
        needed -= text_equal(release->approvals[i]->digest, release->digest) &&
                  !is_author(release, release->approvals[i]->principal);
    if (!needed) return 0;
    return err_set(err, ERR_RULE_NOT_MET, 0, "it needs %u more approval%s, by someone other than its authors", needed,
                   needed == 1 ? "" : "s");
}

static int check_build(const struct state *state, const Release *release, struct err *err) {
    const StoredBuild *build = build_get(state, release->tenant, release->build);
    return check_steps(environment_of(state, release), build ? build->build : NULL, err);
}

/* ---- Beginning ---- */

/* Cancels the others in that state: all of them, or only those that are older. */
static void supersede(struct state *state, const Release *by, Bothy__V1__ReleaseState which, bool only_older,
                      int64_t now_us) {
    scoped(drop_mem) char *who = mem_printf("the release %s", by->id);
    struct key cursor = { "" };
    for (const StoredRelease *other; (other = next_in(state, by->tenant, by->project, by->environment, &cursor));) {
        int order = strcmp(other->name, by->id);
        if (other->release->state == which && (only_older ? order > 0 : order != 0)) cancel(state, other, who, now_us);
    }
}

/* Stores it, and begins its rollout if it has its approvals. */
static const StoredRelease *advance(struct state *state, StoredRelease stored, Release release, const char *event_type,
                                    int64_t now_us) {
    struct err err = { 0 };
    bool may_start = check_approvals(environment_of(state, &release), &release, &err) == 0;
    release.state = RELEASE_STATE(PENDING);
    release.state_message = err.text;
    const StoredRelease *held = put(state, stored, release, event_type);
    if (!may_start) return held;
    struct key key = state_key(held->tenant, held->name);
    release = *held->release;
    supersede(state, &release, RELEASE_STATE(STARTING), false, now_us);
    Build draft = BOTHY__V1__BUILD__INIT;
    draft.tenant = release.tenant;
    draft.project = release.project;
    draft.kind = BUILD_KIND(ROLLOUT);
    draft.environment = release.environment;
    draft.release = release.id;
    BuildPlan plan = BOTHY__INTERNAL__V1__BUILD_PLAN__INIT;
    plan.timeout_ms = ROLLOUT_TIMEOUT_MS;
    struct asker asker = build_asker(state, held->api_key, now_us);
    const StoredBuild *rollout = build_create(state, draft, plan, &asker, &err);
    release.state = RELEASE_STATE(STARTING);
    release.rollout_build = rollout ? rollout->name : "";
    rollout ? (void)put(state, *held, release, "release.starting") : give_up(state, held, &err);
    return state_get(state, KIND_RELEASE, key.text);
}

/* Forgets the oldest that are over. Those that never served go first, so that they push out no way back. */
static int make_room(struct state *state, const Release *draft, struct err *err) {
    size_t pending_count = 0, replaced_count = 0, unused_count = 0;
    struct key cursor = { "" };
    for (const StoredRelease *other;
         (other = next_in(state, draft->tenant, draft->project, draft->environment, &cursor));) {
        Bothy__V1__ReleaseState is = other->release->state;
        pending_count += is == RELEASE_STATE(PENDING);
        bool is_spare = is == RELEASE_STATE(REPLACED) ? ++replaced_count > RELEASES_KEPT
                                                      : is > RELEASE_STATE(REPLACED) && ++unused_count > RELEASES_KEPT;
        if (is_spare && !text_equal(other->name, draft->rollback_of)) state_remove(state, KIND_RELEASE, other);
    }
    if (pending_count < RELEASES_PENDING_MAX) return 0;
    return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "%d releases of %s wait for approval; cancel some",
                   RELEASES_PENDING_MAX, draft->environment);
}

static const StoredRelease *add(struct state *state, Release draft, const char *previous, const struct asker *asker,
                                struct err *err) {
    if (check_build(state, &draft, err) < 0 || make_room(state, &draft, err) < 0) return NULL;
    struct short_text id = state_new_id(state, KIND_RELEASE, draft.tenant, asker->now_us);
    Google__Protobuf__Timestamp now = timestamp_from_us(asker->now_us);
    draft.id = id.text;
    draft.create_time = &now;
    StoredRelease stored = BOTHY__INTERNAL__V1__STORED_RELEASE__INIT;
    stored.tenant = draft.tenant;
    stored.name = id.text;
    stored.api_key = (char *)asker->api_key;
    stored.previous = (char *)previous;
    return advance(state, stored, draft, "release.created", asker->now_us);
}

static const Environment *ensure_environment(struct state *state, const Build *build, const char *name, int64_t now_us,
                                             struct err *err) {
    CallHeader caller = BOTHY__INTERNAL__V1__CALL_HEADER__INIT;
    Bothy__V1__EnvironmentServiceSetRequest request = BOTHY__V1__ENVIRONMENT_SERVICE_SET_REQUEST__INIT;
    caller.tenant = build->tenant;
    caller.only_project = request.project = build->project;
    request.name = (char *)name;
    return environment_get(state, build->tenant, build->project, name)
               ?: environment_set(state, &caller, &request, now_us, err);
}

static int check_releasable(const struct state *state, const Build *build, struct err *err) {
    if (build->state != BUILD_STATE(SUCCEEDED))
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "the build %s has not succeeded; promote one that has",
                       build->id);
    if (!build->app)
        return err_set(
            err, ERR_FAILED_PRECONDITION, 0,
            "the build has nothing to run; give bothy.yaml a `release`, or the Dockerfile a CMD and an EXPOSE");
    scoped(drop_message) Manifest *manifest =
        image_find(state, build->tenant, build->project, build->app->image_digest, &(struct digest){ "" }, err);
    return manifest ? 0 : -1;
}

const StoredRelease *release_create(struct state *state, const Build *build, const char *name,
                                    const struct asker *asker, struct err *err) {
    const Environment *environment =
        check_releasable(state, build, err) < 0 ? NULL : ensure_environment(state, build, name, asker->now_us, err);
    if (!environment) return NULL;
    Bothy__V1__App app = *build->app;
    scoped(drop_mem) void *env = app.env = spec_merge(app.env, &app.n_env, environment->env, environment->n_env);
    char *authors[BUILD_AUTHORS_MAX + 1];
    Release draft = BOTHY__V1__RELEASE__INIT;
    draft.tenant = build->tenant;
    draft.project = build->project;
    draft.environment = environment->name;
    draft.app = &app;
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(&draft, &packed);
    struct digest digest = digest_of(buf_slice(&packed));
    draft.digest = digest.text;
    draft.build = build->id;
    draft.git_commit = build->git_commit;
    draft.n_authors = build_add_author(build->authors, build->n_authors, asker, draft.authors = authors);
    return add(state, draft, "", asker, err);
}

const StoredRelease *release_roll_back(struct state *state, const char *tenant, const Environment *environment,
                                       const StoredRelease *target, const struct asker *asker, struct err *err) {
    const StoredRelease *serving = release_get(state, tenant, environment->release);
    if (!target && serving) target = release_get(state, tenant, serving->previous);
    if (!target || !target->release->serve_time || environment_of(state, target->release) != environment) {
        err_set(err, ERR_FAILED_PRECONDITION, 0,
                "%s has no such earlier release; `bothy release ls` lists those that served", environment->name);
        return NULL;
    }
    Release draft = *target->release;
    draft.rollback_of = target->name;
    draft.rollback_by = (char *)asker->name.text;
    draft.rollout_build = "";
    draft.n_replicas = 0;
    draft.serve_time = NULL;
    return add(state, draft, target->previous, asker, err);
}

static int check_approver(const Release *release, const Bothy__V1__ReleaseServiceApproveRequest *request,
                          const char *who, struct err *err) {
    if (is_author(release, who))
        return err_set(err, ERR_PERMISSION_DENIED, 0, "%s is an author of this release; someone else must approve it",
                       who);
    if (request->digest[0] && !text_equal(request->digest, release->digest))
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "the release has the digest %s; look at it again",
                       release->digest);
    if (release->state != RELEASE_STATE(PENDING) || release->n_approvals > APPROVALS_MAX)
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "the release is not waiting for approval");
    return name_check_text("a comment", request->comment, err);
}

const StoredRelease *release_approve(struct state *state, const StoredRelease *stored,
                                     const Bothy__V1__ReleaseServiceApproveRequest *request, const struct asker *asker,
                                     struct err *err) {
    Release release = *stored->release;
    if (check_approver(&release, request, asker->name.text, err) < 0 || check_build(state, &release, err) < 0)
        return NULL;
    Google__Protobuf__Timestamp now = timestamp_from_us(asker->now_us);
    Approval approval = BOTHY__V1__APPROVAL__INIT, *approvals[APPROVALS_MAX + 1];
    approval.principal = (char *)asker->name.text;
    approval.digest = release.digest;
    approval.comment = request->comment;
    approval.time = &now;
    size_t count = 0;
    for (size_t i = 0; i < release.n_approvals; i++)
        if (!text_equal(release.approvals[i]->principal, approval.principal)) approvals[count++] = release.approvals[i];
    approvals[count++] = &approval;
    release.approvals = approvals;
    release.n_approvals = count;
    return advance(state, *stored, release, "release.approved", asker->now_us);
}

int release_cancel(struct state *state, const StoredRelease *stored, const struct asker *asker, struct err *err) {
    if (stored->release->serve_time)
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "the release has begun to serve; roll it back instead");
    cancel(state, stored, asker->name.text, asker->now_us);
    return 0;
}

void releases_delete(struct state *state, const char *tenant, const Environment *environment, int64_t now_us) {
    struct key cursor = { "" };
    for (const StoredRelease *stored;
         (stored = next_in(state, tenant, environment->project, environment->name, &cursor));) {
        build_delete_workspaces(state, stored->name);
        cancel(state, stored, "the deletion of its environment", now_us);
        state_remove(state, KIND_RELEASE, state_get(state, KIND_RELEASE, cursor.text));
    }
}

/* ---- Rolling out ---- */

size_t release_list_workspaces(const struct state *state, const char *id, char *out[REPLICAS_MAX]) {
    size_t count = 0;
    struct key prefix = state_key(id, "");
    MAP_FOREACH_PREFIX(entry, &state->job_workspaces, prefix.text)
        if (count < REPLICAS_MAX) out[count++] = entry->key + strlen(prefix.text);
    return count;
}

const StoredRelease *release_switch(struct state *state, const Build *rollout, int64_t now_us, struct err *err) {
    const StoredRelease *stored = release_get(state, rollout->tenant, rollout->release);
    if (!stored) err_set(err, ERR_RELEASE_NOT_FOUND, 0, "the release has gone");
    if (!stored || stored->release->serve_time) return stored;
    Release release = *stored->release;
    Environment environment = *environment_of(state, &release);
    /* The rule may have been made stricter since. */
    if (check_build(state, &release, err) < 0 || check_approvals(&environment, &release, err) < 0) return NULL;
    char *replicas[REPLICAS_MAX];
    Google__Protobuf__Timestamp now = timestamp_from_us(now_us);
    release.n_replicas = release_list_workspaces(state, release.id, release.replicas = replicas);
    release.state = RELEASE_STATE(SERVING);
    release.serve_time = &now;
    route_lead(state, &environment, &release);
    const StoredRelease *old = release_get(state, release.tenant, environment.release);
    if (old) {
        Release replaced = *old->release;
        replaced.state = RELEASE_STATE(REPLACED);
        replaced.n_replicas = 0;
        put(state, *old, replaced, "release.replaced");
    }
    StoredRelease next = *stored;
    next.replaced = environment.release;
    if (!release.rollback_of[0]) next.previous = environment.release;
    stored = put(state, next, release, "release.serving");
    environment.release = stored->name;
    environment_put(state, stored->tenant, environment);
    if (!stored->release->rollback_of[0]) supersede(state, stored->release, RELEASE_STATE(PENDING), true, now_us);
    return stored;
}

void release_restart_rollout(struct state *state, const Build *rollout) {
    const StoredRelease *stored = release_get(state, rollout->tenant, rollout->release);
    if (stored && !stored->release->serve_time) build_delete_workspaces(state, stored->name);
}

void release_end_rollout(struct state *state, const Build *rollout, const struct err *why) {
    const StoredRelease *stored = release_get(state, rollout->tenant, rollout->release);
    if (stored && stored->replaced[0]) build_delete_workspaces(state, stored->replaced);
    if (stored && !stored->release->serve_time)
        give_up(state, stored, why ?: &(struct err){ ERR_INTERNAL, "its rollout ended early" });
}
