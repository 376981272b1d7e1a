#include "nodelet/workspace/workspace.h"

#include "common/base/clock.h"
#include "common/base/log.h"

/* Init sends output and files in parts far smaller than this. */
#define INIT_MESSAGE_BYTES_MAX (2 * MIB)

static void advance(void *ctx);

struct workspace *workspace_new(struct workspaces *set, const char *id, Placement *placement) {
    struct workspace *workspace = mem_new(struct workspace);
    *workspace = (struct workspace){ .set = set, .id = mem_strdup(id), .placement = placement, .reason = "" };
    workspace->life.sandbox = placement && placement->sandbox;
    workspace->revisions.recorded.revision = workspace->revisions.settled.revision =
        placement ? placement->revision : 0;
    workspace->announced = lifecycle_state(workspace->life);
    workspace->timer = timer_new(set->loop, advance, workspace);
    map_put(&set->by_id, id, workspace);
    return workspace;
}

void workspace_free(void *ctx) {
    struct workspace *workspace = ctx;
    link_client_free(workspace->init);
    timer_free(workspace->timer);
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
    if (workspace->life.goal == GOAL_STOP && !workspace->life.failed && wanted && wanted->stop_reason[0])
        return (struct standing){ wanted->stop_reason, wanted->stop_message };
    return (struct standing){ workspace->reason ?: err_reason_name(workspace->cause.reason), workspace->cause.text };
}

struct container_pressure workspace_pressure(struct workspace *workspace) {
    struct container_pressure now;
    struct err err;
    /* A counter that cannot be read explains nothing, which is all that it is for. */
    if (!workspace->init || container_read_pressure(workspace->container, &now, &err) < 0) return workspace->past;
    now.oom_kills += workspace->past.oom_kills;
    return now;
}

static int read_usage(void *ctx, struct meter_reading *ret_reading, struct err *err) {
    struct workspace *workspace = ctx;
    struct container_usage usage;
    if (container_read_usage(workspace->container, &usage, err) < 0) return -1;
    *ret_reading = (struct meter_reading){ .cpu_total_us = usage.cpu_total_us,
                                           .memory_bytes = usage.memory_bytes,
                                           .disk_bytes = usage.disk_bytes };
    return 0;
}

static void begin_metering(struct workspace *workspace) {
    struct meter_subject subject = { .placement = workspace->placement,
                                     .start_time_us = container_start_time_us(workspace->container),
                                     .read = read_usage,
                                     .ctx = workspace };
    workspace->meter_entry = meter_begin(workspace->set->meter, &subject);
}

static void begin_container_life(struct workspace *workspace) {
    struct sockaddr_un socket = container_init_address(workspace->container);
    scoped(drop_mem) char *address = mem_printf("unix:%s", socket.sun_path);
    struct link_client_options options = { .address = address,
                                           .peer_name = "the container's init",
                                           .response_bytes_max = INIT_MESSAGE_BYTES_MAX };
    workspace->init = link_client_new(workspace->set->loop, &options);
    if (workspace->placement) begin_metering(workspace);
}

void workspace_set_placement(struct workspace *workspace, Placement *placement) {
    scoped(drop_message) Placement *old = workspace->placement;
    workspace->placement = placement;
    if (workspace->meter_entry)
        meter_revise(workspace->meter_entry, placement);
    else if (workspace->init)
        begin_metering(workspace);
}

static void announce(struct workspace *workspace) {
    struct workspaces *set = workspace->set;
    struct hold *hold;
    LIST_FOREACH(hold, &workspace->holds, link) task_schedule(&hold->wake);
    workspace->announced = lifecycle_state(workspace->life);
    if (set->changed) set->changed(set->changed_ctx, workspace->id, workspace->life.sandbox);
}

