/* The first message of a relayed call: checked before it wakes anything, and given its defaults on the way to init. */
#pragma once

#include "common/crypto.h"
#include "nodelet/calls/audit.h"
#include "nodelet/calls/command.h"

/* A zeroed one holds none. */
struct request {
    void *message;                      /* After request_send, only what a repeat needs. */
    struct allowance allowance;         /* A command's, or in `wall_ms` the timeout that a Wait gives. */
    struct buf command;                 /* Packed, with its defaults. */
    char *default_user, *download_root; /* It owns only the second. */
};

/* Also tells the audit, whose method is set, what has been asked for. The audit borrows from the request. */
int request_take(struct request *request, struct slice packed, struct audit *audit, struct err *err);
/* Once, before the next two. Borrows from the image. */
int request_complete(struct request *request, enum method_id method, const struct image *image,
                     const Bothy__Internal__V1__Placement *placement, const Bothy__Internal__V1__Charter *charter,
                     struct err *err);
/* Init outlasts us, so it is what keeps a command from running twice. By this it knows the same command from the same
 * caller, without learning who that is. */
struct sha256_hex request_retry_key(const struct request *request, const char *callers_key);
void request_send(struct request *request, struct call *init);
/* The whole of a second call, which asks for the output that the audit has not seen and changes nothing. */
void request_repeat(const struct request *request, const struct audit *audit, struct call *init);
void request_free(struct request *request);
