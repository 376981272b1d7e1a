#include "scheduler/scheduler.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/daemon.h"
#include "proto/egress/rule.h"
#include "scheduler/api/api.h"
#include "scheduler/api/proof.h"
#include "scheduler/api/waiter.h"
#include "scheduler/attachment.h"
#include "scheduler/charters.h"
#include "scheduler/directory.h"
#include "scheduler/events.h"
#include "scheduler/holds.h"
#include "scheduler/saver.h"
#include "scheduler/state/access.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/place.h"
#include "scheduler/state/spec.h"
#include "scheduler/turns.h"
#include "scheduler/vault.h"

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
    [METHOD_PLACEMENT_GRANT] = api_placement_grant,
    [METHOD_EVENT_WATCH] = events_watch,
};

void scheduler_flush(struct scheduler *scheduler) {
    struct state *state = &scheduler->state;
    charters_publish(scheduler);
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

/* The edge admitted the call a moment ago. Its token or tenant may have gone since. */
static void handle(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const CallHeader *caller = call_header(call);
    const struct method *method = call_method(call);
    struct err err;
    if (!access_callers_token(&scheduler->state, caller, &err) ||
        ((caller->tenant[0] || method->realm == REALM_ONE) &&
         !state_find_tenant(&scheduler->state, caller->tenant, &err)))
        return call_close(call, &err);
    /* A grant is made from memory. */
    if (method->effect == EFFECT_CHANGES && method->id != METHOD_PLACEMENT_GRANT && !saver_is_up(scheduler->saver))
        return call_refuse(call, ERR_UNAVAILABLE, "nothing can change while Redis is away; try again");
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
    case METHOD_PLACEMENT_ATTACH: return attachment_accept(scheduler, call, peer.name);
    case METHOD_DIRECTORY_WATCH: return directory_accept(scheduler->directory, call, peer.name);
    case METHOD_HOLD_PUBLISH: return holds_accept(scheduler, call);
    case METHOD_CHARTER_SIGN:
    case METHOD_CHARTER_FIND_PEER: return api_charter_ask(scheduler, call, peer.name);
    case METHOD_CHARTER_PUBLISH: return api_charter_publish(scheduler, call);
    default: return replay_accept(scheduler->replay, call);
    }
}

static void on_loaded(void *ctx) {
    struct scheduler *scheduler = ctx;
    const struct settings *settings = scheduler->settings;
    struct bus_server_options options = { .address = settings->listen,
                                          .secret_key_file = settings->secret_key_file,
                                          .edges = &settings->edges,
                                          .nodes = &settings->nodes,
                                          .billing_key = settings->billing_key,
                                          .accept = on_call,
                                          .ctx = scheduler };
    access_install_operator(&scheduler->state, settings->operator_token_sha256, clock_wall_us());
    api_reseal_secrets(scheduler);
    scheduler_flush(scheduler);
    timer_repeat(scheduler->tick, TICK_MS);
    struct err err;
    scheduler->bus = bus_server_new(scheduler->loop, &options, &err);
    scheduler->bus ? daemon_ready() : daemon_fail(&err);
}

static void on_saved(void *ctx, const struct map *workspace_ids, const struct map *events) {
    MAP_FOREACH(entry, workspace_ids) scheduler_settle(ctx, entry->key);
    attachment_send_volume_orders(ctx);
    waiters_check_replies(ctx);
    MAP_FOREACH(entry, events) {
        const Event *event = entry->value;
        if (text_equal(event->type, "tenant.deleted")) holds_tell_of_deletion(ctx, event->tenant);
    }
    holds_confirm(ctx);
    events_saved(ctx, events);
}

static void on_failed(void *ctx, const struct err *err) { daemon_fail(err); }

static void on_tick(void *ctx) {
    struct scheduler *scheduler = ctx;
    uint64_t now_ms = clock_monotonic_ms();
    place_expire_grants(&scheduler->state, now_ms);
    api_end_leases(scheduler);
    api_forget_grants(scheduler, now_ms);
    turns_sweep(scheduler->turns);
    waiters_expire(scheduler, now_ms);
    if (++scheduler->tick_count == ATTACH_GRACE_TICKS)
        MAP_FOREACH(entry, &scheduler->state.tables[KIND_WORKSPACE]) scheduler_settle(scheduler, entry->key);
    charters_tick(scheduler);
    if (scheduler->tick_count % TOKEN_SWEEP_TICKS == 0) access_forget_expired(&scheduler->state, clock_wall_us());
    scheduler_flush(scheduler);
}

static int check_settings(const struct settings *settings, struct err *err) {
    const char *hash = settings->operator_token_sha256;
    if (strlen(hash) != 64 || hash[strspn(hash, "0123456789abcdef")])
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`operator_token_sha256` must be 64 lower-case hex digits");
    MAP_FOREACH(entry, &settings->nodes)
        if (name_check("a node's name", entry->key, err) < 0) return -1;
    struct rule rule;
    MAP_FOREACH(entry, &settings->cluster_addresses)
        if (rule_parse(entry->key, RULE_RANGE, &rule, err) < 0) return err_wrap(err, "in `cluster_addresses`");
    if (!text_after(settings->api_url, "https://") || strchr(settings->api_url + strlen("https://"), '/'))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`api_url` must be like https://api.example.com, with no path");
    return proof_check_resolver(settings->dns_resolver, err);
}

void *scheduler_start(struct loop *loop, const void *loaded, struct err *err) {
    static const struct saver_events saver_events = { on_loaded, on_saved, on_failed };
    const struct settings *settings = loaded;
    struct bus_key_pair keys;
    if (check_settings(settings, err) < 0 || bus_key_load(settings->secret_key_file, &keys, err) < 0) return NULL;
    struct vault *vault = vault_open(settings->secrets_key_file, err);
    if (!vault) return NULL;
    struct scheduler *scheduler = mem_new(struct scheduler);
    *scheduler = (struct scheduler){
        .loop = loop,
        .settings = settings,
        .keys = keys,
        .vault = vault,
        .state = { .cpu_overcommit_permille = settings->cpu_overcommit_permille,
                   .memory_overcommit_permille = settings->memory_overcommit_permille },
        .saver = saver_new(loop, settings->redis, &scheduler->state, &saver_events, scheduler),
        .directory = directory_new(&scheduler->state, waiters_check_replies, scheduler),
        .replay = replay_new(loop, dispatch, scheduler),
        .turns = turns_new(loop, handle, scheduler),
        .tick = timer_new(loop, on_tick, scheduler),
    };
    MAP_FOREACH(entry, &settings->nodes) state_node(&scheduler->state, entry->key);
    return scheduler;
}

void scheduler_stop(void *ctx) {
    struct scheduler *scheduler = ctx;
    bus_server_free(take_ptr(&scheduler->bus));
    proofs_await(scheduler);
    replay_free(scheduler->replay);
    /* Every call is now cancelled, and those not yet handed to a handler close themselves. */
    turns_free(scheduler->turns);
    waiters_expire(scheduler, UINT64_MAX);
    api_end_leases(scheduler);
    holds_free(scheduler);
    attachments_free(scheduler);
    directory_free(scheduler->directory);
    saver_free(scheduler->saver);
    events_free(scheduler);
    api_forget_grants(scheduler, UINT64_MAX);
    timer_free(scheduler->tick);
    state_free(&scheduler->state);
    vault_free(scheduler->vault);
    free(scheduler);
}
