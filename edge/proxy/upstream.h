/* Upstreams: connections to apps. Each carries one request at a time, in HTTP/2 too. The pool keeps them between
 * requests, counts their bytes, tells the nodelet that they are in use, and ends those whose workspace has gone. */
#pragma once

#include "common/net/client.h"
#include "edge/directory/nodes.h"
#include "edge/proxy/host.h"

struct upstream_pool;
struct upstream_pool *upstream_pool_new(struct loop *loop, const struct directory *directory, struct nodes *nodes);
void upstream_pool_free(struct upstream_pool *pool); /* Release every upstream first. Turns the loop briefly. */
void upstream_pool_check_workspace(struct upstream_pool *pool, const char *workspace_id); /* NULL: everyone's. */

enum upstream_reuse {
    UPSTREAM_ANY,     /* The request can be sent again if a kept connection turns out to be dead. */
    UPSTREAM_CHECKED, /* It cannot, so a kept connection is worth a system call to check. */
    UPSTREAM_NEW,
};

struct upstream;
/* For one request, in that version of HTTP. `wake` is scheduled when upstream_get has news. */
struct upstream *upstream_acquire(struct upstream_pool *pool, const struct route_target *target, int version,
                                  enum upstream_reuse reuse, struct task *wake, struct err *err);
/* 1 with the connection, 0 while it is being made, or -1: it could not be made, or must not be used any longer. */
int upstream_get(const struct upstream *upstream, struct http_client **ret_client, struct err *err);
bool upstream_was_cut(const struct upstream *upstream); /* So the end of its input is no proper end. */
/* Its request is in flight, and keeps the workspace awake, until this or its release. Afterwards only bytes do. */
void upstream_note_end(struct upstream *upstream);
void upstream_note_bytes(const struct upstream *upstream, bool from_client);
void upstream_release(struct upstream *upstream); /* Close its exchange first. Accepts NULL. */
