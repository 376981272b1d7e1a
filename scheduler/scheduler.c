#include "scheduler/scheduler.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/daemon/daemon.h"
#include "proto/egress/rule.h"
#include "proto/wire/caller.h"
#include "scheduler/api/api.h"
#include "scheduler/api/proof.h"
#include "scheduler/api/waiter.h"
#include "scheduler/attachment.h"
#include "scheduler/builds/api.h"
#include "scheduler/builds/blobs.h"
#include "scheduler/builds/jobs.h"
#include "scheduler/builds/watch.h"
#include "scheduler/charters.h"
#include "scheduler/directory.h"
#include "scheduler/events.h"
#include "scheduler/holds.h"
#include "scheduler/metrics.h"
#include "scheduler/saving/saver.h"
#include "scheduler/state/access.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/member.h"
#include "scheduler/state/place.h"
#include "scheduler/state/spec.h"
#include "scheduler/tasks/api.h"
#include "scheduler/turns.h"
#include "scheduler/vault.h"
#include "scheduler/webhook/webhooks.h"

#define TICK_MS 1000
#define ATTACH_GRACE_TICKS 5
#define TOKEN_SWEEP_TICKS 60

static call_handler_fn *const handlers[METHOD_COUNT] = {
    [METHOD_WORKSPACE_CREATE] = api_workspace_create,
    [METHOD_WORKSPACE_GET] = api_workspace_get,
    [METHOD_WORKSPACE_UPDATE] = api_workspace_update,
    [METHOD_WORKSPACE_LIST] = api_workspace_list,
    [METHOD_WORKSPACE_DELETE] = api_workspace_delete,
    [METHOD_WORKSPACE_FORK] = api_workspace_fork,
    [METHOD_VOLUME_CREATE] = api_volume_create,
    [METHOD_VOLUME_GET] = api_volume_get,
    [METHOD_VOLUME_LIST] = api_volume_list,
    [METHOD_VOLUME_ATTACH] = api_volume_attach,
    [METHOD_VOLUME_DETACH] = api_volume_detach,
    [METHOD_VOLUME_DELETE] = api_volume_delete,
    [METHOD_ROUTE_CREATE] = api_route_create,
    [METHOD_ROUTE_LIST] = api_route_list,
    [METHOD_ROUTE_DELETE] = api_route_delete,
    [METHOD_ROUTE_GET_PROOF] = api_route_get_proof,
    [METHOD_SHARE_CREATE] = api_share_create,
    [METHOD_SHARE_LIST] = api_share_list,
    [METHOD_SHARE_REVOKE] = api_share_revoke,
    [METHOD_EGRESS_GET] = api_egress_get,
    [METHOD_EGRESS_UPDATE] = api_egress_update,
    [METHOD_EGRESS_GET_BOUNDS] = api_egress_get_bounds,
    [METHOD_EGRESS_SET_BOUND] = api_egress_set_bound,
    [METHOD_EGRESS_SET_OPERATOR_BOUND] = api_egress_set_operator_bound,
    [METHOD_SECRET_SET] = api_secret_set,
    [METHOD_SECRET_ROTATE] = api_secret_rotate,
    [METHOD_SECRET_LIST] = api_secret_list,
    [METHOD_SECRET_DELETE] = api_secret_delete,
    [METHOD_PROJECT_CREATE] = api_project_create,
    [METHOD_PROJECT_LIST] = api_project_list,
    [METHOD_PROJECT_DELETE] = api_project_delete,
    [METHOD_PRINCIPAL_CREATE] = api_principal_create,
    [METHOD_PRINCIPAL_LIST] = api_principal_list,
    [METHOD_PRINCIPAL_UPDATE] = api_principal_update,
    [METHOD_PRINCIPAL_DELETE] = api_principal_delete,
    [METHOD_TOKEN_CREATE] = api_token_create,
    [METHOD_TOKEN_MINT] = api_token_mint,
    [METHOD_TOKEN_IDENTIFY] = api_token_identify,
    [METHOD_TOKEN_LIST] = api_token_list,
    [METHOD_TOKEN_REVOKE] = api_token_revoke,
    [METHOD_TENANT_CREATE] = api_tenant_create,
    [METHOD_TENANT_GET] = api_tenant_get,
    [METHOD_TENANT_LIST] = api_tenant_list,
    [METHOD_TENANT_UPDATE] = api_tenant_update,
    [METHOD_TENANT_SUSPEND] = api_tenant_suspend,
    [METHOD_TENANT_RESUME] = api_tenant_resume,
    [METHOD_TENANT_DELETE] = api_tenant_delete,
    [METHOD_NODE_LIST] = api_node_list,
    [METHOD_NODE_GET] = api_node_get,
    [METHOD_NODE_UPDATE] = api_node_update,
    [METHOD_NODE_INVITE] = api_node_invite,
    [METHOD_NODE_JOIN] = api_node_join,
    [METHOD_NODE_ROTATE_KEY] = api_node_rotate_key,
    [METHOD_NODE_REVOKE] = api_node_revoke,
    [METHOD_NODE_DELETE] = api_node_delete,
    [METHOD_NODE_CORDON] = api_node_cordon,
    [METHOD_NODE_UNCORDON] = api_node_cordon,
    [METHOD_NODE_DRAIN] = api_node_cordon,
    [METHOD_CLUSTER_EXPLAIN] = api_cluster_explain,
    [METHOD_CLUSTER_BACKUP] = api_cluster_backup,
    [METHOD_CLUSTER_RESTORE] = api_cluster_restore,
    [METHOD_CLUSTER_COLLECT] = api_cluster_collect,
    [METHOD_WEBHOOK_CREATE] = api_webhook_create,
    [METHOD_WEBHOOK_LIST] = api_webhook_list,
    [METHOD_WEBHOOK_DELETE] = api_webhook_delete,
    [METHOD_BLOB_CREATE] = blobs_handle_create,
    [METHOD_BLOB_READ] = blobs_handle_read,
    [METHOD_IMAGE_PULL] = api_image_pull,
    [METHOD_IMAGE_IMPORT] = api_image_import,
    [METHOD_IMAGE_CAPTURE] = api_image_capture,
    [METHOD_IMAGE_BUILD] = api_image_build,
    [METHOD_IMAGE_GET] = api_image_get,
    [METHOD_IMAGE_LIST] = api_image_list,
    [METHOD_IMAGE_TAG] = api_image_tag,
    [METHOD_IMAGE_DELETE] = api_image_delete,
    [METHOD_BUILD_CREATE] = api_build_create,
    [METHOD_BUILD_GET] = api_build_get,
    [METHOD_BUILD_LIST] = api_build_list,
    [METHOD_BUILD_WATCH] = watch_handle,
    [METHOD_BUILD_CANCEL] = api_build_cancel,
    [METHOD_BUILD_RETRY] = api_build_repeat,
    [METHOD_BUILD_VERIFY] = api_build_repeat,
    [METHOD_BUILD_GET_PROVENANCE] = api_build_get_provenance,
    [METHOD_BUILD_DELETE] = api_build_delete,
    [METHOD_TRIGGER_CREATE] = api_trigger_create,
    [METHOD_TRIGGER_LIST] = api_trigger_list,
    [METHOD_TRIGGER_DELETE] = api_trigger_delete,
    [METHOD_ENVIRONMENT_SET] = api_environment_set,
    [METHOD_ENVIRONMENT_GET] = api_environment_get,
    [METHOD_ENVIRONMENT_LIST] = api_environment_list,
    [METHOD_ENVIRONMENT_DELETE] = api_environment_delete,
    [METHOD_RELEASE_CREATE] = api_release_create,
    [METHOD_RELEASE_APPROVE] = api_release_approve,
    [METHOD_RELEASE_CANCEL] = api_release_cancel,
    [METHOD_RELEASE_ROLLBACK] = api_release_rollback,
    [METHOD_RELEASE_GET] = api_release_get,
    [METHOD_RELEASE_LIST] = api_release_list,
    [METHOD_TASK_CREATE] = api_task_create,
    [METHOD_TASK_LIST] = api_task_list,
    [METHOD_TASK_COMPARE] = api_task_compare,
    [METHOD_TASK_GET] = api_task_answer,
    [METHOD_TASK_WAIT] = api_task_answer,
    [METHOD_TASK_CREATE_TOKEN] = api_task_answer,
    [METHOD_TASK_ADD_NOTE] = api_task_answer,
    [METHOD_TASK_REPORT_TOKENS] = api_task_answer,
    [METHOD_TASK_FINISH] = api_task_answer,
    [METHOD_TASK_STOP] = api_task_answer,
    [METHOD_TASK_GET_DIFF] = api_task_answer,
    [METHOD_TASK_WAIVE] = api_task_answer,
    [METHOD_TASK_ACCEPT] = api_task_answer,
    [METHOD_TASK_REVISE] = api_task_answer,
    [METHOD_TASK_ROLLBACK] = api_task_answer,
    [METHOD_TASK_DELETE] = api_task_answer,
    [METHOD_REVIEW_CREATE] = api_review_create,
    [METHOD_REVIEW_LIST] = api_review_list,
    [METHOD_REVIEW_REVOKE] = api_review_revoke,
    [METHOD_REVIEW_OPEN_APP] = api_review_open_app,
    [METHOD_COMMENT_CREATE] = api_comment_change,
    [METHOD_COMMENT_RESOLVE] = api_comment_change,
    [METHOD_COMMENT_LIST] = api_comment_list,
    [METHOD_COMMENT_WAIT] = api_comment_wait,
    [METHOD_PLACEMENT_GRANT] = api_placement_grant,
    [METHOD_EVENT_WATCH] = events_watch,
};

