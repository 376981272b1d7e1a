/* An errand's life, and its waits. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "edge/api/failure.h"
#include "edge/errand/fiber.h"
#include "edge/errand/internal.h"

#define CLIENT_WAIT_MS 120000
#define OWN_BYTES (64 * KIB) /* About what its stack takes. */

void errand_wake(void *errand) { task_schedule(&((struct errand *)errand)->resume); }

void errand_cut(void *ctx, const struct err *err) {
    struct errand *errand = ctx;
    if (!errand->pass) return;
    errand->why = *err;
    pass_end(take_ptr(&errand->pass), err);
    errand_wake(errand);
}

int errand_check(struct errand *errand, struct err *err) {
    if (errand->server ? call_peer_closed(errand->server) : errand->exchange && http_peer_closed(errand->exchange))
        errand_cut(errand, &(struct err){ ERR_CANCELED, "the client went away" });
    return errand->pass ? 0 : (*err = errand->why, -1);
}

int errand_await(struct errand *errand, struct err *err) {
    if (errand->pass) fiber_yield(errand->fiber);
    return errand_check(errand, err);
}

void drop_timer(struct timer **timer) { timer_free(*timer); }

static void on_silence(void *errand) {
    errand_cut(errand,
               &(struct err){ ERR_CLIENT_TOO_SLOW, "the client sent or read nothing for 2 minutes; be quicker" });
}

int errand_await_client(struct errand *errand, struct err *err) {
    scoped(drop_timer) struct timer *timer = timer_new(errand->errands->loop, on_silence, errand);
    timer_start(timer, CLIENT_WAIT_MS);
    return errand_await(errand, err);
}

int errand_sleep(struct errand *errand, uint64_t ms, struct err *err) {
    scoped(drop_timer) struct timer *timer = timer_new(errand->errands->loop, errand_wake, errand);
    for (uint64_t now_ms = clock_monotonic_ms(), end_ms = now_ms + ms; now_ms < end_ms; now_ms = clock_monotonic_ms()) {
        timer_start(timer, end_ms - now_ms);
        if (errand_await(errand, err) < 0) return -1;
    }
    return 0;
}

static void on_deadline(void *errand) {
    errand_cut(errand, &(struct err){ ERR_DEADLINE_EXCEEDED, "the call's deadline passed; allow it more time" });
}

void errand_set_deadline(struct errand *errand, uint64_t ms) {
    if (!errand->deadline) errand->deadline = timer_new(errand->errands->loop, on_deadline, errand);
    timer_start(errand->deadline, ms);
}

/* ---- Its life ---- */

static int admit(struct errand *errand, struct err *err) {
    int rc = errand_check(errand, err);
    while (rc == 0 && (rc = pass_admit(errand->pass, &(struct admission){ 0 }, err)) == 0)
        rc = errand_await(errand, err);
    if (rc < 0) errand_cut(errand, err);
    return rc < 0 ? -1 : errand_hold(errand, OWN_BYTES, err);
}

static void fail_as_connect(struct errand *errand, struct http_exchange *exchange, const struct err *err) {
    errand->has_begun ? http_close(exchange) : failure_reply(exchange, failure_status(err), err, NULL);
}

static void end(struct errand *errand, const struct err *err) {
    if (errand->pass) pass_end(take_ptr(&errand->pass), NULL); /* A call that it made has told of any refusal. */
    call_close(take_ptr(&errand->server), err);
    if (!errand->exchange) return;
    if (err) return (errand->terms.fail ?: fail_as_connect)(errand, take_ptr(&errand->exchange), err);
    http_finish(errand->exchange, HTTP_NO_FIELDS);
    http_close(take_ptr(&errand->exchange));
}

static void carry_out(void *ctx) {
    struct errand *errand = ctx;
    struct err err;
    end(errand, admit(errand, &err) < 0 || errand->terms.run(errand, &err) < 0 ? &err : NULL);
}

static void errand_free(struct errand *errand) {
    task_cancel(&errand->resume);
    LIST_REMOVE(errand, link);
    timer_free(errand->deadline);
    timer_free(errand->keep_alive);
    buf_free(&errand->filler);
    const struct forward_caller *caller = &errand->caller;
    const char *owned[] = { caller->token_hash, caller->tenant, caller->address, caller->request_id,
                            errand->terms.state };
    for (size_t i = 0; i < COUNT_OF(owned); i++) free((char *)owned[i]);
    free(errand);
}

static void resume(void *ctx) {
    struct errand *errand = ctx;
    if (!fiber_resume(errand->fiber)) errand_free(errand);
}