void workspace_action_done(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    if (err) log_warn("%s %s failed: %s", workspace->life.sandbox ? "sandbox" : "workspace", workspace->id, err->text);
    /* A record that cannot be replaced is not why the workspace is in its state. */
    if (err && (workspace->life.busy != ACTION_RECORD || workspace->life.disk != LIFE_DISK_RECORDED)) {
        workspace->reason = NULL;
        workspace->cause = *err;
    }
    workspace->life = lifecycle_after(workspace->life, err ? EVENT_FAILED : EVENT_DONE, clock_monotonic_ms());
    if (err) announce(workspace); /* The state may be the same, with another cause. */
    advance(workspace);
}

static void finish_start(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    static const struct err ended = { ERR_UNAVAILABLE, "its init ended as it started" };
    if (!err && workspace->ended_early) err = &ended;
    workspace->ended_early = false;
    if (err) volumes_release(workspace->set->volumes, workspace->id); /* None of the tenant's code has run. */
    if (!err) begin_container_life(workspace);
    if (!err && !workspace->reason) workspace_explain(workspace, "RETRIED", "it started after an earlier try failed");
    workspace_action_done(workspace, err);
}

static void on_started(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    if (err || workspace->placement->n_attachments == 0) return finish_start(workspace, err);
    volumes_apply(workspace->set->volumes, workspace->placement, workspace->container, finish_start, workspace);
}

static void on_removed(void *ctx) { workspace_action_done(ctx, NULL); }

static void explain_death(struct workspace *workspace, struct container_pressure history) {
    bool out_of_memory = history.oom_kills > workspace->past.oom_kills;
    scoped(drop_mem) char *sentence =
        mem_printf("its init ended at %s%s, and every process with it%s", clock_format(clock_wall_us()).text,
                   out_of_memory ? " after the container had run out of memory" : "",
                   workspace->life.sandbox ? "" : "; its files are kept, but its programs need starting again");
    log_warn("%s: %s", workspace->id, sentence);
    workspace_explain(workspace, "INIT_ENDED", sentence);
}

static void on_ended(void *ctx) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    workspace->ended_early = workspace->life.busy == ACTION_START;
    if (workspace->ended_early) return;
    if (workspace->life.busy != ACTION_KILL) {
        struct container_pressure history = workspace_pressure(workspace);
        if (!workspace->end_is_explained) explain_death(workspace, history);
        workspace->past = (struct container_pressure){ .oom_kills = history.oom_kills,
                                                       .memory_peak_bytes = history.memory_peak_bytes };
    }
    workspace->end_is_explained = false;
    if (workspace->meter_entry) meter_end(take_ptr(&workspace->meter_entry));
    link_client_free(take_ptr(&workspace->init));
    volumes_release(workspace->set->volumes, workspace->id);
    workspace->life = lifecycle_after(workspace->life, EVENT_ENDED, clock_monotonic_ms());
    advance(workspace);
}

static const struct container_events container_events = { .started = on_started, .ended = on_ended };

void workspace_adopt(struct workspace *workspace, struct container *container) {
    workspace->container = container;
    workspace->life.sandbox = container_is_sandbox(container);
    workspace->life.container = LIFE_CONTAINER_UP;
    workspace->life.up_since_ms = clock_monotonic_ms();
    container_set_events(container, &container_events, workspace);
    begin_container_life(workspace);
}

static int start(struct workspace *workspace, struct err *err) {
    const Placement *placement = workspace->placement;
    const struct image *image = images_get(workspace->set->images, placement->image_digest, err);
    if (!image) return -1;
    scoped(buf_free) struct buf bytes = { 0 };
    if (placement->sandbox) placement_record_pack(placement, &bytes);
    scoped(drop_mem) char *hostname = mem_strdup(placement->name[0] ? placement->name : workspace->id);
    for (char *underscore; (underscore = strchr(hostname, '_'));) *underscore = '-'; /* RFC 1123 has none. */
    struct container_spec spec = {
        .id = workspace->id,
        .tenant = placement->tenant,
        .hostname = hostname,
        .layers = (const char *const *)image->layers,
        .layer_count = image->layer_count,
        .limits = placement_limits(placement),
        .sandbox = placement->sandbox,
        .record = buf_slice(&bytes),
    };
    workspace->container = container_start(workspace->set->runtime, &spec, &container_events, workspace);
    return 0;
}