void scheduler_flush(struct scheduler *scheduler) {
    struct state *state = &scheduler->state;
    charters_publish(scheduler);
    if (state->changes[KIND_NODE].count) attachments_follow_members(scheduler);
    if (state->changes[KIND_NODE].count || state->changes[KIND_WORKSPACE].count) scheduler_serve_queue(scheduler);
    MAP_FOREACH(entry, &state->changes[KIND_TASK]) {
        task_waits_wake(scheduler, entry->key);
        task_watch_note(scheduler->task_watch, entry->key);
    }
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        MAP_FOREACH(entry, &state->changes[kind]) {
            directory_publish(scheduler->directory, kind, entry->key);
            saver_note(scheduler->saver, kind, entry->key);
        }
        map_clear(&state->changes[kind], NULL);
    }
    MAP_FOREACH(entry, &state->events) {
        Google__Protobuf__Timestamp now = timestamp_from_us(clock_wall_us());
        Event event = *(Event *)entry->value;
        event.time = &now;
        saver_add_event(scheduler->saver, message_clone(&event));
    }
    map_clear(&state->events, message_free);
}

void scheduler_serve_queue(struct scheduler *scheduler) {
    if (scheduler->queue.count) task_schedule(&scheduler->serve_queue);
}

void scheduler_settle(struct scheduler *scheduler, const char *borrowed_id) {
    /* It may be the workspace's own id, or its key in an index. A change to the workspace frees both. */
    scoped(drop_mem) char *workspace_id = mem_strdup(borrowed_id);
    struct workspace *workspace = state_workspace(&scheduler->state, workspace_id);
    if (workspace) {
        /* Just after our own start, a node that has not attached yet is not news. */
        if (workspace->node->ready || scheduler->tick_count >= ATTACH_GRACE_TICKS)
            lifecycle_announce(&scheduler->state, workspace);
        scheduler_flush(scheduler);
        attachment_send_order(scheduler, workspace);
        const Bothy__Internal__V1__Origin *origin = workspace->stored->placement->origin;
        if (origin) waiters_check(scheduler, origin->batch_id);
    }
    waiters_check(scheduler, workspace_id);
}

