#include "nodelet/workspace/workspace.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "nodelet/egress/environment.h"

/* Init sends output and files in parts far smaller than this. */
#define INIT_MESSAGE_BYTES_MAX (2 * MIB)
#define AFTER_THAW_MS 2
#define AFTER_ANSWER_MS 1

struct workspace *workspace_new(struct workspaces *set, const char *id, Placement *placement) {
    struct workspace *workspace = mem_new(struct workspace);
    *workspace = (struct workspace){ .set = set, .id = mem_strdup(id), .placement = placement, .reason = "" };
    workspace->life.sandbox = placement && placement->sandbox;
    workspace->revisions.recorded.revision = workspace->revisions.settled.revision =
        placement ? placement->revision : 0;
    workspace->announced = workspace->life;
    workspace->timer = timer_new(set->loop, workspace_advance, workspace);
    workspace->keeping.look_again = (struct task){ .loop = set->loop, .run = workspace_advance, .ctx = workspace };
    map_put(&set->by_id, id, workspace);
    return workspace;
}

void workspace_free(void *ctx) {
    struct workspace *workspace = ctx;
    errand_free(&workspace->errand);
    task_cancel(&workspace->keeping.look_again);
    saving_free(workspace->keeping.saving);
    link_client_free(workspace->init);
    passage_free(workspace->passage);
    timer_free(workspace->timer);
    timer_free(workspace->rest.timer);
    message_free(workspace->placement);
    message_free(workspace->revisions.latest);
    message_free(workspace->revisions.working);
    free(workspace->id);
    free(workspace);
}

void workspace_explain(struct workspace *workspace, const char *reason, const char *sentence) {
    workspace->reason = reason;
    err_set(&workspace->cause, ERR_WORKSPACE_NOT_RUNNING, 0, "%s", sentence);
}

struct standing workspace_standing(const struct workspace *workspace) {
    const Placement *wanted = workspace->revisions.latest ?: workspace->placement;
    struct lifecycle life = workspace->life;
    if (lifecycle_state(life) != WORKSPACE_STATE(FAILED)) {
        if (moving_has_halted(workspace)) return (struct standing){ "MOVING", "it is moving to another node" };
        if (life.busy == ACTION_FETCH && life.mode == MODE_AWAKE)
            return (struct standing){ "FETCHING", "its files are being fetched from the store" };
        if (life.goal == GOAL_STOP && wanted && wanted->stop_reason[0])
            return (struct standing){ wanted->stop_reason, wanted->stop_message };
        if (life.goal != GOAL_DELETE && (life.mode != MODE_AWAKE || life.stopping)) return rest_standing(workspace);
    } else if (life.overdue) {
        return (struct standing){ err_reason_name(ERR_DEADLINE_EXCEEDED),
                                  "its node has not finished changing it in time, and goes on trying; ask the operator "
                                  "whether the node's disk is stalled" };
    }
    return (struct standing){ workspace->reason ?: err_reason_name(workspace->cause.reason), workspace->cause.text };
}

static struct container_pressure count_pressure(struct workspace *workspace) {
    struct container_pressure now;
    struct err err;
    /* A counter that cannot be read explains nothing, which is all that it is for. */
    if (!workspace->init || container_read_pressure(workspace->container, &now, &err) < 0) return workspace->past;
    if (!now.oom_kills) now.memory_peak_bytes = workspace->past.memory_peak_bytes;
    now.oom_kills += workspace->past.oom_kills;
    return now;
}

bool workspace_lacks_secrets(const struct workspace *workspace) {
    const Placement *placement = workspace->placement;
    return placement && placement->egress && placement->egress->n_secrets > 0 &&
           !egress_charter(workspace->set->egress, placement);
}

struct call *workspace_call_init(struct workspace *workspace, enum method_id method, const CallHeader *given) {
    CallHeader header = given ? *given : (CallHeader)CALL_HEADER_INIT;
    char *exposed[POLICY_SECRETS_MAX];
    const Placement *placement = workspace->placement;
    if (placement && (method == METHOD_PROCESS_EXEC || method == METHOD_PROCESS_START || method == METHOD_INIT_BOOT))
        header.n_masked_values =
            environment_exposed(placement, egress_charter(workspace->set->egress, placement), exposed);
    header.masked_values = exposed;
    return link_client_call(workspace->init, method, &header);
}

static void wake_holds(struct workspace *workspace) {
    struct hold *hold;
    LIST_FOREACH(hold, &workspace->holds, link) task_schedule(&hold->wake);
}

