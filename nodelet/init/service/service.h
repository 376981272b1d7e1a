/* One service under supervision: it starts each run, checks it, and decides what follows its end.
 * Owns: its spec, its runs and its check. It knows nothing of the disk or of calls. */
#pragma once

#include "nodelet/init/service/check.h"

typedef Bothy__V1__ServiceState ServiceState;
#define SERVICE_STATE(name) BOTHY__V1__SERVICE_STATE__SERVICE_STATE_##name

/* What every run starts from. */
struct setting {
    struct processes *processes;
    const Bothy__Internal__V1__InitServiceBootRequest *defaults; /* NULL until the workspace has booted. */
};

struct service {
    char *name;
    ServiceSpec *spec; /* NULL if its file is damaged, or while that is first written. */
    bool enabled;      /* As its file says. */
    struct output *log;
    struct change *change; /* The one under way, if any. */

    ServiceState state;
    struct err why; /* What the last run came to, or the damage. */
    /* Runs are numbered from 1. These are the latest to have been begun, to have started, become ready and ended. */
    uint64_t begun_run, started_run, ready_run, ended_run;

    struct process *run;  /* Until its end has been judged. */
    struct process *last; /* The last to have started and ended. */
    uint32_t restart_count;
    uint64_t restart_ms; /* While it is RESTARTING. */

    /* Private. */
    struct check *check;
    bool halting, failed_check;
    uint32_t streak;
    uint64_t began_ms;
};

/* It is STOPPED, with the log and the last run that the spool has under that name. */
struct service *service_new(struct processes *processes, const char *name);
void service_free(struct service *service); /* It has no run and no change. */
/* One whose file is still being made for the first time is not there yet. */
static inline bool service_exists(const struct service *service) { return service->spec || service->why.reason; }

/* Forgets its failures, and starts it unless it runs. */
void service_start(struct service *service, struct setting setting);
/* Ends its run, if it has one, and starts no other. It is STOPPED once `run` is NULL. */
void service_halt(struct service *service);
void service_watch(struct service *service, struct poller *poller);
void service_step(struct service *service, struct setting setting);
