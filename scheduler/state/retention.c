#include "scheduler/state/retention.h"

#include "common/base/clock.h"
#include "scheduler/state/build.h"
#include "scheduler/state/image.h"

#include <sys/param.h>

#define DAY_US ((int64_t)24 * 3600 * US_PER_S)

const StoredBlob *retention_find_blob(const struct state *state, const char *tenant, const char *digest,
                                      struct err *err) {
    const StoredBlob *blob = state_get(state, KIND_BLOB, state_key(tenant, digest).text);
    if (!blob) err_set(err, ERR_BLOB_NOT_FOUND, 0, "there is no blob \"%.80s\"; upload or build it again", digest);
    return blob;
}

void retention_want(struct state *state, const char *tenant, const char *digest, int64_t now_us) {
    free(map_put(&state->wanted, state_key(tenant, digest).text, mem_copy(&now_us, sizeof now_us)));
}

struct sweep {
    struct state *state;
    struct key prefix;
    struct sweep_times times;
    struct map needed; /* Digests, and the ids of builds. */
};

#define EACH(entry, sweep, kind) MAP_FOREACH_PREFIX(entry, &(sweep)->state->tables[kind], (sweep)->prefix.text)

static void need(struct sweep *sweep, const char *what) { map_put(&sweep->needed, what, sweep); }

static void need_artifacts(struct sweep *sweep, Bothy__V1__Artifact *const *artifacts, size_t count) {
    for (size_t i = 0; i < count; i++) need(sweep, artifacts[i]->digest);
}

static void need_app(struct sweep *sweep, const Bothy__V1__App *app) {
    if (app) need(sweep, app->image_digest);
    if (app && app->files) need(sweep, app->files->digest);
}

/* An image that has a name is kept by that, so that deleting the name frees it. */
static void need_build(struct sweep *sweep, const Build *build) {
    bool is_repeatable = build->kind == BUILD_KIND(PIPELINE) || build->state != BUILD_STATE(SUCCEEDED);
    if (is_repeatable) need(sweep, build->source_digest);
    if (is_repeatable && build->source) need(sweep, build->source->blob_digest);
    if (!build->image[0]) need_app(sweep, build->app);
    for (size_t i = 0; i < build->n_steps; i++) {
        const Step *step = build->steps[i];
        need(sweep, step->log_digest);
        if (build->kind != BUILD_KIND(PIPELINE)) continue;
        need(sweep, step->image_digest);
        need_artifacts(sweep, step->artifacts, step->n_artifacts);
    }
}

/* They are in order, the newest first. */
static void sweep_builds(struct sweep *sweep) {
    size_t count = 0;
    EACH(entry, sweep, KIND_BUILD) {
        const Build *build = ((const StoredBuild *)entry->value)->build;
        if (!build->end_time) need(sweep, build->origin_build);
        if (build->end_time && !map_get(&sweep->needed, build->id) &&
            (++count > BUILDS_MAX || timestamp_us(build->expire_time) <= sweep->times.now_us))
            state_remove(sweep->state, KIND_BUILD, entry->value);
        else
            need_build(sweep, build);
    }
}

static int later_first(const void *a, const void *b) {
    int64_t one = (*(const StoredOutcome *const *)a)->use_time_us,
            other = (*(const StoredOutcome *const *)b)->use_time_us;
    return (one < other) - (one > other);
}

static void sweep_outcomes(struct sweep *sweep, size_t count_max) {
    scoped(drop_mem) const StoredOutcome **outcomes = mem_alloc(count_max + 1, sizeof *outcomes);
    size_t count = 0;
    EACH(entry, sweep, KIND_OUTCOME) outcomes[count++] = entry->value;
    qsort(outcomes, count, sizeof *outcomes, later_first);
    for (size_t i = 0; i < count; i++)
        if (i >= OUTCOMES_MAX || sweep->times.now_us - outcomes[i]->use_time_us > (OUTCOME_UNUSED_DAYS + 1) * DAY_US)
            state_remove(sweep->state, KIND_OUTCOME, outcomes[i]);
        else
            need_artifacts(sweep, outcomes[i]->artifacts, outcomes[i]->n_artifacts);
}

/* Returns whether all that is there may still be wanted. */
static bool need_wanted(struct sweep *sweep) {
    struct state *state = sweep->state;
    int64_t since_us = sweep->times.now_us - sweep->times.grace_us;
    MAP_FOREACH_PREFIX(entry, &state->open_builds, sweep->prefix.text)
        since_us = MIN(since_us, timestamp_us(((const StoredBuild *)entry->value)->build->create_time));
    MAP_FOREACH_PREFIX(entry, &state->wanted, sweep->prefix.text)
        if (*(const int64_t *)entry->value >= since_us)
            need(sweep, entry->key + strlen(sweep->prefix.text));
        else
            free(map_remove(&state->wanted, entry->key));
    return sweep->times.start_us >= since_us;
}

