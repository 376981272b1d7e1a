/* Changes to a workspace that its node must agree to: Update, its egress policy, and a volume's Attach and Detach. */
#include "scheduler/api/api.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/lifecycle.h"

bool api_refuse_moving(struct call *call, const struct workspace *workspace) {
    const StoredWorkspace *stored = workspace->stored;
    if (!workspace->node->ready || !(stored->placement->leaving || (stored->arriving && !workspace->status)))
        return false;
    call_refuse(call, ERR_WORKSPACE_MOVING, "the workspace is moving to another node; try again");
    return true;
}

struct workspace *api_find_revisable(struct scheduler *scheduler, struct call *call, const char *name_or_id) {
    struct err err;
    struct workspace *workspace = state_find_workspace(&scheduler->state, call_header(call), name_or_id, &err);
    if (!workspace)
        call_close(call, &err);
    else if (api_refuse_moving(call, workspace))
        return NULL;
    else if (!workspace->status)
        call_refuse(call, ERR_WORKSPACE_NOT_RUNNING, "the workspace cannot be changed now: %s",
                    lifecycle_standing(workspace).message);
    else if (!lifecycle_is_settled(workspace))
        call_refuse(call, ERR_ABORTED, "another change to the workspace is under way; try again");
    else
        return workspace;
    return NULL;
}

static void reply(struct call *call, const struct workspace *workspace) {
    if (call_method(call)->id == METHOD_WORKSPACE_UPDATE) {
        Bothy__V1__WorkspaceServiceUpdateResponse response = BOTHY__V1__WORKSPACE_SERVICE_UPDATE_RESPONSE__INIT;
        response.workspace = api_describe_workspace(workspace, call);
        call_reply(call, &response);
        return message_free(response.workspace);
    }
    if (call_method(call)->id == METHOD_EGRESS_UPDATE) {
        Bothy__V1__EgressServiceUpdateResponse response = BOTHY__V1__EGRESS_SERVICE_UPDATE_RESPONSE__INIT;
        response.policy = workspace->stored->placement->egress;
        return call_reply(call, &response);
    }
    call_send_bytes(call, slice_str("")); /* The others' responses have no fields. */
    call_close(call, NULL);
}

static bool answer(struct scheduler *scheduler, struct call *call, const struct workspace *workspace,
                   const void *memo) {
    struct err err = { ERR_ABORTED, "the workspace was deleted while it was being changed" };
    bool there = workspace && !workspace->stored->deleting;
    if (there && !lifecycle_is_settled(workspace)) return false;
    if (there && (!workspace->status->refusal || call_result_to_err(workspace->status->refusal, &err) == 0))
        reply(call, workspace);
    else
        call_close(call, &err);
    return true;
}

void api_revise(struct scheduler *scheduler, struct call *call, struct workspace *workspace, Placement revised) {
    lifecycle_revise(&scheduler->state, workspace, revised);
    scheduler_flush(scheduler);
    waiter_add(scheduler, call, workspace->stored->placement->id, answer, NULL, "the workspace has not been changed");
}
