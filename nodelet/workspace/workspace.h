/* One workspace or sandbox: carries out its lifecycle's decisions on the runtime and the meter.
 * For this folder only: the rest of the nodelet uses workspaces.h and hold.h. */
#pragma once

#include "nodelet/container/container.h"
#include "nodelet/meter/meter.h"
#include "nodelet/snapshot/snapshots.h"
#include "nodelet/volume/volumes.h"
#include "nodelet/workspace/hold.h"
#include "nodelet/workspace/idle.h"
#include "nodelet/workspace/note.h"
#include "proto/link.h"

#define BOOT_PORTS_MAX 64

struct workspaces {
    struct loop *loop;
    struct runtime *runtime;
    struct meter *meter;
    struct egress *egress;
    struct images *images;
    struct snapshots *snapshots;
    struct volumes *volumes;
    struct keeper *keeper;
    uint64_t evict_after_ms;
    struct timer *eviction;
    struct notes *notes;
    struct reclaimer *reclaimer;
    struct map by_id;
    BudgetHolds *holds; /* NULL until the scheduler has sent them. */
    workspaces_changed_fn *changed;
    void *changed_ctx;
    workspaces_resized_fn *resized;
    void *resized_ctx;
    LIST_HEAD(, workspaces_listener) listeners;
    size_t busy_count; /* Workspaces with an action under way or due. */
    size_t hold_count;
    bool halting, is_draining;
    bool closed; /* The runtime's last callbacks are ignored. */
};

struct hold {
    struct workspace *workspace;
    enum hold_use use; /* HOLD_NOTHING while it rests. */
    char detail[ACTIVITY_DETAIL_BYTES];
    bool served; /* hold_ready has given 1 for this use. */
    bool has_called_init;
    struct task wake;
    struct timer *patience; /* Made when it first has to wait. */
    bool waited_too_long;
    unsigned earlier_stops;
    struct restore *restore;
    struct saving *saving;
    LIST_ENTRY(hold) link;
};

/* The scheduler's orders for one workspace. */
struct revisions {
    Placement *latest;  /* NULL until one comes that is newer than the record. */
    Placement *working; /* What ACTION_RECORD is to store, while it is under way. */
    /* The revision being dealt with, the last whose record was stored, and the last that is settled. */
    struct outcome {
        uint64_t revision;
        struct err refusal; /* Why its limits and attachments are not in force. */
    } under_way, recorded, settled;
    Bothy__Internal__V1__CallResult reported_refusal;
};

/* What the nodelet has asked of init for its own sake, and what it learned. */
struct errand {
    struct call *call;
    struct timer *timer;
    bool ends_action;
    bool boot_is_due; /* Init lacks the present environment for services. */
    uint64_t deadline_ms;

    uint64_t booted_ms;
    bool has_services;
    size_t port_count;
    uint16_t ports[BOOT_PORTS_MAX];
};

/* A workspace's idle clock, and what its mode does not say of a sleep or a stop. A sandbox has none of this. */
struct rest {
    struct activity activity;
    int64_t active_ms; /* Its time by the monotonic clock, which may be from before the machine started. */
    int64_t synced_ms; /* That, as of the last note that was synced. */
    struct idle_policy policy;
    int64_t limit_time_us, limit_taken_us; /* Its time limit, and the last one whose step has been taken. */
    struct cpu_watch cpu;
    size_t active_holds, looking_holds;
    uint64_t request_until_ms; /* An edge has a request in flight. */
    uint64_t not_before_ms;    /* No step is taken earlier. */
    struct timer *timer;
    enum rest_reason reason;
    bool expired;

    uint64_t grace_ms;
    bool stop_unfinished;
    unsigned stops_finished;
    struct err stop_failure;

    Bothy__V1__Activity reported;
    Google__Protobuf__Timestamp reported_time, reported_deadline;
};

/* Its entries in the meter, each NULL unless that is being charged. */
struct charges {
    struct meter_entry *container, *disk, *snapshots;
    unsigned reading_count; /* Of its container. */
    bool has_run;           /* Nothing is charged before, so a create that fails costs nothing. */
    bool began_as_look;     /* Its container was made only to look at it while it was stopped. */
};

