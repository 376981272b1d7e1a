/* One step of a pipeline, as it is carried out. For this folder only. */
#pragma once

#include "scheduler/worker/container.h"
#include "scheduler/worker/read/pipeline.h"

struct run {
    struct job *job;
    const char *name; /* Of the file. */
    const struct map *source;
    const Bothy__V1__SecretServiceListResponse *secrets; /* NULL if no step names any. */
    struct task_of_step *tasks;
    size_t count;
    /* Under the job's lock, as is each task's phase. */
    size_t sandbox_count;
    bool has_news, has_failed;
    struct err failure;
};

struct task_of_step {
    struct run *run;
    const struct step_spec *spec;
    size_t index; /* Among the job's steps. */
    Step step;
    /* Those that need it go on while its artifacts are being stored. */
    enum { PHASE_WAITING, PHASE_RUNNING, PHASE_STORING, PHASE_OVER } phase;
    bool has_thread;
    pthread_t thread;
    /* Its outputs' files. Those of a cached step are fetched when another first needs them. */
    pthread_mutex_t files_lock;
    bool has_files;
    struct map files;
};

/* task.c */

void *task_run(void *task); /* For its own thread. */
const struct map *task_files(struct task_of_step *task, struct err *err);
/* Adds an artifact's files, under its path. */
int artifact_fetch(struct job *job, const Artifact *artifact, struct map *files, struct err *err);

/* run.c */

Bothy__V1__EgressPolicy *step_egress(struct pool *pool, const struct step_spec *spec); /* NULL for none. */

/* verify.c */

const Step *verify_find_step(const Build *origin, const char *name);
int verify_compare(struct run *run, struct err *err);
