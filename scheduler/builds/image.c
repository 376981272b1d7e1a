/* ImageService. */
#include "scheduler/state/image.h"

#include "common/base/clock.h"
#include "scheduler/api/page.h"
#include "scheduler/builds/api.h"
#include "scheduler/state/tenancy.h"

#include <sys/param.h>

typedef Bothy__V1__Image Image;

/* False once the call has been refused. */
static bool begin(struct call *call, const void *request, Bothy__V1__BuildKind kind, Build *draft, BuildPlan *plan) {
    *draft = (Build)BOTHY__V1__BUILD__INIT;
    *plan = (BuildPlan)BOTHY__INTERNAL__V1__BUILD_PLAN__INIT;
    draft->kind = kind;
    draft->image = (char *)message_get_string(request, "name");
    plan->platform = (char *)message_get_string(request, "platform");
    if (draft->image[0] || kind == BUILD_KIND(PULL) || kind == BUILD_KIND(IMPORT))
        return (draft->project = request_project(call, message_get_string(request, "project")));
    call_refuse(call, ERR_INVALID_ARGUMENT, "`name` is empty; give the image one");
    return false;
}

void api_image_pull(void *scheduler, struct call *call, const void *message) {
    const Bothy__V1__ImageServicePullRequest *request = message;
    Build draft;
    BuildPlan plan;
    struct err err;
    if (reference_parse(request->reference, &(struct reference){ 0 }, &err) < 0) return call_close(call, &err);
    if (!begin(call, request, BUILD_KIND(PULL), &draft, &plan)) return;
    plan.reference = request->reference;
    if (!draft.image[0]) draft.image = request->reference;
    request_build(scheduler, call, draft, plan);
}

void api_image_import(void *scheduler, struct call *call, const void *message) {
    const Bothy__V1__ImageServiceImportRequest *request = message;
    Build draft;
    BuildPlan plan;
    Source source = BOTHY__V1__SOURCE__INIT;
    source.blob_digest = request->blob_digest;
    if (!begin(call, request, BUILD_KIND(IMPORT), &draft, &plan)) return;
    draft.source = &source;
    request_build(scheduler, call, draft, plan);
}

void api_image_capture(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__ImageServiceCaptureRequest *request = message;
    Build draft;
    BuildPlan plan;
    struct err err;
    Source source = BOTHY__V1__SOURCE__INIT;
    source.workspace = request->workspace;
    source.snapshot = request->snapshot;
    const struct workspace *workspace =
        state_find_workspace(&scheduler->state, call_header(call), request->workspace, &err);
    if (!workspace) return call_close(call, &err);
    if (!begin(call, request, BUILD_KIND(CAPTURE), &draft, &plan)) return;
    draft.project = workspace->stored->placement->project;
    draft.source = &source;
    request_build(scheduler, call, draft, plan);
}

void api_image_build(void *scheduler, struct call *call, const void *message) {
    const Bothy__V1__ImageServiceBuildRequest *request = message;
    Build draft;
    BuildPlan plan;
    struct err err;
    if (!begin(call, request, BUILD_KIND(DOCKERFILE), &draft, &plan)) return;
    if (duration_to_ms(request->timeout, "timeout", &plan.timeout_ms, &err) < 0) return call_close(call, &err);
    draft.source = request->source;
    plan.file = request->file;
    plan.n_args = request->n_args;
    plan.args = (void *)request->args;
    plan.target = request->target;
    plan.egress = request->egress;
    plan.resources = request->resources;
    plan.no_cache = request->no_cache;
    request_build(scheduler, call, draft, plan);
}

/* For message_free, or NULL. */
static Image *describe(const struct state *state, const char *tenant, const char *project, const char *name,
                       struct err *err) {
    struct digest digest;
    scoped(drop_message) Manifest *manifest = image_find(state, tenant, project, name, &digest, err);
    if (!manifest) return NULL;
    const StoredTag *tag = image_find_tag(state, tenant, project, name);
    Google__Protobuf__Timestamp time = timestamp_from_us(tag ? tag->create_time_us : 0);
    char *layers[IMAGE_LAYERS_MAX];
    Image image = BOTHY__V1__IMAGE__INIT;
    image.name = tag ? strchr(tag->name, '/') + 1 : digest_digits(name) ? "" : (char *)name;
    image.project = text_equal(manifest->base_digest, digest.text) ? "" : (char *)project;
    image.digest = digest.text;
    image.config = manifest->config;
    image.layer_digests = layers;
    for (size_t i = 0; i < MIN(manifest->n_layers, IMAGE_LAYERS_MAX); i++) {
        layers[image.n_layer_digests++] = manifest->layers[i]->digest;
        image.size_bytes += manifest->layers[i]->size_bytes;
    }
    image.origin = tag ? tag->origin : "";
    image.origin_digest = tag ? tag->origin_digest : "";
    image.create_time = tag ? &time : NULL;
    return message_clone(&image);
}

