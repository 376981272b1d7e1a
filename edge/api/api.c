#include "edge/api/api.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "edge/api/cors.h"
#include "edge/api/decoder.h"
#include "edge/api/failure.h"
#include "edge/api/published.h"
#include "edge/api/standard.h"
#include "edge/api/tokenless.h"
#include "edge/e2b/e2b.h"
#include "edge/mcp/mcp.h"
#include "proto/json.h"

#define FIRST_MESSAGE_WAIT_MS 120000
#define NO_TIMEOUT UINT64_MAX

struct api {
    struct loop *loop;
    struct api_options options;
    struct standard *standard;
    struct published *published;
    struct tokenless *tokenless;
    struct errands *errands;
    LIST_HEAD(, request) requests;
};

struct request {
    LIST_ENTRY(request) link;
    struct api *api;
    struct call *call;
    struct forward *forward;
    struct decoder decoder;
    struct reply reply;
    uint64_t start_us;
    bool reading; /* From the token's acceptance to the body's end. */
    /* What the call is taken to hold: the buffers on the way to its owner keep the size of its largest request, and a
     * response stays until the client has read it. */
    size_t request_bytes, response_bytes;
    struct timer *first_message_timer, *deadline_timer;
};

/* Tells the result, which is NULL for success, and frees the request. A call that is still running is cancelled. */
static void request_end(struct request *request, const struct err *err) {
    forward_end(request->forward, call_peer_closed(request->call), err);
    observe_call(call_method(request->call), call_header(request->call), err, clock_monotonic_us() - request->start_us);
    request->reply.format->codec->end(&request->reply, err);
    call_close(request->call, NULL);
    timer_free(request->first_message_timer);
    timer_free(request->deadline_timer);
    buf_free(&request->decoder.pending);
    buf_free(&request->reply.held);
    LIST_REMOVE(request, link);
    free(request);
}

static int hold(struct request *request, struct err *err) {
    return pass_hold(forward_pass(request->forward), request->request_bytes + request->response_bytes, err);
}

/* 1 if something was read, 0 if nothing is there, or -1. */
static int read_some(struct request *request, struct err *err) {
    struct slice bytes;
    if (decoder_expect(&request->decoder, http_head(request->reply.exchange)->length, err) < 0) return -1;
    switch (http_peek(request->reply.exchange, &bytes, err)) {
    case HTTP_WAIT: return 0;
    case HTTP_FAILED: return -1;
    case HTTP_DONE: request->reading = false; return decoder_finish(&request->decoder, err);
    case HTTP_BYTES: break;
    }
    size_t pending_bytes = request->decoder.pending.len + bytes.len;
    if (pending_bytes > request->request_bytes) request->request_bytes = pending_bytes;
    if (hold(request, err) < 0 || decoder_feed(&request->decoder, bytes, err) < 0) return -1;
    http_consume(request->reply.exchange, bytes.len);
    return 1;
}

static int send_requests(struct request *request, struct err *err) {
    int rc = 1;
    while (rc > 0 && request->reading && call_has_room(request->call) && !call_peer_closed(request->call))
        rc = read_some(request, err);
    if (request->decoder.started) timer_free(take_ptr(&request->first_message_timer));
    return rc < 0 ? -1 : 0;
}

static int send_response(struct request *request, struct slice packed, struct err *err) {
    const struct format *format = request->reply.format;
    pass_answer(forward_pass(request->forward), packed);
    scoped(buf_free) struct buf text = { 0 };
    if (format->json) {
        scoped(drop_message) void *message = message_unpack(method_response(call_method(request->call)), packed, err);
        if (!message) return -1;
        json_append(&text, json_from_message(message));
    }
    struct slice bytes = format->json ? buf_slice(&text) : packed;
    request->response_bytes = bytes.len;
    if (hold(request, err) < 0) {
        err->retry_after_ms = 0; /* Or a client might repeat a command that has run. */
        return err_wrap(err, "the call was carried out, but its answer was dropped");
    }
    format->codec->send(&request->reply, bytes);
    return 0;
}

