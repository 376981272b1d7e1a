/* A workspace's idle clock, and putting it to sleep, stopping it and waking it. idle.c has the decisions. */
#include "common/base/clock.h"
#include "common/base/log.h"
#include "nodelet/workspace/workspace.h"

#include <sys/param.h>

/* While CPU use is too young to be judged, or an action is under way. */
#define LOOK_AGAIN_MS 250
#define LIMIT_LOOK_MS_MAX 60000

static const struct {
    const char *name, *woken;
} causes[CAUSE_COUNT] = {
    [CAUSE_STARTED] = { "STARTED", "it was asked to start" },
    [CAUSE_COMMAND] = { "COMMAND", "a command woke it" },
    [CAUSE_CALL] = { "CALL", "a call woke it" },
    [CAUSE_HTTP_REQUEST] = { "HTTP_REQUEST", "an HTTP request woke it" },
    [CAUSE_CPU] = { "CPU", "" },
    [CAUSE_BUDGET] = { "BUDGET", "its budget no longer holds it" },
};

static struct note note_of(const struct workspace *workspace) {
    struct lifecycle life = workspace->life;
    return (struct note){ .mode = life.mode,
                          .stopping = life.stopping,
                          .reason = workspace->rest.reason,
                          .activity = workspace->rest.activity };
}

static void put_note(struct workspace *workspace) {
    struct rest *rest = &workspace->rest;
    if (workspace->life.goal == GOAL_DELETE) return;
    bool synced = rest->active_ms - rest->synced_ms >= NOTE_SYNC_AFTER_MS;
    if (synced) rest->synced_ms = rest->active_ms;
    struct note note = note_of(workspace);
    notes_put(workspace->set->notes, workspace->id, &note, synced);
}

void rest_commit_note(struct workspace *workspace) {
    struct note note = note_of(workspace);
    workspace->rest.synced_ms = workspace->rest.active_ms;
    notes_commit(workspace->set->notes, workspace->id, &note, workspace_action_done, workspace);
}

static void move_clock(struct workspace *workspace) {
    workspace->rest.activity.time_us = clock_wall_us();
    workspace->rest.active_ms = (int64_t)clock_monotonic_ms();
    put_note(workspace);
}

void rest_touch(struct workspace *workspace, enum activity_cause cause, const char *detail) {
    if (workspace->life.sandbox || workspace->rest.expired) return;
    struct activity *activity = &workspace->rest.activity;
    activity->cause = cause;
    text_copy(activity->detail, detail);
    text_make_printable(activity->detail); /* It may have been cut inside a character. */
    move_clock(workspace);
}

bool rest_bars_waking(const struct workspace *workspace) {
    return workspace->rest.expired || workspace->held ||
           (workspace->life.mode == MODE_STOPPED && workspace->rest.reason == REST_UNTIL_STARTED);
}

void rest_wake(struct workspace *workspace, enum activity_cause cause, const char *detail) {
    if (rest_bars_waking(workspace) || workspace->life.goal != GOAL_RUN) return;
    if (workspace->life.mode != MODE_AWAKE) {
        workspace_explain(workspace, workspace->life.mode == MODE_ASLEEP ? "WOKEN" : "RESUMED", causes[cause].woken);
        workspace->life = lifecycle_wake(workspace->life);
        workspace->rest.cpu = (struct cpu_watch){ 0 };
    }
    rest_touch(workspace, cause, detail);
}

static bool is_in_flight(const struct workspace *workspace) {
    const struct rest *rest = &workspace->rest;
    return workspace->life.mode == MODE_AWAKE &&
           (rest->active_holds > 0 || clock_monotonic_ms() < rest->request_until_ms);
}

void rest_tell_listeners(struct workspace *workspace) {
    for (struct workspaces_listener *listener = LIST_FIRST(&workspace->set->listeners), *next; listener;
         listener = next) {
        next = LIST_NEXT(listener, link);
        listener->resting(listener->ctx, workspace->id,
                          workspace->life.stopping || workspace->held || moving_has_halted(workspace));
    }
}

static void begin_rest(struct workspace *workspace, enum rest_reason reason, struct lifecycle life) {
    if (is_in_flight(workspace)) move_clock(workspace);
    workspace->rest.reason = reason;
    workspace->rest.request_until_ms = 0;
    workspace->life = life;
    put_note(workspace);
    rest_tell_listeners(workspace);
}

void rest_sleep(struct workspace *workspace, enum rest_reason reason) {
    begin_rest(workspace, reason, lifecycle_sleep(workspace->life));
}

