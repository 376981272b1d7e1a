/* One workspace or sandbox: carries out its lifecycle's decisions on the runtime and the meter.
 * For this folder only: the rest of the nodelet uses workspaces.h and hold.h. */
#pragma once

#include "nodelet/container/container.h"
#include "nodelet/meter/meter.h"
#include "nodelet/snapshot/snapshots.h"
#include "nodelet/volume/volumes.h"
#include "nodelet/workspace/lifecycle.h"
#include "nodelet/workspace/workspaces.h"
#include "proto/link.h"

struct workspaces {
    struct loop *loop;
    struct runtime *runtime;
    struct meter *meter;
    struct images *images;
    struct snapshots *snapshots;
    struct volumes *volumes;
    struct map by_id;
    workspaces_changed_fn *changed;
    void *changed_ctx;
    workspaces_resized_fn *resized;
    void *resized_ctx;
    size_t busy_count; /* Workspaces with an action under way or due. */
    size_t hold_count;
    bool closed; /* The runtime's last callbacks are ignored. */
};

struct hold {
    struct workspace *workspace;
    struct task wake;
    struct timer *patience; /* Made when it first has to wait. */
    bool waited_too_long;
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

struct workspace {
    struct workspaces *set;
    char *id;
    Placement *placement; /* As recorded and in force. NULL if its record is missing or unreadable. */
    struct revisions revisions;
    struct lifecycle life;
    struct timer *timer;
    bool counted_busy;
    bool forgotten; /* Out of the set, and freed with its last hold. */
    LIST_HEAD(, hold) holds;

    struct restore {
        char *snapshot_id;
        disk_done_fn *done;
        void *ctx;
    } restore;

    struct container *container;
    /* While the container is up. */
    struct link_client *init;
    struct meter_entry *meter_entry;
    bool end_is_explained;
    bool ended_early; /* While its volumes were being mounted. */
    /* Those of its earlier containers: all their kills, and the last one's peak. */
    struct container_pressure past;

    WorkspaceState announced;
    const char *reason; /* Why it is in its state, as a stable word; NULL if `cause` has the word. */
    struct err cause;   /* The sentence. */
};

/* Adds it to the set, with GOAL_STOP and nothing under way. Takes the placement, which may be NULL. */
struct workspace *workspace_new(struct workspaces *set, const char *id, Placement *placement);
void workspace_free(void *workspace); /* Leaves its container and disk as they are. */
void workspace_adopt(struct workspace *workspace, struct container *container);
/* Acts at once, and may free a workspace that nobody holds. */
void workspace_want(struct workspace *workspace, enum lifecycle_goal goal);
/* For after a hold has been taken off its list. */
void workspace_released(struct workspace *workspace);
void workspace_explain(struct workspace *workspace, const char *reason, const char *sentence);
/* Why it is in its state. It borrows from the workspace. */
struct standing {
    const char *reason, *message;
} workspace_standing(const struct workspace *workspace);
struct container_pressure workspace_pressure(struct workspace *workspace);
/* Ends the action under way. Fits disk_done_fn. */
void workspace_action_done(void *workspace, const struct err *err);
/* Takes it, in place of the one that it has. */
void workspace_set_placement(struct workspace *workspace, Placement *placement);

/* revision.c */

/* Ignores a revision that it has had. Otherwise as workspace_want. */
void revision_order(struct workspace *workspace, const Placement *placement);
void revision_record(struct workspace *workspace); /* ACTION_RECORD. */
