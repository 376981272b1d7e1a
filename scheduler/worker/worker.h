/* The worker takes jobs from the scheduler, and runs each on a thread of its own. Its loop does nothing but speak to
 * the scheduler, on the threads' behalf too. */
#pragma once

#include "common/base/map.h"
#include "proto/bus/bus.h"

struct worker_settings {
    char *scheduler, *scheduler_key, *secret_key_file, *api_url, *api_ca_file, *state_dir, *registry_ca_file;
    uint64_t capacity, build_space_bytes;
    struct map plain_http_registries, open;
};

/* ---- On the loop ---- */

struct worker;
struct worker *worker_new(struct loop *loop, const struct worker_settings *settings, struct err *err);
/* Its jobs are dropped without a word, and the scheduler gives them to another. It turns the loop. */
void worker_free(struct worker *worker);

/* ---- On any other thread ---- */

const struct worker_settings *worker_settings(const struct worker *worker);
void worker_wake(struct worker *worker); /* A job has more log, or has finished. */
void *worker_ask(struct worker *worker, enum method_id method, const void *request,
                 struct err *err); /* For message_free. */

/* A client of the API, which has no token yet. It may have a connection already. */
struct bothy *worker_lend_client(struct worker *worker, struct err *err);
void worker_take_client(struct worker *worker, struct bothy *client);

/* So that two jobs do not fetch one thing at once. False if another has it. */
bool worker_claim(struct worker *worker, const char *key);
void worker_release(struct worker *worker, const char *key);