void rest_stop(struct workspace *workspace, enum rest_reason reason, uint64_t grace_ms) {
    struct rest *rest = &workspace->rest;
    if (workspace->life.mode == MODE_STOPPED && rest->reason == REST_UNTIL_STARTED) reason = REST_UNTIL_STARTED;
    if (workspace->life.busy == ACTION_SHUT_DOWN && grace_ms < rest->grace_ms) errand_hurry(workspace, grace_ms);
    rest->grace_ms = workspace->life.stopping ? MIN(rest->grace_ms, grace_ms) : grace_ms;
    if (!rest->stop_unfinished) rest->stop_failure.reason = ERR_NONE;
    rest->stop_unfinished = true;
    begin_rest(workspace, reason, lifecycle_stop(workspace->life));
    workspace_announce(workspace);
}

enum cpu_verdict rest_look_at_cpu(struct workspace *workspace, uint64_t cpu_total_us) {
    if (workspace->life.sandbox || !lifecycle_is_awake(workspace->life)) return CPU_QUIET;
    /* Init's own share is that of answering calls, which count for themselves or not at all. */
    uint64_t init_us = MIN(container_init_cpu_us(workspace->container, cpu_total_us), cpu_total_us);
    enum cpu_verdict verdict = idle_judge_cpu(&workspace->rest.cpu, clock_monotonic_ms(), cpu_total_us - init_us,
                                              workspace->placement->resources->cpu_millicores);
    if (is_in_flight(workspace))
        move_clock(workspace); /* For the note. */
    else if (verdict == CPU_STEADY)
        rest_touch(workspace, CAUSE_CPU, "its processes are busy");
    return verdict;
}

static uint64_t idle_ms(const struct workspace *workspace) {
    return (uint64_t)((int64_t)clock_monotonic_ms() - workspace->rest.active_ms);
}

static struct idle_plan next_step(const struct workspace *workspace) {
    /* One that is held cannot be used, and must lose neither its memory nor its disk for that. */
    if (workspace->life.sandbox || workspace->rest.expired || workspace->held || is_in_flight(workspace))
        return (struct idle_plan){ 0 };
    return idle_plan(workspace->rest.policy, workspace->life, idle_ms(workspace));
}

static void take_step(struct workspace *workspace, IdleStep step) {
    if (step == IDLE_STEP(SLEEP)) return rest_sleep(workspace, REST_IDLE);
    workspace->rest.expired = step == IDLE_STEP(EXPIRE);
    if (workspace->rest.expired) log_info("workspace %s has expired", workspace->id);
    rest_stop(workspace, REST_IDLE, HOLD_GRACE_MS_DEFAULT);
}

/* How long until its time limit's step is due, or -1 if it has none to take now. The wall clock may be set meanwhile.
 */
static int64_t limit_wait_ms(const struct workspace *workspace) {
    const struct rest *rest = &workspace->rest;
    if (!rest->limit_time_us || rest->limit_taken_us == rest->limit_time_us || rest->expired || workspace->held ||
        workspace->life.goal != GOAL_RUN)
        return -1;
    int64_t left_ms = (rest->limit_time_us - clock_wall_us() + 999) / 1000;
    bool cannot_sleep_yet = workspace->placement->limit_step == IDLE_STEP(SLEEP) &&
                            workspace->life.mode == MODE_AWAKE && !lifecycle_is_awake(workspace->life);
    return left_ms > 0 ? MIN(left_ms, LIMIT_LOOK_MS_MAX) : cannot_sleep_yet ? LOOK_AGAIN_MS : 0;
}

static void take_limit_step(struct workspace *workspace) {
    IdleStep step = workspace->placement->limit_step;
    workspace->rest.limit_taken_us = workspace->rest.limit_time_us;
    if (step == IDLE_STEP(EXPIRE))
        take_step(workspace, step);
    else if (step == IDLE_STEP(STOP) && workspace->life.mode != MODE_STOPPED)
        rest_stop(workspace, REST_REQUESTED, HOLD_GRACE_MS_DEFAULT);
    else if (lifecycle_is_awake(workspace->life))
        rest_sleep(workspace, REST_REQUESTED);
}

/* For one that was another nodelet's. If it has been used since a limit that leaves it usable, that step was taken. */
static void take_up_limit(struct workspace *workspace, int64_t used_us) {
    const Placement *placement = workspace->placement;
    workspace->rest.limit_time_us = placement ? placement->limit_time_us : 0;
    if (placement && placement->limit_step != IDLE_STEP(EXPIRE) && used_us > placement->limit_time_us)
        workspace->rest.limit_taken_us = placement->limit_time_us;
}

