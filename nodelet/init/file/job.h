/* One call of FileService, as its handler sees it: in a process of its own that has the user's permissions already.
 * Everything here blocks. Borrows: the peer. */
#pragma once

#include "nodelet/init/peer.h"
#include "proto/tree/entry.h"
#include "proto/tree/flush.h"

/* Small things share a message, up to about this size. */
#define JOB_BATCH_BYTES (32 * KIB)

struct file_job {
    struct peer *peer;
    const struct method *method;
    struct flush_policy flush;
    struct buf batch;
    uint64_t sent_ms;
};

/* `message` is the call's first. Returning ends the call. */
typedef int file_handler_fn(struct file_job *job, const void *message, struct err *err);

/* Frees *message, and waits for the next: 1, 0 when the client has finished, or -1. */
int file_job_receive(struct file_job *job, void *message, struct err *err);
/* Sends a response, joined with what is in the batch. */
int file_job_send(struct file_job *job, const void *response, struct err *err);
/* The same, but only once the batch is large. Their repeated fields are joined, and of the others the last counts. */
int file_job_batch(struct file_job *job, const void *response, struct err *err);
/* Fails if nobody waits for the answer any more, or the workspace is stopping. For long work to call often. */
int file_job_check(struct file_job *job, struct err *err);
