#include "edge/errand/errand.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "edge/api/failure.h"
#include "edge/errand/fiber.h"
#include "proto/json.h"
#include "proto/observe.h"

#define BODY_WAIT_MS 120000
#define OWN_BYTES (64 * KIB) /* About what its stack takes. */

struct errands {
    struct loop *loop;
    const struct forward_targets *targets;
    LIST_HEAD(, errand) all;
};

struct errand {
    LIST_ENTRY(errand) link;
    struct errands *errands;
    struct http_exchange *exchange; /* NULL once it is answered. */
    struct forward_caller caller;
    char request_id[ID_CHARS + 1];
    errand_fn *run;
    struct fiber *fiber;
    struct task resume;
    struct pass *pass; /* NULL once it is cut, and then `why` says why. */
    struct err why;
    size_t held_bytes;
};

static void wake(void *errand) { task_schedule(&((struct errand *)errand)->resume); }

static void on_cut(void *ctx, const struct err *err) {
    struct errand *errand = ctx;
    if (!errand->pass) return;
    errand->why = *err;
    pass_end(take_ptr(&errand->pass), err);
    wake(errand);
}

static int check(struct errand *errand, struct err *err) {
    if (http_peer_closed(errand->exchange)) on_cut(errand, &(struct err){ ERR_CANCELED, "the client went away" });
    return errand->pass ? 0 : (*err = errand->why, -1);
}

static int await(struct errand *errand, struct err *err) {
    if (errand->pass) fiber_yield(errand->fiber);
    return check(errand, err);
}

/* ---- Its life ---- */

static int admit(struct errand *errand, struct err *err) {
    int rc = check(errand, err);
    while (rc == 0 && (rc = pass_admit(errand->pass, &(struct admission){ 0 }, err)) == 0) rc = await(errand, err);
    return rc < 0 ? -1 : errand_hold(errand, OWN_BYTES, err);
}

static void carry_out(void *ctx) {
    struct errand *errand = ctx;
    struct err err;
    int rc = admit(errand, &err) < 0 ? -1 : errand->run(errand, &err);
    if (errand->pass) pass_end(errand->pass, rc < 0 ? &err : NULL);
    if (errand->exchange) failure_reply(errand->exchange, failure_status(&err), &err, NULL);
}

static void resume(void *ctx) {
    struct errand *errand = ctx;
    if (fiber_resume(errand->fiber)) return;
    task_cancel(&errand->resume);
    LIST_REMOVE(errand, link);
    free(errand);
}

void errand_start(struct errands *errands, struct http_exchange *exchange, const char *token, errand_fn *run) {
    scoped(drop_mem) struct errand *errand = mem_new(struct errand);
    struct err err;
    *errand = (struct errand){
        .errands = errands,
        .exchange = exchange,
        .caller = { .token = token,
                    .tenant = http_field(http_head(exchange)->fields, "bothy-tenant"),
                    .address = http_peer_address(exchange),
                    .request_id = errand->request_id },
        .run = run,
        .fiber = fiber_new(carry_out, errand, &err),
        .resume = { .loop = errands->loop, .run = resume, .ctx = errand },
    };
    if (!errand->fiber) return failure_reply(exchange, failure_status(&err), &err, NULL);
    crypto_random_word(errand->request_id, ID_CHARS);
    http_add_fields(exchange, HTTP_FIELDS({ "x-request-id", errand->request_id }));
    /* Its own pass is for the method that any token may call. */
    struct applicant applicant = { token, errand->caller.address, method_get(METHOD_TOKEN_IDENTIFY),
                                   errand->caller.tenant };
    errand->pass = pass_new(errands->targets->gate, &applicant, wake, on_cut, errand);
    http_watch(exchange, wake, errand);
    struct errand *kept = take_ptr(&errand);
    LIST_INSERT_HEAD(&errands->all, kept, link);
}

struct errands *errands_new(struct loop *loop, const struct forward_targets *targets) {
    return mem_copy(&(struct errands){ loop, targets }, sizeof(struct errands));
}

bool errands_are_busy(const struct errands *errands) { return !LIST_EMPTY(&errands->all); }

void errands_free(struct errands *errands) {
    for (struct errand *next = LIST_FIRST(&errands->all), *errand; (errand = next);) {
        next = LIST_NEXT(errand, link);
        on_cut(errand, &(struct err){ ERR_UNAVAILABLE, "the edge is stopping; try again" });
        resume(errand);
    }
    free(errands);
}

/* ---- Its request ---- */

int errand_hold(struct errand *errand, size_t more_bytes, struct err *err) {
    return check(errand, err) < 0 ? -1 : pass_hold(errand->pass, errand->held_bytes += more_bytes, err);
}

bool errand_may(const struct errand *errand, enum method_id method) {
    return errand->pass && pass_may_call(errand->pass, method_get(method));
}