/* The edge does this for the calls that a workspace's node answers. */
static int check_replica(const struct state *state, const struct call *call, const void *request, struct err *err) {
    const struct method *method = call_method(call);
    const char *name = message_get_string(request, "workspace");
    bool is_harmless = method->effect == EFFECT_READS || method->scope == SCOPE_PREVIEW ||
                       method->scope == SCOPE_SELF || method->id == METHOD_WORKSPACE_FORK ||
                       method->id == METHOD_TOKEN_MINT || method->id == METHOD_IMAGE_CAPTURE ||
                       call_header(call)->scopes & SCOPE_ROLLOUT;
    const struct workspace *workspace =
        is_harmless || !name[0] ? NULL : state_find_workspace(state, call_header(call), name, err);
    const Placement *placement = workspace ? workspace->stored->placement : NULL;
    return placement && placement->release[0] ? caller_refuse_replica(placement->name, err) : 0;
}

/* The edge admitted the call a moment ago. Its token or tenant may have gone since. */
void scheduler_handle(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const CallHeader *caller = call_header(call);
    const struct method *method = call_method(call);
    struct err err;
    if (!access_callers_token(&scheduler->state, caller, &err) ||
        ((caller->tenant[0] || method->realm == REALM_ONE) &&
         !state_find_tenant(&scheduler->state, caller->tenant, &err)) ||
        check_replica(&scheduler->state, call, request, &err) < 0)
        return call_close(call, &err);
    /* A grant is made from memory. */
    const char *trouble = saver_trouble(scheduler->saver);
    if (method->effect == EFFECT_CHANGES && method->id != METHOD_PLACEMENT_GRANT && trouble)
        return call_refuse(call, ERR_UNAVAILABLE, "nothing can change while %s; try again", trouble);
    handlers[method->id](scheduler, call, request);
}

