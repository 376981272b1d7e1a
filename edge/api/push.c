#include "edge/api/push.h"

#include "common/base/text.h"
#include "edge/api/failure.h"
#include "proto/json.h"
#include "proto/wire/caller.h"

struct pushes {
    struct loop *loop;
    struct bus_client *scheduler;
    LIST_HEAD(, push) all;
};

struct push {
    LIST_ENTRY(push) link;
    struct pushes *pushes;
    struct http_exchange *exchange;
    char *trigger;
    struct buf body;
    struct timer *timer;
    struct call *call;
};

static void refuse(struct http_exchange *exchange, const struct err *err) {
    failure_reply(exchange, failure_status(err), err, NULL);
}

static void on_answer(void *ctx, const void *response, const struct err *err) {
    struct push *push = ctx;
    scoped(buf_free) struct buf text = { 0 };
    if (response) json_append(&text, json_from_message(response));
    if (response)
        http_reply(push->exchange, message_get_string(response, "build")[0] ? 202 : 200,
                   HTTP_FIELDS({ "content-type", "application/json" }), buf_slice(&text));
    else
        refuse(push->exchange, err);
    call_close(push->call, NULL);
    timer_free(push->timer);
    buf_free(&push->body);
    LIST_REMOVE(push, link);
    free(push->trigger);
    free(push);
}

static void on_late(void *push) {
    on_answer(push, NULL, &(struct err){ ERR_DEADLINE_EXCEEDED, "the push took too long; send it again" });
}

static void deliver(struct push *push) {
    const char *given = http_field(http_head(push->exchange)->fields, "x-hub-signature-256") ?: "";
    scoped(drop_mem) char *signature = mem_strdup(text_after(given, "sha256=") ?: "");
    text_make_printable(signature);
    text_lower(signature);
    Bothy__Internal__V1__PushServiceDeliverRequest request = BOTHY__INTERNAL__V1__PUSH_SERVICE_DELIVER_REQUEST__INIT;
    request.trigger = push->trigger;
    request.signature = signature;
    request.body = bytes_of_slice(buf_slice(&push->body));
    http_watch(push->exchange, NULL, NULL);
    push->call = bus_client_call(push->pushes->scheduler, METHOD_PUSH_DELIVER, NULL);
    call_ask(push->call, &request, on_answer, push);
}

static void gather(void *ctx) {
    struct push *push = ctx;
    struct slice bytes;
    struct err err;
    enum http_event event;
    while ((event = http_peek(push->exchange, &bytes, &err)) == HTTP_BYTES) {
        if (bytes.len > PUSH_BYTES_MAX - push->body.len)
            return on_answer(push, NULL,
                             &(struct err){ ERR_TOO_BIG, "a push is at most 1 MiB; start its build by hand" });
        buf_append(&push->body, bytes);
        http_consume(push->exchange, bytes.len);
    }
    if (event == HTTP_DONE) deliver(push);
    if (event == HTTP_FAILED) on_answer(push, NULL, &err);
}

static bool has_room(const struct pushes *pushes, const char *address) {
    size_t count = 0, own_count = 0;
    const struct push *push;
    LIST_FOREACH(push, &pushes->all, link) {
        count++;
        own_count += text_equal(http_peer_address(push->exchange), address);
    }
    return count < PUSHES_MAX && own_count < PUSHES_PER_ADDRESS_MAX;
}

bool pushes_serve(struct pushes *pushes, struct http_exchange *exchange, const char *path) {
    const char *trigger = text_after(path, PUSH_PATH);
    if (!trigger) return false;
    if (!text_equal(http_head(exchange)->method, "POST")) {
        failure_reply(exchange, 405, &(struct err){ ERR_UNIMPLEMENTED, "a trigger takes a git host's POST" },
                      &(struct http_field){ "allow", "POST" });
    } else if (!has_room(pushes, http_peer_address(exchange))) {
        refuse(exchange, &(struct err){ ERR_RATE_LIMITED, "too many pushes are under way; send it again", 1000 });
    } else {
        struct push *push = mem_new(struct push);
        *push = (struct push){ .pushes = pushes,
                               .exchange = exchange,
                               .trigger = mem_strdup(trigger),
                               .timer = timer_new(pushes->loop, on_late, push) };
        text_make_printable(push->trigger);
        LIST_INSERT_HEAD(&pushes->all, push, link);
        timer_start(push->timer, PUSH_MS_MAX);
        http_watch(exchange, gather, push);
    }
    return true;
}

struct pushes *pushes_new(struct loop *loop, struct bus_client *scheduler) {
    return mem_copy(&(struct pushes){ loop, scheduler }, sizeof(struct pushes));
}

void pushes_free(struct pushes *pushes) {
    for (struct push *next = LIST_FIRST(&pushes->all), *push; (push = next);) {
        next = LIST_NEXT(push, link);
        on_answer(push, NULL, &(struct err){ ERR_UNAVAILABLE, "the edge is stopping; send it again" });
    }
    free(pushes);
}
