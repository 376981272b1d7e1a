/* A job is work that blocks, on a thread of its own: straight code that reads the ledger and the books, and writes to
 * the store. One that answers a call sends through a small queue, and so goes at its reader's pace. */
#pragma once

#include "billing/billing.h"
#include "billing/books/books.h"
#include "billing/ledger/ledger.h"

#include <pthread.h>

/* For each tenant, and for the operator, so that nobody's stalled readers keep another out; and for all together. */
#define JOBS_PER_CALLER_MAX 16
#define JOBS_MAX 512
/* A reader that takes nothing for so long loses its call. */
#define JOB_STALL_S 3600

struct job;
typedef int job_fn(struct job *job, struct err *err);       /* On the job's thread. */
typedef void job_done_fn(void *ctx, const struct err *err); /* On the loop, once. */

struct job {
    /* For the job's own use. */
    struct billing *billing;
    struct ledger *ledger;
    const CallHeader *caller; /* These two are NULL unless it answers a call. */
    const void *request;
    void *input;
    atomic_bool cancelled;

    /* For job.c. */
    LIST_ENTRY(job) link;
    job_fn *run;
    job_done_fn *done;
    void *ctx;
    struct call *call;
    pthread_t thread;
    struct bell *bell;
    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t has_room;
    struct buf outbox; /* Packed responses, each after its length. */
    bool has_thread, has_ended;
    struct err failure;
};

/* `input` is the job's until `done`, which never runs from inside this. */
void job_start(struct billing *billing, job_fn *run, job_done_fn *done, void *input, void *ctx);
/* Takes the call, and closes it with the job's result. Takes `input` too, which is NULL or for free(). */
void job_answer(struct billing *billing, struct call *call, const void *request, job_fn *run, void *input);
void jobs_stop(struct billing *billing); /* Cancels them all, and turns the loop until they have ended. */

/* From the job's thread. Waits while the caller is behind, and fails once it has gone. */
int job_send(struct job *job, const void *response, struct err *err);
