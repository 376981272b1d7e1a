/* BuildService, but for Watch. */
#include "tools/sdk/c/calls/build.h"

#include "tools/sdk/c/calls/egress.h"
#include "tools/sdk/c/core/member.h"

static void describe_source(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Source *from = message;
    *(struct bothy_build_source *)item = (struct bothy_build_source){ sizeof(struct bothy_build_source),
                                                                      from->blob_digest,
                                                                      from->git_url,
                                                                      from->git_ref,
                                                                      from->git_secret,
                                                                      from->workspace,
                                                                      from->snapshot,
                                                                      result_os_text(pool, from->directory) };
}

const struct result_type build_source_type = { sizeof(struct bothy_build_source), describe_source };

static void describe_artifact(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Artifact *from = message;
    *(struct bothy_artifact *)item = (struct bothy_artifact){ result_os_text(pool, from->path), from->digest,
                                                              from->size_bytes, from->directory, from->executable };
}

static const struct result_type artifact_type = { sizeof(struct bothy_artifact), describe_artifact };

static void describe_step(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Step *from = message;
    *(struct bothy_step *)item = (struct bothy_step){
        .name = from->name,
        .state = result_word(pool, &bothy__v1__build_state__descriptor, (int)from->state),
        .message = from->message,
        .command = from->command,
        .image = from->image,
        .image_digest = from->image_digest,
        .inputs_digest = from->inputs_digest,
        .sandbox_id = from->sandbox_id,
        .log_digest = from->log_digest,
        .needs = result_strings(pool, from->needs, from->n_needs),
        .hosts = result_strings(pool, from->hosts, from->n_hosts),
        .artifacts = result_members(pool, from, "artifacts", &artifact_type),
        .start_time_us = result_time_us(from->start_time),
        .end_time_us = result_time_us(from->end_time),
        .exit_code = from->exit_code,
        .cached = from->cached,
    };
}

static const struct result_type step_type = { sizeof(struct bothy_step), describe_step };

static void describe_app(struct pool *pool, const void *message, const void *response, void *item) {
    static const Bothy__V1__Resources defaults = BOTHY__V1__RESOURCES__INIT;
    const Bothy__V1__App *from = message;
    const Bothy__V1__Resources *limits = from->resources ?: &defaults;
    struct bothy_container *container = pool_alloc(pool, 1, sizeof *container);
    *container = (struct bothy_container){ sizeof *container,
                                           from->image_digest,
                                           "",
                                           limits->cpu_millicores,
                                           limits->processes,
                                           limits->memory_bytes,
                                           limits->disk_bytes,
                                           .egress = egress_describe(pool, from->egress) };
    *(struct bothy_app *)item = (struct bothy_app){
        .image_digest = from->image_digest,
        .files = result_member(pool, from->files, &artifact_type),
        .argv = result_os_strings(pool, from->argv, from->n_argv),
        .env = result_pairs(pool, (struct message_pair **)from->env, from->n_env),
        .shell = result_os_text(pool, from->shell),
        .user = from->user,
        .ready_path = from->ready_path,
        .port = from->port,
        .ready_timeout_ms = result_duration_ms(from->ready_timeout),
        .container = container,
    };
}

const struct result_type app_type = { sizeof(struct bothy_app), describe_app };

static void describe_difference(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Difference *from = message;
    *(struct bothy_difference *)item =
        (struct bothy_difference){ from->step, result_os_text(pool, from->path), from->reason };
}

static const struct result_type difference_type = { sizeof(struct bothy_difference), describe_difference };

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Build *from = message;
    *(struct bothy_build *)item = (struct bothy_build){
        .id = from->id,
        .tenant = from->tenant,
        .project = from->project,
        .kind = result_word(pool, &bothy__v1__build_kind__descriptor, (int)from->kind),
        .state = result_word(pool, &bothy__v1__build_state__descriptor, (int)from->state),
        .state_reason = from->state_reason,
        .state_message = from->state_message,
        .authors = result_strings(pool, from->authors, from->n_authors),
        .source = result_member(pool, from->source, &build_source_type),
        .source_digest = from->source_digest,
        .git_commit = from->git_commit,
        .steps = result_members(pool, from, "steps", &step_type),
        .image = from->image,
        .image_digest = from->image_digest,
        .app = result_member(pool, from->app, &app_type),
        .origin_build = from->origin_build,
        .verifies = from->verifies,
        .differences = result_members(pool, from, "differences", &difference_type),
        .environment = from->environment,
        .release = from->release,
        .trigger = from->trigger,
        .create_time_us = result_time_us(from->create_time),
        .end_time_us = result_time_us(from->end_time),
        .expire_time_us = result_time_us(from->expire_time),
    };
}

