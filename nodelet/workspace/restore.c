/* Putting a snapshot in the place of a workspace's disk. */
#include "nodelet/workspace/workspace.h"

#include <assert.h>

struct restore {
    char *snapshot_id;
    struct err failure;
    struct task answer;
    disk_done_fn *done;
    void *ctx;
};

static void answer(void *ctx) {
    struct hold *hold = ctx;
    struct restore restore = *hold->restore;
    restore_free(hold);
    restore.done(restore.ctx, restore.failure.reason ? &restore.failure : NULL);
}

void hold_restore(struct hold *hold, const char *snapshot_id, disk_done_fn *done, void *ctx) {
    struct workspace *workspace = hold->workspace;
    struct restore *restore = hold->restore = mem_new(struct restore);
    *restore = (struct restore){ .snapshot_id = mem_strdup(snapshot_id),
                                 .answer = { .loop = workspace->set->loop, .run = answer, .ctx = hold },
                                 .done = done,
                                 .ctx = ctx };
    if (workspace->restore)
        err_set(&restore->failure, ERR_ABORTED, 0, "the workspace is being restored already; wait for that to end");
    else if (workspace->life.goal == GOAL_DELETE || workspace->rest.expired)
        err_set(&restore->failure, ERR_ABORTED, 0, "the workspace is being deleted");
    if (restore->failure.reason) return task_schedule(&restore->answer);
    workspace->restore = restore;
    workspace->life = lifecycle_restore(workspace->life);
    workspace_explain(workspace, "RESTORED", "it was started from a snapshot");
    rest_touch(workspace, CAUSE_CALL, "SnapshotService/Restore");
    workspace_advance(workspace);
}

static void on_restored(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    if (err) {
        workspace->restore->failure = *err;
        workspace_explain(workspace, "RESUMED", "it was started from its own disk, since a restore failed");
    }
    workspace_action_done(workspace, NULL);
}

void restore_disk(struct workspace *workspace) {
    snapshots_restore_disk(workspace->set->snapshots, workspace->id, workspace->restore->snapshot_id, on_restored,
                           workspace);
}

void restore_check(struct workspace *workspace) {
    struct lifecycle life = workspace->life;
    struct restore *restore = workspace->restore;
    if (!restore || life.busy == ACTION_RESTORE) return;
    WorkspaceState state = lifecycle_state(life);
    if (life.goal == GOAL_DELETE)
        err_set(&restore->failure, ERR_ABORTED, 0, "the workspace was deleted during the restore");
    else if (life.restoring || (state == WORKSPACE_STATE(STARTING) && life.goal == GOAL_RUN))
        return;
    else if (state == WORKSPACE_STATE(FAILED) && !restore->failure.reason)
        err_set(&restore->failure, ERR_WORKSPACE_NOT_RUNNING, 0, "the disk was restored, but did not start: %s",
                workspace_standing(workspace).message);
    workspace->restore = NULL;
    task_schedule(&restore->answer);
}

void restore_free(struct hold *hold) {
    struct restore *restore = take_ptr(&hold->restore);
    if (!restore) return;
    assert(restore != hold->workspace->restore);
    task_cancel(&restore->answer);
    free(restore->snapshot_id);
    free(restore);
}
