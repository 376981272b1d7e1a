/* The node's side of PlacementService/Attach: tells the scheduler what the node holds, and takes its orders. */
#pragma once

#include "nodelet/workspace/workspaces.h"

struct attach_options {
    struct bus_client *scheduler;
    struct workspaces *workspaces;
    struct images *images;
    const char *address; /* Where edges reach this node. */
    /* Runs once: the workspaces have started or failed to, and that has been sent. */
    void (*ready)(void);
    const char *ticket_key, *secret_key_file;
    uint32_t containers_max;
    void (*cluster)(void *ctx, const Bothy__Internal__V1__Cluster *cluster);
    void *ctx;
};

struct attach;
/* Borrows all that the options point to. */
struct attach *attach_new(struct loop *loop, const struct attach_options *options);
/* Takes no more orders, but goes on reporting. */
void attach_stop_obeying(struct attach *attach);
/* Sends what is still to be reported, without waiting for it to arrive. Accepts NULL. */
void attach_free(struct attach *attach);
