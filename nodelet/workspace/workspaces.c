#include "nodelet/workspace/workspaces.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "nodelet/container/work.h"
#include "nodelet/workspace/workspace.h"
#include <sys/param.h>

#define DRAIN_MS_MAX 20000
#define EVICTION_LOOK_MS 60000
/* An edge repeats several times a second that a request is in flight, so one that dies keeps nothing awake. */
#define REQUEST_LEASE_MS 2000

struct recovery {
    struct workspaces *set;
    struct err refusal;
};

/* One damaged record must not stop the node. A record from another release must, or an order might replace it. */
static struct workspace *recover(struct recovery *recovery, const char *id, struct slice record) {
    struct err err;
    struct workspace *workspace = workspace_new(recovery->set, id, placement_record_unpack(record, &err));
    workspace->charges.has_run = true;
    if (workspace->placement) {
        workspace_explain(workspace, "NODE_STARTED", "its node has started it from its disk");
    } else if (err.reason == ERR_UNSUPPORTED_VERSION) {
        err_set(&recovery->refusal, err.reason, 0, "cannot take over the workspace %s: %s", id, err.text);
    } else {
        err_set(&err, ERR_DATA_LOSS, 0, "%s, so it cannot start; its files stay in the node's pool until it is deleted",
                err.text);
        log_error("%s: %s", id, err.text);
        workspace_explain(workspace, err_reason_name(err.reason), err.text);
        workspace->life.failed = true;
    }
    return workspace;
}

static void on_disk_found(void *ctx, const char *id, struct slice record) {
    struct workspace *workspace = recover(ctx, id, record);
    if (!workspace->placement) return;
    workspace->life.disk = LIFE_DISK_RECORDED;
    keeping_begin(workspace);
}

static int recover_all(struct workspaces *set, struct err *err) {
    struct recovery recovery = { .set = set };
    if (disk_list(set->runtime, on_disk_found, &recovery, err) < 0) return -1;
    for (struct container *container; (container = container_adopt(set->runtime));) {
        struct workspace *workspace = map_get(&set->by_id, container_id(container));
        if (!workspace) workspace = recover(&recovery, container_id(container), container_record(container));
        workspace_adopt(workspace, container);
        if (workspace->placement && workspace->life.container == LIFE_CONTAINER_BOOTED)
            workspace_explain(workspace, "ADOPTED", "it kept running while its nodelet restarted");
    }
    *err = recovery.refusal;
    if (err->reason) return -1;
    MAP_FOREACH(entry, &set->by_id) {
        if (rest_recover(entry->value, err) < 0) return err_wrap(err, "cannot take over the workspace %s", entry->key);
        workspace_resume(entry->value);
    }
    notes_prune(set->notes, &set->by_id);
    return 0;
}

static void on_surveyed(void *ctx, const char *id) {
    struct workspace *workspace = map_get(&((struct workspaces *)ctx)->by_id, id);
    if (workspace) charge_follow(workspace);
}