static void sweep_contents(struct sweep *sweep) {
    struct state *state = sweep->state;
    EACH(entry, sweep, KIND_TAG) need(sweep, ((const StoredTag *)entry->value)->digest);
    MAP_FOREACH_PREFIX(entry, &state->names, sweep->prefix.text)
        need(sweep, ((const struct workspace *)entry->value)->stored->placement->image_digest);
    EACH(entry, sweep, KIND_MANIFEST) {
        const StoredManifest *stored = entry->value;
        bool is_needed = map_get(&sweep->needed, strrchr(entry->key, '/') + 1);
        scoped(drop_message) Manifest *manifest = message_unpack(&bothy__internal__v1__manifest__descriptor,
                                                                 slice_of_bytes(stored->packed), &(struct err){ 0 });
        for (size_t i = 0; is_needed && manifest && i < manifest->n_layers; i++)
            need(sweep, manifest->layers[i]->digest);
        if (!is_needed) state_remove(state, KIND_MANIFEST, stored);
    }
    EACH(entry, sweep, KIND_BLOB)
    if (!map_get(&sweep->needed, ((const StoredBlob *)entry->value)->name))
        state_remove(state, KIND_BLOB, entry->value);
}

void retention_sweep(struct state *state, const char *tenant, struct sweep_times times) {
    struct sweep sweep = { state, state_key(tenant, ""), times };
    const struct account *account = state_account(state, tenant);
    EACH(entry, &sweep, KIND_RELEASE) {
        const Bothy__V1__Release *release = ((const StoredRelease *)entry->value)->release;
        need(&sweep, release->build);
        need_app(&sweep, release->app);
    }
    EACH(entry, &sweep, KIND_TASK) need(&sweep, ((const StoredTask *)entry->value)->diff_digest);
    sweep_builds(&sweep);
    sweep_outcomes(&sweep, account->counts[KIND_OUTCOME]);
    if (!need_wanted(&sweep) && (account->counts[KIND_BLOB] || account->counts[KIND_MANIFEST])) sweep_contents(&sweep);
    map_drop(&sweep.needed);
}

int retention_delete_build(struct state *state, const StoredBuild *stored, struct err *err) {
    const Build *build = stored->build;
    struct sweep sweep = { state, state_key(stored->tenant, "") };
    if (!build->end_time) return err_set(err, ERR_FAILED_PRECONDITION, 0, "the build has not ended; cancel it first");
    EACH(entry, &sweep, KIND_RELEASE) {
        const Bothy__V1__Release *release = ((const StoredRelease *)entry->value)->release;
        if (text_equal(release->build, build->id))
            return err_set(err, ERR_FAILED_PRECONDITION, 0,
                           "the release %s of %s needs it; delete that environment first", release->id,
                           release->environment);
    }
    for (size_t i = 0; i < build->n_steps; i++) {
        struct key key = state_project_key(build->tenant, build->project, build->steps[i]->inputs_digest);
        const StoredOutcome *outcome = state_get(state, KIND_OUTCOME, key.text);
        if (outcome) state_remove(state, KIND_OUTCOME, outcome);
    }
    state_remove(state, KIND_BUILD, stored);
    return 0;
}

static bool is_in(const struct map_entry *entry, const char *project) {
    return text_equal(((const StoredBuild *)entry->value)->build->project, project);
}

int retention_forget_project(struct state *state, const char *tenant, const char *project, struct err *err) {
    struct sweep own = { state, state_project_key(tenant, project, "") }, all = { state, state_key(tenant, "") };
    EACH(entry, &own, KIND_ENVIRONMENT)
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "the project %s holds the environment %s; delete that first",
                   project, entry->key + strlen(own.prefix.text));
    MAP_FOREACH_PREFIX(entry, &state->open_builds, all.prefix.text)
        if (is_in(entry, project))
            return err_set(err, ERR_FAILED_PRECONDITION, 0,
                           "the build %s of the project %s is running; cancel it first",
                           entry->key + strlen(all.prefix.text), project);
    EACH(entry, &own, KIND_TAG)
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "the project %s holds the image %s; delete that first", project,
                   entry->key + strlen(own.prefix.text));
    static const enum kind kinds[] = { KIND_MANIFEST, KIND_OUTCOME, KIND_TRIGGER };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        EACH(entry, &own, kinds[i]) state_remove(state, kinds[i], entry->value);
    EACH(entry, &all, KIND_BUILD)
    if (is_in(entry, project)) state_remove(state, KIND_BUILD, entry->value);
    return 0;
}
