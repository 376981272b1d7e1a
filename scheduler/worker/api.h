/* The public API, with a job's token. Every call blocks, and tries again for a while if the cluster is only busy or
 * away. Threads: any of the job's. */
#pragma once

#include "scheduler/worker/job.h"
#include "scheduler/worker/read/files.h"

#define API_PATIENCE_MS (5 * 60 * 1000)

/* One call of any shape. Only `method` and `first` are needed. */
struct exchange {
    enum method_id method;
    const void *first;
    /* 1 with a further request, which lasts until the next; 0 after the last; or -1. */
    int (*next)(void *ctx, const void **ret_request, struct err *err);
    response_fn *take;
    void (*begin)(void *ctx); /* Before each try. */
    void *ctx;
    bool may_be_silent; /* For as long as it likes. */
    bool is_hasty;      /* It is tried only once. */
};
int api_exchange(struct job *job, const struct exchange *exchange, struct err *err);
/* The response lasts as long as the job. */
const void *api_call(struct job *job, enum method_id method, const void *request, struct err *err);

/* Unless it is there, and the build may use the cache. */
int api_put_blob(struct job *job, const struct content *content, struct err *err);
char *api_put_bytes(struct job *job, struct slice bytes, struct err *err); /* Its digest lasts as long as the job. */
/* A blob, checked against its digest; and any method whose responses have `content`. After a failure discard the spool.
 */
int api_get_blob(struct job *job, const char *digest, struct spool *spool, struct content *ret_content,
                 struct err *err);
int api_get_bytes(struct job *job, enum method_id method, const void *request, struct spool *spool,
                  struct content *ret_content, struct err *err);
int api_get_tar(struct job *job, const char *digest, struct map *files, struct err *err);

/* A set of files as File messages, a batch at a time. Start with its first three members. */
struct file_feed {
    const struct map *files; /* May be NULL. */
    const char *root;        /* Absolute. It is sent first, as a directory. */
    bool is_plain;
    const struct map_entry *at;
    uint64_t offset;
    bool has_begun;
    struct pool pool;
};
/* Sets the batch, which lasts until the next, and returns 1 if more will follow, 0 if none will, or -1. */
int file_feed_next(struct file_feed *feed, Bothy__V1__File ***ret_files, size_t *ret_count, struct err *err);
void file_feed_rewind(struct file_feed *feed); /* It also frees what it holds. Fits scoped(). */

/* Ends the step, as a success if `why` is NULL, and stores its log. Fails with `why`, which may be `err`, or if that
 * does. */
int api_end_step(struct job *job, size_t index, Step *step, const struct err *why, struct err *err);
/* Adds the step, as running, and tells the scheduler. For the job's first thread. Returns its index. */
int api_begin_step(struct job *job, Step *step, const char *name, struct err *err);
