/* Waiting until the store has all that a workspace has written. */
#include "nodelet/workspace/workspace.h"

#include <stdlib.h>

struct saving {
    struct task answer;
    disk_done_fn *done;
    void *ctx;
    struct err failure;
    size_t count, left_count;
    struct ward_wait waits[];
};

static void answer(void *ctx) {
    struct saving *saving = ctx;
    struct err failure = saving->failure;
    saving->done(saving->ctx, failure.reason ? &failure : NULL);
}

static void on_saved(void *ctx, const struct err *err) {
    struct saving *saving = ctx;
    if (err && !saving->failure.reason) saving->failure = *err;
    if (--saving->left_count == 0) task_schedule(&saving->answer);
}

static void add(struct saving *saving, struct ward *ward) {
    struct ward_wait *wait = &saving->waits[saving->count++];
    *wait = (struct ward_wait){ on_saved, saving };
    saving->left_count++;
    ward_save(ward, wait);
}

struct saving *saving_new(struct workspace *workspace, bool with_volumes, disk_done_fn *done, void *ctx) {
    const Placement *placement = workspace->placement;
    struct saving *saving = mem_alloc(1, sizeof *saving + (1 + placement->n_attachments) * sizeof *saving->waits);
    *saving = (struct saving){ { .loop = workspace->set->loop, .run = answer, .ctx = saving }, done, ctx };
    if (workspace->life.disk != LIFE_DISK_RECORDED || workspace->life.goal == GOAL_DELETE) {
        err_set(&saving->failure, ERR_ABORTED, 0, "the workspace is being made or deleted");
        task_schedule(&saving->answer);
        return saving;
    }
    add(saving, snapshots_ward(workspace->set->snapshots, workspace->id));
    for (size_t i = 0; with_volumes && i < placement->n_attachments; i++) {
        struct ward *ward = volumes_ward(workspace->set->volumes, placement->attachments[i]->volume->id);
        if (ward && !placement->attachments[i]->mount->read_only) add(saving, ward);
    }
    return saving;
}

void saving_free(struct saving *saving) {
    if (!saving) return;
    for (size_t i = 0; i < saving->count; i++) ward_wait_cancel(&saving->waits[i]);
    task_cancel(&saving->answer);
    free(saving);
}

void hold_save(struct hold *hold, bool with_volumes, disk_done_fn *done, void *ctx) {
    hold->saving = saving_new(hold->workspace, with_volumes, done, ctx);
}
