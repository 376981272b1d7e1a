/* Answers the gateway's questions, with the scheduler's help: signs a workspace's identity, or connects it to another
 * of its project, on this node or any other. */
#pragma once

#include "nodelet/egress/egress.h"
#include "proto/link.h"

/* All borrowed. */
struct questions_options {
    struct egress *egress;
    struct bus_client *scheduler;
    const char *node_name;
    const char *secret_key; /* In hex. Copied. */
    link_accept_fn *serve;  /* For a call to this node. */
    void *ctx;
};

struct questions;
struct questions *questions_new(struct loop *loop, const struct questions_options *options, struct err *err);
void questions_free(struct questions *questions); /* Cuts the connections between workspaces. Accepts NULL. */
