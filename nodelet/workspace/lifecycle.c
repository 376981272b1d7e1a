#include "nodelet/workspace/lifecycle.h"

#include <assert.h>

static struct lifecycle afresh(struct lifecycle life) {
    life.failed = false;
    life.setbacks = 0;
    life.retry_at_ms = 0;
    return life;
}

static bool is_usable(struct lifecycle life) {
    return life.container == LIFE_CONTAINER_BARE || life.container == LIFE_CONTAINER_BOOTED;
}

static bool is_cut_off(struct lifecycle life) { return life.goal == GOAL_STOP || life.goal == GOAL_DELETE; }

struct lifecycle lifecycle_want(struct lifecycle life, enum lifecycle_goal goal) {
    if (life.goal == goal || life.goal == GOAL_DELETE) return life;
    life.goal = life.sandbox && (goal == GOAL_LEAVE || goal == GOAL_HALT) ? GOAL_DELETE : goal;
    return afresh(life);
}

struct lifecycle lifecycle_order(struct lifecycle life, enum lifecycle_goal goal) {
    if (life.goal == GOAL_DELETE) return life;
    life = lifecycle_want(life, goal);
    life.ordered = true;
    life.retry_at_ms = 0; /* It may be the cure for what went wrong. */
    return life;
}

/* A failure to make its disk stands whatever the mode. */
static struct lifecycle with_mode(struct lifecycle life, enum lifecycle_mode mode) {
    life.mode = mode;
    life.unnoted = true;
    return life.disk == LIFE_DISK_RECORDED && life.goal == GOAL_RUN ? afresh(life) : life;
}

/* Only a stop is noted before it happens. Otherwise a container that has booted knows better than the note. */
struct lifecycle lifecycle_recover(struct lifecycle life, enum lifecycle_mode noted, bool stopping, bool frozen) {
    life.stopping = stopping;
    life.before_stop = life.container == LIFE_CONTAINER_BOOTED ? WORKSPACE_STATE(RUNNING) : WORKSPACE_STATE(STOPPED);
    if (life.container == LIFE_CONTAINER_BOOTED && !stopping)
        life.mode = frozen ? MODE_ASLEEP : MODE_AWAKE;
    else
        life.mode = noted == MODE_AWAKE ? MODE_AWAKE : MODE_STOPPED;
    return life;
}

struct lifecycle lifecycle_wake(struct lifecycle life) {
    if (life.mode == MODE_STOPPED) return with_mode(life, MODE_AWAKE);
    life.mode = MODE_AWAKE;
    return life;
}

struct lifecycle lifecycle_sleep(struct lifecycle life) {
    assert(lifecycle_is_awake(life));
    life.mode = MODE_ASLEEP;
    return life;
}

struct lifecycle lifecycle_stop(struct lifecycle life) {
    if (!life.stopping) {
        WorkspaceState state = lifecycle_state(life);
        life.before_stop = life.container == LIFE_CONTAINER_BOOTED ? state : WORKSPACE_STATE(STOPPED);
    }
    life.stopping = true;
    return with_mode(life, MODE_STOPPED);
}

struct lifecycle lifecycle_restore(struct lifecycle life) {
    if (life.mode == MODE_ASLEEP) life.mode = MODE_AWAKE;
    life.restoring = true;
    return life.disk == LIFE_DISK_RECORDED && life.goal == GOAL_RUN ? afresh(life) : life;
}

struct lifecycle lifecycle_look(struct lifecycle life, bool looked_at, uint64_t now_ms) {
    if (looked_at == life.looked_at) return life;
    life.looked_at = looked_at;
    life.linger_until_ms = now_ms + LIFE_LOOK_LINGER_MS;
    bool only_looks = life.mode == MODE_STOPPED && life.disk == LIFE_DISK_RECORDED && life.goal == GOAL_RUN;
    return only_looks && !life.ordered ? afresh(life) : life;
}

static struct lifecycle after_setback(struct lifecycle life, uint64_t now_ms) {
    if (life.sandbox) return lifecycle_want(life, GOAL_DELETE);
    uint64_t wait_ms = (uint64_t)LIFE_RETRY_FIRST_MS << life.setbacks;
    if (wait_ms < LIFE_RETRY_MAX_MS)
        life.setbacks++;
    else
        wait_ms = LIFE_RETRY_MAX_MS;
    life.retry_at_ms = now_ms + wait_ms;
    return life;
}

