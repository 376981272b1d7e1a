/* WorkspaceService. */
#include "tools/sdk/c/calls/egress.h"
#include "tools/sdk/c/calls/mount.h"
#include "tools/sdk/c/calls/policy.h"
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/calls/scheduling.h"
#include "tools/sdk/c/core/member.h"

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    static const Bothy__V1__Resources no_resources = BOTHY__V1__RESOURCES__INIT;
    const Bothy__V1__Workspace *from = message;
    const Bothy__V1__Resources *resources = from->resources ?: &no_resources;
    *(struct bothy_workspace *)item = (struct bothy_workspace){
        .id = from->id,
        .name = from->name,
        .tenant = from->tenant,
        .project = from->project,
        .node = from->node,
        .image = from->image,
        .image_digest = from->image_digest,
        .state = result_word(pool, &bothy__v1__workspace_state__descriptor, (int)from->state),
        .state_reason = from->state_reason,
        .state_message = from->state_message,
        .cpu_millicores = resources->cpu_millicores,
        .processes = resources->processes,
        .memory_bytes = resources->memory_bytes,
        .disk_bytes = resources->disk_bytes,
        .env = result_pairs(pool, MESSAGE_PAIRS(from->env), from->n_env),
        .labels = result_pairs(pool, MESSAGE_PAIRS(from->labels), from->n_labels),
        .create_time_us = result_time_us(from->create_time),
        .created = member_flag(response, "created"),
        .shm_bytes = resources->shm_bytes,
        .output_bytes = resources->output_bytes,
        .idle = policy_describe_idle(pool, from->idle),
        .activity = result_member(pool, from->activity, &activity_type),
        .retention = policy_describe_retention(pool, from->retention),
        .mounts = mounts_describe(pool, from->mounts, from->n_mounts),
        .origin_workspace_id = from->origin_workspace_id,
        .origin_snapshot = from->origin_snapshot,
        .egress = egress_describe(pool, from->egress),
        .scheduling = scheduling_describe(pool, from->scheduling),
        .storage = result_member(pool, from->storage, &storage_type),
        .generation = from->generation,
        .release = from->release,
        .task = from->task,
        .limit_time_us = result_time_us(from->limit_time),
        .limit_step =
            from->limit_time ? result_word(pool, &bothy__v1__idle_step__descriptor, (int)from->limit_step) : "",
    };
}

static const struct result_type workspace_type = { sizeof(struct bothy_workspace), describe };

const struct bothy_workspace *bothy_workspace_create(struct bothy *client, const char *name,
                                                     const struct bothy_container *options, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__WorkspaceServiceCreateRequest request = BOTHY__V1__WORKSPACE_SERVICE_CREATE_REQUEST__INIT;
    struct bothy_container container;
    struct err err;
    if (options_read(&container, options, &err) < 0 || request_set_container(&pool, &request, &container, &err) < 0 ||
        request_set_pairs(&pool, &request, "env", container.env, NULL, &err) < 0 ||
        policy_set(&pool, &request, &container, &err) < 0)
        return client_refuse(client, &err, error);
    request.name = request_text(&pool, name);
    return client_get(client, METHOD_WORKSPACE_CREATE, &request, &workspace_type, error);
}

const struct bothy_workspace *bothy_workspace_get(struct bothy *client, const char *workspace,
                                                  struct bothy_error *error) {
    Bothy__V1__WorkspaceServiceGetRequest request = BOTHY__V1__WORKSPACE_SERVICE_GET_REQUEST__INIT;
    request.workspace = (char *)workspace;
    return client_get(client, METHOD_WORKSPACE_GET, &request, &workspace_type, error);
}

const struct bothy_workspace *bothy_workspace_update(struct bothy *client, const char *workspace,
                                                     const struct bothy_container *given, struct bothy_error *error) {
    struct bothy_container changes;
    struct err err;
    if (options_read(&changes, given, &err) < 0) return client_refuse(client, &err, error);
    if (changes.egress) {
        err_set(&err, ERR_INVALID_ARGUMENT, 0, "egress has a call of its own; use bothy_egress_update");
        return client_refuse(client, &err, error);
    }
    if (changes.image || changes.project || changes.env || changes.mounts) {
        err_set(&err, ERR_INVALID_ARGUMENT, 0,
                "only limits, policies and labels can change; leave image, project, env and mounts NULL");
        return client_refuse(client, &err, error);
    }
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__WorkspaceServiceUpdateRequest request = BOTHY__V1__WORKSPACE_SERVICE_UPDATE_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.resources = request_resources(&pool, &changes);
    request_set_strings(&pool, &request, "remove_labels", changes.remove_labels);
    if (policy_set(&pool, &request, &changes, &err) < 0 ||
        scheduling_set(&pool, &request, changes.scheduling, &err) < 0 ||
        request_set_pairs(&pool, &request, "labels", changes.labels, NULL, &err) < 0)
        return client_refuse(client, &err, error);
    return client_get(client, METHOD_WORKSPACE_UPDATE, &request, &workspace_type, error);
}

