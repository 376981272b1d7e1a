/* BuildService, but for Watch. */
#include "common/base/clock.h"
#include "scheduler/api/page.h"
#include "scheduler/builds/api.h"
#include "scheduler/builds/provenance.h"
#include "scheduler/builds/watch.h"
#include "scheduler/state/retention.h"

void api_build_create(void *scheduler, struct call *call, const void *message) {
    const Bothy__V1__BuildServiceCreateRequest *request = message;
    Build draft = BOTHY__V1__BUILD__INIT;
    BuildPlan plan = BOTHY__INTERNAL__V1__BUILD_PLAN__INIT;
    struct err err;
    if (!(draft.project = request_project(call, request->project))) return;
    if (request->file[0] && request->pipeline[0])
        return call_refuse(call, ERR_INVALID_ARGUMENT, "give `file` or `pipeline`, not both");
    if (duration_to_ms(request->timeout, "timeout", &plan.timeout_ms, &err) < 0 ||
        duration_to_ms(request->retention, "retention", &plan.retention_ms, &err) < 0)
        return call_close(call, &err);
    draft.kind = BUILD_KIND(PIPELINE);
    draft.source = request->source;
    draft.environment = request->environment;
    plan.file = request->file;
    plan.pipeline = request->pipeline;
    plan.no_cache = request->no_cache;
    plan.egress = request->egress;
    request_build(scheduler, call, draft, plan);
}

/* NULL once the call has been refused. */
static const StoredBuild *find(struct scheduler *scheduler, struct call *call, const void *request) {
    struct err err;
    const StoredBuild *stored =
        build_find(&scheduler->state, call_header(call), message_get_string(request, "build"), &err);
    if (!stored) call_close(call, &err);
    return stored;
}

static void reply(struct scheduler *scheduler, struct call *call, const Build *build) {
    scoped(drop_message) Build *shown = watch_show_build(build, call_header(call));
    request_reply(scheduler, call, shown);
}

void api_build_get(void *scheduler, struct call *call, const void *request) {
    const StoredBuild *stored = find(scheduler, call, request);
    if (stored) reply(scheduler, call, stored->build);
}

struct listing {
    const struct call *call;
    const void *request;
};

static void *describe(const void *value, const void *ctx) {
    const struct listing *listing = ctx;
    const Build *build = ((const StoredBuild *)value)->build;
    if (build->kind == BUILD_KIND(TASK) || !request_lists(listing->call, listing->request, build->project)) return NULL;
    return watch_show_build(build, call_header(listing->call));
}

void api_build_list(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    page_reply(call, request, &scheduler->state.tables[KIND_BUILD], page_prefix(call).text, describe,
               &(struct listing){ call, request });
}

void api_build_cancel(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const StoredBuild *stored = find(scheduler, call, request);
    if (!stored) return;
    struct asker asker = request_asker(scheduler, call);
    struct err why;
    err_set(&why, ERR_CANCELED, 0, "it was cancelled by %s", asker.name.text);
    if (!stored->build->end_time) build_fail(&scheduler->state, stored, &why, asker.now_us);
    reply(scheduler, call, find(scheduler, call, request)->build);
}

static bool has_artifacts(const Build *build) {
    return build->kind == BUILD_KIND(PIPELINE) && build->state == BUILD_STATE(SUCCEEDED) && !build->image_digest[0];
}

static void refuse_without_artifacts(struct call *call, const Build *build) {
    call_refuse(call, ERR_FAILED_PRECONDITION,
                "the build %s is no bothy.yaml pipeline that has succeeded; name one that is", build->id);
}

/* Retry and Verify. */
void api_build_repeat(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const StoredBuild *stored = find(scheduler, call, request);
    if (!stored) return;
    const Build *origin = stored->build;
    bool verifies = call_method(call)->id == METHOD_BUILD_VERIFY;
    if (verifies && !has_artifacts(origin)) return refuse_without_artifacts(call, origin);
    if (!origin->end_time || origin->kind == BUILD_KIND(ROLLOUT))
        return call_refuse(call, ERR_FAILED_PRECONDITION, "%s",
                           origin->end_time ? "a rollout is not retried; promote its build again"
                                            : "the build has not ended; wait for it, or cancel it");
    Build draft = BOTHY__V1__BUILD__INIT;
    BuildPlan plan = *stored->plan;
    draft.project = origin->project;
    draft.kind = origin->kind;
    draft.n_authors = origin->n_authors;
    draft.authors = origin->authors;
    draft.source = origin->source;
    draft.image = origin->image;
    draft.environment = verifies ? "" : origin->environment;
    draft.verifies = verifies || origin->verifies;
    draft.origin_build = origin->verifies && !verifies ? origin->origin_build : origin->id;
    if (retention_find_blob(&scheduler->state, origin->tenant, origin->source_digest, &(struct err){ 0 })) {
        draft.source_digest = origin->source_digest;
        draft.git_commit = origin->git_commit;
        retention_want(&scheduler->state, origin->tenant, origin->source_digest, clock_wall_us());
    }
    plan.no_cache = draft.verifies || message_get_number(request, "no_cache");
    request_build(scheduler, call, draft, plan);
}

void api_build_get_provenance(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const StoredBuild *stored = find(scheduler, call, request);
    if (!stored) return;
    if (!has_artifacts(stored->build)) return refuse_without_artifacts(call, stored->build);
    scoped(buf_free) struct buf statement = { 0 };
    provenance_write(stored, scheduler->settings->api_url, &statement);
    Bothy__V1__BuildServiceGetProvenanceResponse response = BOTHY__V1__BUILD_SERVICE_GET_PROVENANCE_RESPONSE__INIT;
    response.statement = (char *)buf_cstr(&statement);
    call_reply(call, &response);
}

void api_build_delete(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const StoredBuild *stored = find(scheduler, call, request);
    struct err err;
    if (!stored) return;
    retention_delete_build(&scheduler->state, stored, &err) < 0 ? call_close(call, &err)
                                                                : request_reply(scheduler, call, NULL);
}
