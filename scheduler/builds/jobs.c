#include "scheduler/builds/jobs.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/crypto.h"
#include "scheduler/builds/blobs.h"
#include "scheduler/builds/watch.h"
#include "scheduler/saving/saver.h"
#include "scheduler/state/release.h"
#include "scheduler/state/retention.h"

#include "scheduler/state/task.h"
#include <sys/param.h>

#define GRACE_MS (3600 * UINT64_C(1000)) /* For what has been uploaded, and is not used yet. */
#define SWEEP_TICKS 600

typedef Bothy__Internal__V1__JobServiceAttendRequest Attendance;
typedef Bothy__Internal__V1__JobServiceAttendResponse Instruction;
#define INSTRUCTION_INIT BOTHY__INTERNAL__V1__JOB_SERVICE_ATTEND_RESPONSE__INIT

struct worker {
    LIST_ENTRY(worker) link;
    struct scheduler *scheduler;
    struct call *call;
    uint32_t capacity, load;
};

struct job {
    struct worker *worker; /* NULL since `orphaned_ms`. */
    uint64_t orphaned_ms;
    uint32_t attempt;
    /* Until the worker has been told, which is once that change is saved. */
    struct token_secret token;
    uint64_t change_number;
    struct buf logs[BUILD_STEPS_MAX];
};

static void give(struct job *job, struct worker *worker) {
    if (job->worker) job->worker->load--;
    if ((job->worker = worker)) worker->load++;
    job->orphaned_ms = clock_monotonic_ms();
}

static void job_free(void *ctx) {
    struct job *job = ctx;
    if (!job) return;
    give(job, NULL);
    for (size_t i = 0; i < BUILD_STEPS_MAX; i++) buf_free(&job->logs[i]);
    free(job);
}

const StoredBuild *jobs_check_lease(const struct state *state, const JobLease *lease, struct err *err) {
    const StoredBuild *stored = lease ? build_get(state, lease->tenant, lease->build) : NULL;
    if (stored && stored->attempt == lease->attempt && !stored->build->end_time) return stored;
    err_set(err, ERR_ABORTED, 0, "the build has ended, or gone to another worker");
    return NULL;
}

struct slice jobs_live_log(const struct scheduler *scheduler, const StoredBuild *stored, size_t step_index) {
    const struct job *job = map_get(&scheduler->jobs, state_key(stored->tenant, stored->name).text);
    return job && step_index < BUILD_STEPS_MAX ? buf_slice(&job->logs[step_index]) : slice_str("");
}

/* ---- Telling workers ---- */

static void take_back(struct worker *worker, const JobLease *lease) {
    Instruction instruction = INSTRUCTION_INIT;
    instruction.revoked = (JobLease *)lease;
    call_send(worker->call, &instruction);
}

static JobLease lease_of(char *tenant, char *build, uint32_t attempt) {
    JobLease lease = BOTHY__INTERNAL__V1__JOB_LEASE__INIT;
    lease.tenant = tenant;
    lease.build = build;
    lease.attempt = attempt;
    return lease;
}

static void send_job(const struct state *state, struct job *job, const StoredBuild *stored) {
    const Build *build = stored->build;
    const StoredBuild *origin = build->verifies ? build_get(state, build->tenant, build->origin_build) : NULL;
    const StoredRelease *release = release_get(state, build->tenant, build->release);
    JobLease lease = lease_of(stored->tenant, stored->name, stored->attempt);
    Bothy__Internal__V1__Job told = BOTHY__INTERNAL__V1__JOB__INIT;
    told.lease = &lease;
    told.build = stored->build;
    told.plan = stored->plan;
    told.token = job->token.text;
    told.origin = origin ? origin->build : NULL;
    told.release = release ? release->release : NULL;
    told.environment = (Environment *)environment_get(state, build->tenant, build->project, build->environment);
    const StoredTask *task = task_get(state, stored->tenant, stored->plan->task);
    told.task = task ? task->task : NULL;
    Instruction instruction = INSTRUCTION_INIT;
    instruction.job = &told;
    call_send(job->worker->call, &instruction);
    job->token = (struct token_secret){ 0 };
}

struct rescue {
    struct scheduler *scheduler;
    struct key key;
    size_t step_index;
};

static void on_rescued(void *ctx, const StoredBlob *blob) {
    scoped(drop_mem) struct rescue *rescue = ctx;
    const StoredBuild *stored = blob ? state_get(&rescue->scheduler->state, KIND_BUILD, rescue->key.text) : NULL;
    if (stored) build_set_log(&rescue->scheduler->state, stored, rescue->step_index, blob->name);
    if (blob) scheduler_flush(rescue->scheduler);
}

