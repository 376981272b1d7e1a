#include "edge/api/tokenless.h"

#include "common/base/text.h"
#include "edge/api/failure.h"
#include "proto/json.h"
#include "proto/wire/caller.h"

struct tokenless {
    struct loop *loop;
    struct bus_client *scheduler;
    struct gate *gate;
    LIST_HEAD(, request) all;
};

struct request {
    LIST_ENTRY(request) link;
    struct tokenless *set;
    struct http_exchange *exchange;
    enum method_id method;
    char *trigger;
    struct buf body;
    struct timer *timer;
    struct call *call;
};

static void refuse(struct http_exchange *exchange, const struct err *err) {
    failure_reply(exchange, failure_status(err), err, NULL);
}

static void reply(const struct request *request, const void *response) {
    const Bothy__Internal__V1__SignInServiceFinishResponse *finished = response;
    for (size_t i = 0; request->method == METHOD_SIGN_IN_FINISH && i < finished->n_sessions; i++)
        if (finished->sessions[i]->token)
            gate_note_sign_in(request->set->gate, finished->sessions[i]->token, http_peer_address(request->exchange));
    scoped(buf_free) struct buf text = { 0 };
    json_append(&text, json_from_message(response));
    http_reply(request->exchange, message_get_string(response, "build")[0] ? 202 : 200,
               HTTP_FIELDS({ "content-type", "application/json" }, { "cache-control", "no-store" }), buf_slice(&text));
}

static void on_answer(void *ctx, const void *response, const struct err *err) {
    struct request *request = ctx;
    response ? reply(request, response) : refuse(request->exchange, err);
    call_close(request->call, NULL);
    timer_free(request->timer);
    buf_free(&request->body);
    LIST_REMOVE(request, link);
    free(request->trigger);
    free(request);
}

static void on_late(void *request) {
    on_answer(request, NULL, &(struct err){ ERR_DEADLINE_EXCEEDED, "the request took too long; send it again" });
}

static void *read_push(const struct request *request) {
    const char *given = http_field(http_head(request->exchange)->fields, "x-hub-signature-256") ?: "";
    scoped(drop_mem) char *signature = mem_strdup(text_after(given, "sha256=") ?: "");
    text_make_printable(signature);
    text_lower(signature);
    Bothy__Internal__V1__PushServiceDeliverRequest push = BOTHY__INTERNAL__V1__PUSH_SERVICE_DELIVER_REQUEST__INIT;
    push.trigger = request->trigger;
    push.signature = signature;
    push.body = bytes_of_slice(buf_slice(&request->body));
    return message_clone(&push);
}

static void *read_json(const struct request *request, struct err *err) {
    const ProtobufCMessageDescriptor *type = method_request(method_get(request->method));
    scoped(buf_free) struct buf packed = { 0 };
    return json_to_protobuf(type, buf_slice(&request->body), &packed, err) < 0
               ? NULL
               : message_unpack(type, buf_slice(&packed), err);
}

static void deliver(struct request *request) {
    struct err err;
    scoped(drop_message) void *message =
        request->method == METHOD_PUSH_DELIVER ? read_push(request) : read_json(request, &err);
    if (!message) return on_answer(request, NULL, &err);
    http_watch(request->exchange, NULL, NULL);
    request->call = bus_client_call(request->set->scheduler, request->method, NULL);
    call_ask(request->call, message, on_answer, request);
}

static void gather(void *ctx) {
    struct request *request = ctx;
    bool is_push = request->method == METHOD_PUSH_DELIVER;
    size_t bytes_max = is_push ? PUSH_BYTES_MAX : method_get(request->method)->request_bytes_max;
    struct slice bytes;
    struct err err;
    enum http_event event;
    while ((event = http_peek(request->exchange, &bytes, &err)) == HTTP_BYTES) {
        if (bytes.len > bytes_max - request->body.len) {
            err_set(&err, ERR_TOO_BIG, 0, "a %s is at most %s; %s", is_push ? "push" : "sign-in",
                    text_size(bytes_max).text, is_push ? "start its build by hand" : "sign in again");
            return on_answer(request, NULL, &err);
        }
        buf_append(&request->body, bytes);
        http_consume(request->exchange, bytes.len);
    }
    if (event == HTTP_DONE) deliver(request);
    if (event == HTTP_FAILED) on_answer(request, NULL, &err);
}

static bool has_room(const struct tokenless *set, const char *address) {
    size_t count = 0, own_count = 0;
    const struct request *request;
    LIST_FOREACH(request, &set->all, link) {
        count++;
        own_count += text_equal(http_peer_address(request->exchange), address);
    }
    return count < TOKENLESS_MAX && own_count < TOKENLESS_PER_ADDRESS_MAX;
}

bool tokenless_serve(struct tokenless *set, struct http_exchange *exchange, const char *path) {
    const char *trigger = text_after(path, PUSH_PATH), *verb = http_head(exchange)->method;
    if (!trigger && !text_equal(path, SIGN_IN_PATH)) return false;
    bool posts = text_equal(verb, "POST");
    if (!posts && (trigger || !text_equal(verb, "GET"))) {
        struct err err;
        err_set(&err, ERR_UNIMPLEMENTED, 0, "%s", trigger ? "a trigger takes a git host's POST" : "use GET or POST");
        failure_reply(exchange, 405, &err, &(struct http_field){ "allow", trigger ? "POST" : "GET, POST" });
    } else if (!has_room(set, http_peer_address(exchange))) {
        refuse(exchange,
               &(struct err){ ERR_RATE_LIMITED, "too many such requests are under way; send it again", 1000 });
    } else {
        struct request *request = mem_new(struct request);
        *request = (struct request){ .set = set,
                                     .exchange = exchange,
                                     .method = trigger ? METHOD_PUSH_DELIVER
                                               : posts ? METHOD_SIGN_IN_FINISH
                                                       : METHOD_SIGN_IN_DESCRIBE,
                                     .trigger = mem_strdup(trigger ?: ""),
                                     .timer = timer_new(set->loop, on_late, request) };
        text_make_printable(request->trigger);
        LIST_INSERT_HEAD(&set->all, request, link);
        timer_start(request->timer, TOKENLESS_MS_MAX);
        http_watch(exchange, gather, request);
    }
    return true;
}

struct tokenless *tokenless_new(struct loop *loop, struct bus_client *scheduler, struct gate *gate) {
    return mem_copy(&(struct tokenless){ loop, scheduler, gate }, sizeof(struct tokenless));
}

void tokenless_free(struct tokenless *set) {
    for (struct request *next = LIST_FIRST(&set->all), *request; (request = next);) {
        next = LIST_NEXT(request, link);
        on_answer(request, NULL, &(struct err){ ERR_UNAVAILABLE, "the edge is stopping; send it again" });
    }
    free(set);
}
