/* An errand answers an HTTP request of another protocol by making calls of ours, with that request's token. So it has
 * no power of its own, and each call is admitted, counted and audited as any is. It is plain code that waits, on a
 * fiber. Once its client has gone, its token is revoked or the edge stops, every wait fails, so that it returns.
 * Nothing from the directory lasts across a wait. */
#pragma once

#include "common/net/exchange.h"
#include "edge/api/forward.h"

#include <jansson.h>

struct errands;
struct errands *errands_new(struct loop *loop, const struct forward_targets *targets); /* Borrows both. */
bool errands_are_busy(const struct errands *errands);
void errands_free(struct errands *errands);

struct errand;
/* It must answer with errand_reply, unless it fails; the client then gets the error in Connect's form. */
typedef int errand_fn(struct errand *errand, struct err *err);
/* Takes the exchange. `run` begins once the token, which is one of its fields, has been accepted. */
void errand_start(struct errands *errands, struct http_exchange *exchange, const char *token, errand_fn *run);

/* ---- From inside ---- */

int errand_read_body(struct errand *errand, size_t bytes_max, struct buf *out, struct err *err);
int errand_hold(struct errand *errand, size_t more_bytes, struct err *err); /* Counts them in the tenant's share. */
void errand_reply(struct errand *errand, int status, json_t *body);         /* Takes the body, which may be NULL. */
bool errand_may(const struct errand *errand, enum method_id method);        /* On something, if not on everything. */

/* Returns 0 for more, 1 to end the call there, or -1. */
typedef int errand_response_fn(void *ctx, const void *response, struct err *err);
/* Both take the call's one request, as JSON. */
int errand_call(struct errand *errand, enum method_id method, json_t *request, errand_response_fn *take, void *ctx,
                struct err *err);
void *errand_ask(struct errand *errand, enum method_id method, json_t *request,
                 struct err *err); /* For message_free. */
