/* The lifecycle of a workspace or sandbox, as pure functions: from what is wanted and what exists, the next action.
 * One action is under way at a time, so an order that arrives in any state only changes what is wanted. Freezing and
 * thawing are no actions, so that a wake never waits for one. */
#pragma once

#include "bothy/v1/workspace.pb-c.h"

#include <stdbool.h>

#define LIFE_RETRY_FIRST_MS 100
#define LIFE_RETRY_MAX_MS 60000
/* A container that lasted this long starts its back-off afresh. */
#define LIFE_STEADY_MS 60000
/* Above every action's own deadline, so only work that the kernel does not finish meets it. */
#define LIFE_ACTION_MS_MAX 90000
/* How long a stopped workspace keeps the container that was made to look at it. */
#define LIFE_LOOK_LINGER_MS 2000

typedef Bothy__V1__WorkspaceState WorkspaceState;
#define WORKSPACE_STATE(name) BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_##name

/* What the scheduler and the nodelet want. */
enum lifecycle_goal {
    GOAL_STOP,   /* No container, at once; the disk stays. */
    GOAL_RUN,    /* The mode decides. */
    GOAL_LEAVE,  /* The nodelet is exiting: what runs goes on, and nothing starts. */
    GOAL_HALT,   /* The node is going down, or it is moving: as GOAL_STOP, but the processes are told first. */
    GOAL_DELETE, /* Final. */
};

/* What its users and its idle policy want. */
enum lifecycle_mode { MODE_AWAKE, MODE_ASLEEP, MODE_STOPPED };

enum lifecycle_action {
    ACTION_NONE,
    ACTION_RECORD, /* Deals with the latest order: makes or resizes it, and stores its record. */
    ACTION_NOTE,   /* Stores durably whether it is stopped. */
    ACTION_FETCH,  /* Its image or its disk, from the store. It takes as long as it takes. */
    ACTION_EVICT,
    ACTION_START, /* Makes a container in which only init runs. */
    ACTION_BOOT,  /* Gives that its volumes, and starts its services. */
    ACTION_SHUT_DOWN,
    ACTION_KILL, /* Finishes with EVENT_ENDED. */
    ACTION_REMOVE_CONTAINER,
    ACTION_FLUSH,
    ACTION_RESTORE,
    ACTION_DELETE_DISK,
    ACTION_FORGET, /* Nothing of it is left. */
};

enum lifecycle_event {
    EVENT_DONE,   /* The action under way succeeded... */
    EVENT_FAILED, /* ...or did not. */
    EVENT_ENDED,  /* The container's processes have all ended, whether we killed them or not. */
};

enum lifecycle_container {
    LIFE_NO_CONTAINER,
    LIFE_CONTAINER_BARE, /* None of the tenant's code has run in it. */
    LIFE_CONTAINER_BOOTED,
    LIFE_CONTAINER_DOOMED, /* It is being killed, or is about to be. */
    LIFE_CONTAINER_SPENT,
};

struct lifecycle {
    enum lifecycle_goal goal;
    enum lifecycle_mode mode;
    enum lifecycle_action busy; /* The action under way. */
    enum lifecycle_container container;
    /* A crash may have left a disk without a record, so only a deletion proves that there is none. */
    enum { LIFE_DISK_UNKNOWN, LIFE_DISK_RECORDED, LIFE_DISK_DELETED } disk;
    bool ordered;   /* A revision waits to be dealt with. */
    bool unnoted;   /* ACTION_NOTE is due. */
    bool stopping;  /* A stop that has begun is finished, even if something wakes the workspace meanwhile. */
    bool restoring; /* Until its disk has been replaced. */
    bool absent;    /* ACTION_FETCH must come before a start. */
    bool unused;    /* ACTION_EVICT is due. */
    bool looked_at; /* A call needs its init, whatever the mode. */
    bool sandbox;   /* Has no disk of its own, and never starts twice. */
    bool failed;    /* The last attempt did, and none has succeeded since. */
    bool overdue;   /* The action under way has passed LIFE_ACTION_MS_MAX. */
    WorkspaceState before_stop; /* What it shows until its processes have ended. */
    unsigned setbacks;
    uint64_t up_since_ms, busy_since_ms, retry_at_ms, linger_until_ms;
};

struct lifecycle lifecycle_want(struct lifecycle life, enum lifecycle_goal goal);
/* A new revision has come, which asks for GOAL_RUN or GOAL_STOP. */
struct lifecycle lifecycle_order(struct lifecycle life, enum lifecycle_goal goal);
/* At start-up, from what an earlier nodelet noted, and with `container` as it was found. */
struct lifecycle lifecycle_recover(struct lifecycle life, enum lifecycle_mode noted, bool stopping, bool frozen);
struct lifecycle lifecycle_wake(struct lifecycle life);
struct lifecycle lifecycle_sleep(struct lifecycle life); /* Only if lifecycle_is_awake. */
struct lifecycle lifecycle_stop(struct lifecycle life);
struct lifecycle lifecycle_restore(struct lifecycle life);
struct lifecycle lifecycle_look(struct lifecycle life, bool looked_at, uint64_t now_ms);
struct lifecycle lifecycle_after(struct lifecycle life, enum lifecycle_event event, uint64_t now_ms);

enum lifecycle_action lifecycle_decide(struct lifecycle life, uint64_t now_ms);
/* The caller is about to carry that decision out, ACTION_NONE too. */
struct lifecycle lifecycle_begin(struct lifecycle life, enum lifecycle_action action, uint64_t now_ms);
/* When to decide again if nothing happens before; 0 for never. */
uint64_t lifecycle_due_ms(struct lifecycle life, uint64_t now_ms);
bool lifecycle_wants_frozen(struct lifecycle life);
/* The action under way waits for init, and should give that up. */
bool lifecycle_is_impatient(struct lifecycle life);

WorkspaceState lifecycle_state(struct lifecycle life);
bool lifecycle_is_awake(struct lifecycle life); /* Running, and not about to end. */
/* The latest revision is recorded, and it has reached its state, or has failed to start. */
bool lifecycle_is_settled(struct lifecycle life);

enum lifecycle_need {
    NEED_NOTHING, /* Whatever init there is, frozen or not. */
    NEED_SAME,    /* As that, for a call that it has begun to serve, and so during a stop too. */
    NEED_INIT,
    NEED_AWAKE,
};
/* 1 if that is there, 0 if it is on its way, or -1. */
int lifecycle_offers(struct lifecycle life, enum lifecycle_need need);
