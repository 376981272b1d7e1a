#include "nodelet/gateway/intercept.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/net/client.h"
#include "common/net/exchange.h"
#include "common/net/head.h"
#include "common/net/server.h"
#include "nodelet/gateway/forge.h"
#include "nodelet/gateway/identity.h"
#include "nodelet/gateway/judge/stamp.h"
#include "nodelet/gateway/upstream.h"

#include "proto/wire/message.h"
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

struct intercept {
    struct intercept_events events;
    struct task ended;
    struct http_server *server;
    struct upstreams upstreams;
    LIST_HEAD(, request) requests;
    struct map secrets; /* The names of those that were used. */
};

struct request {
    LIST_ENTRY(request) link;
    struct intercept *intercept;
    struct http_exchange *inside, *outside;
    struct upstream *upstream;
    bool has_responded, has_sent_all;
    /* While a task runs, for a request that had a secret put on it. */
    bool may_ask_model, reads_reply;
    int64_t start_us;
    uint64_t sent_bytes, received_bytes;
    struct model_reader reader;
};

/* One that was cut short counts for what it had said. */
static void note_model_reply(struct request *request) {
    const struct upstreams *set = &request->intercept->upstreams;
    Google__Protobuf__Timestamp start = timestamp_from_us(request->start_us);
    Google__Protobuf__Duration duration =
        duration_from_ms((uint64_t)MAX(clock_wall_us() - request->start_us, 0) / 1000);
    Bothy__V1__TraceItem item = BOTHY__V1__TRACE_ITEM__INIT;
    item.time = &start;
    item.duration = &duration;
    item.host = (char *)set->target.name;
    item.request_bytes = request->sent_bytes;
    item.response_bytes = request->received_bytes;
    guest_note_model_reply(set->guest, &request->reader, &item);
    model_reader_free(&request->reader);
}

static void request_free(struct request *request) {
    if (request->reads_reply) note_model_reply(request);
    http_close(request->inside);
    http_close(request->outside);
    upstream_release(request->upstream);
    LIST_REMOVE(request, link);
    free(request);
}

static struct target target_of(const struct upstreams *set) {
    return (struct target){ set->target.name, set->has_address ? &set->last_address : NULL, set->target.port };
}

/* The steps below return 1 when done, 0 to wait, or -1 when the request has been answered or cannot be. */

static int refuse(struct request *request, struct verdict verdict) {
    const struct upstreams *set = &request->intercept->upstreams;
    guest_log(set->guest, &(struct passing){ .target = target_of(set), .verdict = verdict });
    if (request->has_responded) return -1;
    int status = verdict.outcome >= OUTCOME_UNREACHABLE            ? 502
                 : verdict.outcome == OUTCOME_TOO_MANY_CONNECTIONS ? 429
                                                                   : 403;
    scoped(drop_mem) char *text = mem_printf("bothy: %s: %s\n", set->target.name, verdict.why);
    http_reply(take_ptr(&request->inside), status,
               HTTP_FIELDS({ "content-type", "text/plain" }, { "bothy-reason", outcome_name(verdict.outcome) }),
               slice_str(text));
    return -1;
}

static void advance(void *request);

static int connect_upstream(struct request *request) {
    struct upstreams *set = &request->intercept->upstreams;
    /* gRPC needs HTTP/2, and every other server has HTTP/1.1. */
    const char *type = http_field(http_head(request->inside)->fields, "content-type") ?: "";
    int version = http_version(request->inside) == 20 && text_after(type, "application/grpc") ? 20 : 11;
    struct verdict verdict;
    if (!request->upstream && !(request->upstream = upstream_take(set, version, advance, request, &verdict)))
        return refuse(request, verdict);
    int rc = upstream_connect(request->upstream);
    return rc < 0 ? refuse(request, request->upstream->dialer->verdict) : rc;
}

static int send_head(struct request *request) {
    struct intercept *intercept = request->intercept;
    struct guest *guest = intercept->upstreams.guest;
    struct target target = intercept->upstreams.target;
    struct http_head head = *http_head(request->inside);
    if (!text_equal(host_of_authority(slice_str(head.authority)).text, target.name))
        return refuse(request, verdict_of(OUTCOME_NAME_MISMATCH, "the request's Host is another; connect to that"));
    int rc = connect_upstream(request);
    if (rc <= 0) return rc;
    const char *identity = NULL;
    struct err err;
    if (law_wants_identity(guest->law, target) && (rc = identity_get(guest, target.name, &identity, &err)) <= 0)
        return rc < 0 ? refuse(request, verdict_of(OUTCOME_UNAVAILABLE, err.text)) : 0;
    scoped(stamped_free) struct stamped stamped = stamp_request(law_terms(guest->law), target, &head, identity);
    request->may_ask_model = guest->task[0] && stamped.secrets.count && text_equal(head.method, "POST");
    request->start_us = clock_wall_us();
    if (request->may_ask_model) stamped_ask_for_plain_reply(&stamped);
    MAP_FOREACH(secret, &stamped.secrets) map_put(&intercept->secrets, secret->key, intercept);
    struct rule_text authority = rule_for(target.name, target.port == HTTPS_PORT ? 0 : target.port);
    if (strchr(head.authority, ':') && target.port == HTTPS_PORT) authority = rule_for(target.name, target.port);
    head.authority = authority.text;
    head.fields = stamped.fields;
    request->outside = http_request(request->upstream->client, &head);
    http_watch(request->outside, advance, request);
    return 1;
}

