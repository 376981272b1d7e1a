/* ImageService. */
#include "tools/sdk/c/calls/build.h"
#include "tools/sdk/c/calls/egress.h"

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Image *from = message;
    const Bothy__V1__ImageConfig *config = from->config ?: request_message(pool, &bothy__v1__image_config__descriptor);
    *(struct bothy_image *)item = (struct bothy_image){
        .name = from->name,
        .project = from->project,
        .digest = from->digest,
        .origin = from->origin,
        .origin_digest = from->origin_digest,
        .user = config->user,
        .workdir = config->workdir,
        .env = result_os_strings(pool, config->env, config->n_env),
        .labels = result_pairs(pool, (struct message_pair **)config->labels, config->n_labels),
        .entrypoint = result_os_strings(pool, config->entrypoint, config->n_entrypoint),
        .cmd = result_os_strings(pool, config->cmd, config->n_cmd),
        .shell = result_os_strings(pool, config->shell, config->n_shell),
        .ports = result_strings(pool, config->ports, config->n_ports),
        .layer_digests = result_strings(pool, from->layer_digests, from->n_layer_digests),
        .size_bytes = from->size_bytes,
        .create_time_us = result_time_us(from->create_time),
    };
}

static const struct result_type image_type = { sizeof(struct bothy_image), describe };

static const struct bothy_build *bring(struct bothy *client, enum method_id method, const char *from,
                                       const struct bothy_image_options *given, struct bothy_error *error) {
    struct bothy_image_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    RETURN_GET(client, method, &build_type, error, options.project, from, options.name, options.platform);
}

const struct bothy_build *bothy_image_pull(struct bothy *client, const char *reference,
                                           const struct bothy_image_options *options, struct bothy_error *error) {
    return bring(client, METHOD_IMAGE_PULL, reference, options, error);
}

const struct bothy_build *bothy_image_import(struct bothy *client, const char *blob_digest,
                                             const struct bothy_image_options *options, struct bothy_error *error) {
    return bring(client, METHOD_IMAGE_IMPORT, blob_digest, options, error);
}

const struct bothy_build *bothy_image_capture(struct bothy *client, const char *workspace, const char *snapshot,
                                              const char *name, struct bothy_error *error) {
    RETURN_GET(client, METHOD_IMAGE_CAPTURE, &build_type, error, workspace, snapshot, name);
}

const struct bothy_build *bothy_image_build(struct bothy *client, const struct bothy_build_source *source,
                                            const char *name, const struct bothy_dockerfile_options *given,
                                            struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__ImageServiceBuildRequest request = BOTHY__V1__IMAGE_SERVICE_BUILD_REQUEST__INIT;
    struct bothy_dockerfile_options options;
    struct bothy_container container;
    struct err err;
    if (options_read(&options, given, &err) < 0 || options_read(&container, options.container, &err) < 0 ||
        build_source_set(&pool, &request, source, &err) < 0 ||
        egress_set(&pool, &request, "egress", container.egress, &err) < 0 ||
        request_set_pairs(&pool, &request, "args", options.args, NULL, &err) < 0)
        return client_refuse(client, &err, error);
    request.project = request_text(&pool, container.project);
    request.resources = request_resources(&pool, &container);
    request.name = request_text(&pool, name);
    request.file = request_text(&pool, options.file);
    request.target = request_text(&pool, options.target);
    request.timeout = request_duration(&pool, options.timeout_ms);
    request.no_cache = options.no_cache;
    return client_get(client, METHOD_IMAGE_BUILD, &request, &build_type, error);
}

const struct bothy_image *bothy_image_get(struct bothy *client, const char *project, const char *image,
                                          struct bothy_error *error) {
    RETURN_GET(client, METHOD_IMAGE_GET, &image_type, error, project, image);
}

const struct bothy_image_list *bothy_image_list(struct bothy *client, const char *project, struct bothy_error *error) {
    return list_in_project(client, METHOD_IMAGE_LIST, project, &image_type, error);
}

const struct bothy_image *bothy_image_tag(struct bothy *client, const char *project, const char *image,
                                          const char *to_project, const char *name, struct bothy_error *error) {
    RETURN_GET(client, METHOD_IMAGE_TAG, &image_type, error, project, image, name, to_project);
}

int bothy_image_delete(struct bothy *client, const char *project, const char *image, struct bothy_error *error) {
    RETURN_TELL(client, METHOD_IMAGE_DELETE, error, project, image);
}
