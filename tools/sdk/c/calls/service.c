/* ServiceService, apart from Read. */
#include "tools/sdk/c/calls/job.h"
#include "tools/sdk/c/core/member.h"

static void describe_spec(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__ServiceSpec *from = message;
    const Bothy__V1__Readiness *readiness = from->readiness ?: request_message(pool, &bothy__v1__readiness__descriptor);
    *(struct bothy_service_spec *)item = (struct bothy_service_spec){
        .size = sizeof(struct bothy_service_spec),
        .argv = result_os_strings(pool, from->argv, from->n_argv),
        .env = result_pairs(pool, MESSAGE_PAIRS(from->env), from->n_env),
        .shell = result_os_text(pool, from->shell),
        .cwd = result_os_text(pool, from->cwd),
        .user = from->user,
        .grace_period_ms = result_duration_ms(from->grace_period),
        .restart =
            from->restart ? result_word(pool, &bothy__v1__restart_policy__descriptor, (int)from->restart) : "always",
        .backoff_ms = result_duration_ms(from->backoff),
        .max_backoff_ms = result_duration_ms(from->max_backoff),
        .max_restarts = from->max_restarts,
        .ready_port = readiness->port,
        .ready_http_path = readiness->http_path,
        .ready_output_pattern = result_os_text(pool, readiness->output_pattern),
        .ready_timeout_ms = result_duration_ms(readiness->timeout),
        .log_bytes = from->log_bytes,
    };
}

static const struct result_type spec_type = { sizeof(struct bothy_service_spec), describe_spec };

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Service *from = message;
    *(struct bothy_service *)item = (struct bothy_service){
        .name = from->name,
        .spec =
            result_member(pool, from->spec ?: request_message(pool, &bothy__v1__service_spec__descriptor), &spec_type),
        .state = result_word(pool, &bothy__v1__service_state__descriptor, (int)from->state),
        .state_message = from->state_message,
        .process_id = from->process_id,
        .start_time_us = result_time_us(from->start_time),
        .pid = from->pid,
        .restart_count = from->restart_count,
        .restart_time_us = result_time_us(from->restart_time),
        .last_exited = result_member(pool, from->last_exited, &exit_type),
        .stdout_bytes = from->stdout_bytes,
        .stderr_bytes = from->stderr_bytes,
        .stdout_dropped_bytes = from->stdout_dropped_bytes,
        .stderr_dropped_bytes = from->stderr_dropped_bytes,
        .created = member_flag(response, "created"),
    };
}

static const struct result_type service_type = { sizeof(struct bothy_service), describe };

static Bothy__V1__Readiness *readiness_of(struct pool *pool, const struct bothy_service_spec *spec) {
    if (!spec->ready_port && !is_set(spec->ready_http_path) && !is_set(spec->ready_output_pattern) &&
        !spec->ready_timeout_ms)
        return NULL;
    Bothy__V1__Readiness *readiness = request_message(pool, &bothy__v1__readiness__descriptor);
    readiness->port = spec->ready_port;
    readiness->http_path = request_text(pool, spec->ready_http_path);
    readiness->output_pattern = request_text(pool, spec->ready_output_pattern);
    readiness->timeout = request_duration(pool, spec->ready_timeout_ms);
    return readiness;
}

static Bothy__V1__ServiceSpec *spec_request(struct pool *pool, const struct bothy_service_spec *given,
                                            struct err *err) {
    struct bothy_service_spec spec;
    if (options_read(&spec, given, err) < 0) return NULL;
    struct bothy_command command = { .argv = spec.argv,
                                     .env = spec.env,
                                     .shell = spec.shell,
                                     .cwd = spec.cwd,
                                     .user = spec.user,
                                     .grace_period_ms = spec.grace_period_ms };
    Bothy__V1__ServiceSpec *message = request_message(pool, &bothy__v1__service_spec__descriptor);
    if (request_set_program(pool, message, &command, NULL, err) < 0 ||
        request_set_word(message, "restart", spec.restart, err) < 0)
        return NULL;
    message->backoff = request_duration(pool, spec.backoff_ms);
    message->max_backoff = request_duration(pool, spec.max_backoff_ms);
    message->max_restarts = spec.max_restarts;
    message->readiness = readiness_of(pool, &spec);
    message->log_bytes = spec.log_bytes;
    return message;
}

const struct bothy_service *bothy_service_create(struct bothy *client, const char *workspace, const char *name,
                                                 const struct bothy_service_spec *spec,
                                                 const struct bothy_service_options *given, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__ServiceServiceCreateRequest request = BOTHY__V1__SERVICE_SERVICE_CREATE_REQUEST__INIT;
    struct bothy_service_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0 || !(request.spec = spec_request(&pool, spec, &err)))
        return client_refuse(client, &err, error);
    request.workspace = (char *)workspace;
    request.name = request_text(&pool, name);
    request.replace = options.replace;
    request.wait_ready = options.wait_ready;
    return client_get(client, METHOD_SERVICE_CREATE, &request, &service_type, error);
}

const struct bothy_service_list *bothy_service_list(struct bothy *client, const char *workspace,
                                                    struct bothy_error *error) {
    Bothy__V1__ServiceServiceListRequest request = BOTHY__V1__SERVICE_SERVICE_LIST_REQUEST__INIT;
    request.workspace = (char *)workspace;
    return client_list(client, METHOD_SERVICE_LIST, &request, &service_type, error);
}

const struct bothy_service *bothy_service_get(struct bothy *client, const char *workspace, const char *service,
                                              struct bothy_error *error) {
    Bothy__V1__ServiceServiceGetRequest request = BOTHY__V1__SERVICE_SERVICE_GET_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.service = (char *)service;
    return client_get(client, METHOD_SERVICE_GET, &request, &service_type, error);
}

const struct bothy_service *bothy_service_start(struct bothy *client, const char *workspace, const char *service,
                                                const struct bothy_service_options *given, struct bothy_error *error) {
    struct bothy_service_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__ServiceServiceStartRequest request = BOTHY__V1__SERVICE_SERVICE_START_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.service = (char *)service;
    request.restart = options.restart;
    request.wait_ready = options.wait_ready;
    return client_get(client, METHOD_SERVICE_START, &request, &service_type, error);
}

const struct bothy_service *bothy_service_stop(struct bothy *client, const char *workspace, const char *service,
                                               struct bothy_error *error) {
    Bothy__V1__ServiceServiceStopRequest request = BOTHY__V1__SERVICE_SERVICE_STOP_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.service = (char *)service;
    return client_get(client, METHOD_SERVICE_STOP, &request, &service_type, error);
}

int bothy_service_delete(struct bothy *client, const char *workspace, const char *service, struct bothy_error *error) {
    Bothy__V1__ServiceServiceDeleteRequest request = BOTHY__V1__SERVICE_SERVICE_DELETE_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.service = (char *)service;
    return client_tell(client, METHOD_SERVICE_DELETE, &request, error);
}