static void dispatch(void *ctx, struct call *call) {
    struct scheduler *scheduler = ctx;
    if (!handlers[call_method(call)->id])
        return call_refuse(call, ERR_UNIMPLEMENTED, "the scheduler does not answer this");
    call_await_request(call, turns_take, scheduler->turns);
}

static void on_call(void *ctx, struct call *call, struct bus_peer peer) {
    struct scheduler *scheduler = ctx;
    switch (call_method(call)->id) {
    case METHOD_PLACEMENT_ATTACH: return attachment_accept(scheduler, call, peer);
    case METHOD_DIRECTORY_WATCH: return directory_accept(scheduler->directory, call, peer.name);
    case METHOD_HOLD_PUBLISH: return holds_accept(scheduler, call);
    case METHOD_CHARTER_SIGN:
    case METHOD_CHARTER_FIND_PEER: return api_serve_node(scheduler, call, peer.name, api_charter_ask);
    case METHOD_TREE_LOOK:
    case METHOD_TREE_SIGN:
    case METHOD_TREE_COMMIT: return api_serve_node(scheduler, call, peer.name, api_tree_ask);
    case METHOD_JOB_ATTEND: return jobs_accept(scheduler, call);
    case METHOD_JOB_REPORT:
    case METHOD_JOB_FIND:
    case METHOD_JOB_ADD_IMAGE:
    case METHOD_JOB_SERVE: return call_await_request(call, api_job_ask, scheduler);
    case METHOD_PUSH_DELIVER: return call_await_request(call, api_push_deliver, scheduler);
    case METHOD_SIGN_IN_DESCRIBE:
    case METHOD_SIGN_IN_FINISH: return call_await_request(call, api_sign_in, scheduler);
    case METHOD_CHARTER_PUBLISH: return api_charter_publish(scheduler, call);
    default: return replay_accept(scheduler->replay, call);
    }
}

