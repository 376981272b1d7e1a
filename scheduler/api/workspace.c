#include "common/base/clock.h"
#include "proto/wire/caller.h"
#include "proto/wire/describe.h"
#include "scheduler/api/api.h"
#include "scheduler/api/draft.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/attachment.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/place.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/tenancy.h"

Bothy__V1__Workspace *api_describe_workspace(const struct workspace *workspace, const struct call *call) {
    struct standing standing = lifecycle_standing(workspace);
    PlacementStatus status = BOTHY__INTERNAL__V1__PLACEMENT_STATUS__INIT;
    status.state = standing.state;
    status.reason = (char *)standing.reason;
    status.message = (char *)standing.message;
    status.activity = workspace->status ? workspace->status->activity : NULL;
    struct storage_view storage;
    status.storage = api_describe_storage(&storage, workspace->status ? workspace->status->storage : NULL,
                                          workspace->stored->custody, workspace->stored->placement->create_time_us);
    return describe_workspace(workspace->stored->placement, &status, call_header(call));
}

bool api_refuse_unmade(struct call *call, const struct workspace *workspace) {
    if (workspace && !workspace->stored->deleting) return false;
    const PlacementStatus *status = workspace ? workspace->status : NULL;
    if (status && status->state == WORKSPACE_STATE(FAILED))
        call_refuse(call, err_reason_from_wire(status->reason, CODE_INTERNAL), "%s", status->message);
    else
        call_refuse(call, ERR_ABORTED, "the workspace was deleted while it was being made; create it again");
    return true;
}

static bool answer_create(struct scheduler *scheduler, struct call *call, const struct workspace *workspace,
                          const void *created) {
    if (api_refuse_unmade(call, workspace)) return true;
    /* Until Redis knows that it ran, a later failure would pass for a failed create, and delete it. */
    if (!workspace->stored->acknowledged || !state_is_saved(&scheduler->state, workspace)) return false;
    Bothy__V1__WorkspaceServiceCreateResponse response = BOTHY__V1__WORKSPACE_SERVICE_CREATE_RESPONSE__INIT;
    response.workspace = api_describe_workspace(workspace, call);
    response.created = *(const bool *)created;
    call_reply(call, &response);
    message_free(response.workspace);
    return true;
}

static void await_creation(struct scheduler *scheduler, struct call *call, const char *id, bool created) {
    waiter_add(scheduler, call, id, answer_create, mem_copy(&created, sizeof created), "the workspace has not started");
}

static void get_instead(struct scheduler *scheduler, struct call *call, const Placement *draft,
                        const Bothy__V1__WorkspaceServiceCreateRequest *request, const Placement *existing) {
    const char *difference =
        spec_difference(draft, existing) ?: policy_difference(existing, request->idle, request->retention);
    for (size_t i = 0; !difference && i < request->n_mounts; i++)
        if (!mounting_has(existing, request->mounts[i])) difference = "set of mounts";
    if (!difference && !egress_has(existing->egress, draft->egress)) difference = "egress policy";
    if (!difference) return await_creation(scheduler, call, existing->id, false);
    call_refuse(call, ERR_ALREADY_EXISTS,
                "there is already a workspace \"%s\", with a different %s; choose another name, or delete it",
                draft->name, difference);
}

void api_workspace_create(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    struct state *state = &scheduler->state;
    const Bothy__V1__WorkspaceServiceCreateRequest *request = message;
    scoped(drop_mem) struct draft *draft = draft_new(&scheduler->state, call);
    Placement *placement = &draft->placement;
    placement->name = request->name;
    placement->project = request->project;
    placement->image = request->image;
    placement->resources = request->resources;
    placement->n_env = request->n_env;
    placement->env = (void *)request->env;
    placement->n_labels = request->n_labels;
    placement->labels = (void *)request->labels;

    struct err err;
    scoped(drop_message) EgressPolicy *egress = NULL;
    if (spec_confine(&placement->project, call_header(call), &err) < 0 ||
        draft_set_egress(draft, request->egress, &egress, &err) < 0 ||
        draft_set_scheduling(draft, call, request, &err) < 0 ||
        policy_limit_time(placement, request->time_limit, placement->create_time_us, &err) < 0 ||
        policy_apply(placement, request->idle, request->retention, &draft->policies, &err) < 0)
        return call_close(call, &err);
    const struct workspace *existing =
        state_find_workspace(state, call_header(call), placement->name, &err)
            ?: map_get(&state->names, state_key(placement->tenant, placement->name).text);
    if (existing) return get_instead(scheduler, call, placement, request, existing->stored->placement);
    if (!draft_admit(draft, state, request->mounts, request->n_mounts, NULL, &err))
        return draft_refuse(draft, scheduler, call, request, &err);
    lifecycle_create(state, placement);
    scheduler_flush(scheduler);
    await_creation(scheduler, call, draft->id, true);
}

static bool answer_get(struct scheduler *scheduler, struct call *call, const struct workspace *workspace,
                       const void *enquiry_number) {
    if (!workspace || workspace->stored->deleting) {
        call_refuse(call, ERR_WORKSPACE_NOT_FOUND, "the workspace has just been deleted");
        return true;
    }
    if (workspace->status && workspace->enquiry_number < *(const uint64_t *)enquiry_number) return false;
    Bothy__V1__WorkspaceServiceGetResponse response = BOTHY__V1__WORKSPACE_SERVICE_GET_RESPONSE__INIT;
    response.workspace = api_describe_workspace(workspace, call);
    call_reply(call, &response);
    message_free(response.workspace);
    return true;
}

