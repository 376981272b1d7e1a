#include "scheduler/state/lifecycle.h"

#include "common/base/mem.h"
#include "scheduler/state/access.h"
#include "scheduler/state/custody.h"
#include "scheduler/state/errand.h"
#include "scheduler/state/move.h"
#include "scheduler/state/place.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/volume.h"

void lifecycle_detach(struct node *node) {
    if (node->ready) node->since_ms = 0;
    node->ready = false;
    map_clear(&node->told, NULL);
    map_clear(&node->volume_statuses, message_free);
    MAP_FOREACH(entry, &node->sandboxes) place_release_sandbox(node, entry->key);
    MAP_FOREACH(entry, &node->workspaces) {
        struct workspace *workspace = entry->value;
        message_free(take_ptr(&workspace->status));
        workspace->ordered = false;
    }
}

void lifecycle_attach(struct node *node, const Bothy__Internal__V1__NodeInfo *info) {
    lifecycle_detach(node);
    node->attach_count++;
    node->restarting = false;
    lifecycle_describe(node, info);
}

void lifecycle_describe(struct node *node, const Bothy__Internal__V1__NodeInfo *info) {
    message_free(node->info);
    node->info = message_clone(info);
}

void lifecycle_listed(struct node *node) {
    node->ready = node->has_gaps = true;
    node->since_ms = 0;
}

Event lifecycle_event(const Placement *placement, const char *type) {
    Event event = BOTHY__V1__EVENT__INIT;
    event.type = (char *)type;
    event.tenant = placement->tenant;
    event.project = placement->project;
    event.workspace = placement->name;
    event.workspace_id = placement->id;
    return event;
}

void lifecycle_create(struct state *state, Placement *placement) {
    StoredWorkspace stored = BOTHY__INTERNAL__V1__STORED_WORKSPACE__INIT;
    stored.placement = placement;
    stored.announced_state = WORKSPACE_STATE(STARTING);
    struct subject origin;
    Custody custody = BOTHY__INTERNAL__V1__CUSTODY__INIT;
    if (placement->origin && custody_find(state, placement->origin->workspace_id, &origin)) {
        custody.borrowed_head = origin.custody.commit ? origin.custody.commit->head : origin.custody.borrowed_head;
        stored.custody = &custody;
    }
    state_emit(state, lifecycle_event(placement, "workspace.created"));
    state_put(state, KIND_WORKSPACE, &stored);
}

static void put_placement(struct state *state, struct workspace *workspace, Placement placement) {
    StoredWorkspace stored = *workspace->stored;
    stored.placement = &placement;
    state_put(state, KIND_WORKSPACE, &stored);
}

void lifecycle_revise(struct state *state, struct workspace *workspace, Placement revised) {
    revised.revision++;
    state_set_revising(state, workspace, true);
    put_placement(state, workspace, revised);
}

void lifecycle_amend(struct state *state, struct workspace *workspace, Placement amended) {
    amended.revision++;
    put_placement(state, workspace, amended);
}

void lifecycle_set_leaving(struct state *state, struct workspace *workspace, bool leaving) {
    Placement placement = *workspace->stored->placement;
    if ((bool)placement.leaving == leaving) return;
    placement.leaving = leaving;
    lifecycle_amend(state, workspace, placement);
}

bool lifecycle_waits_for_node(const Placement *placement) {
    return placement->scheduling && placement->scheduling->on_node_loss == BOTHY__V1__NODE_LOSS__NODE_LOSS_WAIT;
}

static void delete_for(struct state *state, struct workspace *workspace, char *reason, char *message) {
    StoredWorkspace stored = *workspace->stored;
    stored.deleting = true;
    stored.n_ports = 0;
    Event event = lifecycle_event(stored.placement, "workspace.deleted");
    event.reason = reason;
    event.message = message;
    state_emit(state, event);
    access_end_lasting(state, stored.placement->id);
    state_put(state, KIND_WORKSPACE, &stored);
}

void lifecycle_delete(struct state *state, struct workspace *workspace) { delete_for(state, workspace, "", ""); }

/* A create that failed leaves nothing behind, and nor do the other forks of its call. */
static void take_back(struct state *state, struct workspace *failed) {
    lifecycle_delete(state, failed);
    const Bothy__Internal__V1__Origin *origin = failed->stored->placement->origin;
    if (!origin) return;
    /* Each change enters the workspace in the index anew, which frees its key. */
    struct key id = { "" };
    for (const struct map_entry *entry; (entry = map_next(&failed->node->workspaces, "", id.text));) {
        struct workspace *other = entry->value;
        text_copy(id.text, entry->key);
        const Bothy__Internal__V1__Origin *its = other->stored->placement->origin;
        if (its && !other->stored->deleting && text_equal(its->batch_id, origin->batch_id))
            lifecycle_delete(state, other);
    }
}

