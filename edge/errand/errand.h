/* An errand answers a request by making calls of ours, with that request's token. So it has no power of its own, and
 * each call is admitted, counted and audited as any is. It is plain code that waits, on a fiber. Once its client has
 * gone, its token is revoked or the edge stops, every wait fails, so that it returns.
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
typedef int errand_fn(struct errand *errand, struct err *err);

struct errand_terms {
    const char *token, *token_hash; /* As in struct applicant. */
    errand_fn *run;                 /* Begins once the token has been accepted. It must answer, unless it fails. */
    /* Tells the client of a failure, and closes the exchange. By default that is in Connect's form. */
    void (*fail)(struct errand *errand, struct http_exchange *exchange, const struct err *err);
    void *state; /* For those two. Taken, for free(). */
};
/* For an HTTP request of another protocol. Takes the exchange. */
void errand_start(struct errands *errands, struct http_exchange *exchange, struct errand_terms terms);
/* For a call of ours about a workspace, which has been admitted and whose request has come. Takes the server's end. */
void errand_answer(struct errands *errands, struct call *server, struct forward_caller caller, errand_fn *run);

/* ---- From inside ---- */

void *errand_state(const struct errand *errand);
const struct forward_targets *errand_targets(const struct errand *errand);
const char *errand_token_hash(const struct errand *errand);
int errand_hold(struct errand *errand, size_t more_bytes, struct err *err); /* Counts them in the tenant's share. */
bool errand_may(const struct errand *errand, enum method_id method);        /* On something, if not on everything. */
int errand_sleep(struct errand *errand, uint64_t ms, struct err *err);
void errand_set_deadline(struct errand *errand, uint64_t ms); /* From then on its waits fail. */
/* Around one use of a tool: see pass_begin_tool. End it even if it failed to begin. */
int errand_begin_tool(struct errand *errand, enum method_id method, const char *name, struct slice arguments,
                      struct err *err);
void errand_end_tool(struct errand *errand, const struct err *err);

/* ---- Its HTTP request: exchange.c ---- */

const struct http_head *errand_head(const struct errand *errand);
/* 1 with the body's next bytes, which last until the next wait; 0 at its end; or -1. */
int errand_read(struct errand *errand, struct slice *ret_bytes, struct err *err);
int errand_read_body(struct errand *errand, size_t bytes_max, struct buf *out, struct err *err);
void errand_add_field(struct errand *errand, const char *name, const char *value); /* To the response's head. */
void errand_reply(struct errand *errand, int status, json_t *body); /* Takes the body, which may be NULL. */
/* Instead of that, a response in parts, which ends when the errand succeeds. */
void errand_begin(struct errand *errand, const char *content_type);
bool errand_has_begun(const struct errand *errand);
int errand_write(struct errand *errand, struct slice bytes, struct err *err);
/* The response has no natural end: it holds up no stop of the edge, and gets these bytes now and then. Copies them. */
void errand_keep_alive(struct errand *errand, struct slice bytes);

/* ---- Or its call ---- */

const struct call *errand_server(const struct errand *errand);
const void *errand_request(const struct errand *errand);
int errand_respond(struct errand *errand, struct slice packed, struct err *err);

/* ---- The calls that it makes: leg.c. Each takes its first request, as JSON. ---- */

struct leg;
struct leg *leg_open(struct errand *errand, enum method_id method, json_t *request, struct err *err);
/* Straight to the node of the errand's own call, as a part of that. So the token need not be allowed the method. */
struct leg *leg_open_within(struct errand *errand, enum method_id method, const void *request, struct err *err);
/* A further request, of a method whose requests have `content`. */
int leg_send_content(struct leg *leg, struct slice content, struct err *err);
/* Ends the requests. 1 with a response that lasts until the next, 0 when the call has succeeded, or -1. */
int leg_receive(struct leg *leg, void *ret_response, struct err *err);
void *leg_answer(struct leg *leg, struct err *err); /* The last response, for message_free. */
void drop_leg(struct leg **leg);                    /* Cancels it, unless it has ended. */

/* Returns 0 for more, 1 to end the call there, or -1. */
typedef int errand_response_fn(void *ctx, const void *response, struct err *err);
int errand_call(struct errand *errand, enum method_id method, json_t *request, errand_response_fn *take, void *ctx,
                struct err *err);
/* For message_free. So that an errand is not left half done, all but its first call wait out the tenant's rate. */
void *errand_ask(struct errand *errand, enum method_id method, json_t *request, struct err *err);
int errand_tell(struct errand *errand, enum method_id method, json_t *request, struct err *err);
