/* A workspace that is to leave this node. It is stored while it still runs, so that little is left to store once it has
 * been halted. If either fails, it goes on running. */
#include "nodelet/workspace/workspace.h"

#include "common/base/clock.h"

#define RETRY_MS 5000

bool moving_has_halted(const struct workspace *workspace) { return workspace->keeping.move >= MOVE_HALTING; }

static enum lifecycle_goal own_goal(const struct workspace *workspace) {
    return workspace->placement->stop_reason[0] ? GOAL_STOP : GOAL_RUN;
}

static void stay(struct workspace *workspace) {
    saving_free(take_ptr(&workspace->keeping.saving));
    if (moving_has_halted(workspace) && workspace->life.goal == GOAL_HALT) {
        workspace_explain(workspace, "RESUMED", "it was started from its disk, as it is not moving after all");
        workspace->life = lifecycle_want(workspace->life, own_goal(workspace));
    }
    workspace->keeping.move = MOVE_STAYING;
}

static void on_copied(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    struct keeping *keeping = &workspace->keeping;
    saving_free(take_ptr(&keeping->saving));
    if (workspace->set->closed) return;
    if (err) keeping->move_retry_at_ms = clock_monotonic_ms() + RETRY_MS;
    err ? stay(workspace) : (void)keeping->move++;
    workspace_announce(workspace);
    workspace_advance(workspace);
}

void moving_follow(struct workspace *workspace) {
    struct keeping *keeping = &workspace->keeping;
    struct lifecycle *life = &workspace->life;
    if (!workspace->placement || life->disk != LIFE_DISK_RECORDED || workspace->set->halting ||
        workspace->set->is_draining)
        return;
    if (!workspace->placement->leaving || life->goal == GOAL_DELETE) return stay(workspace);
    if (life->ordered || life->busy == ACTION_RECORD) return;
    /* After a failure its ward tries again by itself, and this runs when that has. */
    if (keeping->move == MOVE_STAYING && clock_monotonic_ms() >= keeping->move_retry_at_ms) {
        keeping->move = MOVE_COPYING;
        keeping->saving = saving_new(workspace, true, on_copied, workspace);
    }
    if (moving_has_halted(workspace) && life->goal == GOAL_RUN) {
        *life = lifecycle_want(*life, GOAL_HALT);
        rest_tell_listeners(workspace);
    }
    bool has_ended =
        life->container == LIFE_NO_CONTAINER && life->busy == ACTION_NONE && !life->stopping && !life->restoring;
    bool is_due =
        keeping->move == MOVE_HALTING ||
        (keeping->move == MOVE_FINISHED && !ward_is_stored(snapshots_ward(workspace->set->snapshots, workspace->id)));
    if (has_ended && is_due) {
        keeping->move = MOVE_FINISHING;
        keeping->saving = saving_new(workspace, true, on_copied, workspace);
    }
}

int moving_check(const struct workspace *workspace, uint64_t generation, struct err *err) {
    const Placement *placement = workspace ? workspace->placement : NULL;
    bool is_moving = !placement ? placement_has_moved(generation)
                                : (generation && generation != placement->generation) ||
                                      workspace->keeping.is_dismissed || moving_has_halted(workspace) ||
                                      (placement_has_moved(placement->generation) &&
                                       workspace->life.disk == LIFE_DISK_UNKNOWN && !workspace->life.failed);
    return is_moving ? err_set(err, ERR_WORKSPACE_MOVING, 0, "the workspace is moving to another node; try again") : 0;
}
