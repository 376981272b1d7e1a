/* The scheduler's methods. Each takes the scheduler as its context. */
#pragma once

#include "scheduler/scheduler.h"

call_handler_fn api_workspace_create, api_workspace_get, api_workspace_update, api_workspace_list, api_workspace_delete;
call_handler_fn api_route_create, api_route_list, api_route_delete;
call_handler_fn api_project_create, api_project_list, api_project_delete;
call_handler_fn api_principal_create, api_principal_list, api_principal_update, api_principal_delete;
call_handler_fn api_token_create, api_token_mint, api_token_identify, api_token_list, api_token_revoke;
call_handler_fn api_tenant_create, api_tenant_get, api_tenant_list, api_tenant_update;
call_handler_fn api_tenant_suspend, api_tenant_resume, api_tenant_delete;
call_handler_fn api_node_list, api_placement_grant;
void api_end_leases(struct scheduler *scheduler); /* Those that are cancelled, or whose sandbox has gone. */
void api_forget_grants(struct scheduler *scheduler, uint64_t now_ms);

/* What every placement starts from: a new id, who asks, and when. Borrows `id` (ID_CHARS + 1) and the header. */
Placement api_draft(const struct call *call, char *id);
/* Confines and completes the draft, places it, and counts it against its tenant's quota. See spec_complete and place.
 */
struct node *api_admit(struct state *state, const struct call *call, Placement *draft, Bothy__V1__Resources *resources,
                       const struct node *only, struct err *err);

Token api_describe_token(const struct state *state, const StoredToken *stored); /* Borrows. */