void api_workspace_get(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__WorkspaceServiceGetRequest *request = message;
    struct err err;
    struct workspace *workspace = state_find_workspace(&scheduler->state, call_header(call), request->workspace, &err);
    if (!workspace) return call_close(call, &err);
    uint64_t number = workspace->status && workspace->node->ready ? attachment_enquire(scheduler, workspace) : 0;
    waiter_add(scheduler, call, workspace->stored->placement->id, answer_get, mem_copy(&number, sizeof number),
               "the workspace's node has not answered");
}

/* So that one which waits for a lost node can give that up. */
static void reschedule_lost(struct scheduler *scheduler, struct call *call, struct workspace *workspace,
                            const Scheduling *wanted) {
    Placement amended = *workspace->stored->placement;
    Scheduling scheduling;
    struct err err;
    if (spec_schedule(&amended, wanted, &scheduling, &err) < 0) return call_close(call, &err);
    lifecycle_amend(&scheduler->state, workspace, amended);
    Bothy__V1__WorkspaceServiceUpdateResponse response = BOTHY__V1__WORKSPACE_SERVICE_UPDATE_RESPONSE__INIT;
    scoped(drop_message) Bothy__V1__Workspace *view = response.workspace = api_describe_workspace(workspace, call);
    waiter_reply_when_saved(scheduler, call, &response);
}

void api_workspace_update(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    struct state *state = &scheduler->state;
    const Bothy__V1__WorkspaceServiceUpdateRequest *request = message;
    bool needs_node = (request->resources && protobuf_c_message_get_packed_size(&request->resources->base)) ||
                      request->idle || request->time_limit || request->retention || request->n_labels ||
                      request->n_remove_labels;
    struct workspace *workspace =
        state_find_workspace(state, call_header(call), request->workspace, &(struct err){ 0 });
    if (workspace && !workspace->node->ready && !needs_node && request->scheduling)
        return reschedule_lost(scheduler, call, workspace, request->scheduling);
    if (!(workspace = api_find_revisable(scheduler, call, request->workspace))) return;
    if (!needs_node && !request->resources && !request->scheduling)
        return call_refuse(call, ERR_INVALID_ARGUMENT,
                           "there is nothing to change; give new `resources`, `idle`, `time_limit`, `retention`, "
                           "`labels` or `scheduling`");
    Placement revised = *workspace->stored->placement;
    Bothy__V1__Resources resources;
    struct policies policies;
    struct err err;
    Scheduling scheduling;
    scoped(drop_mem) void *labels = revised.labels = spec_relabel(revised.labels, &revised.n_labels, request, &err);
    if (!labels || spec_schedule(&revised, request->scheduling, &scheduling, &err) < 0 ||
        spec_resize(revised.resources, request->resources, &resources, &err) < 0 ||
        policy_apply(&revised, request->idle, request->retention, &policies, &err) < 0 ||
        policy_limit_time(&revised, request->time_limit, clock_wall_us(), &err) < 0 ||
        place_check_resize(state, workspace, &resources, &err) < 0 ||
        tenancy_admit_resize(state, &revised, &resources, &err) < 0)
        return call_close(call, &err);
    const BudgetHold *hold = holds_find(state->holds, workspace->stored->placement);
    if (hold && !selection_matches(hold->selection, &revised))
        return call_refuse(call, ERR_OVER_BUDGET, "its labels cannot take it out of a budget that holds it: %s",
                           hold->message);
    revised.resources = &resources;
    api_revise(scheduler, call, workspace, revised);
}

struct listing {
    const struct call *call;
    const char *project;
};

static void *describe_if_wanted(const void *workspace, const void *ctx) {
    const struct listing *listing = ctx;
    const Placement *placement = ((const struct workspace *)workspace)->stored->placement;
    bool wanted = caller_reaches(call_header(listing->call), placement->tenant, placement->project, placement->id) &&
                  (!listing->project[0] || text_equal(listing->project, placement->project));
    return wanted ? api_describe_workspace(workspace, listing->call) : NULL;
}

void api_workspace_list(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__WorkspaceServiceListRequest *request = message;
    page_reply(call, request, &scheduler->state.names, page_prefix(call).text, describe_if_wanted,
               &(struct listing){ call, request->project });
}

/* A node that is away carries the deletion out when it returns, so the record of it is enough. */
static bool answer_delete(struct scheduler *scheduler, struct call *call, const struct workspace *workspace,
                          const void *memo) {
    bool has_left = workspace && workspace->stored->custody && workspace->stored->custody->vacated;
    if (workspace && ((workspace->node->ready && !has_left) || !state_is_saved(&scheduler->state, workspace)))
        return false;
    call_reply(call, &(Bothy__V1__WorkspaceServiceDeleteResponse)BOTHY__V1__WORKSPACE_SERVICE_DELETE_RESPONSE__INIT);
    return true;
}

void api_workspace_delete(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__WorkspaceServiceDeleteRequest *request = message;
    struct err err;
    struct workspace *workspace = state_find_workspace(&scheduler->state, call_header(call), request->workspace, &err);
    if (!workspace) return call_close(call, &err);
    lifecycle_delete(&scheduler->state, workspace);
    scheduler_flush(scheduler);
    waiter_add(scheduler, call, workspace->stored->placement->id, answer_delete, NULL,
               "the workspace's disk has not been removed");
}