static bool is_due(const struct workspace *workspace, struct idle_plan plan) {
    return plan.step && idle_ms(workspace) >= plan.after_ms && clock_monotonic_ms() >= workspace->rest.not_before_ms;
}

static bool may_be_busy(struct workspace *workspace) {
    enum lifecycle_action busy = workspace->life.busy;
    if (workspace->life.mode != MODE_AWAKE) return false;
    if (busy == ACTION_START || busy == ACTION_BOOT || busy == ACTION_RECORD || workspace->life.restoring) return true;
    struct container_usage usage;
    struct err unknown;
    return workspace->init && container_read_cgroup(workspace->container, &usage, &unknown) == 0 &&
           rest_look_at_cpu(workspace, usage.cpu_total_us) != CPU_QUIET;
}

static void on_deadline(void *ctx) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    struct idle_plan plan = next_step(workspace);
    if (limit_wait_ms(workspace) == 0)
        take_limit_step(workspace);
    else if (is_due(workspace, plan) && may_be_busy(workspace))
        workspace->rest.not_before_ms = clock_monotonic_ms() + LOOK_AGAIN_MS;
    else if (is_due(workspace, plan))
        take_step(workspace, plan.step);
    workspace_advance(workspace);
}

void rest_plan(struct workspace *workspace) {
    struct rest *rest = &workspace->rest;
    if (workspace->life.sandbox) return;
    if (!rest->timer) rest->timer = timer_new(workspace->set->loop, on_deadline, workspace);
    struct idle_plan plan = next_step(workspace);
    int64_t now_ms = (int64_t)clock_monotonic_ms(), due_ms = (int64_t)rest->request_until_ms;
    if (plan.step) due_ms = MAX(rest->active_ms + (int64_t)plan.after_ms, (int64_t)rest->not_before_ms);
    int64_t wait_ms = plan.step || due_ms >= now_ms ? MAX(due_ms - now_ms, 0) : -1, limit_ms = limit_wait_ms(workspace);
    if (wait_ms < 0 || (limit_ms >= 0 && limit_ms < wait_ms)) wait_ms = limit_ms;
    wait_ms < 0 ? timer_stop(rest->timer) : timer_start(rest->timer, (uint64_t)wait_ms);
}

void rest_follow(struct workspace *workspace) {
    struct rest *rest = &workspace->rest;
    struct idle_policy old = rest->policy, policy = idle_policy_read(workspace->placement->idle);
    bool keeps_limit = rest->limit_time_us == workspace->placement->limit_time_us;
    rest->policy = policy;
    rest->limit_time_us = workspace->placement->limit_time_us;
    if (!rest->activity.time_us) return rest_touch(workspace, CAUSE_STARTED, "WorkspaceService/Create");
    if (keeps_limit && memcmp(&old, &policy, sizeof policy) == 0) return;
    /* A new policy counts from now, or a short expiry could delete a workspace as it was set. */
    if (workspace->life.mode == MODE_ASLEEP && rest->reason == REST_IDLE && !policy.sleep_ms)
        rest_wake(workspace, CAUSE_CALL, "WorkspaceService/Update");
    else
        rest_touch(workspace, CAUSE_CALL, "WorkspaceService/Update");
}

static void take_up(struct workspace *workspace, const struct note *note) {
    struct rest *rest = &workspace->rest;
    rest->reason = note->reason;
    rest->activity = note->activity;
    rest->activity.time_us = MIN(note->activity.time_us, clock_wall_us());
    rest->active_ms = (int64_t)clock_monotonic_ms() - (clock_wall_us() - rest->activity.time_us) / 1000;
    rest->synced_ms = rest->active_ms - NOTE_SYNC_AFTER_MS;
}

