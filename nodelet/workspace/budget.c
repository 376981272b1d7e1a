/* Holding a workspace or sandbox whose budget is exhausted, and letting it go again. */
#include "nodelet/workspace/workspace.h"

const char *budget_message(const struct workspace *workspace) {
    const BudgetHolds *holds = workspace->set->holds;
    /* Until this nodelet has had the holds, what the last one held stays so. */
    if (!holds && workspace->rest.reason == REST_BUDGET && workspace->life.mode == MODE_ASLEEP)
        return "a budget is exhausted; `bothy budget ls` shows which";
    const BudgetHold *hold = workspace->placement ? holds_find(holds, workspace->placement) : NULL;
    return hold ? hold->message : NULL;
}

/* A sandbox cannot sleep, and promises to keep nothing. */
static void end_sandbox(struct workspace *workspace, const char *message) {
    if (workspace->end_is_explained || workspace->life.container != LIFE_CONTAINER_BOOTED) return;
    workspace_explain(workspace, err_reason_name(ERR_OVER_BUDGET), message);
    workspace->end_is_explained = true;
    container_kill(workspace->container);
}

void budget_enforce(struct workspace *workspace) {
    const char *message = budget_message(workspace);
    bool was_held = workspace->held, is_asleep = workspace->life.mode == MODE_ASLEEP;
    workspace->held = message != NULL;
    if (workspace->life.sandbox) {
        if (message) end_sandbox(workspace, message);
    } else if (message && lifecycle_is_awake(workspace->life)) {
        rest_sleep(workspace, REST_BUDGET);
    } else if (message && !was_held && is_asleep) {
        rest_tell_listeners(workspace);
    } else if (!message && was_held) {
        /* Its idle time starts anew, or it could be stopped or expire the moment that it is let go. */
        rest_touch(workspace, CAUSE_BUDGET, "");
        if (is_asleep && workspace->rest.reason == REST_BUDGET) rest_wake(workspace, CAUSE_BUDGET, "");
    }
    if (workspace->held != was_held) workspace_announce(workspace);
}

void workspaces_set_holds(struct workspaces *set, const BudgetHolds *holds) {
    message_free(set->holds);
    set->holds = message_clone(holds);
    MAP_FOREACH(entry, &set->by_id) {
        struct workspace *workspace = entry->value;
        if (workspace->held != (budget_message(workspace) != NULL)) workspace_advance(workspace);
    }
}
