/* Forwarding: takes the server's end of a call from any codec, has the gate admit it, says in the header who is
 * calling, and hands the call to its owner. It lasts as long as the call. */
#pragma once

#include "edge/directory/nodes.h"
#include "edge/gate/gate.h"

/* All borrowed. */
struct forward_targets {
    struct gate *gate;
    struct nodes *nodes;
    struct bus_client *scheduler, *billing;
    struct errands *errands;
    const struct directory *directory;
    const char *workspace_domain;
};

/* What the caller claims. Any but the address and the id may be NULL. They last as long as the forward. */
struct forward_caller {
    const char *token, *tenant, *idempotency_key, *address;
    const char *request_id;
    const char *token_hash; /* As in struct applicant. */
    uint64_t deadline_ms;   /* Monotonic, or 0. */
    struct trace *within;   /* As in struct applicant. */
};

#define IDEMPOTENCY_KEY_BYTES_MAX 128

/* Both run from the loop. */
struct forward_events {
    loop_fn *admitted; /* The token has passed. Until then a codec should take nothing. It must not end the forward. */
    pass_cut_fn *cut;  /* The call is refused, or may not go on. It must end the forward. */
    void *ctx;
};

/* The method with this path, unless it is internal. */
const struct method *forward_find_method(const char *path, struct err *err);

struct forward;
struct forward *forward_call(const struct forward_targets *targets, struct call *server, struct forward_caller caller,
                             struct forward_events events);
struct pass *forward_pass(const struct forward *forward); /* For pass_hold, pass_ask and pass_answer. */
/* Frees it. Call it with the result before the client learns that, so that its next call finds the quota free.
 * `answered` tells whether the owner has ended the call. */
void forward_end(struct forward *forward, bool answered, const struct err *err);