static void on_late(void *errand) {
    on_cut(errand, &(struct err){ ERR_DEADLINE_EXCEEDED, "the request's body took too long; send it sooner" });
}

static void drop_timer(struct timer **timer) { timer_free(*timer); }

int errand_read_body(struct errand *errand, size_t bytes_max, struct buf *out, struct err *err) {
    scoped(drop_timer) struct timer *timer = timer_new(errand->errands->loop, on_late, errand);
    timer_start(timer, BODY_WAIT_MS);
    for (struct slice bytes;;) {
        enum http_event event = http_peek(errand->exchange, &bytes, err);
        if (event == HTTP_DONE) return 0;
        if (event == HTTP_FAILED || (event == HTTP_WAIT && await(errand, err) < 0)) return -1;
        if (event == HTTP_WAIT) continue;
        if (bytes.len > bytes_max - out->len)
            return err_set(err, ERR_TOO_BIG, 0, "the request is over %s; send less at once", text_size(bytes_max).text);
        if (errand_hold(errand, bytes.len, err) < 0) return -1;
        buf_append(out, bytes);
        http_consume(errand->exchange, bytes.len);
    }
}

void errand_reply(struct errand *errand, int status, json_t *body) {
    scoped(buf_free) struct buf text = { 0 };
    if (body) json_append(&text, body);
    http_reply(take_ptr(&errand->exchange), status, HTTP_FIELDS({ "content-type", "application/json" }),
               buf_slice(&text));
}

/* ---- Its calls ---- */

struct inner {
    struct errand *errand;
    struct call *call;
    struct forward *forward; /* NULL once it is cut, and then `why` says why. */
    struct err why;
};

static void on_inner_admitted(void *inner) {}

static void on_inner_cut(void *ctx, const struct err *err) {
    struct inner *inner = ctx;
    inner->why = *err;
    forward_end(take_ptr(&inner->forward), call_peer_closed(inner->call), err);
    wake(inner->errand);
}

static int receive_all(struct inner *inner, errand_response_fn *take, void *ctx, struct err *err) {
    for (struct slice packed; inner->forward;) {
        enum call_event event = call_receive_bytes(inner->call, &packed, err);
        if (event == CALL_DONE) return 0;
        if (event == CALL_FAILED || (event == CALL_WAIT && await(inner->errand, err) < 0)) return -1;
        if (event == CALL_WAIT) continue;
        pass_answer(forward_pass(inner->forward), packed);
        scoped(drop_message) void *response = message_unpack(method_response(call_method(inner->call)), packed, err);
        int rc = response ? take(ctx, response, err) : -1;
        if (rc) return rc < 0 ? -1 : 0;
    }
    return *err = inner->why, -1;
}

static int pack_request(const struct method *method, json_t *request, struct buf *out, struct err *err) {
    scoped(buf_free) struct buf text = { 0 };
    if (!request) return err_set(err, ERR_INVALID_ARGUMENT, 0, "a value is not text in UTF-8");
    json_append(&text, request);
    if (json_to_protobuf(method_request(method), buf_slice(&text), out, err) < 0) return -1;
    if (out->len <= method->request_bytes_max) return 0;
    return err_set(err, ERR_TOO_BIG, 0, "it is over %s; send less", text_size(method->request_bytes_max).text);
}

int errand_call(struct errand *errand, enum method_id method, json_t *request, errand_response_fn *take, void *ctx,
                struct err *err) {
    scoped(buf_free) struct buf packed = { 0 };
    if (pack_request(method_get(method), request, &packed, err) < 0 || check(errand, err) < 0) return -1;
    uint64_t start_us = clock_monotonic_us();
    struct call *server;
    struct inner inner = { errand, call_open(errand->errands->loop, method, NULL, &server) };
    inner.forward = forward_call(errand->errands->targets, server, errand->caller,
                                 (struct forward_events){ on_inner_admitted, on_inner_cut, &inner });
    call_send_bytes(inner.call, buf_slice(&packed));
    call_finish(inner.call);
    call_watch(inner.call, wake, errand);
    int rc = receive_all(&inner, take, ctx, err);
    if (inner.forward) forward_end(inner.forward, call_peer_closed(inner.call), rc < 0 ? err : NULL);
    observe_call(method_get(method), call_header(inner.call), rc < 0 ? err : NULL, clock_monotonic_us() - start_us);
    call_close(inner.call, NULL);
    return rc;
}

static int keep_last(void *ctx, const void *response, struct err *err) {
    void **kept = ctx;
    message_free(*kept);
    *kept = message_clone(response);
    return 0;
}

void *errand_ask(struct errand *errand, enum method_id method, json_t *request, struct err *err) {
    scoped(drop_message) void *response = NULL;
    if (errand_call(errand, method, request, keep_last, &response, err) < 0) return NULL;
    if (!response) err_set(err, ERR_INTERNAL, 0, "%s gave no answer", method_name(method_get(method)).text);
    return take_ptr(&response);
}