/* How it stands with the store, beyond what its ward knows. */
struct keeping {
    struct task look_again;
    int64_t used_ms; /* When its disk was last needed here. */
    bool is_in_use, was_absent, was_stopped;
    bool is_dismissed;
    /* While it is leaving: it is copied as it runs, and then halted and copied again. */
    enum { MOVE_STAYING, MOVE_COPYING, MOVE_HALTING, MOVE_FINISHING, MOVE_FINISHED } move;
    uint64_t move_retry_at_ms;
    struct saving *saving;
    struct storage_report report;
};

struct workspace {
    struct workspaces *set;
    char *id;
    Placement *placement; /* As recorded and in force. NULL if its record is missing or unreadable. */
    struct revisions revisions;
    struct lifecycle life;
    struct rest rest;
    struct timer *timer;
    struct charges charges;
    struct keeping keeping;
    bool held; /* By a budget, as of its last advance. */
    bool counted_busy;
    bool forgotten; /* Out of the set, and freed with its last hold. */
    LIST_HEAD(, hold) holds;
    struct restore *restore; /* Its hold's. */

    struct container *container;
    /* While the container is up. */
    struct link_client *init;
    struct errand errand;
    struct passage *passage;
    bool end_is_explained;
    /* Those of its earlier containers: all their kills, and the last one's peak. */
    struct container_pressure past;

    struct lifecycle announced;
    const char *reason; /* Why it runs or has failed, as a stable word; NULL if `cause` has the word. */
    struct err cause;   /* The sentence. */
};

/* Adds it to the set, with GOAL_STOP and nothing under way. Takes the placement, which may be NULL. */
struct workspace *workspace_new(struct workspaces *set, const char *id, Placement *placement);
void workspace_free(void *workspace); /* Leaves its container and disk as they are. */
void workspace_adopt(struct workspace *workspace, struct container *container);
/* After that and rest_recover: takes up the metering and the volumes of a container that has booted. */
void workspace_resume(struct workspace *workspace);
/* After any change to its lifecycle. Acts at once, and may free a workspace that nobody holds. */
void workspace_advance(void *workspace);
void workspace_want(struct workspace *workspace, enum lifecycle_goal goal); /* Likewise. */
/* As workspace_advance, but it does only what a waiting request needs now, and the rest once that has had the CPU. */
void workspace_thaw(struct workspace *workspace);
/* Tells its holds and the set's watcher. */
void workspace_announce(struct workspace *workspace);
/* For after a hold has been taken off its list. */
void workspace_released(struct workspace *workspace);
void workspace_explain(struct workspace *workspace, const char *reason, const char *sentence);
/* Why it is in its state. It borrows from the workspace. */
struct standing {
    const char *reason, *message;
} workspace_standing(const struct workspace *workspace);
PlacementStatus workspace_status(struct workspace *workspace); /* As workspaces_status. */
Pressure workspace_pressure(struct workspace *workspace);
/* It names secrets, and the nodelet has not had them from the scheduler since it started. */
bool workspace_lacks_secrets(const struct workspace *workspace);
struct call *workspace_call_init(struct workspace *workspace, enum method_id method, const CallHeader *header);
/* Ends the action under way. Fits disk_done_fn. */
void workspace_action_done(void *workspace, const struct err *err);
/* Takes it, in place of the one that it has. */
void workspace_set_placement(struct workspace *workspace, Placement *placement);

/* revision.c */

/* Ignores a revision that it has had. Otherwise as workspace_want. */
void revision_order(struct workspace *workspace, const Placement *placement);
void revision_record(struct workspace *workspace); /* ACTION_RECORD. */

/* keeping.c */

struct terms keeping_terms(const Placement *placement);
void keeping_begin(struct workspace *workspace);  /* Its disk has a record with that placement. */
void keeping_follow(struct workspace *workspace); /* For workspace_advance, before it decides. */
void keeping_fetch(struct workspace *workspace);  /* ACTION_FETCH. */
void keeping_evict(struct workspace *workspace);  /* ACTION_EVICT. */
void keeping_report(struct workspace *workspace, PlacementStatus *status);
void keeping_on_changed(void *set, const char *id);
void keeping_look_for_unused(void *set);

