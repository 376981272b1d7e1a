/* Work that waits for the pool or for the kernel, a few pieces at a time. */
#include "common/base/mem.h"
#include "nodelet/container/internal.h"

/* Of the loop's four threads. However many commits wait for a busy pool, a sandbox's start and the journal find one. */
#define JOBS_AT_ONCE_MAX 2

static void start_jobs(struct runtime *runtime);

static void work(void *ctx) {
    struct job *job = ctx;
    struct err err;
    if (!job->failure.reason && job->run(job, &err) < 0) job->failure = err;
}

static void finish(void *ctx) {
    struct job *job = ctx;
    struct runtime *runtime = job->runtime;
    runtime->chores--;
    runtime->jobs_running--;
    job->done(job->ctx, job->failure.reason ? &job->failure : NULL);
    buf_free(&job->record);
    free(job);
    start_jobs(runtime);
}

static void start_jobs(struct runtime *runtime) {
    for (struct job *job; runtime->jobs_running < JOBS_AT_ONCE_MAX && (job = STAILQ_FIRST(&runtime->jobs));) {
        STAILQ_REMOVE_HEAD(&runtime->jobs, link);
        runtime->jobs_running++;
        loop_work(runtime->loop, work, finish, job);
    }
}

struct job *job_new(struct runtime *runtime, const char *id, job_fn *run, disk_done_fn *done, void *ctx) {
    struct job *job = mem_new(struct job);
    *job = (struct job){ .runtime = runtime, .run = run, .done = done, .ctx = ctx };
    text_copy(job->id, id);
    if (!registry_is_name(id)) err_set(&job->failure, ERR_INVALID_ARGUMENT, 0, "\"%s\" is no workspace's id", id);
    return job;
}

void job_submit(struct job *job) {
    job->runtime->chores++;
    STAILQ_INSERT_TAIL(&job->runtime->jobs, job, link);
    start_jobs(job->runtime);
}

struct pool_path job_path(const struct job *job, const char *folder) { return pool_path(folder, job->id); }

static int run_work(const struct job *job, struct err *err) {
    return job->work(job->ctx, work_pool(job->runtime), err);
}

void work_submit(struct runtime *runtime, work_fn *run, disk_done_fn *done, void *ctx) {
    struct job *job = job_new(runtime, "pool", run_work, done, ctx);
    job->work = run;
    job_submit(job);
}

const struct pool *work_pool(const struct runtime *runtime) { return &runtime->host.pool; }

int work_check_room(const struct runtime *runtime, struct err *err) {
    if (!runtime->crowding.reason) return 0;
    *err = runtime->crowding;
    return -1;
}