static void on_secrets_changed(void *ctx) {
    struct workspace *workspace = ctx;
    wake_holds(workspace);
    workspace->errand.boot_is_due = !workspace->life.sandbox;
    if (workspace->errand.boot_is_due) timer_start(workspace->timer, 0);
}

static void finish_end(void *workspace);

static void connect_container(struct workspace *workspace, bool adopted) {
    static const struct passage_events events = { charge_count_traffic, on_secrets_changed, finish_end };
    if (workspace->placement)
        workspace->passage = passage_open(workspace->set->egress, workspace->container, workspace->placement, adopted,
                                          &events, workspace);
    struct sockaddr_un socket = container_init_address(workspace->container);
    scoped(drop_mem) char *address = mem_printf("unix:%s", socket.sun_path);
    struct link_client_options options = { .address = address,
                                           .peer_name = "the container's init",
                                           .response_bytes_max = INIT_MESSAGE_BYTES_MAX };
    workspace->init = link_client_new(workspace->set->loop, &options);
    workspace->rest.cpu = (struct cpu_watch){ 0 };
}

void workspace_set_placement(struct workspace *workspace, Placement *placement) {
    scoped(drop_message) Placement *old = workspace->placement;
    workspace->placement = placement;
    rest_follow(workspace);
    if (workspace->passage) passage_revise(workspace->passage, placement);
    charge_revise(workspace);
}

void workspace_announce(struct workspace *workspace) {
    struct workspaces *set = workspace->set;
    wake_holds(workspace);
    if (set->changed) set->changed(set->changed_ctx, workspace->id, workspace->life.sandbox);
}

void workspace_action_done(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    enum lifecycle_action action = workspace->life.busy;
    if (err) log_warn("%s %s failed: %s", workspace->life.sandbox ? "sandbox" : "workspace", workspace->id, err->text);
    if (err && (action == ACTION_NOTE || action == ACTION_FLUSH)) {
        workspace->rest.stop_failure = *err;
    } else if (err && (action != ACTION_RECORD || workspace->life.disk != LIFE_DISK_RECORDED)) {
        /* A record that cannot be replaced is not why the workspace is in its state. */
        workspace->reason = NULL;
        workspace->cause = *err;
    } else if (!err && action == ACTION_BOOT && !workspace->reason) {
        workspace_explain(workspace, "RETRIED", "it started after an earlier try failed");
    }
    workspace->life = lifecycle_after(workspace->life, err ? EVENT_FAILED : EVENT_DONE, clock_monotonic_ms());
    if (err) workspace_announce(workspace); /* The state may be the same, with another cause. */
    workspace_advance(workspace);
}

static void on_started(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    if (!err) connect_container(workspace, false);
    workspace->charges.began_as_look = workspace->life.mode != MODE_AWAKE;
    workspace_action_done(workspace, err);
}

static void on_removed(void *ctx) { workspace_action_done(ctx, NULL); }

Pressure workspace_pressure(struct workspace *workspace) {
    uint64_t now_us = clock_monotonic_us();
    return placement_pressure(workspace->placement, now_us, count_pressure(workspace));
}

static void explain_death(struct workspace *workspace, struct container_pressure history) {
    bool out_of_memory = history.oom_kills > workspace->past.oom_kills;
    scoped(drop_mem) char *sentence =
        mem_printf("its init ended at %s%s, and every process with it%s", clock_format(clock_wall_us()).text,
                   out_of_memory ? " after the container had run out of memory" : "",
                   workspace->life.sandbox ? "" : "; its files are kept, but its programs need starting again");
    log_warn("%s: %s", workspace->id, sentence);
    workspace_explain(workspace, "INIT_ENDED", sentence);
}

static void finish_end(void *ctx) {
    struct workspace *workspace = ctx;
    passage_free(take_ptr(&workspace->passage));
    struct lifecycle life = workspace->life;
    if (life.container != LIFE_CONTAINER_DOOMED || !life.sandbox) {
        struct container_pressure history = count_pressure(workspace);
        if (life.container != LIFE_CONTAINER_DOOMED && !life.stopping && !workspace->end_is_explained)
            explain_death(workspace, history);
        workspace->past = (struct container_pressure){ .oom_kills = history.oom_kills,
                                                       .memory_peak_bytes = history.memory_peak_bytes };
    }
    workspace->end_is_explained = false;
    if (life.mode == MODE_ASLEEP) workspace->rest.reason = REST_MEMORY_LOST;
    if (workspace->charges.container) meter_end(take_ptr(&workspace->charges.container));
    link_client_free(take_ptr(&workspace->init));
    workspace->life = lifecycle_after(life, EVENT_ENDED, clock_monotonic_ms());
    workspace_advance(workspace);
}