/* Those of the steps that were running when their build was ended for them. */
static void rescue_logs(struct scheduler *scheduler, const struct job *job, const char *key) {
    const StoredBuild *stored = state_get(&scheduler->state, KIND_BUILD, key);
    for (size_t i = 0; stored && i < MIN(stored->build->n_steps, BUILD_STEPS_MAX); i++) {
        if (!job->logs[i].len || stored->build->steps[i]->log_digest[0]) continue;
        struct rescue rescue = { scheduler, state_key(stored->tenant, stored->name), i };
        blobs_store(scheduler, stored->tenant, buf_slice(&job->logs[i]), on_rescued, mem_copy(&rescue, sizeof rescue));
    }
}

static void settle(struct scheduler *scheduler, const char *key) {
    struct job *job = map_get(&scheduler->jobs, key);
    const StoredBuild *stored = map_get(&scheduler->state.open_builds, key);
    if (job && stored) {
        if (job->worker && job->token.text[0] && job->change_number <= scheduler->state.saved_number)
            send_job(&scheduler->state, job, stored);
        for (size_t i = 0; i < MIN(stored->build->n_steps, BUILD_STEPS_MAX); i++)
            if (stored->build->steps[i]->log_digest[0]) buf_free(&job->logs[i]);
    } else if (job) {
        const char *slash = strchr(key, '/');
        scoped(drop_mem) char *tenant = mem_copy(key, (size_t)(slash - key));
        JobLease lease = lease_of(tenant, (char *)slash + 1, job->attempt);
        if (job->worker) take_back(job->worker, &lease);
        rescue_logs(scheduler, job, key);
        job_free(map_remove(&scheduler->jobs, key));
    }
    watch_wake(scheduler, key);
}

void jobs_note_saved(struct scheduler *scheduler, const Transaction *step) {
    size_t count = scheduler->jobs.count;
    for (size_t i = 0; i < step->n_changes; i++)
        if (step->changes[i]->kind == KIND_BUILD) settle(scheduler, step->changes[i]->key);
    if (scheduler->jobs.count < count) jobs_dispatch(scheduler);
}

/* ---- Choosing ---- */

/* Somebody waits for it, and it takes little of the worker. */
static bool is_urgent(const StoredBuild *stored) {
    return stored->build->kind == BUILD_KIND(ROLLOUT) ||
           (stored->plan->task[0] && stored->plan->task_step != TASK_STEP(VERIFY));
}

static size_t count_running(const struct scheduler *scheduler, const char *tenant) {
    size_t count = 0;
    struct key prefix = state_key(tenant, "");
    MAP_FOREACH_PREFIX(entry, &scheduler->jobs, prefix.text) {
        const StoredBuild *stored = map_get(&scheduler->state.open_builds, entry->key);
        count += stored && ((const struct job *)entry->value)->worker && !is_urgent(stored);
    }
    return count;
}

static bool waits(const struct scheduler *scheduler, const struct map_entry *entry, uint64_t now_ms) {
    const struct job *job = map_get(&scheduler->jobs, entry->key);
    if (job) return !job->worker && now_ms - job->orphaned_ms >= JOB_ORPHAN_MS;
    return !((const StoredBuild *)entry->value)->attempt || scheduler->tick_count * 1000 >= JOB_ORPHAN_MS;
}

/* An urgent one, or else the oldest build of the tenant that has fewest running. */
static const StoredBuild *choose_build(const struct scheduler *scheduler, bool only_urgent) {
    const StoredBuild *best = NULL;
    const char *counted = "";
    size_t best_count = JOBS_PER_TENANT_MAX, count = 0;
    uint64_t now_ms = clock_monotonic_ms();
    MAP_FOREACH(entry, &scheduler->state.open_builds) {
        const StoredBuild *stored = entry->value;
        if (!waits(scheduler, entry, now_ms)) continue;
        if (is_urgent(stored)) return stored;
        if (only_urgent) continue;
        if (!text_equal(counted, stored->tenant)) count = count_running(scheduler, counted = stored->tenant);
        if (count > best_count || (count == best_count && (!best || strcmp(stored->name, best->name) < 0))) continue;
        best = stored;
        best_count = count;
    }
    return best;
}

static struct worker *least_loaded(const struct scheduler *scheduler) {
    struct worker *best = NULL, *worker;
    LIST_FOREACH(worker, &scheduler->workers, link)
        if (worker->capacity && (!best || worker->load * best->capacity < best->load * worker->capacity)) best = worker;
    return best;
}

/* One that has a job of the tenant's shares that job's downloads. */
static struct worker *prefer(const struct scheduler *scheduler, const StoredBuild *stored, struct worker *otherwise) {
    struct key prefix = state_key(stored->tenant, "");
    MAP_FOREACH_PREFIX(entry, &scheduler->jobs, prefix.text) {
        struct worker *worker = ((const struct job *)entry->value)->worker;
        if (worker && worker->load < worker->capacity) return worker;
    }
    return otherwise;
}

