/* One run of bothy-tree, joined to a client's call: requests go to the program and its responses come back, each only
 * as fast as the other side takes them. The program reads tenants' bytes, so nothing that it says is trusted.
 * Threads: the loop's only. */
#pragma once

#include "nodelet/tree/launch.h"
#include "proto/call.h"

#define TREE_RUN_MS_MAX (6 * 3600 * 1000)
/* How long the client may leave a run without input, or without room for its output. */
#define TREE_STALL_MS_MAX 120000

/* Runs once, from the loop, when the program's processes have ended. The run is gone by then. NULL is success. */
typedef void tree_done_fn(void *ctx, const struct err *err);

struct tree_run;
/* Borrows the spec for the length of the call. Borrows the server's end, and its call_watch, until `done`: the requests
 * are taken from the first on, and the call is never closed. */
struct tree_run *tree_run_start(const struct tree_spec *spec, struct call *server, tree_done_fn *done, void *ctx,
                                struct err *err);
/* `done` follows with that error, unless the run has a result already. */
void tree_run_stop(struct tree_run *run, const struct err *why);