/* The meter's last reading waits for the gateway's last count. */
static void on_ended(void *ctx) {
    struct workspace *workspace = ctx;
    if (!workspace->set->closed && !(workspace->passage && passage_close(workspace->passage))) finish_end(workspace);
}

static const struct container_events container_events = { .started = on_started, .ended = on_ended };

void workspace_adopt(struct workspace *workspace, struct container *container) {
    workspace->container = container;
    workspace->life.sandbox = container_is_sandbox(container);
    /* Otherwise nothing is lost with it, and it may lack its volumes. */
    bool booted = workspace->life.sandbox || container_is_booted(container);
    workspace->life.container = booted ? LIFE_CONTAINER_BOOTED : LIFE_CONTAINER_DOOMED;
    workspace->life.up_since_ms = clock_monotonic_ms();
    container_set_events(container, &container_events, workspace);
    connect_container(workspace, true);
}

void workspace_resume(struct workspace *workspace) {
    if (workspace->life.container != LIFE_CONTAINER_BOOTED || !workspace->placement) return;
    charge_begin(workspace);
    volumes_adopt(workspace->set->volumes, workspace->placement);
    if (workspace->life.mode == MODE_ASLEEP) reclaimer_add(workspace->set->reclaimer, workspace->id);
    /* An earlier nodelet may have died before it had booted the container. */
    workspace->errand.boot_is_due = !workspace->life.sandbox && workspace->life.mode == MODE_AWAKE;
}

static int start(struct workspace *workspace, struct err *err) {
    const Placement *placement = workspace->placement;
    const struct image *image = images_get(workspace->set->images, placement->image_digest, err);
    if (!image) return -1;
    scoped(buf_free) struct buf bytes = { 0 };
    if (placement->sandbox) placement_record_pack(placement, &bytes);
    scoped(drop_mem) char *hostname = placement_hostname(placement);
    struct container_spec spec = {
        .id = workspace->id,
        .tenant = placement->tenant,
        .hostname = hostname,
        .layers = (const char *const *)image->layers,
        .layer_count = image->layer_count,
        .limits = placement_limits(placement),
        .authority = egress_authority(workspace->set->egress),
        .links_certificates = image->links_certificates,
        .sandbox = placement->sandbox,
        .record = buf_slice(&bytes),
    };
    workspace->container = container_start(workspace->set->runtime, &spec, &container_events, workspace);
    return 0;
}

static void remove_container(struct workspace *workspace) {
    volumes_release(workspace->set->volumes, workspace->id);
    if (workspace->container)
        container_remove(take_ptr(&workspace->container), on_removed, workspace);
    else
        on_removed(workspace); /* The start failed before it reached the runtime. */
}

static void forget(struct workspace *workspace) {
    workspace->forgotten = true;
    map_remove(&workspace->set->by_id, workspace->id);
    if (!workspace->life.sandbox) notes_remove(workspace->set->notes, workspace->id);
    workspace_announce(workspace);
    if (LIST_EMPTY(&workspace->holds)) workspace_free(workspace);
}

/* May free the workspace. */
static void act(struct workspace *workspace, enum lifecycle_action action) {
    struct workspaces *set = workspace->set;
    struct err err;
    switch (action) {
    case ACTION_NONE: break;
    case ACTION_RECORD: revision_record(workspace); break;
    case ACTION_NOTE: rest_commit_note(workspace); break;
    case ACTION_FETCH: keeping_fetch(workspace); break;
    case ACTION_EVICT: keeping_evict(workspace); break;
    case ACTION_START:
        if (start(workspace, &err) < 0) workspace_action_done(workspace, &err);
        break;
    case ACTION_BOOT: errand_boot(workspace); break;
    case ACTION_SHUT_DOWN: errand_shut_down(workspace); break;
    case ACTION_KILL: container_kill(workspace->container); break;
    case ACTION_REMOVE_CONTAINER: remove_container(workspace); break;
    case ACTION_FLUSH: container_flush(set->runtime, workspace->id, workspace_action_done, workspace); break;
    case ACTION_RESTORE: restore_disk(workspace); break;
    case ACTION_DELETE_DISK:
        snapshots_delete_disk(set->snapshots, workspace->id,
                              workspace->keeping.is_dismissed && workspace->life.disk == LIFE_DISK_RECORDED,
                              workspace_action_done, workspace);
        break;
    case ACTION_FORGET: forget(workspace); break;
    }
}

