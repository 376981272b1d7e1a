/* The first message of a relayed call: checked before it wakes anything, and given its defaults on the way to init. */
#pragma once

#include "nodelet/calls/audit.h"
#include "nodelet/calls/command.h"

/* A zeroed one holds none. */
struct request {
    void *message;              /* After request_send, only what a repeat needs. */
    struct allowance allowance; /* A command's, or in `wall_ms` the timeout that a Wait gives. */
    char *download_root;
};

/* Also tells the audit, whose method is set, what has been asked for. The audit borrows from the request. */
int request_take(struct request *request, struct slice packed, struct audit *audit, struct err *err);
int request_send(struct request *request, const struct image *image, const Bothy__Internal__V1__Placement *placement,
                 struct call *init, struct err *err);
/* The whole of a second call, which asks for the output that the audit has not seen and changes nothing. */
void request_repeat(const struct request *request, const struct audit *audit, struct call *init);
void request_free(struct request *request);