static void remove_container(struct workspace *workspace) {
    if (workspace->container)
        container_remove(take_ptr(&workspace->container), on_removed, workspace);
    else
        on_removed(workspace); /* The start failed before it reached the runtime. */
}

static void on_restored(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    struct restore restore = workspace->restore;
    workspace->restore = (struct restore){ 0 };
    free(restore.snapshot_id);
    workspace_action_done(workspace, NULL);
    restore.done(restore.ctx, err);
}

static void forget(struct workspace *workspace) {
    workspace->forgotten = true;
    map_remove(&workspace->set->by_id, workspace->id);
    announce(workspace);
    if (LIST_EMPTY(&workspace->holds)) workspace_free(workspace);
}

static void count_busy(struct workspace *workspace, bool busy) {
    struct workspaces *set = workspace->set;
    if (busy == workspace->counted_busy) return;
    workspace->counted_busy = busy;
    busy ? set->busy_count++ : set->busy_count--;
    if (set->busy_count == 0 && set->changed) set->changed(set->changed_ctx, NULL, workspace->life.sandbox);
}

/* May free the workspace. */
static void advance(void *ctx) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    uint64_t now_ms = clock_monotonic_ms();
    enum lifecycle_action action = lifecycle_decide(workspace->life, now_ms);
    workspace->life = lifecycle_begin(workspace->life, action);
    timer_stop(workspace->timer);
    count_busy(workspace, workspace->life.busy != ACTION_NONE);
    struct revisions *revisions = &workspace->revisions;
    bool settles = lifecycle_is_settled(workspace->life) && revisions->settled.revision != revisions->recorded.revision;
    if (settles) revisions->settled = revisions->recorded;
    if (settles || lifecycle_state(workspace->life) != workspace->announced) announce(workspace);
    struct err err;
    switch (action) {
    case ACTION_NONE: break;
    case ACTION_WAIT: timer_start(workspace->timer, workspace->life.retry_at_ms - now_ms); break;
    case ACTION_RECORD: revision_record(workspace); break;
    case ACTION_START:
        if (start(workspace, &err) < 0) workspace_action_done(workspace, &err);
        break;
    case ACTION_KILL: container_kill(workspace->container); break;
    case ACTION_REMOVE_CONTAINER: remove_container(workspace); break;
    case ACTION_RESTORE:
        snapshots_restore_disk(workspace->set->snapshots, workspace->id, workspace->restore.snapshot_id, on_restored,
                               workspace);
        break;
    case ACTION_DELETE_DISK:
        snapshots_delete_disk(workspace->set->snapshots, workspace->id, workspace_action_done, workspace);
        break;
    case ACTION_FORGET: forget(workspace); break;
    }
}

void workspace_want(struct workspace *workspace, enum lifecycle_goal goal) {
    if (workspace->forgotten) return;
    if (goal == GOAL_DELETE && workspace->life.goal != GOAL_DELETE)
        workspace_explain(workspace, "DELETING", "it is being deleted");
    workspace->life = lifecycle_want(workspace->life, goal);
    advance(workspace);
}

void workspace_released(struct workspace *workspace) {
    if (!LIST_EMPTY(&workspace->holds)) return;
    if (workspace->forgotten) {
        workspace_free(workspace);
    } else if (workspace->life.sandbox) {
        /* A timer runs after every task, so the answer has left before the work of tearing down begins. */
        workspace->life = lifecycle_want(workspace->life, GOAL_DELETE);
        count_busy(workspace, true);
        timer_start(workspace->timer, 0);
    }
}