void lifecycle_follow_tenant(struct state *state, struct workspace *workspace) {
    Placement placement = *workspace->stored->placement;
    const Tenant *tenant = state_get(state, KIND_TENANT, placement.tenant);
    if (!tenant || workspace->stored->deleting) return;
    if (tenant->state == TENANT_STATE(DELETED)) return lifecycle_delete(state, workspace);
    bool suspended = tenant->state == TENANT_STATE(SUSPENDED);
    if (suspended == (placement.stop_reason[0] != '\0')) return;
    scoped(drop_mem) char *message =
        mem_printf("its tenant is suspended%s%s", tenant->state_message[0] ? ": " : "", tenant->state_message);
    placement.stop_reason = (char *)err_reason_name(suspended ? ERR_TENANT_SUSPENDED : ERR_NONE);
    placement.stop_message = suspended ? message : "";
    placement.revision++;
    put_placement(state, workspace, placement);
}

bool lifecycle_is_settled(const struct workspace *workspace) {
    return workspace->status && workspace->status->revision >= workspace->stored->placement->revision;
}

void lifecycle_announce(struct state *state, struct workspace *workspace) {
    static const char *const types[] = {
        [WORKSPACE_STATE(STARTING)] = "workspace.starting", [WORKSPACE_STATE(RUNNING)] = "workspace.running",
        [WORKSPACE_STATE(ASLEEP)] = "workspace.asleep",     [WORKSPACE_STATE(STOPPED)] = "workspace.stopped",
        [WORKSPACE_STATE(LOST)] = "workspace.lost",         [WORKSPACE_STATE(FAILED)] = "workspace.failed",
    };
    StoredWorkspace stored = *workspace->stored;
    struct standing standing = lifecycle_standing(workspace);
    if (stored.deleting || standing.state == stored.announced_state || (size_t)standing.state >= COUNT_OF(types) ||
        !types[standing.state])
        return;
    Event event = lifecycle_event(stored.placement, types[standing.state]);
    event.reason = (char *)standing.reason;
    event.message = (char *)standing.message;
    state_emit(state, event);
    stored.announced_state = standing.state;
    state_put(state, KIND_WORKSPACE, &stored);
}

static int check_listed(const struct node *node, const PlacementStatus *status, struct err *err) {
    Placement draft = *status->placement;
    Bothy__V1__Resources resources;
    if (!text_equal(draft.id, status->id) || !text_equal(draft.node, node->name) || !draft.resources)
        return err_set(err, ERR_PERMISSION_DENIED, 0, "%s lists %s, which was not placed there", node->name,
                       status->id);
    if (!state_attachments_are_whole(draft.attachments, draft.n_attachments))
        return err_set(err, ERR_MALFORMED, 0, "%s lists %s with a damaged attachment", node->name, status->id);
    return name_check("a tenant's name", draft.tenant, err) < 0 ? -1 : spec_complete(&draft, &resources, err);
}

/* The state is from a backup that lacks the workspace, its last revisions or its last move. */
static void adopt(struct state *state, const struct node *node, const Placement *listed) {
    struct err unusable;
    for (size_t i = 0; i < listed->n_attachments; i++)
        (void)volume_adopt(state, node, listed->attachments[i]->volume, listed->attachments[i]->generation, &unusable);
    struct workspace *known = state_workspace(state, listed->id);
    Placement placement = *listed;
    placement.seal = (ProtobufCBinaryData){ 0 };
    if (known) {
        placement.name = known->stored->placement->name;
        if (known->node != node) message_free(take_ptr(&known->status));
        put_placement(state, known, placement);
    } else {
        /* Its name may have been given out again meanwhile. */
        if (map_get(&state->names, state_key(placement.tenant, placement.name).text)) placement.name = placement.id;
        StoredWorkspace stored = BOTHY__INTERNAL__V1__STORED_WORKSPACE__INIT;
        stored.placement = &placement;
        stored.acknowledged = true;
        state_put(state, KIND_WORKSPACE, &stored);
    }
    lifecycle_follow_tenant(state, state_workspace(state, listed->id));
}

static void report_sandbox(struct state *state, struct node *node, const PlacementStatus *status) {
    struct sandbox *sandbox = map_get(&node->sandboxes, status->id);
    if (status->gone)
        place_release_sandbox(node, status->id);
    else if (sandbox)
        sandbox->expiry_ms = 0;
    else if (status->placement)
        place_hold_sandbox(state, node, status->placement, 0);
}

static void finish_revision(struct state *state, struct workspace *workspace) {
    Placement placement = *workspace->stored->placement;
    const PlacementStatus *status = workspace->status;
    if (workspace->before && !status->refusal) {
        bool resized = !message_equal(workspace->before->resources, placement.resources);
        state_emit(state, lifecycle_event(&placement, resized ? "workspace.resized" : "workspace.updated"));
    }
    if (workspace->before) state_set_revising(state, workspace, false);
    if (!status->refusal || !status->resources) return;
    placement.resources = status->resources;
    placement.n_attachments = status->n_attachments;
    placement.attachments = status->attachments;
    if (!message_equal(&placement, workspace->stored->placement)) put_placement(state, workspace, placement);
}

static bool is_refusal(const PlacementStatus *status) {
    return status->state == WORKSPACE_STATE(FAILED) && text_equal(status->reason, err_reason_name(ERR_NO_CAPACITY));
}

