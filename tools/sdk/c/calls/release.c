/* EnvironmentService and ReleaseService. */
#include "tools/sdk/c/calls/build.h"

static void describe_environment(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Environment *from = message;
    const Bothy__V1__ReleaseRule *given = from->rule ?: request_message(pool, &bothy__v1__release_rule__descriptor);
    struct bothy_release_rule *rule = pool_alloc(pool, 1, sizeof *rule);
    *rule = (struct bothy_release_rule){ sizeof *rule, result_strings(pool, given->steps, given->n_steps),
                                         given->approvals };
    *(struct bothy_environment *)item = (struct bothy_environment){
        .name = from->name,
        .project = from->project,
        .route = from->route,
        .url = from->url,
        .visibility = result_word(pool, &bothy__v1__visibility__descriptor, (int)from->visibility),
        .release = from->release,
        .env = result_pairs(pool, (struct message_pair **)from->env, from->n_env),
        .rule = rule,
        .replicas = from->replicas,
        .drain_timeout_ms = result_duration_ms(from->drain_timeout) ?: BOTHY_NEVER,
        .sleep_after_ms = result_duration_ms(from->sleep_after) ?: BOTHY_NEVER,
        .create_time_us = result_time_us(from->create_time),
        .unconfirmed_edges = result_names(pool, response, "unconfirmed_edges"),
    };
}

static const struct result_type environment_type = { sizeof(struct bothy_environment), describe_environment };

static Google__Protobuf__Duration *duration_or_never(struct pool *pool, uint64_t ms) {
    return ms == BOTHY_NEVER ? request_message(pool, &google__protobuf__duration__descriptor)
                             : request_duration(pool, ms);
}

const struct bothy_environment *bothy_environment_set(struct bothy *client, const char *name,
                                                      const struct bothy_environment_options *given,
                                                      struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    struct bothy_environment_options options;
    struct bothy_release_rule rule;
    struct err err;
    if (options_read(&options, given, &err) < 0 || options_read(&rule, options.rule, &err) < 0)
        return client_refuse(client, &err, error);
    Bothy__V1__EnvironmentServiceSetRequest *request =
        request_of(&pool, METHOD_ENVIRONMENT_SET, options.project, name, options.route);
    if (request_set_word(request, "visibility", options.visibility, &err) < 0 ||
        request_set_pairs(&pool, request, "env", options.env, NULL, &err) < 0)
        return client_refuse(client, &err, error);
    request_set_strings(&pool, request, "remove_env", options.remove_env);
    request->replicas = options.replicas;
    request->drain_timeout = duration_or_never(&pool, options.drain_timeout_ms);
    request->sleep_after = duration_or_never(&pool, options.sleep_after_ms);
    if (options.rule) {
        request->rule = request_message(&pool, &bothy__v1__release_rule__descriptor);
        request->rule->approvals = rule.approvals;
        request_set_strings(&pool, request->rule, "steps", rule.steps);
    }
    return client_get(client, METHOD_ENVIRONMENT_SET, request, &environment_type, error);
}

const struct bothy_environment *bothy_environment_get(struct bothy *client, const char *project,
                                                      const char *environment, struct bothy_error *error) {
    RETURN_GET(client, METHOD_ENVIRONMENT_GET, &environment_type, error, project, environment);
}

const struct bothy_environment_list *bothy_environment_list(struct bothy *client, const char *project,
                                                            struct bothy_error *error) {
    return list_in_project(client, METHOD_ENVIRONMENT_LIST, project, &environment_type, error);
}

const struct bothy_revocation *bothy_environment_delete(struct bothy *client, const char *project,
                                                        const char *environment, struct bothy_error *error) {
    RETURN_GET(client, METHOD_ENVIRONMENT_DELETE, &revocation_type, error, project, environment);
}

static void describe_approval(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Approval *from = message;
    *(struct bothy_approval *)item =
        (struct bothy_approval){ from->principal, from->digest, from->comment, result_time_us(from->time) };
}

static const struct result_type approval_type = { sizeof(struct bothy_approval), describe_approval };

static void describe_release(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Release *from = message;
    *(struct bothy_release *)item = (struct bothy_release){
        .id = from->id,
        .tenant = from->tenant,
        .project = from->project,
        .environment = from->environment,
        .url = from->url,
        .state = result_word(pool, &bothy__v1__release_state__descriptor, (int)from->state),
        .state_message = from->state_message,
        .build = from->build,
        .git_commit = from->git_commit,
        .digest = from->digest,
        .app = result_member(pool, from->app ?: request_message(pool, &bothy__v1__app__descriptor), &app_type),
        .authors = result_strings(pool, from->authors, from->n_authors),
        .approvals = result_members(pool, from, "approvals", &approval_type),
        .rollout_build = from->rollout_build,
        .replicas = result_strings(pool, from->replicas, from->n_replicas),
        .rollback_of = from->rollback_of,
        .rollback_by = from->rollback_by,
        .create_time_us = result_time_us(from->create_time),
        .serve_time_us = result_time_us(from->serve_time),
    };
}

static const struct result_type release_type = { sizeof(struct bothy_release), describe_release };

const struct bothy_release *bothy_release_create(struct bothy *client, const char *build, const char *environment,
                                                 struct bothy_error *error) {
    RETURN_GET(client, METHOD_RELEASE_CREATE, &release_type, error, build, environment);
}

const struct bothy_release *bothy_release_approve(struct bothy *client, const char *release,
                                                  const struct bothy_approve_options *given,
                                                  struct bothy_error *error) {
    struct bothy_approve_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    RETURN_GET(client, METHOD_RELEASE_APPROVE, &release_type, error, release, options.digest, options.comment);
}

const struct bothy_release *bothy_release_cancel(struct bothy *client, const char *release, struct bothy_error *error) {
    RETURN_GET(client, METHOD_RELEASE_CANCEL, &release_type, error, release);
}

const struct bothy_release *bothy_release_rollback(struct bothy *client, const char *project, const char *environment,
                                                   const char *release, struct bothy_error *error) {
    RETURN_GET(client, METHOD_RELEASE_ROLLBACK, &release_type, error, project, environment, release);
}

const struct bothy_release *bothy_release_get(struct bothy *client, const char *release, struct bothy_error *error) {
    RETURN_GET(client, METHOD_RELEASE_GET, &release_type, error, release);
}

const struct bothy_release_list *bothy_release_list(struct bothy *client, const char *project, const char *environment,
                                                    struct bothy_error *error) {
    Bothy__V1__ReleaseServiceListRequest request = BOTHY__V1__RELEASE_SERVICE_LIST_REQUEST__INIT;
    request.project = (char *)project;
    request.environment = (char *)environment;
    return client_list(client, METHOD_RELEASE_LIST, &request, &release_type, error);
}