const struct bothy_workspace_list *
bothy_workspace_list(struct bothy *client, const struct bothy_workspace_filter *options, struct bothy_error *error) {
    struct bothy_workspace_filter filter;
    struct err err;
    if (options_read(&filter, options, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__WorkspaceServiceListRequest request = BOTHY__V1__WORKSPACE_SERVICE_LIST_REQUEST__INIT;
    request.project = (char *)filter.project;
    return client_list(client, METHOD_WORKSPACE_LIST, &request, &workspace_type, error);
}

const struct bothy_workspace *bothy_workspace_start(struct bothy *client, const char *workspace,
                                                    struct bothy_error *error) {
    Bothy__V1__WorkspaceServiceStartRequest request = BOTHY__V1__WORKSPACE_SERVICE_START_REQUEST__INIT;
    request.workspace = (char *)workspace;
    return client_get(client, METHOD_WORKSPACE_START, &request, &workspace_type, error);
}

const struct bothy_workspace *bothy_workspace_stop(struct bothy *client, const char *workspace,
                                                   const struct bothy_stop_options *given, struct bothy_error *error) {
    struct bothy_stop_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__WorkspaceServiceStopRequest request = BOTHY__V1__WORKSPACE_SERVICE_STOP_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.grace_period = request_duration(&pool, options.grace_period_ms);
    request.stay_stopped = options.stay_stopped;
    return client_get(client, METHOD_WORKSPACE_STOP, &request, &workspace_type, error);
}

const struct bothy_workspace *bothy_workspace_sleep(struct bothy *client, const char *workspace,
                                                    struct bothy_error *error) {
    Bothy__V1__WorkspaceServiceSleepRequest request = BOTHY__V1__WORKSPACE_SERVICE_SLEEP_REQUEST__INIT;
    request.workspace = (char *)workspace;
    return client_get(client, METHOD_WORKSPACE_SLEEP, &request, &workspace_type, error);
}

const struct bothy_workspace *bothy_workspace_save(struct bothy *client, const char *workspace,
                                                   struct bothy_error *error) {
    Bothy__V1__WorkspaceServiceSaveRequest request = BOTHY__V1__WORKSPACE_SERVICE_SAVE_REQUEST__INIT;
    request.workspace = (char *)workspace;
    return client_get(client, METHOD_WORKSPACE_SAVE, &request, &workspace_type, error);
}

const struct bothy_workspace_list *bothy_workspace_fork(struct bothy *client, const char *workspace,
                                                        const struct bothy_fork_options *given,
                                                        struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__WorkspaceServiceForkRequest request = BOTHY__V1__WORKSPACE_SERVICE_FORK_REQUEST__INIT;
    struct bothy_fork_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0 || policy_limit_time(&pool, &request, options.time_limit, &err) < 0 ||
        request_set_pairs(&pool, &request, "env", options.env, NULL, &err) < 0 ||
        request_set_pairs(&pool, &request, "labels", options.labels, NULL, &err) < 0)
        return client_refuse(client, &err, error);
    request.workspace = (char *)workspace;
    request.snapshot = request_text(&pool, options.snapshot);
    request_set_strings(&pool, &request, "names", options.names);
    request.count = options.count;
    return result_list(client_ask(client, METHOD_WORKSPACE_FORK, &request, error), &workspace_type);
}

int bothy_workspace_delete(struct bothy *client, const char *workspace, struct bothy_error *error) {
    Bothy__V1__WorkspaceServiceDeleteRequest request = BOTHY__V1__WORKSPACE_SERVICE_DELETE_REQUEST__INIT;
    request.workspace = (char *)workspace;
    return client_tell(client, METHOD_WORKSPACE_DELETE, &request, error);
}