static void report_workspace(struct state *state, struct workspace *workspace, const PlacementStatus *status) {
    if (status->gone && workspace->stored->deleting) return custody_release(state, status->id, workspace->node);
    message_free(take_ptr(&workspace->status));
    if (status->gone) return;
    PlacementStatus brief = *status;
    brief.placement = NULL;
    workspace->status = message_clone(&brief);
    if (workspace->stored->deleting) return;
    if (status->expired)
        return delete_for(state, workspace, "EXPIRED", "it was idle for its expire_after, or reached its time limit");
    if (lifecycle_is_settled(workspace)) finish_revision(state, workspace);
    custody_catch_up(state, status->id, status->commit);
    bool is_new_there = !workspace->stored->acknowledged || workspace->stored->arriving;
    if (is_new_there && is_refusal(status) && moves_try_another(state, workspace)) return;
    lifecycle_announce(state, workspace);
    StoredWorkspace stored = *workspace->stored;
    if (!stored.acknowledged && status->state == WORKSPACE_STATE(FAILED)) return take_back(state, workspace);
    bool is_there = status->state == WORKSPACE_STATE(RUNNING) || status->state == WORKSPACE_STATE(ASLEEP) ||
                    (status->state == WORKSPACE_STATE(STOPPED) && lifecycle_is_settled(workspace));
    if (!is_new_there || !is_there) return;
    stored.acknowledged = true;
    stored.arriving = false;
    state_put(state, KIND_WORKSPACE, &stored);
}

int lifecycle_report(struct state *state, struct node *node, const PlacementStatus *status, struct err *err) {
    const Placement *listed = status->placement;
    struct workspace *workspace = state_workspace(state, status->id);
    if (!state_attachments_are_whole(status->attachments, status->n_attachments))
        return err_set(err, ERR_MALFORMED, 0, "%s reports %s with a damaged attachment", node->name, status->id);
    if (listed && check_listed(node, status, err) < 0) return -1;
    if (map_get(&node->formers, status->id)) {
        if (status->gone) errands_forget(node, status->id);
        if (status->gone) custody_release(state, status->id, node);
        return 0;
    }
    const Placement *known = workspace ? workspace->stored->placement : NULL;
    if (known && workspace->node != node && status->gone) return 0; /* A dismissal was repeated. */
    if (known && (listed ? !text_equal(listed->tenant, known->tenant) : workspace->node != node))
        return err_set(err, ERR_PERMISSION_DENIED, 0, "%s reports %s, which is not its own", node->name, status->id);
    if (known && workspace->node != node && listed->generation <= known->generation) {
        custody_add_former(state, status->id, node, listed->generation); /* The node had been forgotten. */
        return 0;
    }
    if (listed && !listed->sandbox && !status->gone &&
        (!known || listed->generation > known->generation ||
         (listed->generation == known->generation && listed->revision > known->revision)))
        adopt(state, node, listed);
    workspace = state_workspace(state, status->id);
    workspace ? report_workspace(state, workspace, status) : report_sandbox(state, node, status);
    return 0;
}

enum order lifecycle_take_order(const struct state *state, struct workspace *workspace) {
    if (!workspace->node->ready || workspace->ordered || !state_is_saved(state, workspace)) return ORDER_NONE;
    const StoredWorkspace *stored = workspace->stored;
    if (stored->custody && stored->custody->vacated) return ORDER_NONE;
    if (!stored->deleting &&
        (workspace->status ? lifecycle_is_settled(workspace) : stored->acknowledged && !stored->arriving))
        return ORDER_NONE;
    workspace->ordered = true;
    return stored->deleting ? ORDER_DELETE : ORDER_RUN;
}

struct standing lifecycle_standing(const struct workspace *workspace) {
    const PlacementStatus *status = workspace->status;
    if (status) return (struct standing){ status->state, status->reason, status->message };
    if (!workspace->node->ready)
        return (struct standing){
            WORKSPACE_STATE(LOST), "NODE_UNREACHABLE",
            lifecycle_waits_for_node(workspace->stored->placement)
                ? "its node is not answering; it returns when the node does"
                : "its node is not answering; unless that returns, it restarts on another from its last stored state"
        };
    if (workspace->stored->arriving && workspace->stored->acknowledged)
        return (struct standing){ WORKSPACE_STATE(STARTING), "MOVED", "it is moving to another node" };
    const Custody *custody = workspace->stored->custody;
    if (custody && custody->commit && !lifecycle_waits_for_node(workspace->stored->placement))
        return (struct standing){ WORKSPACE_STATE(LOST), "DISK_LOST",
                                  "its node no longer has its disk, so it restarts from its last stored state" };
    if (workspace->stored->acknowledged)
        return (struct standing){ WORKSPACE_STATE(FAILED), "DATA_LOSS",
                                  "its node no longer has its disk; restore the node's pool, or delete the workspace" };
    return (struct standing){ WORKSPACE_STATE(STARTING), "CREATED", "it is being made" };
}