static struct errand *errand_new(struct errands *errands, struct forward_caller caller, struct errand_terms terms) {
    struct errand *errand = mem_new(struct errand);
    *errand = (struct errand){
        .errands = errands,
        .terms = terms,
        .caller = { .token_hash = mem_strdup(caller.token_hash ?: admission_hash(caller.token).text),
                    .tenant = mem_strdup(caller.tenant ?: ""),
                    .address = mem_strdup(caller.address),
                    .request_id = mem_strdup(caller.request_id) },
        .resume = { .loop = errands->loop, .run = resume, .ctx = errand },
    };
    LIST_INSERT_HEAD(&errands->all, errand, link);
    return errand;
}

static void launch(struct errand *errand) {
    struct err err;
    if (!(errand->fiber = fiber_new(carry_out, errand, &err))) {
        end(errand, &err);
        return errand_free(errand);
    }
    /* Its own pass is for the method that any token may call. */
    struct applicant applicant = { .token_hash = errand->caller.token_hash,
                                   .address = errand->caller.address,
                                   .method = method_get(METHOD_TOKEN_IDENTIFY),
                                   .tenant = errand->caller.tenant,
                                   .is_unrated = true };
    errand->pass = pass_new(errand->errands->targets->gate, &applicant, errand_wake, errand_cut, errand);
    errand->server ? call_watch(errand->server, errand_wake, errand)
                   : http_watch(errand->exchange, errand_wake, errand);
}

void errand_start(struct errands *errands, struct http_exchange *exchange, struct errand_terms terms) {
    char request_id[ID_CHARS + 1];
    crypto_random_word(request_id, ID_CHARS);
    http_add_fields(exchange, HTTP_FIELDS({ "x-request-id", request_id }));
    struct forward_caller caller = { .token = terms.token,
                                     .token_hash = terms.token_hash,
                                     .tenant = http_field(http_head(exchange)->fields, "bothy-tenant"),
                                     .address = http_peer_address(exchange),
                                     .request_id = request_id };
    struct errand *errand = errand_new(errands, caller, terms);
    errand->exchange = exchange;
    launch(errand);
}

void errand_answer(struct errands *errands, struct call *server, struct forward_caller caller, errand_fn *run) {
    const void *request;
    struct err err = { ERR_CANCELED, "the client went away" };
    if (call_receive(server, &request, &err) != CALL_MESSAGE) return call_close(server, &err);
    struct errand *errand = errand_new(errands, caller, (struct errand_terms){ .run = run });
    errand->server = server;
    errand->request = request;
    launch(errand);
}

struct errands *errands_new(struct loop *loop, const struct forward_targets *targets) {
    return mem_copy(&(struct errands){ loop, targets }, sizeof(struct errands));
}

bool errands_are_busy(const struct errands *errands) {
    const struct errand *errand;
    LIST_FOREACH(errand, &errands->all, link)
        if (!errand->keep_alive) return true;
    return false;
}

void errands_free(struct errands *errands) {
    /* One that is cut waits no more, and so starts no other. */
    for (struct errand *next = LIST_FIRST(&errands->all), *errand; (errand = next);) {
        next = LIST_NEXT(errand, link);
        errand_cut(errand, &(struct err){ ERR_UNAVAILABLE, "the edge is stopping; try again" });
        resume(errand);
    }
    free(errands);
}

/* ---- From inside ---- */

void *errand_state(const struct errand *errand) { return errand->terms.state; }
const struct forward_targets *errand_targets(const struct errand *errand) { return errand->errands->targets; }
const char *errand_token_hash(const struct errand *errand) { return errand->caller.token_hash; }
const struct call *errand_server(const struct errand *errand) { return errand->server; }
const void *errand_request(const struct errand *errand) { return errand->request; }

int errand_hold(struct errand *errand, size_t more_bytes, struct err *err) {
    return errand_check(errand, err) < 0 ? -1 : pass_hold(errand->pass, errand->held_bytes += more_bytes, err);
}

bool errand_may(const struct errand *errand, enum method_id method) {
    return errand->pass && pass_may_call(errand->pass, method_get(method));
}

int errand_begin_tool(struct errand *errand, enum method_id method, const char *name, struct slice arguments,
                      struct err *err) {
    if (errand_check(errand, err) < 0) return -1;
    return pass_begin_tool(errand->pass, method_get(method), name, arguments, &errand->caller.within, err);
}

void errand_end_tool(struct errand *errand, const struct err *err) { trace_end(take_ptr(&errand->caller.within), err); }

int errand_respond(struct errand *errand, struct slice packed, struct err *err) {
    call_send_bytes(errand->server, packed);
    while (!call_has_room(errand->server))
        if (errand_await(errand, err) < 0) return -1;
    return 0;
}
