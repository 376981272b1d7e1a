#include "nodelet/workspace/hold.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "nodelet/workspace/workspace.h"

static void ignore_wake(void *ctx) {}

static struct hold *hold_of(struct workspace *workspace) {
    struct hold *hold = mem_new(struct hold);
    *hold = (struct hold){ .workspace = workspace, .wake = { .loop = workspace->set->loop, .run = ignore_wake } };
    LIST_INSERT_HEAD(&workspace->holds, hold, link);
    workspace->set->hold_count++;
    return hold;
}

struct hold *hold_new_sandbox(struct workspaces *set, const Placement *grant, struct err *err) {
    if (!grant)
        err_set(err, ERR_MALFORMED, 0, "the call carries no grant; ask the scheduler for one");
    else if (map_get(&set->by_id, grant->id))
        err_set(err, ERR_ALREADY_EXISTS, 0, "the grant %s is in use; ask the scheduler for another", grant->id);
    else if (placement_check(grant, true, err) == 0)
        return hold_of(workspace_new(set, grant->id, message_clone(grant)));
    return NULL;
}

struct hold *hold_new(struct workspaces *set, const CallHeader *header, struct err *err) {
    struct workspace *workspace = map_get(&set->by_id, header->workspace_id);
    const Placement *placement = workspace ? workspace->placement : NULL;
    if (placement && !placement->sandbox && text_equal(placement->tenant, header->tenant) &&
        workspace->life.goal != GOAL_DELETE)
        return hold_of(workspace);
    err_set(err, ERR_WORKSPACE_NOT_FOUND, 0, "there is no workspace %s; `bothy ls` lists those that exist",
            header->workspace_id);
    return NULL;
}

struct hold *hold_copy(const struct hold *hold) { return hold_of(hold->workspace); }

void hold_release(struct hold *hold) {
    struct workspace *workspace = hold->workspace;
    LIST_REMOVE(hold, link);
    task_cancel(&hold->wake);
    timer_free(hold->patience);
    free(hold);
    workspace->set->hold_count--;
    workspace_released(workspace);
}

void hold_watch(struct hold *hold, loop_fn *wake, void *ctx) {
    hold->wake.run = wake;
    hold->wake.ctx = ctx;
}

void hold_start_sandbox(struct hold *hold) { workspace_want(hold->workspace, GOAL_RUN); }

static void on_patience_over(void *ctx) {
    struct hold *hold = ctx;
    hold->waited_too_long = true;
    task_schedule(&hold->wake);
}

static int wait_for_start(struct hold *hold, struct err *err) {
    if (hold->waited_too_long)
        return err_set(err, ERR_UNAVAILABLE, 0, "the container is still starting after %d seconds; try again later",
                       HOLD_WAIT_MS_MAX / 1000);
    if (hold->patience) return 0;
    hold->patience = timer_new(hold->wake.loop, on_patience_over, hold);
    timer_start(hold->patience, HOLD_WAIT_MS_MAX);
    return 0;
}

int hold_ready(struct hold *hold, struct err *err) {
    const struct workspace *workspace = hold->workspace;
    WorkspaceState state = lifecycle_state(workspace->life);
    if (state == WORKSPACE_STATE(STARTING)) return wait_for_start(hold, err);
    if (state == WORKSPACE_STATE(RUNNING)) {
        timer_free(take_ptr(&hold->patience));
        return 1;
    }
    if (workspace->life.sandbox)
        return err_set(err, workspace->cause.reason ? workspace->cause.reason : ERR_UNAVAILABLE, 0,
                       "the sandbox is not running: %s", workspace->cause.text);
    return err_set(err, ERR_WORKSPACE_NOT_RUNNING, 0, "the workspace %s is not running: %s", workspace->placement->name,
                   workspace_standing(workspace).message);
}

const Placement *hold_placement(const struct hold *hold) { return hold->workspace->placement; }

const struct image *hold_image(const struct hold *hold, struct err *err) {
    return images_get(hold->workspace->set->images, hold_placement(hold)->image_digest, err);
}

struct container_pressure hold_pressure(const struct hold *hold) { return workspace_pressure(hold->workspace); }

bool hold_is_deleted(const struct hold *hold) { return hold->workspace->life.goal == GOAL_DELETE; }

struct call *hold_call_init(struct hold *hold, enum method_id method, const CallHeader *header) {
    container_show_memory(hold->workspace->container); /* For a `free` that follows what it asks about. */
    return link_client_call(hold->workspace->init, method, header);
}

void hold_restart(struct hold *hold, const char *reason, const char *sentence) {
    struct workspace *workspace = hold->workspace;
    if (workspace->end_is_explained) return;
    log_warn("%s: %s", workspace->id, sentence);
    workspace_explain(workspace, reason, sentence);
    workspace->end_is_explained = true;
    container_kill(workspace->container);
}

struct container *hold_container(const struct hold *hold) { return hold->workspace->container; }

void hold_use(struct hold *hold, enum hold_use use, const char *detail) {}
void hold_rest(struct hold *hold) {}
bool hold_is_frozen(const struct hold *hold) { return false; }

void hold_restore(struct hold *hold, const char *snapshot_id, disk_done_fn *done, void *ctx) {
    struct workspace *workspace = hold->workspace;
    workspace->restore = (struct restore){ mem_strdup(snapshot_id), done, ctx };
    workspace->life.restoring = true;
    workspace_want(workspace, workspace->life.goal);
}

struct snapshots *hold_snapshots(const struct hold *hold) { return hold->workspace->set->snapshots; }