static void reply(struct scheduler *scheduler, struct call *call, const char *project, const char *name) {
    struct err err;
    scoped(drop_message) Image *image = describe(&scheduler->state, call_header(call)->tenant, project, name, &err);
    image ? request_reply(scheduler, call, image) : call_close(call, &err);
}

void api_image_get(void *scheduler, struct call *call, const void *message) {
    const Bothy__V1__ImageServiceGetRequest *request = message;
    const char *project = request_project(call, request->project);
    if (project) reply(scheduler, call, project, request->image);
}

struct listing {
    const struct state *state;
    const struct call *call;
    const void *request;
};

/* The value is "project/name", with no project for one of the cluster's. */
static void *describe_listed(const void *value, const void *ctx) {
    const struct listing *listing = ctx;
    size_t len = strcspn(value, "/");
    scoped(drop_mem) char *project = mem_copy(value, len);
    if (len && !request_lists(listing->call, listing->request, project)) return NULL;
    return describe(listing->state, call_header(listing->call)->tenant, project, (const char *)value + len + 1,
                    &(struct err){ 0 });
}

void api_image_list(void *ctx, struct call *call, const void *request) {
    const struct state *state = &((struct scheduler *)ctx)->state;
    struct map names = { 0 };
    for (size_t i = 0; i < state->nodes.count; i++) {
        const Bothy__Internal__V1__NodeInfo *info = state->node_list[i]->info;
        for (size_t k = 0; info && k < info->n_images; k++) {
            char *name = mem_printf("/%s", info->images[k]->key);
            free(map_put(&names, name, name));
        }
    }
    struct key prefix = page_prefix(call);
    MAP_FOREACH_PREFIX(entry, &state->tables[KIND_TAG], prefix.text) {
        char *name = mem_strdup(((const StoredTag *)entry->value)->name);
        map_put(&names, name, name);
    }
    page_reply(call, request, &names, "", describe_listed, &(struct listing){ state, call, request });
    map_clear(&names, free);
}

void api_image_tag(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    struct state *state = &scheduler->state;
    const Bothy__V1__ImageServiceTagRequest *request = message;
    const char *tenant = call_header(call)->tenant, *from = request_project(call, request->project),
               *to = from && request->to_project[0] ? request_project(call, request->to_project) : from;
    if (!to) return;
    struct digest digest;
    struct err err;
    const StoredTag *old = image_find_tag(state, tenant, from, request->image);
    StoredTag tag = old ? *old : (StoredTag)BOTHY__INTERNAL__V1__STORED_TAG__INIT;
    tag.digest = digest.text;
    tag.create_time_us = clock_wall_us();
    scoped(drop_message) Manifest *manifest = image_find(state, tenant, from, request->image, &digest, &err);
    if (!manifest || !tenancy_ensure_project(state, tenant, to, tag.create_time_us, &err) ||
        image_add(state, tenant, to, manifest, tag.create_time_us, &digest, &err) < 0 ||
        !image_set_name(state, tenant, to, request->name, tag, &err))
        return call_close(call, &err);
    reply(scheduler, call, to, request->name);
}

void api_image_delete(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__ImageServiceDeleteRequest *request = message;
    const char *project = request_project(call, request->project);
    if (!project) return;
    const StoredTag *tag = image_find_tag(&scheduler->state, call_header(call)->tenant, project, request->image);
    if (!tag)
        return call_refuse(call, ERR_IMAGE_NOT_FOUND,
                           "the project %s has no image of its own named \"%.200s\"; `bothy image ls` lists them",
                           project, request->image);
    image_remove_name(&scheduler->state, tag);
    request_reply(scheduler, call, NULL);
}
