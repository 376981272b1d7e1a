/* Bringing a workspace to the scheduler's latest revision: its limits first, since they can be refused, then its
 * record.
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
    if (!known)
        workspace_explain(workspace, "CREATED", "it was created");
    else if (known->stop_reason[0] && !placement->stop_reason[0])
        workspace_explain(workspace, "RESUMED", "it was started from its disk, as the reason for stopping it has gone");
    message_free(revisions->latest);
    revisions->latest = message_clone(placement);
    if (!known) workspace_set_placement(workspace, message_clone(placement));
    enum lifecycle_goal goal = placement->stop_reason[0] ? GOAL_STOP : GOAL_RUN;
    workspace->life = lifecycle_order(workspace->life, goal);
    workspace_want(workspace, goal);
}

static bool is_resize(const struct workspace *workspace) {
    return workspace->life.disk == LIFE_DISK_RECORDED &&
           !message_equal(workspace->revisions.working->resources, workspace->placement->resources);
}

static void resize(struct workspace *workspace, const Placement *from, const Placement *to, disk_done_fn *done) {
    struct container_limits old_limits = placement_limits(from), limits = placement_limits(to);
    container_resize(workspace->set->runtime, workspace->id, &old_limits, &limits, done, workspace);
}

static void finish(struct workspace *workspace, const struct err *err) {
    struct revisions *revisions = &workspace->revisions;
    struct workspaces *set = workspace->set;
    if (!err) {
        bool resized = is_resize(workspace) && lifecycle_state(workspace->life) == WORKSPACE_STATE(RUNNING);
        revisions->recorded = revisions->under_way;
        workspace_set_placement(workspace, take_ptr(&revisions->working));
        if (resized && set->resized) set->resized(set->resized_ctx, workspace->placement);
    }
    message_free(take_ptr(&revisions->working));
    workspace_action_done(workspace, err);
}

static void store(struct workspace *workspace);

/* What else the revision changes still counts. */
static void keep_limits(struct workspace *workspace) {
    struct revisions *revisions = &workspace->revisions;
    scoped(drop_message) Placement *refused = revisions->working;
    Placement kept = *refused;
    kept.resources = workspace->placement->resources;
    kept.revision = workspace->placement->revision;
    revisions->working = message_clone(&kept);
    message_equal(&kept, workspace->placement) ? finish(workspace, NULL) : store(workspace);
}

static void on_taken_back(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    if (err) log_error("%s has limits other than its record's until it next starts: %s", workspace->id, err->text);
    keep_limits(workspace);
}

static void on_stored(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    if (!err || !is_resize(workspace)) return finish(workspace, err);
    workspace->revisions.under_way.refusal = *err;
    resize(workspace, workspace->revisions.working, workspace->placement, on_taken_back);
}

static void store(struct workspace *workspace) {
    scoped(buf_free) struct buf record = { 0 };
    placement_record_pack(workspace->revisions.working, &record);
    if (workspace->life.disk == LIFE_DISK_RECORDED)
        disk_replace_record(workspace->set->runtime, workspace->id, buf_slice(&record), on_stored, workspace);
    else
        disk_create(workspace->set->runtime, workspace->id, buf_slice(&record), on_stored, workspace);
}

static void on_resized(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    if (!err) return store(workspace);
    workspace->revisions.under_way.refusal = *err;
    keep_limits(workspace);
}

void revision_record(struct workspace *workspace) {
    struct revisions *revisions = &workspace->revisions;
    revisions->working = message_clone(revisions->latest);
    revisions->under_way = (struct outcome){ .revision = revisions->latest->revision };
    if (is_resize(workspace))
        resize(workspace, workspace->placement, revisions->working, on_resized);
    else
        store(workspace);
}
