#include "common/base/clock.h"
#include "common/crypto.h"
#include "proto/wire/caller.h"
#include "scheduler/api/api.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/place.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/tenancy.h"

static Bothy__V1__Workspace *describe(const struct workspace *workspace, const struct call *call) {
    const Placement *placement = workspace->stored->placement;
    struct standing standing = lifecycle_standing(workspace);
    Google__Protobuf__Timestamp create_time = timestamp_from_us(placement->create_time_us);
    Bothy__V1__Workspace view = BOTHY__V1__WORKSPACE__INIT;
    view.id = placement->id;
    view.name = placement->name;
    view.tenant = placement->tenant;
    view.project = placement->project;
    view.state = standing.state;
    view.state_reason = (char *)standing.reason;
    view.state_message = (char *)standing.message;
    view.image = placement->image;
    view.image_digest = placement->image_digest;
    view.resources = placement->resources;
    view.n_env = call_header(call)->scopes & SCOPE_EXEC ? placement->n_env : 0; /* It may hold secrets. */
    view.env = (void *)placement->env;
    view.n_labels = placement->n_labels;
    view.labels = (void *)placement->labels;
    view.node = placement->node;
    view.create_time = &create_time;
    return message_clone(&view);
}

static bool answer_create(const struct state *state, struct call *call, const struct workspace *workspace,
                          bool created) {
    if (!workspace || workspace->stored->deleting) {
        const PlacementStatus *status = workspace ? workspace->status : NULL;
        if (status && status->state == WORKSPACE_STATE(FAILED))
            call_refuse(call, err_reason_from_wire(status->reason, CODE_INTERNAL), "%s", status->message);
        else
            call_refuse(call, ERR_ABORTED, "the workspace was deleted while it was being made; create it again");
        return true;
    }
    /* Until Redis knows that it ran, a later failure would pass for a failed create, and delete it. */
    if (!workspace->stored->acknowledged || !state_is_saved(state, workspace)) return false;
    Bothy__V1__WorkspaceServiceCreateResponse response = BOTHY__V1__WORKSPACE_SERVICE_CREATE_RESPONSE__INIT;
    response.workspace = describe(workspace, call);
    response.created = created;
    call_reply(call, &response);
    message_free(response.workspace);
    return true;
}

static bool answer_creator(struct scheduler *scheduler, struct call *call, const struct workspace *workspace) {
    return answer_create(&scheduler->state, call, workspace, true);
}

static bool answer_latecomer(struct scheduler *scheduler, struct call *call, const struct workspace *workspace) {
    return answer_create(&scheduler->state, call, workspace, false);
}

Placement api_draft(const struct call *call, char *id) {
    crypto_random_word(id, ID_CHARS);
    Placement draft = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    draft.id = id;
    draft.tenant = call_header(call)->tenant;
    draft.token_id = call_header(call)->token_id;
    draft.create_time_us = clock_wall_us();
    return draft;
}

struct node *api_admit(struct state *state, const struct call *call, Placement *draft, Bothy__V1__Resources *resources,
                       const struct node *only, struct err *err) {
    if (spec_confine(draft, call_header(call), err) < 0 || spec_complete(draft, resources, err) < 0) return NULL;
    struct node *node = place(state, draft, only, err);
    return node && tenancy_admit(state, draft, clock_monotonic_us(), err) == 0 ? node : NULL;
}

