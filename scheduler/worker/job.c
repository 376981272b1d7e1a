#include "scheduler/worker/job.h"

#include "common/base/clock.h"
#include "tools/sdk/c/core/member.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#define RETRY_MS 250
#define LOG_PART_BYTES (64 * KIB)
#define LOG_TAIL_BYTES (STEP_LOG_BYTES_MAX / 4)
#define LOG_HEAD_BYTES (STEP_LOG_BYTES_MAX - LOG_TAIL_BYTES - 100) /* With room to say what was left out. */

#define POINTERS(buf) ((void **)(buf).ptr)
#define POINTER_COUNT(buf) ((buf).len / sizeof(void *))

pthread_mutex_t *job_lock(pthread_mutex_t *lock) {
    (void)pthread_mutex_lock(lock);
    return lock;
}

void job_unlock(pthread_mutex_t **lock) { (void)pthread_mutex_unlock(*lock); }

struct job *job_new(struct worker *worker, const Order *order) {
    const struct worker_settings *settings = worker_settings(worker);
    struct job *job = mem_new(struct job);
    *job = (struct job){ worker,
                         message_clone(order),
                         stash_new(settings->state_dir, settings->build_space_bytes),
                         .deadline_ms = clock_monotonic_ms() + order->plan->timeout_ms,
                         .build = BOTHY__V1__BUILD__INIT,
                         .findings = BOTHY__INTERNAL__V1__TASK_FINDINGS__INIT,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .changed = PTHREAD_COND_INITIALIZER };
    const Build *build = job->order->build;
    job->build.state = BUILD_STATE(RUNNING);
    job->build.source_digest = build->source_digest;
    job->build.git_commit = build->git_commit;
    job->build.image = build->image;
    return job;
}

void job_free(struct job *job) {
    for (size_t i = 0; i < job->step_count; i++) {
        message_free(job->steps[i]);
        buf_free(&job->logs[i].head);
        buf_free(&job->logs[i].tail);
    }
    for (size_t i = 0; i < POINTER_COUNT(job->messages); i++) message_free(POINTERS(job->messages)[i]);
    buf_free(&job->messages);
    buf_free(&job->clients);
    stash_free(job->stash);
    message_free(job->order);
    free(job);
}

void job_cancel(struct job *job) {
    JOB_LOCKED(job);
    job->is_cancelled = true;
    for (size_t i = 0; i < POINTER_COUNT(job->clients); i++) bothy_cancel(POINTERS(job->clients)[i]);
    (void)pthread_cond_broadcast(&job->changed);
}

