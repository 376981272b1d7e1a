#include "edge/api/standard.h"

#include "common/base/text.h"
#include "edge/api/codec.h"
#include "edge/api/envelope.h"
#include "grpc/health/v1/health.pb-c.h"
#include "proto/wire/message.h"

#define HEALTH(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

enum service { REFLECTION, HEALTH_CHECK, HEALTH_WATCH };

static const struct {
    const char *path;
    enum service service;
} methods[] = {
    { "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", REFLECTION },
    { "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", REFLECTION },
    { "/grpc.health.v1.Health/Check", HEALTH_CHECK },
    { "/grpc.health.v1.Health/Watch", HEALTH_WATCH },
};

struct standard {
    struct loop *loop;
    const struct reflection *reflection;
    bool serving;
    LIST_HEAD(, inquiry) inquiries;
};

struct inquiry {
    LIST_ENTRY(inquiry) link;
    struct standard *standard;
    enum service service;
    struct reply reply;
    struct buf pending;
    bool watches; /* A service that there is. */
    struct timer *timer;
};

static void end(struct inquiry *inquiry, const struct err *err) {
    codec_grpc.end(&inquiry->reply, err);
    timer_free(inquiry->timer);
    buf_free(&inquiry->pending);
    LIST_REMOVE(inquiry, link);
    free(inquiry);
}

static void tell_health(struct inquiry *inquiry, bool is_known) {
    Grpc__Health__V1__HealthCheckResponse response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    response.status = !is_known                    ? HEALTH(SERVICE_UNKNOWN)
                      : inquiry->standard->serving ? HEALTH(SERVING)
                                                   : HEALTH(NOT_SERVING);
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(&response, &packed);
    codec_grpc.send(&inquiry->reply, buf_slice(&packed));
}

/* These return 1 when the call has succeeded, 0 to go on, or -1. */

static int answer_health(struct inquiry *inquiry, struct slice packed, struct err *err) {
    scoped(drop_message) Grpc__Health__V1__HealthCheckRequest *request =
        message_unpack(&grpc__health__v1__health_check_request__descriptor, packed, err);
    if (!request) return -1;
    bool is_known = !request->service[0] || reflection_has_service(inquiry->standard->reflection, request->service);
    if (!is_known && inquiry->service == HEALTH_CHECK)
        return err_set(err, ERR_NOT_FOUND, 0, "there is no service \"%.100s\"; leave it empty", request->service);
    inquiry->watches = is_known && inquiry->service == HEALTH_WATCH;
    tell_health(inquiry, is_known);
    return inquiry->service == HEALTH_CHECK;
}

static int answer(struct inquiry *inquiry, struct slice packed, struct err *err) {
    if (inquiry->service != REFLECTION) return answer_health(inquiry, packed, err);
    scoped(buf_free) struct buf response = { 0 };
    if (reflection_answer(inquiry->standard->reflection, packed, &response, err) < 0) return -1;
    codec_grpc.send(&inquiry->reply, buf_slice(&response));
    return 0;
}

static int on_requests_end(const struct inquiry *inquiry, struct err *err) {
    if (inquiry->pending.len || (inquiry->service != REFLECTION && !inquiry->reply.begun))
        return err_set(err, ERR_MALFORMED, 0, "the request ended without a whole message; send one");
    return inquiry->service == REFLECTION;
}