const struct result_type build_type = { sizeof(struct bothy_build), describe };

int build_source_set(struct pool *pool, void *request, const struct bothy_build_source *given, struct err *err) {
    struct bothy_build_source from;
    if (options_read(&from, given, err) < 0) return -1;
    Bothy__V1__Source *source = MEMBER(request, "source", void *) =
        request_message(pool, &bothy__v1__source__descriptor);
    source->blob_digest = request_text(pool, from.blob_digest);
    source->git_url = request_text(pool, from.git_url);
    source->git_ref = request_text(pool, from.git_ref);
    source->git_secret = request_text(pool, from.git_secret);
    source->workspace = request_text(pool, from.workspace);
    source->snapshot = request_text(pool, from.snapshot);
    source->directory = request_text(pool, from.directory);
    return 0;
}

const void *list_in_project(struct bothy *client, enum method_id method, const char *project,
                            const struct result_type *type, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    void *request = request_message(&pool, method_request(method_get(method)));
    MEMBER(request, "project", char *) = request_text(&pool, project);
    return client_list(client, method, request, type, error);
}

const struct bothy_build *bothy_build_create(struct bothy *client, const struct bothy_build_source *source,
                                             const struct bothy_build_options *given, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__BuildServiceCreateRequest request = BOTHY__V1__BUILD_SERVICE_CREATE_REQUEST__INIT;
    struct bothy_build_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0 || build_source_set(&pool, &request, source, &err) < 0 ||
        egress_set(&pool, &request, "egress", options.egress, &err) < 0)
        return client_refuse(client, &err, error);
    request.project = request_text(&pool, options.project);
    request.file = request_text(&pool, options.file);
    request.pipeline = request_text(&pool, options.pipeline);
    request.environment = request_text(&pool, options.environment);
    request.timeout = request_duration(&pool, options.timeout_ms);
    request.retention = request_duration(&pool, options.retention_ms);
    request.no_cache = options.no_cache;
    return client_get(client, METHOD_BUILD_CREATE, &request, &build_type, error);
}

const struct bothy_build *bothy_build_get(struct bothy *client, const char *build, struct bothy_error *error) {
    RETURN_GET(client, METHOD_BUILD_GET, &build_type, error, build);
}

const struct bothy_build_list *bothy_build_list(struct bothy *client, const char *project, struct bothy_error *error) {
    return list_in_project(client, METHOD_BUILD_LIST, project, &build_type, error);
}

const struct bothy_build *bothy_build_cancel(struct bothy *client, const char *build, struct bothy_error *error) {
    RETURN_GET(client, METHOD_BUILD_CANCEL, &build_type, error, build);
}

const struct bothy_build *bothy_build_retry(struct bothy *client, const char *build,
                                            const struct bothy_retry_options *given, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    struct bothy_retry_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__BuildServiceRetryRequest *request = request_of(&pool, METHOD_BUILD_RETRY, build);
    request->no_cache = options.no_cache;
    return client_get(client, METHOD_BUILD_RETRY, request, &build_type, error);
}

const struct bothy_build *bothy_build_verify(struct bothy *client, const char *build, struct bothy_error *error) {
    RETURN_GET(client, METHOD_BUILD_VERIFY, &build_type, error, build);
}

static void describe_provenance(struct pool *pool, const void *message, const void *response, void *item) {
    ((struct bothy_provenance *)item)->statement = message_get_string(message, "statement");
}

const struct bothy_provenance *bothy_build_get_provenance(struct bothy *client, const char *build,
                                                          struct bothy_error *error) {
    static const struct result_type type = { sizeof(struct bothy_provenance), describe_provenance };
    RETURN_GET(client, METHOD_BUILD_GET_PROVENANCE, &type, error, build);
}

int bothy_build_delete(struct bothy *client, const char *build, struct bothy_error *error) {
    RETURN_TELL(client, METHOD_BUILD_DELETE, error, build);
}