struct workspaces *workspaces_open(struct loop *loop, const struct workspaces_options *options, struct err *err) {
    struct workspaces *set = mem_new(struct workspaces);
    *set = (struct workspaces){ .loop = loop, .images = options->images, .halting = options->halting };
    set->reclaimer = reclaimer_new(set);
    if (!(set->runtime = runtime_open(loop, &options->runtime, err)) ||
        !(set->notes = notes_open(loop, options->runtime.state_dir, err)) ||
        !(set->keeper = keeper_open(loop, set->runtime, &options->keeper, err)) ||
        !(set->snapshots = snapshots_open(loop, set->runtime, set->keeper, err)) ||
        !(set->volumes = volumes_open(loop, set->runtime, set->keeper, err)) ||
        !(set->meter = meter_new(loop, options->journal_dir, options->billing, err)) ||
        !(set->egress = egress_open(loop, options->gateway, options->runtime.state_dir, set->meter, err)) ||
        recover_all(set, err) < 0) {
        workspaces_close(set);
        return NULL;
    }
    volumes_meter(set->volumes, set->meter);
    snapshots_watch_surveys(set->snapshots, on_surveyed, set);
    snapshots_watch_storage(set->snapshots, keeping_on_changed, set);
    set->eviction = timer_new(loop, keeping_look_for_unused, set);
    if ((set->evict_after_ms = options->evict_after_ms))
        timer_repeat(set->eviction, MIN(set->evict_after_ms, EVICTION_LOOK_MS));
    MAP_FOREACH(entry, &set->by_id) {
        struct workspace *workspace = entry->value;
        bool runs = workspace->placement && !workspace->placement->stop_reason[0];
        enum lifecycle_goal goal = !runs ? GOAL_STOP : options->halting ? GOAL_HALT : GOAL_RUN;
        workspace_want(workspace, workspace->life.sandbox ? GOAL_DELETE : goal);
    }
    return set;
}

static void raise_flag(void *flag) { *(bool *)flag = true; }

void workspaces_drain(struct workspaces *set) {
    set->is_draining = true;
    timer_stop(set->eviction);
    MAP_FOREACH(entry, &set->by_id) {
        struct workspace *workspace = entry->value;
        if (workspace->life.goal == GOAL_RUN) workspace_want(workspace, GOAL_LEAVE);
    }
    keeper_stop(set->keeper);
    bool late = false;
    struct timer *timer = timer_new(set->loop, raise_flag, &late);
    timer_start(timer, DRAIN_MS_MAX);
    /* Holders that have been cancelled let go at the next turn, so only the kernel's work needs the bound. */
    while (set->hold_count > 0 || (set->busy_count > 0 && !late)) loop_turn(set->loop);
    timer_free(timer);
    if (set->busy_count > 0)
        log_warn("%zu containers are still changing; the next start sees to them", set->busy_count);
}

void workspaces_close(struct workspaces *set) {
    if (!set) return;
    if (set->snapshots) snapshots_watch_surveys(set->snapshots, NULL, NULL);
    set->closed = true;
    MAP_FOREACH(entry, &set->by_id) passage_free(take_ptr(&((struct workspace *)entry->value)->passage));
    egress_close(set->egress);
    if (set->volumes) volumes_meter(set->volumes, NULL);
    if (set->meter && set->halting) meter_halt(set->meter);
    meter_free(set->meter);
    timer_free(set->eviction);
    keeper_stop(set->keeper);
    runtime_close(set->runtime);
    notes_close(set->notes);
    reclaimer_free(set->reclaimer);
    snapshots_close(set->snapshots);
    map_clear(&set->by_id, workspace_free);
    volumes_close(set->volumes);
    keeper_close(set->keeper);
    message_free(set->holds);
    free(set);
}

int workspaces_run(struct workspaces *set, const Placement *placement, struct err *err) {
    if (placement_check(placement, false, err) < 0) return -1;
    struct workspace *workspace = map_get(&set->by_id, placement->id);
    if (!workspace) workspace = workspace_new(set, placement->id, NULL);
    if (set->changed) set->changed(set->changed_ctx, placement->id, false);
    revision_order(workspace, placement);
    return 0;
}

int workspaces_delete(struct workspaces *set, const char *id, struct err *err) {
    if (placement_check_id(id, err) < 0) return -1;
    struct workspace *workspace = map_get(&set->by_id, id);
    workspace_want(workspace ? workspace : workspace_new(set, id, NULL), GOAL_DELETE);
    return 0;
}

int workspaces_dismiss(struct workspaces *set, const char *id, struct err *err) {
    struct workspace *workspace = map_get(&set->by_id, id);
    if (workspace && workspace->life.goal != GOAL_DELETE) {
        log_info("%s runs on another node now, so its copy here is ended", id);
        workspace->keeping.is_dismissed = true;
    }
    return workspaces_delete(set, id, err);
}