static void ensure_cluster(struct scheduler *scheduler) {
    if (state_get(&scheduler->state, KIND_CLUSTER, CLUSTER_KEY)) return;
    struct sha256 key = vault_derive(scheduler->vault, "bothy placements");
    StoredCluster cluster = BOTHY__INTERNAL__V1__STORED_CLUSTER__INIT;
    cluster.name = CLUSTER_KEY;
    cluster.create_time_us = clock_wall_us();
    cluster.seal_key = (ProtobufCBinaryData){ sizeof key.bytes, key.bytes };
    state_put(&scheduler->state, KIND_CLUSTER, &cluster);
}

static void open_bus(struct scheduler *scheduler) {
    const struct settings *settings = scheduler->settings;
    struct bus_server_options options = { .address = settings->listen,
                                          .secret_key_file = settings->secret_key_file,
                                          .edges = &settings->edges,
                                          .billing_key = settings->billing_key,
                                          .worker_key = settings->worker_key[0] ? settings->worker_key : NULL,
                                          .epoch = scheduler->state.epoch,
                                          .accept = on_call,
                                          .ctx = scheduler };
    struct err err;
    if (!(scheduler->bus = bus_server_new(scheduler->loop, &options, &err))) return daemon_fail(&err);
    attachments_follow_members(scheduler);
    timer_repeat(scheduler->tick, TICK_MS);
    scheduler->webhooks = webhooks_new(scheduler);
    scheduler->task_watch = task_watch_new(scheduler);
    metrics_add_source(&scheduler->metrics);
    daemon_ready();
}

/* It serves once what its configuration changes is saved, so that billing knows the nodes' keys before they call. */
static void on_loaded(void *ctx) {
    struct scheduler *scheduler = ctx;
    ensure_cluster(scheduler);
    member_configure(&scheduler->state, &scheduler->settings->nodes);
    access_install_operator(&scheduler->state, scheduler->settings->operator_token_sha256, clock_wall_us());
    api_reseal_secrets(scheduler);
    api_reseal_webhooks(scheduler);
    api_reseal_triggers(scheduler);
    scheduler_flush(scheduler);
    if (scheduler->state.saved_number == scheduler->state.change_number) open_bus(scheduler);
}

static void on_saved(void *ctx, const Transaction *step) {
    struct scheduler *scheduler = ctx;
    if (scheduler->is_stopping) return;
    if (!scheduler->bus) return open_bus(scheduler);
    for (size_t i = 0; i < step->n_changes; i++) {
        const Change *change = step->changes[i];
        if (change->kind == KIND_WORKSPACE) scheduler_settle(scheduler, change->key);
        if (change->kind == KIND_NODE) waiters_check(scheduler, api_node_subject(change->key).text);
    }
    attachment_send_errands(scheduler);
    waiters_check_replies(scheduler);
    for (size_t i = 0; i < step->n_events; i++)
        if (text_equal(step->events[i]->type, "tenant.deleted")) holds_tell_of_deletion(ctx, step->events[i]->tenant);
    holds_confirm(scheduler);
    events_saved(scheduler, step);
    webhooks_note_saved(scheduler->webhooks, step);
    metrics_count_step(step);
    jobs_note_saved(scheduler, step);
    api_note_saved_for_collection(scheduler);
}

static void on_deposed(void *ctx, const struct err *why) { daemon_restart(why); }
static void on_failed(void *ctx, const struct err *err) { daemon_fail(err); }

struct moment scheduler_now(void) { return (struct moment){ clock_monotonic_ms(), clock_wall_us() }; }