/* saving.c */

/* Stores its disk and its writable volumes. `done` runs once, from the loop, and must free it. */
struct saving *saving_new(struct workspace *workspace, bool with_volumes, disk_done_fn *done, void *ctx);
void saving_free(struct saving *saving); /* Accepts NULL. */

/* moving.c */

void moving_follow(struct workspace *workspace); /* For workspace_advance, before it decides. */
bool moving_has_halted(const struct workspace *workspace);
/* ERR_WORKSPACE_MOVING if a call for that generation, or for any if it is 0, should go elsewhere or wait. */
int moving_check(const struct workspace *workspace, uint64_t generation, struct err *err);

/* charge.c */

/* When nothing more can keep its container from serving. That is charged from its start. */
void charge_begin(struct workspace *workspace);
void charge_follow(struct workspace *workspace); /* After any change to its lifecycle or its snapshots. */
void charge_revise(struct workspace *workspace); /* Its placement has changed. */
void charge_count_traffic(void *workspace, uint64_t ingress_bytes, uint64_t egress_bytes);

/* budget.c */

const char *budget_message(const struct workspace *workspace); /* Why it is held, or NULL. */
void budget_enforce(struct workspace *workspace);              /* For workspace_advance. */

/* errand.c */

void errand_boot(struct workspace *workspace);        /* ACTION_BOOT. */
void errand_boot_if_due(struct workspace *workspace); /* Once more, if init can answer now. */
void errand_shut_down(struct workspace *workspace);   /* ACTION_SHUT_DOWN. */
/* Waits no longer than that for init's answer, if it is waiting. */
void errand_hurry(struct workspace *workspace, uint64_t within_ms);
void errand_free(struct errand *errand);

/* rest.c. None of these advances the workspace. */

/* Takes up an earlier nodelet's note, once the container has been adopted or found missing. */
int rest_recover(struct workspace *workspace, struct err *err);
/* Its mode as the store keeps it, and the reverse for one that has come from another node. */
void rest_pack_for_store(const struct workspace *workspace, uint8_t out[NOTE_BYTES]);
void rest_arrive(struct workspace *workspace, struct slice stored);
void rest_follow(struct workspace *workspace); /* Its placement has changed. */
/* Moves the idle clock, and wakes nothing. */
void rest_touch(struct workspace *workspace, enum activity_cause cause, const char *detail);
/* Activity that wakes or starts it, unless rest_bars_waking. */
void rest_wake(struct workspace *workspace, enum activity_cause cause, const char *detail);
bool rest_bars_waking(const struct workspace *workspace);
void rest_sleep(struct workspace *workspace, enum rest_reason reason);
void rest_tell_listeners(struct workspace *workspace); /* That it rests. */
void rest_stop(struct workspace *workspace, enum rest_reason reason, uint64_t grace_ms);
/* For about once a second while it has a container, with the cgroup's total. */
enum cpu_verdict rest_look_at_cpu(struct workspace *workspace, uint64_t cpu_total_us);
void rest_commit_note(struct workspace *workspace); /* ACTION_NOTE. */
/* Sets the timer for the next idle step. */
void rest_plan(struct workspace *workspace);
struct standing rest_standing(const struct workspace *workspace); /* Why it is asleep or stopped. */
Bothy__V1__Activity *rest_report(struct workspace *workspace);    /* Borrows, until the next call. */

/* restore.c */

void restore_disk(struct workspace *workspace);  /* ACTION_RESTORE. */
void restore_check(struct workspace *workspace); /* Answers it, once the workspace has come back. */
void restore_free(struct hold *hold);

/* reclaim.c: gives sleeping workspaces' memory back, where there is swap. It takes them in turn, a slice at a time. */

struct reclaimer *reclaimer_new(struct workspaces *set);
void reclaimer_free(struct reclaimer *reclaimer); /* After runtime_close. Accepts NULL. */
/* For one that has just been frozen. It is dropped when it is next found thawed or gone. */
void reclaimer_add(struct reclaimer *reclaimer, const char *id);