void workspaces_watch(struct workspaces *set, workspaces_changed_fn *changed, void *ctx) {
    set->changed = changed;
    set->changed_ctx = ctx;
}

void workspaces_on_resized(struct workspaces *set, workspaces_resized_fn *resized, void *ctx) {
    set->resized = resized;
    set->resized_ctx = ctx;
}

void workspaces_listen(struct workspaces *set, struct workspaces_listener *listener) {
    LIST_INSERT_HEAD(&set->listeners, listener, link);
}

bool workspaces_settled(const struct workspaces *set) { return set->busy_count == 0; }

struct volumes *workspaces_volumes(struct workspaces *set) { return set->volumes; }

struct keeper *workspaces_keeper(struct workspaces *set) { return set->keeper; }

int workspaces_check_room(const struct workspaces *set, struct err *err) { return work_check_room(set->runtime, err); }

struct egress *workspaces_egress(struct workspaces *set) { return set->egress; }

const char *workspaces_next(const struct workspaces *set, const char *after) {
    const struct map_entry *entry = map_next(&set->by_id, "", after);
    return entry ? entry->key : NULL;
}

PlacementStatus workspace_status(struct workspace *workspace) {
    PlacementStatus status = BOTHY__INTERNAL__V1__PLACEMENT_STATUS__INIT;
    status.id = workspace->id;
    status.placement = workspace->placement;
    status.state = lifecycle_state(workspace->life);
    struct standing standing = workspace_standing(workspace);
    status.reason = (char *)standing.reason;
    status.message = (char *)standing.message;
    status.activity = rest_report(workspace);
    status.expired = workspace->rest.expired;
    keeping_report(workspace, &status);
    struct revisions *revisions = &workspace->revisions;
    status.revision = revisions->settled.revision;
    status.resources = workspace->placement ? workspace->placement->resources : NULL;
    if (!revisions->settled.refusal.reason || !workspace->placement) return status;
    revisions->reported_refusal = call_result_from_err(&revisions->settled.refusal);
    status.refusal = &revisions->reported_refusal;
    status.n_attachments = workspace->placement->n_attachments;
    status.attachments = workspace->placement->attachments;
    return status;
}

PlacementStatus workspaces_status(const struct workspaces *set, const char *id) {
    struct workspace *workspace = map_get(&set->by_id, id);
    if (workspace) return workspace_status(workspace);
    PlacementStatus status = BOTHY__INTERNAL__V1__PLACEMENT_STATUS__INIT;
    status.id = (char *)id;
    status.gone = true;
    return status;
}

void workspaces_attend(struct workspaces *set, const Bothy__Internal__V1__ProxyServiceAttendRequest *use) {
    struct workspace *workspace = map_get(&set->by_id, use->workspace_id);
    if (!workspace || workspace->life.sandbox || workspace->life.mode == MODE_STOPPED) return;
    /* What an app had written before it was told to sleep does not undo that. */
    if (workspace->life.mode == MODE_ASLEEP && !use->wakes && workspace->rest.reason != REST_IDLE) return;
    bool was_asleep = workspace->life.mode == MODE_ASLEEP;
    scoped(drop_mem) char *detail = mem_printf("port %u", use->port);
    rest_wake(workspace, CAUSE_HTTP_REQUEST, detail);
    workspace->rest.request_until_ms = use->in_flight ? clock_monotonic_ms() + REQUEST_LEASE_MS : 0;
    was_asleep ? workspace_thaw(workspace) : workspace_advance(workspace);
}

void workspaces_count_traffic(struct workspaces *set, const char *id, uint64_t ingress_bytes, uint64_t egress_bytes) {
    struct workspace *workspace = map_get(&set->by_id, id);
    if (workspace) charge_count_traffic(workspace, ingress_bytes, egress_bytes);
}