static struct lifecycle after_success(struct lifecycle life, enum lifecycle_action action, uint64_t now_ms) {
    switch (action) {
    case ACTION_RECORD:
        if (life.disk != LIFE_DISK_RECORDED) life.failed = false;
        life.disk = LIFE_DISK_RECORDED;
        break;
    case ACTION_START:
        life.container = LIFE_CONTAINER_BARE;
        life.up_since_ms = now_ms;
        if (life.mode == MODE_STOPPED) life.failed = false;
        break;
    case ACTION_BOOT:
        if (life.container == LIFE_CONTAINER_BARE) life.container = LIFE_CONTAINER_BOOTED;
        life.failed = false;
        break;
    case ACTION_SHUT_DOWN:
        if (is_usable(life)) life.container = LIFE_CONTAINER_DOOMED;
        break;
    case ACTION_REMOVE_CONTAINER: life.container = LIFE_NO_CONTAINER; break;
    case ACTION_FLUSH:
        life.stopping = false;
        life.unnoted = true;
        break;
    case ACTION_RESTORE: life.restoring = false; break;
    case ACTION_DELETE_DISK: life.disk = LIFE_DISK_DELETED; break;
    case ACTION_FETCH: life.failed = false; break;
    default: assert(action == ACTION_NOTE || action == ACTION_EVICT);
    }
    return life;
}

static struct lifecycle after_failure(struct lifecycle life, enum lifecycle_action action, uint64_t now_ms) {
    switch (action) {
    case ACTION_RECORD:
        if (life.goal == GOAL_DELETE) return life;
        life.ordered = true;
        life.failed = life.failed || life.disk != LIFE_DISK_RECORDED;
        return after_setback(life, now_ms);
    case ACTION_START: life.container = LIFE_CONTAINER_SPENT; break;
    case ACTION_BOOT:
        if (is_usable(life)) life.container = LIFE_CONTAINER_DOOMED;
        break;
    case ACTION_FETCH:
    case ACTION_DELETE_DISK: break;
    default: return after_success(life, action, now_ms); /* Whoever asked is told, and the workspace goes on. */
    }
    /* The failure of something that is no longer wanted holds nothing up. */
    if (action != ACTION_DELETE_DISK && life.goal != GOAL_RUN) return life;
    life.failed = true;
    return after_setback(life, now_ms);
}

static struct lifecycle after_end(struct lifecycle life, uint64_t now_ms) {
    bool meant = life.container == LIFE_CONTAINER_DOOMED || life.stopping || life.goal != GOAL_RUN;
    life.container = LIFE_CONTAINER_SPENT;
    /* Nobody is using it, so it need not start until somebody does. */
    if (life.mode == MODE_ASLEEP) return lifecycle_stop(life);
    if (meant) return life;
    if (now_ms - life.up_since_ms >= LIFE_STEADY_MS) life.setbacks = 0;
    life.failed = false;
    return after_setback(life, now_ms);
}

struct lifecycle lifecycle_after(struct lifecycle life, enum lifecycle_event event, uint64_t now_ms) {
    enum lifecycle_action action = life.busy;
    /* A container may end in the middle of any other action, which goes on. */
    if (event != EVENT_ENDED || action == ACTION_KILL) {
        life.busy = ACTION_NONE;
        life.overdue = false;
    }
    if (event == EVENT_ENDED) return after_end(life, now_ms);
    return event == EVENT_DONE ? after_success(life, action, now_ms) : after_failure(life, action, now_ms);
}

static bool must_be_killed(struct lifecycle life, uint64_t now_ms) {
    if (!is_usable(life)) return life.container == LIFE_CONTAINER_DOOMED;
    if (is_cut_off(life) || (life.restoring && !life.stopping)) return true;
    if (life.container != LIFE_CONTAINER_BARE) return false;
    bool watched = life.looked_at || now_ms < life.linger_until_ms;
    return life.goal != GOAL_RUN || (life.mode == MODE_STOPPED && !watched);
}

enum lifecycle_action lifecycle_decide(struct lifecycle life, uint64_t now_ms) {
    if (life.busy != ACTION_NONE) return ACTION_NONE;
    if (life.container == LIFE_CONTAINER_SPENT) return ACTION_REMOVE_CONTAINER;
    /* Before anything is written, so that not even a full pool keeps a workspace running. */
    if (must_be_killed(life, now_ms)) return ACTION_KILL;
    bool may_retry = now_ms >= life.retry_at_ms;
    if (life.goal == GOAL_DELETE) {
        if (!may_retry) return ACTION_NONE;
        return life.sandbox || life.disk == LIFE_DISK_DELETED ? ACTION_FORGET : ACTION_DELETE_DISK;
    }
    /* Before the stop or the start, so that a nodelet that takes over in the middle knows which it is. */
    if (life.unnoted) return ACTION_NOTE;
    if (life.container == LIFE_CONTAINER_BOOTED && (life.stopping || life.goal == GOAL_HALT)) return ACTION_SHUT_DOWN;
    if (life.stopping) return ACTION_FLUSH;
    if (life.restoring) return ACTION_RESTORE;
    if (life.goal == GOAL_LEAVE || life.goal == GOAL_HALT) return ACTION_NONE;
    if (life.ordered && may_retry) return ACTION_RECORD;
    bool wanted = life.goal == GOAL_RUN && (life.mode == MODE_AWAKE || life.looked_at);
    if (life.unused && !wanted && life.container == LIFE_NO_CONTAINER) return ACTION_EVICT;
    if (life.goal == GOAL_STOP) return ACTION_NONE;
    if (life.container == LIFE_CONTAINER_BARE && life.mode == MODE_AWAKE) return ACTION_BOOT;
    if (!wanted || !may_retry || life.container != LIFE_NO_CONTAINER) return ACTION_NONE;
    return life.absent ? ACTION_FETCH : ACTION_START;
}

