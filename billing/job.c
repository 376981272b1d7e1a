#include "billing/job.h"

#include "billing/budget/budgets.h"
#include "billing/usage/varint.h"

#include <errno.h>
#include <signal.h>

#define OUTBOX_BYTES (128 * KIB)

static const struct err stopping = { ERR_UNAVAILABLE, "billing is stopping; try again when it is back" };

static void end(struct job *job, const struct err *err) {
    (void)pthread_mutex_lock(&job->lock);
    job->has_ended = true;
    job->failure = err ? *err : (struct err){ 0 };
    (void)pthread_mutex_unlock(&job->lock);
    bell_ring(job->bell);
}

static void *run_thread(void *ctx) {
    struct job *job = ctx;
    struct err err;
    job->ledger = ledger_new(&job->billing->settings->redis, job->billing->store, &job->cancelled);
    int rc = job->run(job, &err);
    ledger_free(take_ptr(&job->ledger));
    end(job, rc < 0 ? &err : NULL);
    return NULL;
}

int job_send(struct job *job, const void *response, struct err *err) {
    struct timespec deadline;
    (void)clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += JOB_STALL_S;
    int waited = 0;
    (void)pthread_mutex_lock(&job->lock);
    while (job->outbox.len >= OUTBOX_BYTES && !job->cancelled && waited != ETIMEDOUT)
        waited = pthread_cond_clockwait(&job->has_room, &job->lock, CLOCK_MONOTONIC, &deadline);
    varint_put(&job->outbox, protobuf_c_message_get_packed_size(response));
    message_pack(response, &job->outbox);
    (void)pthread_mutex_unlock(&job->lock);
    bell_ring(job->bell);
    if (job->cancelled) return err_set(err, ERR_CANCELED, 0, "the call was cancelled");
    return waited == ETIMEDOUT ? err_set(err, ERR_CLIENT_TOO_SLOW, 0, "nothing was read for an hour; start again") : 0;
}

static void finish(struct job *job) {
    struct billing *billing = job->billing;
    if (job->has_thread) (void)pthread_join(job->thread, NULL);
    const struct err *err = !job->failure.reason ? NULL : billing->is_stopping ? &stopping : &job->failure;
    LIST_REMOVE(job, link);
    if (job->call) {
        /* It may have changed a plan or an account. */
        if (call_method(job->call)->effect == EFFECT_CHANGES) budgets_recount(billing->budgets, job->caller->tenant);
        call_close(job->call, err);
        free(job->input);
    } else {
        job->done(job->ctx, err);
    }
    bell_free(job->bell);
    buf_free(&job->outbox);
    (void)pthread_cond_destroy(&job->has_room);
    (void)pthread_mutex_destroy(&job->lock);
    free(job);
}

static void advance(void *ctx) {
    struct job *job = ctx;
    (void)pthread_mutex_lock(&job->lock);
    if (job->billing->is_stopping || (job->call && call_peer_closed(job->call))) job->cancelled = true;
    struct slice rest = buf_slice(&job->outbox), packed;
    while (job->call && (job->has_ended || call_has_room(job->call)) && varint_take_bytes(&rest, &packed))
        call_send_bytes(job->call, packed);
    buf_consume(&job->outbox, job->outbox.len - rest.len);
    bool has_ended = job->has_ended;
    (void)pthread_cond_signal(&job->has_room);
    (void)pthread_mutex_unlock(&job->lock);
    if (has_ended) finish(job);
}

static struct job *launch(struct job first) {
    struct job *job = mem_copy(&first, sizeof first);
    (void)pthread_mutex_init(&job->lock, NULL);
    (void)pthread_cond_init(&job->has_room, NULL);
    job->bell = bell_new(job->billing->loop, advance, job);
    LIST_INSERT_HEAD(&job->billing->jobs, job, link);
    sigset_t all, before;
    sigfillset(&all);
    (void)pthread_sigmask(SIG_BLOCK, &all, &before);
    int cause = job->billing->is_stopping ? ECANCELED : pthread_create(&job->thread, NULL, run_thread, job);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    job->has_thread = !cause;
    struct err err;
    if (cause && err_set(&err, ERR_UNAVAILABLE, cause, "billing cannot start a thread")) end(job, &err);
    return job;
}

void job_start(struct billing *billing, job_fn *run, job_done_fn *done, void *input, void *ctx) {
    launch((struct job){ .billing = billing, .input = input, .run = run, .done = done, .ctx = ctx });
}

static int check_room(const struct billing *billing, const char *tenant, struct err *err) {
    if (billing->is_stopping) return err_set(err, stopping.reason, 0, "%s", stopping.text);
    int own_count = 0, count = 0;
    const struct job *job;
    LIST_FOREACH(job, &billing->jobs, link) {
        count++;
        own_count += job->caller && text_equal(job->caller->tenant, tenant);
    }
    if (own_count < JOBS_PER_CALLER_MAX && count < JOBS_MAX) return 0;
    if (count >= JOBS_MAX) return err_set(err, ERR_UNAVAILABLE, 0, "billing is busy; try again");
    return err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                   "%d of your exports and other calls to billing are running; wait for one to end", own_count);
}

void job_answer(struct billing *billing, struct call *call, const void *request, job_fn *run, void *input) {
    struct err err;
    if (check_room(billing, call_header(call)->tenant, &err) < 0) {
        free(input);
        return call_close(call, &err);
    }
    /* The call lends both, unchanged, until it is closed. */
    struct job *job = launch((struct job){ .billing = billing,
                                           .caller = call_header(call),
                                           .request = request,
                                           .input = input,
                                           .run = run,
                                           .call = call });
    call_watch(call, advance, job);
}

void jobs_stop(struct billing *billing) {
    struct job *job;
    LIST_FOREACH(job, &billing->jobs, link) bell_ring(job->bell);
    while (!LIST_EMPTY(&billing->jobs)) loop_turn(billing->loop);
}
