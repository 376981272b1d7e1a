/* JobService, but for Attend. */
#include "common/base/clock.h"
#include "scheduler/api/waiter.h"
#include "scheduler/builds/api.h"
#include "scheduler/builds/jobs.h"
#include "scheduler/builds/watch.h"
#include "scheduler/charters.h"
#include "scheduler/saving/saver.h"
#include "scheduler/state/egress.h"
#include "scheduler/state/image.h"
#include "scheduler/state/release.h"
#include "scheduler/state/retention.h"
#include "scheduler/state/secret.h"
#include "scheduler/vault.h"

typedef Bothy__Internal__V1__JobServiceFindRequest Question;
typedef Bothy__Internal__V1__JobServiceFindResponse Answer;

static void report(struct scheduler *scheduler, struct call *call, const StoredBuild *stored,
                   const JobReport *request) {
    if (!request->build) return call_refuse(call, ERR_MALFORMED, "the report has no build");
    struct key key = state_key(stored->tenant, stored->name);
    build_take_report(&scheduler->state, stored, request, clock_wall_us());
    watch_wake(scheduler, key.text);
    if (request->build->state != BUILD_STATE(RUNNING)) return request_reply(scheduler, call, NULL);
    scheduler_flush(scheduler);
    call_reply(call,
               &(Bothy__Internal__V1__JobServiceReportResponse)BOTHY__INTERNAL__V1__JOB_SERVICE_REPORT_RESPONSE__INIT);
}

static StoredBlob *want_blob(struct state *state, const char *tenant, const char *digest) {
    const StoredBlob *blob = state_get(state, KIND_BLOB, state_key(tenant, digest).text);
    if (blob) retention_want(state, tenant, digest, clock_wall_us());
    return (StoredBlob *)blob;
}

static StoredOutcome *find_outcome(struct state *state, const Build *build, const char *digest) {
    const StoredOutcome *outcome =
        state_get(state, KIND_OUTCOME, state_project_key(build->tenant, build->project, digest).text);
    for (size_t i = 0; outcome && i < outcome->n_artifacts; i++)
        if (!want_blob(state, build->tenant, outcome->artifacts[i]->digest)) return NULL;
    return (StoredOutcome *)outcome;
}

static bool signs_in_to(const Bothy__V1__SecretRule *given, struct target registry) {
    struct rule rule;
    return given->basic_user[0] && !given->n_paths && !given->n_methods &&
           rule_parse_https(given->host, &rule, &(struct err){ 0 }) == 0 && rule_allows(&rule, registry);
}

/* The caller frees it. "" if there is none. */
static char *find_login(const struct scheduler *scheduler, const Build *build, const char *registry) {
    const char *colon = strrchr(registry, ':');
    uint64_t port = 0;
    if (!colon || !text_parse_u64(colon + 1, &port)) return mem_strdup("");
    scoped(drop_mem) char *host = mem_copy(registry, (size_t)(colon - registry));
    struct key prefix = state_project_key(build->tenant, build->project, "");
    MAP_FOREACH_PREFIX(entry, &scheduler->state.tables[KIND_SECRET], prefix.text) {
        const StoredSecret *stored = entry->value;
        scoped(drop_message) Secret *secret = secret_describe(stored);
        for (size_t i = 0; secret && i < secret->n_rules; i++) {
            if (!signs_in_to(secret->rules[i], (struct target){ host, NULL, (uint16_t)port })) continue;
            scoped(drop_mem) char *value = vault_unseal(scheduler->vault, slice_of_bytes(stored->description),
                                                        slice_of_bytes(stored->sealed_value));
            if (value) return mem_printf("%s:%s", secret->rules[i]->basic_user, value);
        }
    }
    return mem_strdup("");
}

static void find(struct scheduler *scheduler, struct call *call, const Build *build, const Question *question) {
    struct state *state = &scheduler->state;
    Answer answer = BOTHY__INTERNAL__V1__JOB_SERVICE_FIND_RESPONSE__INIT;
    struct digest digest = { "" };
    struct err err = { 0 };
    EgressBound *bounds[BOUNDS_MAX];
    answer.outcome = find_outcome(state, build, question->inputs_digest);
    answer.blob = want_blob(state, build->tenant, question->blob_digest);
    scoped(drop_message) Manifest *manifest = answer.manifest =
        question->image[0] ? image_find(state, build->tenant, build->project, question->image, &digest, &err) : NULL;
    if (err.reason == ERR_UNAVAILABLE) return call_close(call, &err);
    if (manifest) retention_want(state, build->tenant, answer.image_digest = digest.text, clock_wall_us());
    scoped(drop_mem) char *login = answer.login = find_login(scheduler, build, question->registry);
    scoped(drop_message) Bothy__Internal__V1__Cluster *cluster = answer.cluster =
        question->registry[0] ? charters_describe_cluster(scheduler) : NULL;
    if (cluster) answer.n_bounds = egress_bounds(state, build->tenant, build->project, answer.bounds = bounds);
    call_reply(call, &answer);
}

static void add_image(struct scheduler *scheduler, struct call *call, const Build *build,
                      const Bothy__Internal__V1__JobServiceAddImageRequest *request) {
    struct digest digest;
    struct err err;
    struct state *state = &scheduler->state;
    StoredTag tag = BOTHY__INTERNAL__V1__STORED_TAG__INIT;
    tag.digest = digest.text;
    tag.origin = request->origin;
    tag.origin_digest = request->origin_digest;
    tag.create_time_us = clock_wall_us();
    if (image_add(state, build->tenant, build->project, request->manifest, tag.create_time_us, &digest, &err) < 0 ||
        (request->name[0] && !image_set_name(state, build->tenant, build->project, request->name, tag, &err)))
        return call_close(call, &err);
    Bothy__Internal__V1__JobServiceAddImageResponse response =
        BOTHY__INTERNAL__V1__JOB_SERVICE_ADD_IMAGE_RESPONSE__INIT;
    response.digest = digest.text;
    waiter_reply_when_saved(scheduler, call, &response);
}

static void switch_route(struct scheduler *scheduler, struct call *call, const Build *build) {
    struct err err;
    const StoredRelease *stored = release_switch(&scheduler->state, build, clock_wall_us(), &err);
    if (!stored) return call_close(call, &err);
    char *replaced[REPLICAS_MAX];
    Bothy__Internal__V1__JobServiceServeResponse response = BOTHY__INTERNAL__V1__JOB_SERVICE_SERVE_RESPONSE__INIT;
    response.n_replaced = release_list_workspaces(&scheduler->state, stored->replaced, response.replaced = replaced);
    waiter_reply_when_saved(scheduler, call, &response);
}

void api_job_ask(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const struct method *method = call_method(call);
    struct err err;
    const StoredBuild *stored = jobs_check_lease(&scheduler->state, message_get_message(request, "lease"), &err);
    const char *trouble = saver_trouble(scheduler->saver);
    if (!stored) return call_close(call, &err);
    if (trouble && method->effect == EFFECT_CHANGES)
        return call_refuse(call, ERR_UNAVAILABLE, "nothing can change while %s; try again", trouble);
    switch (method->id) {
    case METHOD_JOB_REPORT: return report(scheduler, call, stored, request);
    case METHOD_JOB_FIND: return find(scheduler, call, stored->build, request);
    case METHOD_JOB_ADD_IMAGE: return add_image(scheduler, call, stored->build, request);
    default: return switch_route(scheduler, call, stored->build);
    }
}