/* The request lasts until the client has taken nearly all, so that what waits for a slow one counts in its share. */
static enum call_event send_responses(struct request *request, struct err *err) {
    struct reply *reply = &request->reply;
    while (http_has_room(reply->exchange)) {
        if (!reply->held.len) request->response_bytes = 0;
        struct slice packed;
        enum call_event event = hold(request, err) < 0 ? CALL_FAILED : call_receive_bytes(request->call, &packed, err);
        if (event == CALL_DONE && reply->held.len > HTTP_SEND_QUEUE_BYTES)
            reply_send_held(reply);
        else if (event != CALL_MESSAGE)
            return event;
        else if (send_response(request, packed, err) < 0)
            return CALL_FAILED;
    }
    return CALL_WAIT;
}

static void wake(void *ctx) {
    struct request *request = ctx;
    struct err err;
    if (http_peer_closed(request->reply.exchange)) {
        request_end(request, &(struct err){ ERR_CANCELED, "the client went away" });
        return;
    }
    enum call_event event = send_requests(request, &err) < 0 ? CALL_FAILED : send_responses(request, &err);
    if (event != CALL_WAIT) request_end(request, event == CALL_DONE ? NULL : &err);
}

static void on_admitted(void *ctx) {
    struct request *request = ctx;
    request->reading = true;
    http_watch(request->reply.exchange, wake, request);
}

static void on_sent(void *request, struct slice packed) {
    pass_ask(forward_pass(((struct request *)request)->forward), packed);
}

static void on_cut(void *request, const struct err *err) { request_end(request, err); }

static void on_deadline(void *request) {
    request_end(request, &(struct err){ ERR_DEADLINE_EXCEEDED,
                                        "the call's deadline passed, and it was cancelled; allow it more time" });
}

static void on_no_first_message(void *request) {
    struct err err;
    err_set(&err, ERR_DEADLINE_EXCEEDED, 0, "no whole request message came in %d seconds; send it sooner",
            FIRST_MESSAGE_WAIT_MS / 1000);
    request_end(request, &err);
}

