#include "scheduler/worker/worker.h"

#include "common/daemon/daemon.h"
#include "common/metric.h"
#include "scheduler/worker/job.h"
#include "scheduler/worker/work.h"

#include <curl/curl.h>
#include <errno.h>
#include <semaphore.h>

#define IDLE_CLIENTS_MAX 16

METRIC(running, gauge, "bothy_worker_builds", "Builds that this worker has.")

struct question {
    STAILQ_ENTRY(question) link;
    enum method_id method;
    const void *request;
    struct call *call;
    void *response;
    struct err *err;
    sem_t answered;
};

struct worker {
    struct loop *loop;
    const struct worker_settings *settings;
    struct bus_client *scheduler;
    struct bus_stream *stream;
    struct call *call; /* NULL while the stream is closed. */
    struct bell *bell;
    LIST_HEAD(, job) jobs;
    bool is_stopping;

    pthread_mutex_t lock; /* For the rest. */
    STAILQ_HEAD(, question) questions;
    struct bothy *idle[IDLE_CLIENTS_MAX];
    size_t idle_count;
    struct map claims;
};

#define LOCKED(worker) scoped(job_unlock) pthread_mutex_t *held_ = job_lock(&(worker)->lock)

/* ---- For the threads ---- */

const struct worker_settings *worker_settings(const struct worker *worker) { return worker->settings; }

void worker_wake(struct worker *worker) { bell_ring(worker->bell); }

void *worker_ask(struct worker *worker, enum method_id method, const void *request, struct err *err) {
    struct question question = { .method = method, .request = request, .err = err };
    (void)sem_init(&question.answered, 0, 0);
    {
        LOCKED(worker);
        STAILQ_INSERT_TAIL(&worker->questions, &question, link);
    }
    worker_wake(worker);
    (void)TEMP_FAILURE_RETRY(sem_wait(&question.answered));
    (void)sem_destroy(&question.answered);
    return question.response; /* NOLINT(clang-analyzer-core.StackAddressEscape): the loop has taken it off the list. */
}

struct bothy *worker_lend_client(struct worker *worker, struct err *err) {
    {
        LOCKED(worker);
        if (worker->idle_count) return worker->idle[--worker->idle_count];
    }
    struct bothy_error error;
    struct bothy_settings settings = { sizeof settings, worker->settings->api_url, "none", "none",
                                       worker->settings->api_ca_file };
    struct bothy *client = bothy_open(&settings, &error);
    if (!client) err_set(err, ERR_INTERNAL, 0, "the worker cannot use the API: %s", error.message);
    return client;
}

void worker_take_client(struct worker *worker, struct bothy *client) {
    LOCKED(worker);
    bothy_use_token(client, NULL);
    worker->idle_count < IDLE_CLIENTS_MAX ? (void)(worker->idle[worker->idle_count++] = client) : bothy_close(client);
}

bool worker_claim(struct worker *worker, const char *key) {
    LOCKED(worker);
    return !map_put(&worker->claims, key, worker);
}

void worker_release(struct worker *worker, const char *key) {
    LOCKED(worker);
    map_remove(&worker->claims, key);
}

/* ---- On the loop ---- */

static void on_answer(void *ctx, const void *response, const struct err *err) {
    struct question *question = ctx;
    if (err) *question->err = *err;
    question->response = response ? message_clone(response) : NULL;
    call_close(question->call, NULL);
    (void)sem_post(&question->answered);
}

static void ask_questions(struct worker *worker) {
    LOCKED(worker);
    for (struct question *question; (question = STAILQ_FIRST(&worker->questions));) {
        STAILQ_REMOVE_HEAD(&worker->questions, link);
        question->call = bus_client_call(worker->scheduler, question->method, NULL);
        call_ask(question->call, question->request, on_answer, question);
    }
}

static void on_rung(void *ctx) {
    struct worker *worker = ctx;
    for (struct job *next = LIST_FIRST(&worker->jobs), *job; (job = next);) {
        next = LIST_NEXT(job, link);
        if (worker->call) job_send_logs(job, worker->call);
        if (!job->is_over) continue;
        (void)pthread_join(job->thread, NULL);
        LIST_REMOVE(job, link);
        job_free(job);
        metric_add(&running, -1);
    }
    ask_questions(worker);
}

static void *run(void *ctx) {
    struct job *job = ctx;
    struct worker *worker = job->worker;
    work_do(job);
    job->is_over = true;
    worker_wake(worker);
    return NULL;
}

static void on_instruction(void *ctx, const void *response) {
    struct worker *worker = ctx;
    const Bothy__Internal__V1__JobServiceAttendResponse *instruction = response;
    struct job *job;
    LIST_FOREACH(job, &worker->jobs, link)
        if (instruction->revoked && message_equal(instruction->revoked, job->order->lease)) job_cancel(job);
    const Order *order = instruction->job;
    if (!order || !order->lease || !order->build || !order->plan || worker->is_stopping) return;
    job = job_new(worker, order);
    if (pthread_create(&job->thread, NULL, run, job) != 0) abort(); /* Out of memory. */
    LIST_INSERT_HEAD(&worker->jobs, job, link);
    metric_add(&running, 1);
}

static void on_opened(void *ctx, struct call *call) {
    struct worker *worker = ctx;
    Bothy__Internal__V1__JobServiceAttendRequest said = BOTHY__INTERNAL__V1__JOB_SERVICE_ATTEND_REQUEST__INIT;
    scoped(buf_free) struct buf leases = { 0 };
    struct job *job;
    LIST_FOREACH(job, &worker->jobs, link) {
        job_rewind_logs(job);
        if (!job->is_cancelled) buf_append(&leases, slice_of(&job->order->lease, sizeof(void *)));
    }
    said.capacity = worker->is_stopping ? 0 : (uint32_t)worker->settings->capacity;
    said.leases = (void *)leases.ptr;
    said.n_leases = leases.len / sizeof(void *);
    call_send(worker->call = call, &said);
    on_rung(worker);
}

static void on_closed(void *ctx) { ((struct worker *)ctx)->call = NULL; }

struct worker *worker_new(struct loop *loop, const struct worker_settings *settings, struct err *err) {
    static const struct bus_stream_events events = { on_opened, on_instruction, on_rung, on_closed };
    struct bus_client_options options = { settings->scheduler, "the scheduler", settings->scheduler_key,
                                          settings->secret_key_file };
    struct bus_client *scheduler = bus_client_new(loop, &options, err);
    if (!scheduler) return NULL;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) abort();
    struct worker *worker = mem_new(struct worker);
    *worker = (struct worker){ loop, settings, scheduler, .bell = bell_new(loop, on_rung, worker),
                               .lock = PTHREAD_MUTEX_INITIALIZER };
    STAILQ_INIT(&worker->questions);
    worker->stream = bus_stream_new(scheduler, METHOD_JOB_ATTEND, &events, worker);
    daemon_ready();
    return worker;
}

void worker_free(struct worker *worker) {
    struct job *job;
    worker->is_stopping = true;
    LIST_FOREACH(job, &worker->jobs, link) job_cancel(job);
    while (!LIST_EMPTY(&worker->jobs)) loop_turn(worker->loop);
    bus_stream_free(worker->stream);
    bus_client_free(worker->scheduler);
    bell_free(worker->bell);
    while (worker->idle_count) bothy_close(worker->idle[--worker->idle_count]);
    free(worker);
}
