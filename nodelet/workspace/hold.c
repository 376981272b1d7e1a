#include "nodelet/workspace/hold.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "nodelet/workspace/workspace.h"

static const enum activity_cause causes[] = {
    [HOLD_COMMAND] = CAUSE_COMMAND,
    [HOLD_CALL] = CAUSE_CALL,
    [HOLD_HTTP_REQUEST] = CAUSE_HTTP_REQUEST,
    [HOLD_START] = CAUSE_STARTED,
};

static bool is_activity(enum hold_use use) { return use > HOLD_LOOK; }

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
    if (moving_check(workspace, header->generation, err) < 0) return NULL;
    if (placement && !placement->sandbox && text_equal(placement->tenant, header->tenant) &&
        workspace->life.goal != GOAL_DELETE)
        return hold_of(workspace);
    err_set(err, ERR_WORKSPACE_NOT_FOUND, 0, "there is no workspace %s; `bothy ls` lists those that exist",
            header->workspace_id);
    return NULL;
}

struct hold *hold_copy(const struct hold *hold) { return hold_of(hold->workspace); }

void hold_use(struct hold *hold, enum hold_use use, const char *detail) {
    struct workspace *workspace = hold->workspace;
    struct rest *rest = &workspace->rest;
    enum hold_use old = hold->use;
    if (workspace->life.sandbox || (use == old && !is_activity(use))) return;
    rest->active_holds += (size_t)is_activity(use) - is_activity(old);
    rest->looking_holds += (size_t)(use == HOLD_LOOK) - (old == HOLD_LOOK);
    if (is_activity(old) && workspace->life.mode == MODE_AWAKE) rest_touch(workspace, causes[old], hold->detail);
    hold->use = use;
    /* What init had sent before a stop can still be heard. */
    hold->served = use == HOLD_LOOK && hold->has_called_init;
    if (is_activity(use)) {
        text_copy(hold->detail, detail ?: "");
        rest_wake(workspace, causes[use], hold->detail);
    }
    workspace_advance(workspace);
}

void hold_rest(struct hold *hold) { hold_use(hold, HOLD_NOTHING, NULL); }

void hold_count_traffic(const struct hold *hold, uint64_t ingress_bytes, uint64_t egress_bytes) {
    charge_count_traffic(hold->workspace, ingress_bytes, egress_bytes);
}

void hold_release(struct hold *hold) {
    struct workspace *workspace = hold->workspace;
    hold_rest(hold);
    restore_free(hold);
    saving_free(hold->saving);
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
    /* A stop has a deadline of its own, and its grace period is not the start's fault. A sandbox has one too. */
    struct lifecycle life = hold->workspace->life;
    if (life.stopping || (life.sandbox && life.busy == ACTION_FETCH))
        return timer_start(hold->patience, HOLD_WAIT_MS_MAX);
    hold->waited_too_long = true;
    task_schedule(&hold->wake);
}

static bool awaits_secrets(const struct hold *hold) {
    return (hold->use == HOLD_COMMAND || hold->workspace->life.sandbox) && !hold->served &&
           workspace_lacks_secrets(hold->workspace);
}

static int wait_for_start(struct hold *hold, struct err *err) {
    if (hold->waited_too_long && awaits_secrets(hold))
        return err_set(err, ERR_UNAVAILABLE, 0,
                       "its node cannot get its secrets, as the scheduler is away; try again later");
    if (hold->waited_too_long)
        return err_set(err, ERR_UNAVAILABLE, 0, "the container is still starting after %d seconds; try again later",
                       HOLD_WAIT_MS_MAX / 1000);
    if (hold->patience) return 0;
    hold->patience = timer_new(hold->wake.loop, on_patience_over, hold);
    timer_start(hold->patience, HOLD_WAIT_MS_MAX);
    return 0;
}

static int refuse(const struct workspace *workspace, struct err *err) {
    if (workspace->life.sandbox)
        return err_set(err, workspace->cause.reason ? workspace->cause.reason : ERR_UNAVAILABLE, 0,
                       "the sandbox is not running: %s", workspace->cause.text);
    if (moving_check(workspace, 0, err) < 0) return -1;
    bool look_failed = workspace->life.failed && workspace->life.mode == MODE_STOPPED && !workspace->reason;
    return err_set(err, ERR_WORKSPACE_NOT_RUNNING, 0, "the workspace %s is not running: %s", workspace->placement->name,
                   look_failed ? workspace->cause.text : workspace_standing(workspace).message);
}

static int offer(const struct hold *hold) {
    struct lifecycle life = hold->workspace->life;
    if (hold->use == HOLD_NOTHING) return lifecycle_offers(life, NEED_NOTHING);
    if (hold->served && lifecycle_offers(life, NEED_SAME) > 0) return 1;
    if (hold->workspace->rest.expired) return -1;
    return lifecycle_offers(life, hold->use == HOLD_LOOK ? NEED_INIT : NEED_AWAKE);
}

int hold_check_budget(const struct hold *hold, struct err *err) {
    const char *message = budget_message(hold->workspace);
    return message ? err_set(err, ERR_OVER_BUDGET, 0, "%s", message) : 0;
}