int job_pause(struct job *job, uint64_t ms, struct err *err) {
    uint64_t until_ms = clock_monotonic_ms() + ms;
    struct timespec until = { (time_t)(until_ms / 1000), (long)(until_ms % 1000) * 1000000 };
    JOB_LOCKED(job);
    while (ms && !job->is_cancelled && pthread_cond_clockwait(&job->changed, &job->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    /* The scheduler ends it at its deadline. This is for when that is away. */
    if (!job->is_cancelled && clock_monotonic_ms() < job->deadline_ms) return 0;
    return err_set(err, ERR_CANCELED, 0, "the build was cancelled");
}

void *job_keep(struct job *job, void *message) {
    JOB_LOCKED(job);
    buf_append(&job->messages, slice_of(&message, sizeof message));
    return message;
}

char *job_text(struct job *job, const char *text) { return stash_keep(job->stash, mem_strdup(text)); }

/* ---- The scheduler ---- */

const void *job_ask(struct job *job, enum method_id method, void *request, struct err *err) {
    MEMBER(request, "lease", void *) = job->order->lease;
    for (uint64_t pause_ms = 0; job_pause(job, pause_ms, err) == 0; pause_ms = RETRY_MS) {
        void *response = worker_ask(job->worker, method, request, err);
        if (response) return job_keep(job, response);
        if (err->reason != ERR_UNAVAILABLE && err->reason != ERR_DEADLINE_EXCEEDED) break;
    }
    return NULL;
}

const Answer *job_find(struct job *job, Question question, struct err *err) {
    return job_ask(job, METHOD_JOB_FIND, &question, err);
}

static Build *copy_build(struct job *job) {
    JOB_LOCKED(job);
    Build build = job->build;
    build.n_steps = job->step_count;
    build.steps = job->steps;
    return message_clone(&build);
}

int job_report(struct job *job, struct err *err) {
    Bothy__Internal__V1__JobServiceReportRequest report = BOTHY__INTERNAL__V1__JOB_SERVICE_REPORT_REQUEST__INIT;
    scoped(drop_message) Build *build = report.build = copy_build(job);
    report.findings = job->order->task ? &job->findings : NULL;
    size_t bytes_max = method_get(METHOD_JOB_REPORT)->request_bytes_max - KIB;
    if (protobuf_c_message_get_packed_size(&build->base) <= bytes_max)
        return job_ask(job, METHOD_JOB_REPORT, &report, err) ? 0 : -1;
    return err_set(err, ERR_TOO_BIG, 0, "its steps' commands, outputs and hosts come to over %s; shorten them",
                   text_size(bytes_max).text);
}

/* ---- Steps ---- */

int job_add_step(struct job *job, const Step *step, struct err *err) {
    JOB_LOCKED(job);
    if (job->step_count == BUILD_STEPS_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "the build has over %d steps; join some", BUILD_STEPS_MAX);
    job->steps[job->step_count] = message_clone(step);
    return (int)job->step_count++;
}

void job_set_step(struct job *job, size_t index, const Step *step) {
    JOB_LOCKED(job);
    message_free(job->steps[index]);
    job->steps[index] = message_clone(step);
}

void job_log(struct job *job, size_t index, struct slice bytes) {
    JOB_LOCKED(job);
    struct step_log *log = &job->logs[index];
    struct slice first;
    (void)slice_take(&bytes, MIN(bytes.len, LOG_HEAD_BYTES - log->head.len), &first);
    buf_append(&log->head, first);
    buf_append(&log->tail, bytes);
    size_t excess = log->tail.len - MIN(log->tail.len, LOG_TAIL_BYTES);
    buf_consume(&log->tail, excess);
    log->dropped_bytes += excess;
    if (first.len) worker_wake(job->worker);
}

static bool ends_inside_line(struct job *job, size_t index) {
    JOB_LOCKED(job);
    const struct buf *last = job->logs[index].tail.len ? &job->logs[index].tail : &job->logs[index].head;
    return last->len && last->ptr[last->len - 1] != '\n';
}

void job_say(struct job *job, size_t index, const char *fmt, ...) {
    char text[1024];
    va_list args;
    va_start(args, fmt);
    (void)vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    text_make_printable(text);
    scoped(drop_mem) char *line = mem_printf("%sbothy: %s\n", ends_inside_line(job, index) ? "\n" : "", text);
    job_log(job, index, slice_str(line));
}

void job_take_log(struct job *job, size_t index, struct buf *out) {
    JOB_LOCKED(job);
    struct step_log *log = &job->logs[index];
    buf_append(out, buf_slice(&log->head));
    if (log->dropped_bytes) buf_printf(out, "\nbothy: %s are left out here\n", text_size(log->dropped_bytes).text);
    buf_append(out, buf_slice(&log->tail));
    buf_free(&log->head);
    buf_free(&log->tail);
}

void job_send_logs(struct job *job, struct call *call) {
    JOB_LOCKED(job);
    Bothy__Internal__V1__JobLog part = BOTHY__INTERNAL__V1__JOB_LOG__INIT;
    Bothy__Internal__V1__JobServiceAttendRequest said = BOTHY__INTERNAL__V1__JOB_SERVICE_ATTEND_REQUEST__INIT;
    said.log = &part;
    part.lease = job->order->lease;
    for (part.step_index = 0; part.step_index < job->step_count; part.step_index++) {
        struct step_log *log = &job->logs[part.step_index];
        for (; log->sent_bytes < log->head.len && call_has_room(call); log->sent_bytes += part.content.len) {
            part.offset_bytes = log->sent_bytes;
            part.content = (ProtobufCBinaryData){ MIN(log->head.len - log->sent_bytes, LOG_PART_BYTES),
                                                  log->head.ptr + log->sent_bytes };
            call_send(call, &said);
        }
    }
}

void job_rewind_logs(struct job *job) {
    JOB_LOCKED(job);
    for (size_t i = 0; i < job->step_count; i++) job->logs[i].sent_bytes = 0;
}

/* ---- Clients ---- */

struct bothy *job_borrow_client(struct job *job, struct err *err) {
    struct bothy *client = job_pause(job, 0, err) < 0 ? NULL : worker_lend_client(job->worker, err);
    if (!client) return NULL;
    bothy_use_token(client, job->order->token);
    JOB_LOCKED(job);
    buf_append(&job->clients, slice_of(&client, sizeof(void *)));
    if (job->is_cancelled) bothy_cancel(client);
    return client;
}

void job_return_client(struct job *job, struct bothy *client) {
    {
        JOB_LOCKED(job);
        size_t at = 0;
        while (POINTERS(job->clients)[at] != client) at++;
        POINTERS(job->clients)[at] = POINTERS(job->clients)[POINTER_COUNT(job->clients) - 1];
        job->clients.len -= sizeof(void *);
    }
    /* A cancellation may be left in it. */
    job->is_cancelled ? bothy_close(client) : worker_take_client(job->worker, client);
}
