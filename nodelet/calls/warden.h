/* Holds a sandbox's command to its time limits, by our clock and the cgroup's counters. Init is never told the limits.
 * It is only asked to stop the command, which spares the outputs; if that has not worked in time, the container dies.
 */
#pragma once

#include "nodelet/ending/allowance.h"
#include "nodelet/workspace/hold.h"

/* How long after the grace period init may take to kill what is left and say so. */
#define WARDEN_SLACK_MS 3000
#define WARDEN_LOOK_MS 100 /* Once a limit has passed. */

/* What one look finds. The last two are needed only once a limit has passed. */
struct warden_sight {
    struct time_used used;
    bool others_run;   /* There are processes beside init. */
    bool client_reads; /* If not, init's last word may be waiting behind the output. */
};

/* Start with { .allowance = ... }. */
struct warden_state {
    struct allowance allowance;
    struct overrun overrun; /* Set once the command has been found running past a limit. */
    uint64_t stopped_ms;    /* The wall time at which that was. */
    uint64_t silent_ms;     /* How long, past a limit, init has been free to report the end and has not. */
};

enum warden_action { WARDEN_WAIT, WARDEN_STOP, WARDEN_KILL };
/* Pure. Past a limit, call it every WARDEN_LOOK_MS. */
enum warden_action warden_decide(struct warden_state *state, struct warden_sight sight);

struct warden;
/* Starts the clock, on a sandbox that runs. Borrows the hold and the client. `killed` runs from the loop. */
struct warden *warden_new(struct hold *hold, struct call *client, struct allowance allowance, loop_fn *killed,
                          void *ctx);
struct overrun warden_overrun(const struct warden *warden);
bool warden_has_killed(const struct warden *warden);
void warden_free(struct warden *warden); /* Accepts NULL. */