void api_workspace_create(void *ctx, struct call *call, const void *message) {
    static const char overdue[] = "the workspace has not started";
    struct scheduler *scheduler = ctx;
    const Bothy__V1__WorkspaceServiceCreateRequest *request = message;
    char id[ID_CHARS + 1];
    Placement draft = api_draft(call, id);
    draft.name = request->name;
    draft.project = request->project;
    draft.image = request->image;
    draft.resources = request->resources;
    draft.n_env = request->n_env;
    draft.env = (void *)request->env;
    draft.n_labels = request->n_labels;
    draft.labels = (void *)request->labels;

    struct err err;
    if (spec_confine(&draft, call_header(call), &err) < 0) return call_close(call, &err);
    const struct workspace *existing =
        state_find_workspace(&scheduler->state, call_header(call), draft.name, &err)
            ?: map_get(&scheduler->state.names, state_key(draft.tenant, draft.name).text);
    const char *difference = existing ? spec_difference(&draft, existing->stored->placement) : NULL;
    if (difference)
        return call_refuse(
            call, ERR_ALREADY_EXISTS,
            "there is already a workspace \"%s\", with a different %s; choose another name, or delete it", draft.name,
            difference);
    if (existing) return waiter_add(scheduler, call, existing->stored->placement->id, answer_latecomer, overdue);

    Bothy__V1__Resources resources;
    if (!api_admit(&scheduler->state, call, &draft, &resources, NULL, &err)) return call_close(call, &err);
    lifecycle_create(&scheduler->state, &draft);
    scheduler_flush(scheduler);
    waiter_add(scheduler, call, id, answer_creator, overdue);
}

void api_workspace_get(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__WorkspaceServiceGetRequest *request = message;
    struct err err;
    struct workspace *workspace = state_find_workspace(&scheduler->state, call_header(call), request->workspace, &err);
    if (!workspace) return call_close(call, &err);
    Bothy__V1__WorkspaceServiceGetResponse response = BOTHY__V1__WORKSPACE_SERVICE_GET_RESPONSE__INIT;
    response.workspace = describe(workspace, call);
    call_reply(call, &response);
    message_free(response.workspace);
}

static bool answer_update(struct scheduler *scheduler, struct call *call, const struct workspace *workspace) {
    struct err err = { ERR_ABORTED, "the workspace was deleted while it was being resized" };
    if (workspace && !workspace->stored->deleting) {
        if (!lifecycle_is_settled(workspace)) return false;
        if (!workspace->status->refusal || call_result_to_err(workspace->status->refusal, &err) == 0) {
            Bothy__V1__WorkspaceServiceUpdateResponse response = BOTHY__V1__WORKSPACE_SERVICE_UPDATE_RESPONSE__INIT;
            response.workspace = describe(workspace, call);
            call_reply(call, &response);
            message_free(response.workspace);
            return true;
        }
    }
    call_close(call, &err);
    return true;
}

void api_workspace_update(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    struct state *state = &scheduler->state;
    const Bothy__V1__WorkspaceServiceUpdateRequest *request = message;
    struct err err;
    struct workspace *workspace = state_find_workspace(state, call_header(call), request->workspace, &err);
    if (!workspace) return call_close(call, &err);
    if (!workspace->status)
        return call_refuse(call, ERR_WORKSPACE_NOT_RUNNING, "the workspace cannot be resized now: %s",
                           lifecycle_standing(workspace).message);
    if (!lifecycle_is_settled(workspace))
        return call_refuse(call, ERR_ABORTED, "another change to the workspace is under way; try again");
    const Placement *placement = workspace->stored->placement;
    Bothy__V1__Resources resources;
    if (spec_resize(placement->resources, request->resources, &resources, &err) < 0 ||
        place_check_resize(state, workspace, &resources, &err) < 0 ||
        tenancy_admit_resize(state, placement, &resources, &err) < 0)
        return call_close(call, &err);
    lifecycle_resize(state, workspace, &resources);
    scheduler_flush(scheduler);
    waiter_add(scheduler, call, workspace->stored->placement->id, answer_update, "the workspace has not been resized");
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
    return wanted ? describe(workspace, listing->call) : NULL;
}

void api_workspace_list(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__WorkspaceServiceListRequest *request = message;
    page_reply(call, request, &scheduler->state.names, page_prefix(call).text, describe_if_wanted,
               &(struct listing){ call, request->project });
}

/* A node that is away carries the deletion out when it returns, so the record of it is enough. */
static bool answer_delete(struct scheduler *scheduler, struct call *call, const struct workspace *workspace) {
    if (workspace && (workspace->node->ready || !state_is_saved(&scheduler->state, workspace))) return false;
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
    waiter_add(scheduler, call, workspace->stored->placement->id, answer_delete,
               "the workspace's disk has not been removed");
}
