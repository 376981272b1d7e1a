/* TriggerService. */
#include "tools/sdk/c/calls/build.h"

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Trigger *from = message;
    *(struct bothy_trigger *)item = (struct bothy_trigger){
        .name = from->name,
        .project = from->project,
        .url = from->url,
        .file = from->file,
        .environment = from->environment,
        .secret = message_get_string(response, "secret"),
        .source = result_member(pool, from->source ?: request_message(pool, &bothy__v1__source__descriptor),
                                &build_source_type),
        .create_time_us = result_time_us(from->create_time),
    };
}

static const struct result_type trigger_type = { sizeof(struct bothy_trigger), describe };

const struct bothy_trigger *bothy_trigger_create(struct bothy *client, const char *name,
                                                 const struct bothy_build_source *source,
                                                 const struct bothy_trigger_options *given, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    struct bothy_trigger_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__TriggerServiceCreateRequest *request = request_of(&pool, METHOD_TRIGGER_CREATE, options.project, name);
    if (build_source_set(&pool, request, source, &err) < 0) return client_refuse(client, &err, error);
    request->file = request_text(&pool, options.file);
    request->environment = request_text(&pool, options.environment);
    return client_get(client, METHOD_TRIGGER_CREATE, request, &trigger_type, error);
}

const struct bothy_trigger_list *bothy_trigger_list(struct bothy *client, const char *project,
                                                    struct bothy_error *error) {
    return list_in_project(client, METHOD_TRIGGER_LIST, project, &trigger_type, error);
}

int bothy_trigger_delete(struct bothy *client, const char *project, const char *trigger, struct bothy_error *error) {
    RETURN_TELL(client, METHOD_TRIGGER_DELETE, error, project, trigger);
}