static void on_tick(void *ctx) {
    struct scheduler *scheduler = ctx;
    struct state *state = &scheduler->state;
    struct moment now = scheduler_now();
    place_expire_grants(state, now.monotonic_ms);
    api_end_leases(scheduler);
    api_forget_grants(scheduler, now.monotonic_ms);
    turns_sweep(scheduler->turns);
    waiters_expire(scheduler, now.monotonic_ms);
    if (++scheduler->tick_count == ATTACH_GRACE_TICKS)
        MAP_FOREACH(entry, &state->tables[KIND_WORKSPACE]) scheduler_settle(scheduler, entry->key);
    for (size_t i = 0; i < state->nodes.count && scheduler->tick_count >= ATTACH_GRACE_TICKS; i++)
        member_announce(state, state->node_list[i]);
    /* Edges hear of a move at once, and would be sent to a node that cannot be told of it yet. */
    if (!saver_trouble(scheduler->saver) && state->saved_number >= scheduler->ticked_number) {
        moves_tick(state, now);
        scheduler->ticked_number = state->change_number;
    }
    attachment_send_image_errands(scheduler);
    charters_tick(scheduler);
    jobs_tick(scheduler, now);
    api_collect_if_due(scheduler, now.monotonic_ms);
    if (scheduler->tick_count % TOKEN_SWEEP_TICKS == 0) access_forget_expired(state, now.wall_us);
    scheduler_flush(scheduler);
    scheduler_serve_queue(scheduler);
}

struct scheduler *scheduler_new(struct loop *loop, const struct office *office) {
    static const struct saver_events saver_events = { on_loaded, on_saved, on_deposed, on_failed };
    const struct settings *settings = office->settings;
    struct scheduler *scheduler = mem_new(struct scheduler);
    struct saver_options saving = { &settings->redis,  office->store, office->lease,
                                    &scheduler->state, &saver_events, scheduler };
    *scheduler = (struct scheduler){
        .loop = loop,
        .settings = settings,
        .start_us = clock_wall_us(),
        .keys = office->keys,
        .vault = office->vault,
        .store = office->store,
        .state = { .cpu_overcommit_permille = settings->cpu_overcommit_permille,
                   .memory_overcommit_permille = settings->memory_overcommit_permille,
                   .node_loss_delay_ms = settings->node_loss_delay_ms,
                   .is_cold = office->is_cold,
                   /* A directory lies on the one machine whose nodes share their images anyway. */
                   .stores_images = !store_is_directory(office->store) },
        .saver = saver_new(loop, &saving),
        .serve_queue = { .loop = loop, .run = api_serve_queue, .ctx = scheduler },
        .directory = directory_new(&scheduler->state, scheduler->lasting_key.text, waiters_check_replies, scheduler),
        .replay = replay_new(loop, dispatch, scheduler),
        .turns = turns_new(loop, scheduler_handle, scheduler),
        .tick = timer_new(loop, on_tick, scheduler),
        .metrics = { metrics_of_scheduler, scheduler },
    };
    struct sha256 key = vault_derive(scheduler->vault, "bothy lasting tokens");
    text_hex(slice_of(key.bytes, sizeof key.bytes), scheduler->lasting_key.text);
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler) {
    if (!scheduler) return;
    scheduler->is_stopping = true;
    timer_free(scheduler->tick);
    task_watch_stop(scheduler->task_watch);
    metrics_remove_source(&scheduler->metrics);
    bus_server_free(take_ptr(&scheduler->bus));
    proofs_await(scheduler);
    sign_ins_stop(scheduler);
    replay_free(scheduler->replay);
    /* Every call is now cancelled, and those not yet handed to a handler close themselves. */
    turns_free(scheduler->turns);
    api_empty_queue(scheduler);
    jobs_free(scheduler);
    watch_free_all(scheduler);
    task_waits_free(scheduler);
    blobs_stop(scheduler);
    api_stop_collecting(scheduler);
    webhooks_stop(scheduler->webhooks);
    waiters_expire(scheduler, UINT64_MAX);
    api_end_leases(scheduler);
    holds_free(scheduler);
    attachments_free(scheduler);
    saver_free(scheduler->saver);
    directory_free(scheduler->directory);
    webhooks_free(scheduler->webhooks);
    task_watch_free(scheduler->task_watch);
    events_free(scheduler);
    api_forget_grants(scheduler, UINT64_MAX);
    task_cancel(&scheduler->serve_queue);
    state_free(&scheduler->state);
    free(scheduler);
}
