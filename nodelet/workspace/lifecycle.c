#include "nodelet/workspace/lifecycle.h"

#include <assert.h>

struct lifecycle lifecycle_want(struct lifecycle life, enum lifecycle_goal goal) {
    if (life.goal == goal || life.goal == GOAL_DELETE) return life;
    life.goal = life.sandbox && goal == GOAL_LEAVE ? GOAL_DELETE : goal;
    life.failed = false;
    life.setbacks = 0;
    life.retry_at_ms = 0;
    return life;
}

struct lifecycle lifecycle_order(struct lifecycle life, enum lifecycle_goal goal) {
    if (life.goal == GOAL_DELETE) return life;
    life = lifecycle_want(life, goal);
    life.ordered = true;
    life.retry_at_ms = 0; /* It may be the cure for what went wrong. */
    return life;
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
    case ACTION_REMOVE_CONTAINER: life.container = LIFE_NO_CONTAINER; break;
    case ACTION_DELETE_DISK: life.disk = LIFE_DISK_DELETED; break;
    default:
        assert(action == ACTION_START);
        life.container = LIFE_CONTAINER_UP;
        life.up_since_ms = now_ms;
        life.failed = false;
    }
    return life;
}

struct lifecycle lifecycle_after(struct lifecycle life, enum lifecycle_event event, uint64_t now_ms) {
    enum lifecycle_action action = life.busy;
    /* A container may end in the middle of a resize, which goes on. */
    if (event != EVENT_ENDED || action != ACTION_RECORD) life.busy = ACTION_NONE;
    if (action == ACTION_RESTORE) life.restoring = false;
    if (action == ACTION_RESTORE) return life;
    if (event == EVENT_DONE) return after_success(life, action, now_ms);
    if (event == EVENT_ENDED) {
        life.container = LIFE_CONTAINER_SPENT;
        if (now_ms - life.up_since_ms >= LIFE_STEADY_MS) life.setbacks = 0;
    } else if (action == ACTION_START) {
        life.container = LIFE_CONTAINER_SPENT;
    } else if (action == ACTION_RECORD && life.goal != GOAL_DELETE) {
        life.ordered = true;
        life.failed = life.failed || life.disk != LIFE_DISK_RECORDED;
        return after_setback(life, now_ms);
    }
    /* The failure of something that is no longer wanted holds nothing up. */
    bool wanted = action == ACTION_DELETE_DISK || (life.goal == GOAL_RUN && action != ACTION_KILL);
    if (!wanted) return life;
    life.failed = event == EVENT_FAILED;
    return after_setback(life, now_ms);
}

enum lifecycle_action lifecycle_decide(struct lifecycle life, uint64_t now_ms) {
    if (life.busy != ACTION_NONE) return ACTION_NONE;
    if (life.container == LIFE_CONTAINER_SPENT) return ACTION_REMOVE_CONTAINER;
    /* Before the record, so that not even a full pool keeps a workspace running. */
    bool up = life.container == LIFE_CONTAINER_UP;
    if (up && (life.goal == GOAL_STOP || life.goal == GOAL_DELETE)) return ACTION_KILL;
    if (life.restoring) return up ? ACTION_KILL : ACTION_RESTORE;
    bool idle = !life.ordered && (up || life.goal == GOAL_STOP);
    if (idle || life.goal == GOAL_LEAVE) return ACTION_NONE;
    if (now_ms < life.retry_at_ms) return ACTION_WAIT;
    if (life.goal == GOAL_DELETE)
        return life.sandbox || life.disk == LIFE_DISK_DELETED ? ACTION_FORGET : ACTION_DELETE_DISK;
    return life.ordered ? ACTION_RECORD : ACTION_START;
}

struct lifecycle lifecycle_begin(struct lifecycle life, enum lifecycle_action action) {
    if (action != ACTION_NONE && action != ACTION_WAIT && action != ACTION_FORGET) life.busy = action;
    if (action == ACTION_RECORD) life.ordered = false;
    return life;
}

WorkspaceState lifecycle_state(struct lifecycle life) {
    if (life.failed) return WORKSPACE_STATE(FAILED);
    if (life.goal == GOAL_STOP || life.goal == GOAL_DELETE) return WORKSPACE_STATE(STOPPED);
    bool up = life.container == LIFE_CONTAINER_UP && life.busy != ACTION_KILL;
    return up ? WORKSPACE_STATE(RUNNING) : WORKSPACE_STATE(STARTING);
}

bool lifecycle_is_settled(struct lifecycle life) {
    if (life.ordered || life.busy != ACTION_NONE) return false;
    if (life.goal == GOAL_STOP) return life.container == LIFE_NO_CONTAINER;
    return life.goal != GOAL_DELETE && lifecycle_state(life) != WORKSPACE_STATE(STARTING);
}