static void count_busy(struct workspace *workspace, bool busy) {
    struct workspaces *set = workspace->set;
    if (busy == workspace->counted_busy) return;
    workspace->counted_busy = busy;
    busy ? set->busy_count++ : set->busy_count--;
    if (set->busy_count == 0 && set->changed) set->changed(set->changed_ctx, NULL, workspace->life.sandbox);
}

static void freeze_or_thaw(struct workspace *workspace) {
    if (workspace->life.container != LIFE_CONTAINER_BOOTED) return;
    bool frozen = lifecycle_wants_frozen(workspace->life);
    struct err err;
    if (frozen == container_is_frozen(workspace->container)) return;
    if (container_set_frozen(workspace->container, frozen, &err) == 0) {
        if (frozen) reclaimer_add(workspace->set->reclaimer, workspace->id);
        return wake_holds(workspace);
    }
    log_error("%s: %s", workspace->id, err.text);
    if (frozen) rest_wake(workspace, CAUSE_STARTED, "it could not be frozen");
}

/* Whoever waits for a stop hears of it before a start that follows. */
static void finish_stop(struct workspace *workspace) {
    struct lifecycle life = workspace->life;
    if (!workspace->rest.stop_unfinished || life.stopping || life.unnoted || life.busy != ACTION_NONE) return;
    workspace->rest.stop_unfinished = false;
    workspace->rest.stops_finished++;
    snapshots_ask_for_survey(workspace->set->snapshots, workspace->id);
    workspace_announce(workspace);
}

static void tell_of_changes(struct workspace *workspace) {
    struct lifecycle life = workspace->life, before = workspace->announced;
    struct revisions *revisions = &workspace->revisions;
    workspace->announced = life;
    bool settles = lifecycle_is_settled(life) && revisions->settled.revision != revisions->recorded.revision;
    if (settles) revisions->settled = revisions->recorded;
    if (settles || lifecycle_state(life) != lifecycle_state(before) ||
        (life.busy == ACTION_FETCH) != (before.busy == ACTION_FETCH))
        workspace_announce(workspace);
    else if (life.container != before.container || life.stopping != before.stopping || life.goal != before.goal)
        wake_holds(workspace);
    charge_follow(workspace);
}

void workspace_advance(void *ctx) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed || workspace->forgotten) return;
    uint64_t now_ms = clock_monotonic_ms();
    budget_enforce(workspace);
    bool may_be_looked_at = !workspace->held || workspace->life.mode != MODE_ASLEEP; /* A look would thaw it. */
    workspace->life = lifecycle_look(workspace->life, may_be_looked_at && workspace->rest.looking_holds > 0, now_ms);
    freeze_or_thaw(workspace); /* First, since a request may be waiting. */
    finish_stop(workspace);
    keeping_follow(workspace);
    moving_follow(workspace);
    if (lifecycle_is_impatient(workspace->life)) errand_hurry(workspace, 0);
    enum lifecycle_action action = lifecycle_decide(workspace->life, now_ms);
    workspace->life = lifecycle_begin(workspace->life, action, now_ms);
    uint64_t due_ms = lifecycle_due_ms(workspace->life, now_ms);
    due_ms ? timer_start(workspace->timer, due_ms - now_ms) : timer_stop(workspace->timer);
    count_busy(workspace, workspace->life.busy != ACTION_NONE && workspace->life.busy != ACTION_FETCH);
    tell_of_changes(workspace);
    restore_check(workspace);
    errand_boot_if_due(workspace);
    rest_plan(workspace);
    act(workspace, action);
}

void workspace_thaw(struct workspace *workspace) {
    freeze_or_thaw(workspace);
    timer_start(workspace->timer, AFTER_THAW_MS);
}

void workspace_want(struct workspace *workspace, enum lifecycle_goal goal) {
    if (goal == GOAL_DELETE && workspace->life.goal != GOAL_DELETE)
        workspace_explain(workspace, "DELETING", "it is being deleted");
    workspace->life = lifecycle_want(workspace->life, goal);
    workspace_advance(workspace);
}

void workspace_released(struct workspace *workspace) {
    if (!LIST_EMPTY(&workspace->holds)) return;
    if (workspace->forgotten) {
        workspace_free(workspace);
    } else if (workspace->life.sandbox) {
        /* The work of tearing down waits until the answer has passed the edge. */
        workspace->life = lifecycle_want(workspace->life, GOAL_DELETE);
        count_busy(workspace, true);
        timer_start(workspace->timer, AFTER_ANSWER_MS);
    }
}