static int step(struct inquiry *inquiry, struct err *err) {
    struct http_exchange *exchange = inquiry->reply.exchange;
    struct buf *pending = &inquiry->pending;
    while (http_has_room(exchange) && !http_peer_closed(exchange)) {
        size_t len = 0;
        int rc = envelope_parse_head(buf_slice(pending), &len, err);
        if (rc < 0) return -1;
        if (len > STANDARD_REQUEST_BYTES_MAX)
            return err_set(err, ERR_TOO_BIG, 0, "the request is over %s", text_size(STANDARD_REQUEST_BYTES_MAX).text);
        if (rc > 0 && pending->len >= ENVELOPE_HEAD_BYTES + len) {
            if ((rc = answer(inquiry, slice_of(pending->ptr + ENVELOPE_HEAD_BYTES, len), err)) != 0) return rc;
            buf_consume(pending, ENVELOPE_HEAD_BYTES + len);
            continue;
        }
        struct slice bytes;
        enum http_event event = http_peek(exchange, &bytes, err);
        if (event != HTTP_BYTES)
            return event == HTTP_WAIT ? 0 : event == HTTP_DONE ? on_requests_end(inquiry, err) : -1;
        if (bytes.len > STANDARD_REQUEST_BYTES_MAX) bytes.len = STANDARD_REQUEST_BYTES_MAX;
        buf_append(pending, bytes);
        http_consume(exchange, bytes.len);
    }
    return http_peer_closed(exchange);
}

static void wake(void *inquiry) {
    struct err err;
    int rc = step(inquiry, &err);
    if (rc != 0) end(inquiry, rc < 0 ? &err : NULL);
}

static void on_old(void *inquiry) {
    end(inquiry, &(struct err){ ERR_UNAVAILABLE, "this call has been open for long enough; make it again" });
}

static bool has_room(const struct standard *standard, const char *address) {
    size_t all = 0, own = 0;
    const struct inquiry *inquiry;
    LIST_FOREACH(inquiry, &standard->inquiries, link) {
        all++;
        own += text_equal(http_peer_address(inquiry->reply.exchange), address);
    }
    return all < STANDARD_CALLS_MAX && own < STANDARD_CALLS_PER_ADDRESS_MAX;
}

static void start(struct standard *standard, struct reply reply, enum service service) {
    struct err err = { ERR_RESOURCE_EXHAUSTED, "too many calls without a token are open; try again", 1000 };
    uint64_t clients_own_ms;
    if (!has_room(standard, http_peer_address(reply.exchange)) ||
        codec_grpc.read_head(http_head(reply.exchange)->fields, &clients_own_ms, &err) < 0)
        return codec_grpc.end(&reply, &err);
    struct inquiry *inquiry = mem_new(struct inquiry);
    *inquiry = (struct inquiry){ .standard = standard, .service = service, .reply = reply };
    inquiry->timer = timer_new(standard->loop, on_old, inquiry);
    timer_start(inquiry->timer, STANDARD_CALL_MINUTES_MAX * (uint64_t)60000);
    LIST_INSERT_HEAD(&standard->inquiries, inquiry, link);
    http_watch(reply.exchange, wake, inquiry);
}

bool standard_serve(struct standard *standard, struct http_exchange *exchange, const char *path) {
    const struct http_head *head = http_head(exchange);
    if (text_equal(path, "/healthz") && (text_equal(head->method, "GET") || text_equal(head->method, "HEAD"))) {
        http_reply(exchange, standard->serving ? 200 : 503, HTTP_FIELDS({ "content-type", "text/plain" }),
                   slice_str(standard->serving ? "ok\n" : "starting or stopping\n"));
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (!text_equal(path, methods[i].path)) continue;
        const struct format *format = format_of_grpc(head);
        if (format) start(standard, (struct reply){ .exchange = exchange, .format = format }, methods[i].service);
        return format;
    }
    return false;
}

void standard_set_serving(struct standard *standard, bool serving) {
    if (serving == standard->serving) return;
    standard->serving = serving;
    struct inquiry *inquiry;
    LIST_FOREACH(inquiry, &standard->inquiries, link)
        if (inquiry->watches) tell_health(inquiry, true);
}

struct standard *standard_new(struct loop *loop, const struct reflection *reflection) {
    struct standard *standard = mem_new(struct standard);
    *standard = (struct standard){ .loop = loop, .reflection = reflection };
    return standard;
}

void standard_free(struct standard *standard) {
    for (struct inquiry *inquiry = LIST_FIRST(&standard->inquiries), *next; inquiry; inquiry = next) {
        next = LIST_NEXT(inquiry, link);
        end(inquiry, &(struct err){ ERR_UNAVAILABLE, "the edge is stopping; try again" });
    }
    free(standard);
}
