/* The lifecycle of a workspace or sandbox, as pure functions: from what is wanted and what exists, the next action.
 * One action is under way at a time, so an order that arrives in any state only changes the goal. */
#pragma once

#include "bothy/v1/workspace.pb-c.h"

#include <stdbool.h>

#define LIFE_RETRY_FIRST_MS 100
#define LIFE_RETRY_MAX_MS 60000
/* A container that lasted this long starts its back-off afresh. */
#define LIFE_STEADY_MS 60000

typedef Bothy__V1__WorkspaceState WorkspaceState;
#define WORKSPACE_STATE(name) BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_##name

enum lifecycle_goal {
    GOAL_STOP, /* No container; the disk stays. */
    GOAL_RUN,
    GOAL_LEAVE,  /* The nodelet is exiting: what runs goes on, and nothing starts. */
    GOAL_DELETE, /* Final. */
};

enum lifecycle_action {
    ACTION_NONE,
    ACTION_WAIT,   /* Decide again at retry_at_ms. */
    ACTION_RECORD, /* Deals with the latest order: makes or resizes it, and stores its record. */
    ACTION_START,
    ACTION_KILL, /* Finishes with EVENT_ENDED. */
    ACTION_REMOVE_CONTAINER,
    ACTION_RESTORE,
    ACTION_DELETE_DISK,
    ACTION_FORGET, /* Nothing of it is left. */
};

enum lifecycle_event {
    EVENT_DONE,   /* The action under way succeeded... */
    EVENT_FAILED, /* ...or did not. */
    EVENT_ENDED,  /* The container's processes have all ended, whether we killed them or not. */
};

struct lifecycle {
    enum lifecycle_goal goal;
    enum lifecycle_action busy; /* The action under way. */
    enum { LIFE_NO_CONTAINER, LIFE_CONTAINER_UP, LIFE_CONTAINER_SPENT } container;
    /* A crash may have left a disk without a record, so only a deletion proves that there is none. */
    enum { LIFE_DISK_UNKNOWN, LIFE_DISK_RECORDED, LIFE_DISK_DELETED } disk;
    bool ordered; /* A revision waits to be dealt with. */
    bool restoring;
    bool sandbox; /* Has no disk of its own, and never starts twice. */
    bool failed;  /* The last attempt did, and none has succeeded since. */
    unsigned setbacks;
    uint64_t up_since_ms, retry_at_ms;
};

struct lifecycle lifecycle_want(struct lifecycle life, enum lifecycle_goal goal);
/* A new revision has come, which asks for GOAL_RUN or GOAL_STOP. */
struct lifecycle lifecycle_order(struct lifecycle life, enum lifecycle_goal goal);
struct lifecycle lifecycle_after(struct lifecycle life, enum lifecycle_event event, uint64_t now_ms);
enum lifecycle_action lifecycle_decide(struct lifecycle life, uint64_t now_ms);
/* The caller is about to carry that decision out. */
struct lifecycle lifecycle_begin(struct lifecycle life, enum lifecycle_action action);
WorkspaceState lifecycle_state(struct lifecycle life);
/* The latest revision is recorded, and it has been started or stopped, or has failed to start. */
bool lifecycle_is_settled(struct lifecycle life);
