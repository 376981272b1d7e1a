/* Every workspace and sandbox of this node. It needs no scheduler: what is recorded runs, and only an order deletes.
 * Owns: the runtime, the meter, the keeper and egress. Threads: the loop's only. */
#pragma once

#include "nodelet/container/runtime.h"
#include "nodelet/egress/egress.h"
#include "nodelet/image/image.h"
#include "nodelet/keep/keeper.h"
#include "nodelet/workspace/placement.h"
#include "proto/bus/bus.h"
#include "proto/wire/selection.h"

typedef Bothy__Internal__V1__PlacementStatus PlacementStatus;

struct workspaces_options {
    struct runtime_settings runtime;
    const char *journal_dir;
    const char *gateway;
    struct images *images;      /* Borrowed. */
    struct bus_client *billing; /* Borrowed. May be NULL. */
    struct keeper_options keeper;
    uint64_t evict_after_ms; /* 0 for never. */
    bool halting;            /* Stop the workspaces that run, rather than start those that do not. */
};

struct workspaces;
/* Adopts the containers that an earlier nodelet left, and begins to delete its sandboxes. */
struct workspaces *workspaces_open(struct loop *loop, const struct workspaces_options *options, struct err *err);
/* Turns the loop, for a bounded time, until every hold is released, every sandbox is gone and no action is under way.
 * Nothing starts afterwards. */
void workspaces_drain(struct workspaces *set);
void workspaces_close(struct workspaces *set); /* What runs goes on running. Accepts NULL. */

/* The scheduler's orders. Each may be repeated, and comes in any state; each leads to a `changed`. */
int workspaces_run(struct workspaces *set, const Placement *placement, struct err *err);
int workspaces_delete(struct workspaces *set, const char *id, struct err *err);
int workspaces_dismiss(struct workspaces *set, const char *id, struct err *err); /* It runs elsewhere now. */
void workspaces_set_holds(struct workspaces *set, const BudgetHolds *holds);     /* All of them. Copies them. */

/* The status of `id` has changed; or, with a NULL id, the set has become settled. It must not call back in. */
typedef void workspaces_changed_fn(void *ctx, const char *id, bool sandbox);
void workspaces_watch(struct workspaces *set, workspaces_changed_fn *changed, void *ctx); /* NULL stops it. */
/* New limits of a running workspace are in force. It may take a hold on it. */
typedef void workspaces_resized_fn(void *ctx, const Placement *placement);
void workspaces_on_resized(struct workspaces *set, workspaces_resized_fn *resized, void *ctx); /* NULL stops it. */
/* Embed it, and end it with LIST_REMOVE. */
struct workspaces_listener {
    /* That workspace is falling asleep, or takes no more requests. It may end this listener, but not call back in. */
    void (*resting)(void *ctx, const char *id, bool stopping);
    void *ctx;
    LIST_ENTRY(workspaces_listener) link;
};
void workspaces_listen(struct workspaces *set, struct workspaces_listener *listener);
/* No start or deletion is under way, though one that failed may be waiting for its next try. */
bool workspaces_settled(const struct workspaces *set);

struct volumes *workspaces_volumes(struct workspaces *set); /* Valid until workspaces_close. */

struct keeper *workspaces_keeper(struct workspaces *set); /* Likewise. */
int workspaces_check_room(const struct workspaces *set, struct err *err);
struct egress *workspaces_egress(struct workspaces *set); /* Likewise. */

/* The first id after that one (NULL: the first of all), or NULL. */
const char *workspaces_next(const struct workspaces *set, const char *after);
/* `gone` if there is no such thing. It borrows `id` and from the set, until the loop next turns. */
PlacementStatus workspaces_status(const struct workspaces *set, const char *id);

/* An edge is using a connection that it has already. That never starts a stopped workspace, whose connections are dead.
 */
void workspaces_attend(struct workspaces *set, const Bothy__Internal__V1__ProxyServiceAttendRequest *use);
/* Ignored unless that workspace has a container. It is no activity. */
void workspaces_count_traffic(struct workspaces *set, const char *id, uint64_t ingress_bytes, uint64_t egress_bytes);