int rest_recover(struct workspace *workspace, struct err *err) {
    struct rest *rest = &workspace->rest;
    if (workspace->life.sandbox) return 0;
    struct note note = { .activity = { clock_wall_us(), CAUSE_STARTED, "its node started" } };
    if (notes_read(workspace->set->notes, workspace->id, &note, err) < 0) {
        if (err->reason == ERR_UNSUPPORTED_VERSION) return -1;
        if (err->reason != ERR_FILE_NOT_FOUND)
            log_warn("%s: %s; its idle time counts from now", workspace->id, err->text);
    }
    take_up(workspace, &note);
    take_up_limit(workspace, note.activity.time_us);
    rest->policy = idle_policy_read(workspace->placement ? workspace->placement->idle : NULL);
    rest->grace_ms = HOLD_GRACE_MS_DEFAULT;
    bool frozen = workspace->container && container_is_frozen(workspace->container);
    workspace->life = lifecycle_recover(workspace->life, note.mode, note.stopping, frozen);
    if (note.mode == MODE_ASLEEP && workspace->life.mode == MODE_STOPPED) rest->reason = REST_MEMORY_LOST;
    if (note.mode != MODE_ASLEEP && workspace->life.mode == MODE_ASLEEP) rest->reason = REST_REQUESTED;
    rest->stop_unfinished = workspace->life.stopping;
    /* It need not start only to be stopped. */
    bool overdue = rest->policy.stop_ms && idle_ms(workspace) >= rest->policy.stop_ms;
    if (overdue && !workspace->container && workspace->life.mode == MODE_AWAKE) rest_stop(workspace, REST_IDLE, 0);
    return 0;
}

void rest_pack_for_store(const struct workspace *workspace, uint8_t out[NOTE_BYTES]) {
    enum lifecycle_mode mode = workspace->life.mode;
    note_pack(&(struct note){ .mode = mode,
                              .reason = mode == MODE_AWAKE ? REST_IDLE : workspace->rest.reason,
                              .activity.time_us = 1 },
              out);
}

/* Its idle time starts anew, since the stored one may be far too long, and would then have it expire. */
void rest_arrive(struct workspace *workspace, struct slice stored) {
    struct note note = { 0 };
    (void)note_unpack(stored, &note, &(struct err){ 0 });
    workspace->life = lifecycle_recover(workspace->life, note.mode, false, false);
    workspace->life.unnoted = true;
    workspace->rest.reason = note.mode == MODE_ASLEEP ? REST_MEMORY_LOST : note.reason;
    take_up_limit(workspace, clock_wall_us());
    rest_touch(workspace, CAUSE_STARTED, "it moved to another node");
}

struct standing rest_standing(const struct workspace *workspace) {
    static const struct standing stopped[REST_REASON_COUNT] = {
        [REST_IDLE] = { "IDLE", "it was stopped for being idle; any command, file call or HTTP request starts it" },
        [REST_REQUESTED] = { "REQUESTED", "it was asked to stop; any command, file call or HTTP request starts it" },
        [REST_UNTIL_STARTED] = { "STAY_STOPPED", "it was asked to stay stopped; start it with `bothy start`" },
        [REST_MEMORY_LOST] = { "ENDED_ASLEEP", "its processes ended while it slept, as they do when its node restarts; "
                                               "any command, file call or HTTP request starts it" },
    };
    const struct rest *rest = &workspace->rest;
    if (rest->expired)
        return (struct standing){
            "EXPIRED", "it was idle for its `expire_after` or reached its time limit, and is being deleted"
        };
    const char *held = workspace->life.stopping ? NULL : budget_message(workspace);
    if (held) return (struct standing){ err_reason_name(ERR_OVER_BUDGET), held };
    if (lifecycle_state(workspace->life) == WORKSPACE_STATE(STOPPED))
        return stopped[rest->reason == REST_BUDGET ? REST_MEMORY_LOST : rest->reason];
    if (workspace->life.stopping) return (struct standing){ "STOPPING", "its processes are being ended" };
    if (rest->reason == REST_IDLE)
        return (struct standing){ "IDLE", "it was idle; any command, file call or HTTP request wakes it" };
    return (struct standing){ "REQUESTED", "it was asked to sleep; any command, file call or HTTP request wakes it" };
}

Bothy__V1__Activity *rest_report(struct workspace *workspace) {
    struct rest *rest = &workspace->rest;
    if (!rest->activity.time_us) return NULL;
    Bothy__V1__Activity *report = &rest->reported;
    *report = (Bothy__V1__Activity)BOTHY__V1__ACTIVITY__INIT;
    report->in_flight = is_in_flight(workspace);
    rest->reported_time = timestamp_from_us(report->in_flight ? clock_wall_us() : rest->activity.time_us);
    report->time = &rest->reported_time;
    report->cause = (char *)causes[rest->activity.cause].name;
    report->detail = rest->activity.detail;
    struct idle_plan plan = next_step(workspace);
    int64_t deadline_us = rest->activity.time_us + (int64_t)plan.after_ms * 1000;
    rest->reported_deadline = timestamp_from_us(MIN(deadline_us, CLOCK_SECONDS_MAX * US_PER_S));
    report->next_step = plan.step;
    report->deadline_time = plan.step ? &rest->reported_deadline : NULL;
    return report;
}
