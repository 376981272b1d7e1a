/* A job is one attempt at one build: what the worker has found out so far, its steps' logs, and its files.
 * Threads: any of the job's own, except where it says. A call that waits fails with CANCELED once the job is. */
#pragma once

#include "bothy/internal/v1/job.pb-c.h"
#include "proto/wire/job.h"
#include "scheduler/worker/read/stash.h"
#include "scheduler/worker/worker.h"
#include "tools/sdk/c/core/client.h"

#include <pthread.h>
#include <stdatomic.h>

typedef Bothy__Internal__V1__Job Order;
typedef Bothy__Internal__V1__JobServiceFindRequest Question;
typedef Bothy__Internal__V1__JobServiceFindResponse Answer;
typedef Bothy__V1__Build Build;
typedef Bothy__V1__Step Step;
typedef Bothy__V1__Artifact Artifact;
#define QUESTION_INIT ((Question)BOTHY__INTERNAL__V1__JOB_SERVICE_FIND_REQUEST__INIT)
#define BUILD_STATE(name) BOTHY__V1__BUILD_STATE__BUILD_STATE_##name

/* What a step gets unless it says. */
#define STEP_MEMORY_BYTES (2 * GIB)
#define STEP_DISK_BYTES (8 * GIB)
#define STEP_DIRECTORY "/workspace"

struct step_log {
    struct buf head, tail;
    uint64_t dropped_bytes;
    size_t sent_bytes;
};

struct job {
    struct worker *worker;
    Order *order;
    struct stash *stash;
    atomic_bool is_cancelled, is_over;
    uint64_t deadline_ms;
    /* Without its steps. Only the job's first thread sets it, to what lasts as long as the job. */
    Build build;
    Bothy__Internal__V1__TaskFindings findings; /* Likewise. */

    pthread_mutex_t lock; /* For what follows. */
    pthread_cond_t changed;
    size_t step_count;
    Step *steps[BUILD_STEPS_MAX];
    struct step_log logs[BUILD_STEPS_MAX];
    struct buf clients, messages; /* Arrays of pointers: those in use, and those kept. */

    /* The loop's. */
    pthread_t thread;
    LIST_ENTRY(job) link;
};

pthread_mutex_t *job_lock(pthread_mutex_t *lock);
void job_unlock(pthread_mutex_t **lock);
#define JOB_LOCKED(job) scoped(job_unlock) pthread_mutex_t *held_ = job_lock(&(job)->lock) /* Until the scope ends. */

/* ---- On the loop ---- */

struct job *job_new(struct worker *worker, const Order *order);
void job_free(struct job *job);
void job_cancel(struct job *job);
void job_send_logs(struct job *job, struct call *call); /* What is new, while there is room. */
void job_rewind_logs(struct job *job);

/* ---- On its threads ---- */

int job_pause(struct job *job, uint64_t ms, struct err *err);
void *job_keep(struct job *job, void *message); /* Takes one that is for message_free, and returns it. Accepts NULL. */
char *job_text(struct job *job, const char *text); /* A copy that lasts as long as the job. */

/* These ride out the scheduler's absence. A response lasts as long as the job. */
const void *job_ask(struct job *job, enum method_id method, void *request,
                    struct err *err); /* It fills in the lease. */
const Answer *job_find(struct job *job, Question question, struct err *err);
int job_report(struct job *job, struct err *err); /* For the first thread. */

/* Each takes a copy. The first returns its index. */
int job_add_step(struct job *job, const Step *step, struct err *err);
void job_set_step(struct job *job, size_t index, const Step *step);
void job_log(struct job *job, size_t index, struct slice bytes);
void job_say(struct job *job, size_t index, const char *fmt, ...)
    __attribute__((format(printf, 3, 4))); /* One line of ours. */
/* Appends all of it, and takes no more. It is sent live no longer. */
void job_take_log(struct job *job, size_t index, struct buf *out);

/* A client with the job's token, which job_cancel interrupts. */
struct bothy *job_borrow_client(struct job *job, struct err *err);
void job_return_client(struct job *job, struct bothy *client);
