/* What the files of this folder share, and nothing outside it may include. */
#pragma once

#include "common/base/map.h"
#include "nodelet/container/check.h"
#include "nodelet/container/host/gauge.h"
#include "nodelet/container/life.h"
#include "nodelet/container/stock.h"
#include "nodelet/container/work.h"

#define SPARE_DISKS_MAX 8

enum phase {
    PHASE_QUEUED,   /* In runtime->queued. */
    PHASE_STARTING, /* Its disk is being made, or the spawner has it. */
    PHASE_RUNNING,
    PHASE_OVER,      /* It has ended, or never started. */
    PHASE_RELEASING, /* In runtime->releasing. */
};

struct container {
    struct runtime *runtime;
    struct life life;
    enum phase phase;
    bool listed;                  /* In runtime->containers, and counted in runtime->tenants. */
    TAILQ_ENTRY(container) link;  /* In the queue of its phase. */
    STAILQ_ENTRY(container) left; /* In runtime->left. */

    struct container_spec *spec; /* A copy, until it is launched. */
    int report_fd;
    struct watch *watch; /* Of report_fd, then of init's pidfd. */
    struct timer *deadline;
    struct err failure; /* Of its start. */

    const struct container_events *events;
    void *ctx;
    struct task notify;
    bool owes_started, owes_ended;

    struct container_usage shown; /* When its /proc/meminfo was last written. */
    uint64_t next_look_ms;

    bool removing, keep_disk;
    loop_fn *removed;
    void *removed_ctx;
};

struct job;
typedef int job_fn(const struct job *job, struct err *err); /* On a pool thread. */

struct job {
    struct runtime *runtime;
    job_fn *run;
    work_fn *work; /* For work_submit. */
    char id[CONTAINER_ID_MAX + 1];
    struct container_limits limits, old_limits;
    const struct life *life; /* NULL if the workspace has no container. */
    struct buf record;
    struct err failure; /* Set beforehand, it keeps the job from running. */
    disk_done_fn *done;
    void *ctx;
    STAILQ_ENTRY(job) link;
};

struct runtime {
    struct loop *loop;
    char *dir;              /* Absolute. */
    int lock_fd;            /* That directory, locked. */
    int network_fd, uts_fd; /* Our own namespaces, to come back to. */
    uint64_t pool_bytes;
    struct host host;

    struct stock *stock;
    struct map containers; /* By id. */
    struct map tenants;    /* How many containers each has: size_t. One with none keeps its cgroups until `sweep`. */
    struct timer *sweep;
    bool sweep_due;
    STAILQ_HEAD(, container) left; /* By an earlier nodelet, and not yet adopted. */
    TAILQ_HEAD(, container) queued, releasing;
    TAILQ_HEAD(, container) refused; /* Those that are not listed, until they are removed. */
    size_t starting;
    size_t chores; /* Removals and disk calls that have been asked for and not finished. */
    bool closing;
    STAILQ_HEAD(, job) jobs; /* Those that wait their turn. */
    size_t jobs_running;
    struct map loans; /* By id. */
    struct gauge gauge;
    struct timer *gauge_timer; /* Stopped while a job has the gauge. */
    struct timer *round;
    uint64_t next_quota_sweep_ms, next_trash_look_ms;
    bool trash_remains;  /* The job that empties it has this to itself. */
    bool hurried;        /* The next round comes early, since a container is active. */
    struct err crowding; /* Why the node takes no more disks, if it does not. */

    size_t spare_count;
    char spare_disks[SPARE_DISKS_MAX][SPAWN_DISK_PATH_BYTES];
};

/* runtime.c */

/* Opens a runtime step by step, and reports each step that needs something of the machine. Returns NULL, with the
 * first error, if any failed. */
struct runtime *runtime_open_reporting(struct loop *loop, const struct runtime_settings *settings,
                                       check_report_fn *report, void *ctx, struct err *err);

/* container.c */

/* A sandbox's container that is nobody's yet. */
struct container *container_start_blank(struct runtime *runtime, const struct container_spec *spec,
                                        const struct container_events *events, void *ctx);
/* A copy of all but its id and record. */
struct container_spec *spec_copy(const struct container_spec *spec);
void spec_free(struct container_spec *spec);
/* Finds what an earlier nodelet left. Blocks. */
int containers_recover(struct runtime *runtime, struct err *err);
/* Removes the cgroups of tenants that have no container. */
void containers_sweep(void *runtime);
/* Frees them all and leaves them running. None may be starting or being removed. */
void containers_free(struct runtime *runtime);

/* job.c */

struct job *job_new(struct runtime *runtime, const char *id, job_fn *run, disk_done_fn *done, void *ctx);
void job_submit(struct job *job);                                     /* Frees it after `done`. */
struct pool_path job_path(const struct job *job, const char *folder); /* "FOLDER/ID" */

/* round.c */

/* A reading that was taken anyway, such as the meter's, spares the round its own of a quiet container. */
void round_note_usage(struct container *container, const struct container_usage *now);
/* Looks at the room in the pool and at each container's memory, and sets the timer for the next round. */
void round_make(void *runtime);

/* disk.c */

/* Destroys the disks that belong to no workspace and no running sandbox. Blocks. */
int disks_recover(struct runtime *runtime, struct err *err);

/* copy.c: these block. */

/* Removes what a fork or a restore that was cut short has left: of one disk, or of all. */
int copy_clear(const struct pool *pool, const char *id, struct err *err);
int copies_recover(const struct pool *pool, struct err *err);

/* probe.c: these need no runtime, and fail with ERR_UNSUPPORTED_MACHINE. */

int probe_root(struct err *err);
int probe_kernel_version(struct err *err);
int probe_namespaces(struct err *err);
int probe_seccomp(struct err *err);
/* Whether a release, as uname gives it, is new enough. */
bool probe_release_will_do(const char *release);