void jobs_dispatch(struct scheduler *scheduler) {
    struct state *state = &scheduler->state;
    const StoredBuild *stored;
    /* Urgent ones mostly wait, and may take as many places again. */
    for (struct worker *worker; !saver_trouble(scheduler->saver) && (worker = least_loaded(scheduler)) &&
                                worker->load < 2 * worker->capacity &&
                                (stored = choose_build(scheduler, worker->load >= worker->capacity));) {
        struct key key = state_key(stored->tenant, stored->name);
        struct token_secret token = crypto_new_token();
        job_free(map_remove(&scheduler->jobs, key.text));
        stored = build_assign(state, stored, token.id, crypto_sha256_hex(slice_str(token.text)).text, clock_wall_us());
        if (!stored) continue;
        struct job *job = mem_new(struct job);
        *job = (struct job){ .attempt = stored->attempt, .token = token, .change_number = state->change_number };
        give(job, prefer(scheduler, stored, worker));
        map_put(&scheduler->jobs, key.text, job);
    }
    scheduler_flush(scheduler);
}

/* ---- Hearing from workers ---- */

static void take_claim(struct worker *worker, const JobLease *lease) {
    struct scheduler *scheduler = worker->scheduler;
    if (!jobs_check_lease(&scheduler->state, lease, &(struct err){ 0 })) return take_back(worker, lease);
    struct key key = state_key(lease->tenant, lease->build);
    struct job *job = map_get(&scheduler->jobs, key.text);
    if (!job) map_put(&scheduler->jobs, key.text, job = mem_new(struct job));
    job->attempt = lease->attempt;
    give(job, worker);
}

static void take_log(struct worker *worker, const Bothy__Internal__V1__JobLog *log) {
    struct key key = state_key(log->lease->tenant, log->lease->build);
    struct job *job = map_get(&worker->scheduler->jobs, key.text);
    if (!job || job->attempt != log->lease->attempt || log->step_index >= BUILD_STEPS_MAX) return;
    struct buf *kept = &job->logs[log->step_index];
    if (log->offset_bytes > kept->len || log->offset_bytes + log->content.len > STEP_LOG_BYTES_MAX) return;
    kept->len = log->offset_bytes;
    buf_append(kept, slice_of_bytes(log->content));
    watch_wake(worker->scheduler, key.text);
}

static void worker_free(struct worker *worker) {
    MAP_FOREACH(entry, &worker->scheduler->jobs)
        if (((struct job *)entry->value)->worker == worker) give(entry->value, NULL);
    LIST_REMOVE(worker, link);
    call_close(worker->call, NULL);
    free(worker);
}

static void hear(void *ctx) {
    struct worker *worker = ctx;
    const Attendance *said;
    struct err err = { ERR_ABORTED, "it has finished" };
    enum call_event event;
    while ((event = call_receive(worker->call, &said, &err)) == CALL_MESSAGE) {
        for (size_t i = 0; i < said->n_leases; i++) take_claim(worker, said->leases[i]);
        if (said->log && said->log->lease) take_log(worker, said->log);
        if (!said->capacity) continue;
        worker->capacity = said->capacity;
        log_info("a worker is ready, with %u builds", worker->load);
        jobs_dispatch(worker->scheduler);
    }
    if (event == CALL_WAIT) return;
    log_info("a worker has left: %s", err.text);
    worker_free(worker);
}

void jobs_accept(struct scheduler *scheduler, struct call *call) {
    struct worker *worker = mem_new(struct worker);
    *worker = (struct worker){ .scheduler = scheduler, .call = call };
    LIST_INSERT_HEAD(&scheduler->workers, worker, link);
    call_watch(call, hear, worker);
}

/* ---- Time ---- */

void jobs_sweep(struct scheduler *scheduler, const char *tenant) {
    int64_t grace_us = (int64_t)MIN(GRACE_MS, scheduler->settings->collect_after_ms) * 1000;
    retention_sweep(&scheduler->state, tenant, (struct sweep_times){ clock_wall_us(), grace_us, scheduler->start_us });
}

void jobs_tick(struct scheduler *scheduler, struct moment now) {
    if (saver_trouble(scheduler->saver)) return;
    builds_expire(&scheduler->state, now.wall_us);
    jobs_dispatch(scheduler);
    /* A few tenants at each tick. */
    size_t place = 0;
    MAP_FOREACH(entry, &scheduler->state.tables[KIND_TENANT])
        if ((place++ + scheduler->tick_count) % SWEEP_TICKS == 0) jobs_sweep(scheduler, entry->key);
}

void jobs_free(struct scheduler *scheduler) {
    map_clear(&scheduler->jobs, job_free);
    for (struct worker *next = LIST_FIRST(&scheduler->workers), *worker; (worker = next);) {
        next = LIST_NEXT(worker, link);
        worker_free(worker);
    }
}