static bool has_deadline(struct lifecycle life) { return life.busy != ACTION_NONE && life.busy != ACTION_FETCH; }

struct lifecycle lifecycle_begin(struct lifecycle life, enum lifecycle_action action, uint64_t now_ms) {
    if (action == ACTION_NONE || action == ACTION_FORGET) {
        life.overdue = has_deadline(life) && now_ms - life.busy_since_ms >= LIFE_ACTION_MS_MAX;
        return life;
    }
    life.busy = action;
    life.busy_since_ms = now_ms;
    if (action == ACTION_RECORD) life.ordered = false;
    if (action == ACTION_NOTE) life.unnoted = false;
    if (action == ACTION_EVICT) life.unused = false;
    if (action == ACTION_KILL) life.container = LIFE_CONTAINER_DOOMED;
    return life;
}

uint64_t lifecycle_due_ms(struct lifecycle life, uint64_t now_ms) {
    if (life.busy != ACTION_NONE)
        return life.overdue || !has_deadline(life) ? 0 : life.busy_since_ms + LIFE_ACTION_MS_MAX;
    uint64_t due_ms = life.retry_at_ms > now_ms ? life.retry_at_ms : 0;
    bool lingers = life.container == LIFE_CONTAINER_BARE && life.linger_until_ms > now_ms;
    return lingers && (!due_ms || life.linger_until_ms < due_ms) ? life.linger_until_ms : due_ms;
}

bool lifecycle_wants_frozen(struct lifecycle life) {
    return life.mode == MODE_ASLEEP && !life.looked_at && life.goal != GOAL_HALT;
}

bool lifecycle_is_impatient(struct lifecycle life) {
    return is_cut_off(life) && (life.busy == ACTION_BOOT || life.busy == ACTION_SHUT_DOWN);
}

static WorkspaceState state_if_on_time(struct lifecycle life) {
    bool only_a_look_failed = life.mode == MODE_STOPPED && life.disk == LIFE_DISK_RECORDED && life.goal != GOAL_DELETE;
    if (life.failed && !only_a_look_failed) return WORKSPACE_STATE(FAILED);
    if (is_cut_off(life) || life.goal == GOAL_HALT) return WORKSPACE_STATE(STOPPED);
    bool booted = life.container == LIFE_CONTAINER_BOOTED;
    if (life.stopping && (booted || life.container == LIFE_CONTAINER_DOOMED)) return life.before_stop;
    if (life.mode == MODE_STOPPED) return WORKSPACE_STATE(STOPPED);
    if (life.mode == MODE_ASLEEP) return WORKSPACE_STATE(ASLEEP);
    return booted && !life.restoring ? WORKSPACE_STATE(RUNNING) : WORKSPACE_STATE(STARTING);
}

WorkspaceState lifecycle_state(struct lifecycle life) {
    /* A record that is slow to be stored takes nothing from a workspace that runs. */
    bool serves = life.busy == ACTION_RECORD && life.container == LIFE_CONTAINER_BOOTED && !life.stopping &&
                  !life.restoring && !is_cut_off(life);
    return life.overdue && !serves ? WORKSPACE_STATE(FAILED) : state_if_on_time(life);
}

bool lifecycle_is_awake(struct lifecycle life) {
    return lifecycle_state(life) == WORKSPACE_STATE(RUNNING) && !life.stopping;
}

bool lifecycle_is_settled(struct lifecycle life) {
    if (life.ordered || life.busy != ACTION_NONE) return false;
    if (life.goal == GOAL_STOP) return life.container == LIFE_NO_CONTAINER;
    return life.goal != GOAL_DELETE && lifecycle_state(life) != WORKSPACE_STATE(STARTING);
}

int lifecycle_offers(struct lifecycle life, enum lifecycle_need need) {
    WorkspaceState state = lifecycle_state(life);
    if (state == WORKSPACE_STATE(FAILED) || is_cut_off(life) || life.goal == GOAL_HALT) return -1;
    if (need == NEED_AWAKE) return lifecycle_is_awake(life) ? 1 : life.mode == MODE_AWAKE ? 0 : -1;
    bool answers = life.container == LIFE_CONTAINER_BOOTED
                       ? !life.stopping || need == NEED_SAME
                       : life.container == LIFE_CONTAINER_BARE && life.mode == MODE_STOPPED && life.busy != ACTION_BOOT;
    if (answers && !life.restoring) return 1;
    if (need == NEED_INIT) return life.failed ? -1 : 0;
    return state == WORKSPACE_STATE(STARTING) ? 0 : -1;
}