/* The client's own, if it is safe in a log and in a header. */
static void name_request(struct reply *reply, const char *given) {
    size_t len = given ? strspn(given, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-") : 0;
    if (len && len <= REQUEST_ID_CHARS_MAX && !given[len])
        text_copy(reply->request_id, given);
    else
        crypto_random_word(reply->request_id, ID_CHARS);
    http_add_fields(reply->exchange, HTTP_FIELDS({ "x-request-id", reply->request_id }));
}

static void start_call(struct api *api, struct reply reply, const struct method *method) {
    struct http_fields fields = http_head(reply.exchange)->fields;
    uint64_t timeout_ms = NO_TIMEOUT;
    struct err err;
    if (reply.format->codec->read_head(fields, &timeout_ms, &err) < 0) {
        reply.format->codec->end(&reply, &err);
        return;
    }
    struct call *server, *client = call_open(api->loop, method->id, NULL, &server);
    struct request *request = mem_new(struct request);
    *request = (struct request){ .api = api,
                                 .call = client,
                                 .decoder = { .format = reply.format, .call = client, .sent = on_sent, .ctx = request },
                                 .reply = reply,
                                 .start_us = clock_monotonic_us() };
    LIST_INSERT_HEAD(&api->requests, request, link);
    request->first_message_timer = timer_new(api->loop, on_no_first_message, request);
    timer_start(request->first_message_timer, FIRST_MESSAGE_WAIT_MS);
    if (timeout_ms != NO_TIMEOUT) {
        request->deadline_timer = timer_new(api->loop, on_deadline, request);
        timer_start(request->deadline_timer, timeout_ms);
    }
    struct forward_caller caller = { .token = admission_bearer(http_field(fields, "authorization")),
                                     .tenant = http_field(fields, "bothy-tenant"),
                                     .address = http_peer_address(reply.exchange),
                                     .idempotency_key = http_field(fields, "idempotency-key"),
                                     .request_id = request->reply.request_id,
                                     .deadline_ms = timeout_ms == NO_TIMEOUT ? 0 : clock_monotonic_ms() + timeout_ms };
    request->forward =
        forward_call(&api->options.targets, server, caller, (struct forward_events){ on_admitted, on_cut, request });
    call_watch(client, wake, request);
    http_watch(reply.exchange, wake, request);
}

void api_serve(struct api *api, struct http_exchange *exchange) {
    const struct http_head *head = http_head(exchange);
    scoped(drop_mem) char *path = mem_copy(head->path, strcspn(head->path, "?"));
    if (cors_serve(api->options.origins, exchange) || standard_serve(api->standard, exchange, path) ||
        published_serve(api->published, exchange, path) || tokenless_serve(api->tokenless, exchange, path) ||
        console_serve(api->options.console, exchange, path) ||
        mcp_serve(api->errands, api->options.origins, exchange, path))
        return;
    struct err err, unknown;
    const struct method *method = forward_find_method(path, &unknown);
    const struct format *format = format_choose(http_field(head->fields, "content-type"), method, &err);
    struct reply reply = { .exchange = exchange, .format = format };
    name_request(&reply, http_field(head->fields, "x-request-id"));
    bool grpc = format && format->codec == &codec_grpc;
    if (grpc && http_version(exchange) != 20) {
        err_set(&err, ERR_UNIMPLEMENTED, 0, "gRPC needs HTTP/2; use that, or Connect's content types");
        failure_reply(exchange, 505, &err, NULL);
    } else if (!method) {
        grpc ? format->codec->end(&reply, &unknown) : failure_reply(exchange, 404, &unknown, NULL);
    } else if (!text_equal(head->method, "POST")) {
        err_set(&err, ERR_UNIMPLEMENTED, 0, "methods are not called with %.20s; use POST", head->method);
        failure_reply(exchange, 405, &err, &(struct http_field){ "allow", "POST" });
    } else if (!format) {
        failure_reply(exchange, 415, &err, NULL);
    } else {
        start_call(api, reply, method);
    }
}

bool api_serve_e2b(struct api *api, struct http_exchange *exchange, const struct route_host *host) {
    return e2b_serve(&api->options.targets, exchange, host);
}

void api_set_serving(struct api *api, bool serving) { standard_set_serving(api->standard, serving); }

static bool is_resumed_or_endless(enum method_id method) {
    switch (method) {
    case METHOD_PROCESS_EXEC:
    case METHOD_PROCESS_ATTACH:
    case METHOD_PROCESS_READ:
    case METHOD_PROCESS_WAIT:
    case METHOD_SERVICE_READ:
    case METHOD_FILE_WATCH:
    case METHOD_EVENT_WATCH:
    case METHOD_BUILD_WATCH:
    case METHOD_TASK_WAIT:
    case METHOD_COMMENT_WAIT:
    case METHOD_PORT_FORWARD: return true;
    default: return false;
    }
}

bool api_is_busy(const struct api *api) {
    const struct request *request;
    LIST_FOREACH(request, &api->requests, link)
        if (!is_resumed_or_endless(call_method(request->call)->id)) return true;
    return errands_are_busy(api->errands);
}

struct api *api_new(struct loop *loop, const struct api_options *options) {
    struct api *api = mem_new(struct api);
    *api = (struct api){ .loop = loop,
                         .options = *options,
                         .standard = standard_new(loop, options->reflection),
                         .published = published_new(options->targets.scheduler),
                         .tokenless = tokenless_new(loop, options->targets.scheduler, options->targets.gate),
                         .errands = errands_new(loop, &api->options.targets) };
    api->options.targets.errands = api->errands;
    return api;
}

void api_free(struct api *api) {
    if (!api) return;
    for (struct request *request = LIST_FIRST(&api->requests), *next; request; request = next) {
        next = LIST_NEXT(request, link);
        request_end(request, &(struct err){ ERR_UNAVAILABLE, "the edge is stopping; try again" });
    }
    standard_free(api->standard);
    published_free(api->published);
    tokenless_free(api->tokenless);
    errands_free(api->errands);
    free(api);
}