int hold_ready(struct hold *hold, struct err *err) {
    struct workspace *workspace = hold->workspace;
    /* A look at a stopped workspace runs none of its tenant's code. */
    bool runs = workspace->life.sandbox || is_activity(hold->use) ||
                (hold->use == HOLD_LOOK && workspace->life.mode != MODE_STOPPED);
    if (runs && !hold->served && hold_check_budget(hold, err) < 0) return -1;
    /* A call that was still waiting when a sleep or a stop came counts as having come after it. */
    if (is_activity(hold->use) && !hold->served && workspace->life.mode != MODE_AWAKE) {
        rest_wake(workspace, causes[hold->use], hold->detail);
        workspace_advance(workspace);
    }
    int rc = offer(hold);
    if (rc > 0 && awaits_secrets(hold)) rc = 0;
    if (rc <= 0) return rc == 0 ? wait_for_start(hold, err) : refuse(workspace, err);
    hold->served = true;
    timer_free(take_ptr(&hold->patience));
    return 1;
}

bool hold_is_frozen(const struct hold *hold) {
    return hold->workspace->init && container_is_frozen(hold->workspace->container);
}

bool hold_expects_port(const struct hold *hold, uint16_t port) {
    const struct errand *errand = &hold->workspace->errand;
    uint64_t wait_ms = errand->has_services ? HOLD_OTHER_PORT_WAIT_MS : 0;
    for (size_t i = 0; i < errand->port_count; i++)
        if (errand->ports[i] == port) wait_ms = HOLD_SERVICE_PORT_WAIT_MS;
    return errand->booted_ms && clock_monotonic_ms() < errand->booted_ms + wait_ms;
}

void hold_start(struct hold *hold, const char *detail) {
    struct workspace *workspace = hold->workspace;
    if (workspace->rest.reason == REST_UNTIL_STARTED && !workspace->held) workspace->rest.reason = REST_REQUESTED;
    hold_use(hold, HOLD_START, detail);
}

int hold_sleep(struct hold *hold, struct err *err) {
    struct workspace *workspace = hold->workspace;
    WorkspaceState state = lifecycle_state(workspace->life);
    if (state == WORKSPACE_STATE(FAILED) || workspace->life.goal != GOAL_RUN) return refuse(workspace, err);
    if (workspace->life.stopping || state == WORKSPACE_STATE(STARTING)) return wait_for_start(hold, err);
    if (state != WORKSPACE_STATE(RUNNING)) return 1;
    rest_sleep(workspace, REST_REQUESTED);
    workspace_advance(workspace);
    if (workspace->life.mode == MODE_ASLEEP) return 1;
    return err_set(err, ERR_INTERNAL, 0, "the node cannot freeze the workspace; ask the operator to read its log");
}

void hold_stop(struct hold *hold, uint64_t grace_ms, bool stay_stopped) {
    struct workspace *workspace = hold->workspace;
    hold->earlier_stops = workspace->rest.stops_finished;
    rest_stop(workspace, stay_stopped ? REST_UNTIL_STARTED : REST_REQUESTED, grace_ms);
    workspace_advance(workspace);
}

int hold_stopped(const struct hold *hold, struct err *err) {
    const struct workspace *workspace = hold->workspace;
    const struct rest *rest = &workspace->rest;
    if (hold_is_deleted(hold)) return err_set(err, ERR_ABORTED, 0, "the workspace was deleted during the call");
    if (workspace->life.overdue)
        return err_set(err, ERR_DEADLINE_EXCEEDED, 0, "%s", workspace_standing(workspace).message);
    if (rest->stops_finished == hold->earlier_stops) return 0;
    if (!rest->stop_failure.reason) return 1;
    *err = rest->stop_failure;
    return err_wrap(err, "its processes have ended, but the stop may not outlast a restart of its node");
}

PlacementStatus hold_status(const struct hold *hold) { return workspace_status(hold->workspace); }

struct snapshots *hold_snapshots(const struct hold *hold) { return hold->workspace->set->snapshots; }

const Placement *hold_placement(const struct hold *hold) { return hold->workspace->placement; }

const struct image *hold_image(const struct hold *hold, struct err *err) {
    return images_get(hold->workspace->set->images, hold_placement(hold)->image_digest, err);
}

const Charter *hold_charter(const struct hold *hold) {
    return egress_charter(hold->workspace->set->egress, hold_placement(hold));
}

size_t hold_denials(const struct hold *hold, int64_t start_us, int64_t end_us, Bothy__V1__Denial *out[DENIALS_MAX]) {
    struct passage *passage = hold->workspace->passage;
    return passage ? denials_between(passage_denials(passage), start_us, end_us, out) : 0;
}

size_t hold_contacts(const struct hold *hold, char *out[CONTACTS_MAX + 1]) {
    return hold->workspace->passage ? passage_contacts(hold->workspace->passage, out) : 0;
}

Pressure hold_pressure(const struct hold *hold) { return workspace_pressure(hold->workspace); }

bool hold_is_deleted(const struct hold *hold) { return hold->workspace->life.goal == GOAL_DELETE; }

struct call *hold_call_init(struct hold *hold, enum method_id method, const CallHeader *header) {
    container_show_memory(hold->workspace->container); /* For a `free` that follows what it asks about. */
    hold->has_called_init = true;
    return workspace_call_init(hold->workspace, method, header);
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