static enum http_event pass_body(struct request *request, struct http_exchange *from, struct http_exchange *to,
                                 struct bucket *bucket, struct err *err) {
    const struct intercept_events *events = &request->intercept->events;
    for (struct slice bytes; http_has_room(to);) {
        enum http_event event = http_peek(from, &bytes, err);
        if (event == HTTP_DONE) http_finish(to, http_trailers(from));
        if (event != HTTP_BYTES) return event;
        if (!(bytes.len = bucket_offer(bucket, bytes.len, clock_monotonic_us()))) {
            events->throttled(events->ctx);
            break;
        }
        bucket_spend(bucket, bytes.len);
        *(from == request->inside ? &request->sent_bytes : &request->received_bytes) += bytes.len;
        if (request->reads_reply && from == request->outside) model_reader_feed(&request->reader, bytes);
        http_send(to, bytes);
        http_consume(from, bytes.len);
    }
    return HTTP_WAIT;
}

/* A connection that lay idle may have been closed just as it was used again. */
static bool can_retry(const struct request *request) {
    const struct http_head *head = http_head(request->inside);
    bool reads = text_equal(head->method, "GET") || text_equal(head->method, "HEAD");
    return request->upstream->is_reused && !request->has_responded && head->length == 0 &&
           http_retry(request->outside) >= (reads ? HTTP_RETRY_IF_IDEMPOTENT : HTTP_RETRY_SAFE);
}

static int on_server_failed(struct request *request, const struct err *err) {
    if (err->reason == ERR_UNTRUSTED_CERTIFICATE) {
        scoped(drop_mem) char *why = mem_printf("nothing was sent, since the gateway cannot verify the server: %.*s",
                                                (int)strcspn(err->text, ";"), err->text);
        return refuse(request, verdict_of(OUTCOME_UNTRUSTED_CERTIFICATE, why));
    }
    if (!can_retry(request)) return refuse(request, verdict_of(OUTCOME_UNREACHABLE, err->text));
    http_close(take_ptr(&request->outside));
    upstream_release(take_ptr(&request->upstream));
    request->has_sent_all = false;
    http_watch(request->inside, advance, request);
    return 0;
}

static int relay(struct request *request) {
    struct guest *guest = request->intercept->upstreams.guest;
    struct err err;
    enum http_event sent = request->has_sent_all
                               ? HTTP_DONE
                               : pass_body(request, request->inside, request->outside, &guest->sending, &err);
    if (sent == HTTP_FAILED) return -1;
    request->has_sent_all = sent == HTTP_DONE;
    const struct http_head *head = http_head(request->outside);
    if (!head)
        return http_peek(request->outside, &(struct slice){ 0 }, &err) == HTTP_FAILED ? on_server_failed(request, &err)
                                                                                      : 0;
    if (!request->has_responded) {
        http_respond(request->inside, head);
        request->reads_reply = request->may_ask_model && head->status / 100 == 2 &&
                               model_reader_begin(&request->reader, http_field(head->fields, "content-type") ?: "");
    }
    request->has_responded = true;
    enum http_event received = pass_body(request, request->outside, request->inside, &guest->receiving, &err);
    if (received == HTTP_FAILED) return on_server_failed(request, &err);
    /* After a switch of protocol, each direction ends by itself. */
    return received == HTTP_DONE && (head->status != 101 || request->has_sent_all);
}

static void advance(void *ctx) {
    struct request *request = ctx;
    int rc = http_peer_closed(request->inside) ? -1 : request->outside ? 1 : send_head(request);
    if (rc > 0) rc = relay(request);
    if (rc != 0) request_free(request);
}

static void on_request(void *ctx, struct http_exchange *exchange) {
    struct intercept *intercept = ctx;
    struct request *request = mem_new(struct request);
    *request = (struct request){ .intercept = intercept, .inside = exchange };
    LIST_INSERT_HEAD(&intercept->requests, request, link);
    http_watch(exchange, advance, request);
}

static void each_request(struct intercept *intercept, bool frees) {
    for (struct request *request = LIST_FIRST(&intercept->requests), *next; request; request = next) {
        next = LIST_NEXT(request, link);
        frees ? request_free(request) : advance(request);
    }
}

void intercept_advance(struct intercept *intercept) {
    each_request(intercept, false);
    upstreams_count(&intercept->upstreams);
}

struct verdict intercept_judge(const struct intercept *intercept) { return upstreams_judge(&intercept->upstreams); }

static void on_closed(void *ctx, const char *address, void *tag) { task_schedule(&((struct intercept *)ctx)->ended); }

struct intercept *intercept_new(struct guest *guest, struct target target, int fd, struct intercept_events events) {
    struct loop *loop = guest->gateway->loop;
    struct intercept *intercept = mem_new(struct intercept);
    *intercept = (struct intercept){ .events = events,
                                     .ended = { .loop = loop, .run = events.ended, .ctx = events.ctx },
                                     .upstreams = { .guest = guest, .target = target } };
    struct http_server_options options = {
        .tls = forge_tls(guest->gateway->forge), .handle = on_request, .ended = on_closed, .ctx = intercept
    };
    intercept->server = http_server_new(loop, &options);
    http_server_adopt(intercept->server, fd);
    return intercept;
}

void intercept_end(struct intercept *intercept, struct passing *passing) {
    struct upstreams *set = &intercept->upstreams;
    each_request(intercept, true);
    upstreams_free(set);
    passing->target = target_of(set);
    passing->sent_bytes = set->sent_bytes;
    passing->received_bytes = set->received_bytes;
    passing->secrets = &intercept->secrets;
    guest_log(set->guest, passing);
    http_server_free(intercept->server);
    task_cancel(&intercept->ended);
    map_clear(&intercept->secrets, NULL);
    free(intercept);
}
