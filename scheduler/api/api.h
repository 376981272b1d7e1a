/* The scheduler's methods. Each takes the scheduler as its context. */
#pragma once

#include "scheduler/scheduler.h"

call_handler_fn api_workspace_create, api_workspace_get, api_workspace_update, api_workspace_list, api_workspace_delete;
call_handler_fn api_workspace_fork;
call_handler_fn api_volume_create, api_volume_get, api_volume_list, api_volume_delete;
call_handler_fn api_volume_attach, api_volume_detach;
call_handler_fn api_route_create, api_route_list, api_route_delete, api_route_get_proof;
call_handler_fn api_share_create, api_share_list, api_share_revoke;
call_handler_fn api_egress_get, api_egress_update, api_egress_get_bounds, api_egress_set_bound;
call_handler_fn api_egress_set_operator_bound;
call_handler_fn api_secret_set, api_secret_rotate, api_secret_list, api_secret_delete;
call_handler_fn api_project_create, api_project_list, api_project_delete;
call_handler_fn api_principal_create, api_principal_list, api_principal_update, api_principal_delete;
call_handler_fn api_token_create, api_token_mint, api_token_identify, api_token_list, api_token_revoke;
call_handler_fn api_tenant_create, api_tenant_get, api_tenant_list, api_tenant_update;
call_handler_fn api_tenant_suspend, api_tenant_resume, api_tenant_delete;
call_handler_fn api_node_list, api_node_get, api_node_update, api_node_cordon, api_node_invite, api_node_join;
call_handler_fn api_node_rotate_key, api_node_revoke, api_node_delete;
call_handler_fn api_cluster_explain, api_cluster_backup, api_cluster_restore, api_cluster_collect;
call_handler_fn api_webhook_create, api_webhook_list, api_webhook_delete;
call_handler_fn api_placement_grant;

/* The methods whose callers are nodes, and have no token. Each takes the call. */
typedef void node_handler_fn(struct scheduler *scheduler, const struct node *node, struct call *call,
                             const void *request);
void api_serve_node(struct scheduler *scheduler, struct call *call, const char *node_name, node_handler_fn *handle);
node_handler_fn api_charter_ask, api_tree_ask;
struct key api_node_subject(const char *name); /* For waiter_add. */

void api_collect_if_due(struct scheduler *scheduler, uint64_t now_ms);
void api_note_saved_for_collection(struct scheduler *scheduler);
void api_stop_collecting(struct scheduler *scheduler); /* It turns the loop. */

void api_serve_queue(void *scheduler);
void api_empty_queue(struct scheduler *scheduler);
/* Hands over each request that waits. */
typedef void api_queued_fn(void *ctx, const struct ticket *ticket, uint32_t position, uint64_t deadline_ms);
void api_list_queue(const struct scheduler *scheduler, api_queued_fn *found, void *ctx);

void api_charter_publish(struct scheduler *scheduler, struct call *call);

/* At the start: brings every secret under the first key, and logs those that no key opens. */
void api_reseal_secrets(struct scheduler *scheduler);
void api_reseal_webhooks(struct scheduler *scheduler);
void api_end_leases(struct scheduler *scheduler); /* Those that are cancelled, or whose sandbox has gone. */
void api_forget_grants(struct scheduler *scheduler, uint64_t now_ms);

Bothy__V1__Workspace *api_describe_workspace(const struct workspace *workspace, const struct call *call); /* Clones. */
/* How one stands in the store: as its node says, or else by its last commit. It borrows from `reported`. */
struct storage_view {
    Bothy__V1__Storage storage;
    Google__Protobuf__Timestamp time;
    Google__Protobuf__Duration behind;
};
Bothy__V1__Storage *api_describe_storage(struct storage_view *room, const Bothy__V1__Storage *reported,
                                         const Custody *custody, int64_t create_time_us);

/* Closes the call and returns true if this new workspace has failed, or was deleted. */
bool api_refuse_unmade(struct call *call, const struct workspace *workspace);

bool api_refuse_moving(struct call *call, const struct workspace *workspace); /* Likewise, if it is between nodes. */
/* The request's workspace, if its node can be given a revision now. Otherwise it closes the call. */
struct workspace *api_find_revisable(struct scheduler *scheduler, struct call *call, const char *name_or_id);
/* Answers the call once the node has taken or refused the revision. */
void api_revise(struct scheduler *scheduler, struct call *call, struct workspace *workspace, Placement revised);

Token api_describe_token(const struct state *state, const StoredToken *stored); /* Borrows. */
/* The id in a secret or a prefix, or the start of one. The rest is never repeated in an error or a log. */
struct short_text api_token_id_in(const char *text);

char *api_route_url(const struct scheduler *scheduler, const char *label); /* The caller frees it. */
