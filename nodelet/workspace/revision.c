/* Bringing a workspace to the scheduler's latest revision: its limits and attachments first, since they can be
 * refused, then its record.
 *
 * A refused revision leaves its number out of the record. So whenever the nodelet dies before the scheduler has heard
 * the outcome, the next one reports either that the revision is in force, or that it has not had it, and gets it again.
 */
#include "common/base/log.h"
#include "nodelet/workspace/workspace.h"

void revision_order(struct workspace *workspace, const Placement *placement) {
    struct revisions *revisions = &workspace->revisions;
    const Placement *known = revisions->latest ?: workspace->placement;
    if (workspace->life.goal == GOAL_DELETE || (known && placement->revision <= known->revision)) return;
    if (known && known->generation != placement->generation)
        return log_error("%s was placed here anew while this node has an earlier copy; that order is ignored",
                         workspace->id);
    if (!known && placement_has_moved(placement->generation)) {
        workspace_explain(workspace, "MOVED", "it was started on another node, from its last stored state");
    } else if (!known) {
        workspace_explain(workspace, "CREATED", "it was created");
    } else if (known->stop_reason[0] && !placement->stop_reason[0]) {
        workspace_explain(workspace, "RESUMED", "it was started from its disk, as the reason for stopping it has gone");
        rest_touch(workspace, CAUSE_STARTED, "TenantService/Resume");
    }
    message_free(revisions->latest);
    revisions->latest = message_clone(placement);
    if (!known) workspace_set_placement(workspace, message_clone(placement));
    enum lifecycle_goal goal = placement->stop_reason[0] ? GOAL_STOP : GOAL_RUN;
    workspace->life = lifecycle_order(workspace->life, goal);
    workspace_want(workspace, goal);
}

static bool is_recorded(const struct workspace *workspace) { return workspace->life.disk == LIFE_DISK_RECORDED; }

static bool is_resize(const struct workspace *workspace) {
    return is_recorded(workspace) &&
           !message_equal(workspace->revisions.working->resources, workspace->placement->resources);
}

static bool is_remount(const struct workspace *workspace) {
    return is_recorded(workspace) && !placement_same_attachments(workspace->revisions.working, workspace->placement);
}

static void resize(struct workspace *workspace, const Placement *from, const Placement *to, disk_done_fn *done) {
    struct container_limits old_limits = placement_limits(from), limits = placement_limits(to);
    snapshots_resize(workspace->set->snapshots, workspace->id, &old_limits, &limits, done, workspace);
}

static void remount(struct workspace *workspace, const Placement *to, disk_done_fn *done) {
    bool booted = workspace->life.container == LIFE_CONTAINER_BOOTED;
    volumes_apply(workspace->set->volumes, to, booted ? workspace->container : NULL, done, workspace);
}

static void finish(struct workspace *workspace, const struct err *err) {
    struct revisions *revisions = &workspace->revisions;
    struct workspaces *set = workspace->set;
    if (!err) {
        bool resized = is_resize(workspace) && workspace->life.container == LIFE_CONTAINER_BOOTED;
        revisions->recorded = revisions->under_way;
        workspace_set_placement(workspace, take_ptr(&revisions->working));
        keeping_begin(workspace);
        if (resized && set->resized) set->resized(set->resized_ctx, workspace->placement);
    }
    message_free(take_ptr(&revisions->working));
    workspace_action_done(workspace, err);
}

static void store(struct workspace *workspace);

/* What else the revision changes still counts. */
static void keep_the_rest(struct workspace *workspace) {
    struct revisions *revisions = &workspace->revisions;
    scoped(drop_message) Placement *refused = revisions->working;
    Placement kept = *refused;
    kept.resources = workspace->placement->resources;
    kept.n_attachments = workspace->placement->n_attachments;
    kept.attachments = workspace->placement->attachments;
    kept.revision = workspace->placement->revision;
    revisions->working = message_clone(&kept);
    message_equal(&kept, workspace->placement) ? finish(workspace, NULL) : store(workspace);
}

static void on_limits_taken_back(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    if (err) log_error("%s has limits other than its record's until it next starts: %s", workspace->id, err->text);
    keep_the_rest(workspace);
}

static void take_limits_back(struct workspace *workspace) {
    if (!is_resize(workspace)) return keep_the_rest(workspace);
    resize(workspace, workspace->revisions.working, workspace->placement, on_limits_taken_back);
}

static void on_mounts_taken_back(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    if (err) log_error("%s has volumes other than its record's until it next starts: %s", workspace->id, err->text);
    take_limits_back(workspace);
}

static void on_stored(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    if (!err || !(is_resize(workspace) || is_remount(workspace))) return finish(workspace, err);
    workspace->revisions.under_way.refusal = *err;
    is_remount(workspace) ? remount(workspace, workspace->placement, on_mounts_taken_back)
                          : take_limits_back(workspace);
}

static void on_arrived(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    const Head *head = err ? NULL : ward_receipt(snapshots_ward(workspace->set->snapshots, workspace->id))->head;
    if (head) rest_arrive(workspace, slice_of_bytes(head->note));
    workspace->charges.has_run = head != NULL;
    finish(workspace, err);
}

static void store(struct workspace *workspace) {
    struct workspaces *set = workspace->set;
    const Placement *placement = workspace->revisions.working;
    scoped(buf_free) struct buf record = { 0 };
    struct terms terms = keeping_terms(placement);
    placement_record_pack(placement, &record);
    if (is_recorded(workspace))
        disk_replace_record(set->runtime, workspace->id, buf_slice(&record), on_stored, workspace);
    else if (placement_has_moved(placement->generation))
        snapshots_receive_disk(set->snapshots, workspace->id, &terms, buf_slice(&record), on_arrived, workspace);
    else if (placement->origin)
        snapshots_fork_disk(set->snapshots, placement, buf_slice(&record), on_stored, workspace);
    else
        disk_create(set->runtime, workspace->id, buf_slice(&record), on_stored, workspace);
}

static void on_remounted(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    if (!err) return store(workspace);
    workspace->revisions.under_way.refusal = *err;
    take_limits_back(workspace);
}

static void on_resized(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    if (err) {
        workspace->revisions.under_way.refusal = *err;
        keep_the_rest(workspace);
    } else {
        is_remount(workspace) ? remount(workspace, workspace->revisions.working, on_remounted) : store(workspace);
    }
}

void revision_record(struct workspace *workspace) {
    struct revisions *revisions = &workspace->revisions;
    revisions->working = message_clone(revisions->latest);
    revisions->under_way = (struct outcome){ .revision = revisions->latest->revision };
    if (is_resize(workspace))
        resize(workspace, workspace->placement, revisions->working, on_resized);
    else
        on_resized(workspace, NULL);
}
