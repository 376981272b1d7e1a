/* A leg is one call that an errand makes. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "edge/errand/internal.h"
#include "proto/json.h"
#include "proto/observe.h"

#include <sys/param.h>

#define RATE_WAITS_MAX 20
#define RATE_WAIT_MS_MAX 1000

struct leg {
    struct errand *errand;
    struct call *call;
    struct forward *forward; /* NULL for one within the errand's own call, and once it is cut. */
    bool is_cut, is_within;
    struct err result; /* No reason: it has succeeded. */
    void *response;
    uint64_t start_us;
};

static void on_admitted(void *leg) {}

static void on_cut(void *ctx, const struct err *err) {
    struct leg *leg = ctx;
    leg->result = *err;
    leg->is_cut = true;
    forward_end(take_ptr(&leg->forward), call_peer_closed(leg->call), err);
    errand_wake(leg->errand);
}

static int pack_request(const struct method *method, json_t *request, struct buf *out, struct err *err) {
    scoped(buf_free) struct buf text = { 0 };
    if (!request) return err_set(err, ERR_INVALID_ARGUMENT, 0, "a value is missing, or is not text in UTF-8");
    json_append(&text, request);
    if (json_to_protobuf(method_request(method), buf_slice(&text), out, err) < 0) return -1;
    if (out->len <= method->request_bytes_max) return 0;
    return err_set(err, ERR_TOO_BIG, 0, "it is over %s; send less", text_size(method->request_bytes_max).text);
}

static struct leg *leg_new(struct errand *errand, enum method_id method, const CallHeader *header,
                           struct call **ret_server) {
    struct leg *leg = mem_new(struct leg);
    *leg = (struct leg){ .errand = errand,
                         .call = call_open(errand->errands->loop, method, header, ret_server),
                         .result = { ERR_CANCELED, "the client went away" },
                         .start_us = clock_monotonic_us() };
    call_watch(leg->call, errand_wake, errand);
    return leg;
}

static void send_request(struct leg *leg, struct slice packed) {
    call_send_bytes(leg->call, packed);
    if (leg->forward) pass_ask(forward_pass(leg->forward), packed);
}

struct leg *leg_open(struct errand *errand, enum method_id method, json_t *request, struct err *err) {
    scoped(buf_free) struct buf packed = { 0 };
    if (pack_request(method_get(method), request, &packed, err) < 0 || errand_check(errand, err) < 0) return NULL;
    struct call *server;
    struct leg *leg = leg_new(errand, method, NULL, &server);
    leg->forward = forward_call(errand->errands->targets, server, errand->caller,
                                (struct forward_events){ on_admitted, on_cut, leg });
    send_request(leg, buf_slice(&packed));
    errand->call_count++;
    return leg;
}

struct leg *leg_open_within(struct errand *errand, enum method_id method, const void *request, struct err *err) {
    if (errand_check(errand, err) < 0) return NULL;
    const struct forward_targets *targets = errand->errands->targets;
    const CallHeader *header = call_header(errand->server);
    const WorkspaceListing *workspace = catalog_workspace(directory_catalog(targets->directory), header->workspace_id);
    if (!workspace) err_set(err, ERR_ABORTED, 0, "the workspace was deleted during the call");
    struct link_client *link = workspace ? nodes_link(targets->nodes, workspace->node, err) : NULL;
    if (!link) return NULL;
    struct call *server;
    struct leg *leg = leg_new(errand, method, header, &server);
    leg->is_within = true;
    call_send(leg->call, request);
    link_client_carry(link, server);
    return leg;
}

static int await(struct leg *leg, struct err *err) {
    return errand_await(leg->errand, err) == 0 ? 0 : (leg->result = *err, -1);
}

int leg_receive(struct leg *leg, void *ret_response, struct err *err) {
    message_free(take_ptr(&leg->response));
    call_finish(leg->call);
    for (struct slice packed; !leg->is_cut;) {
        enum call_event event = call_receive_bytes(leg->call, &packed, err);
        if (event == CALL_DONE) return leg->result.reason = ERR_NONE, 0;
        if (event == CALL_FAILED) return leg->result = *err, -1;
        if (event == CALL_WAIT && await(leg, err) < 0) return -1;
        if (event == CALL_WAIT) continue;
        if (leg->forward) pass_answer(forward_pass(leg->forward), packed);
        if (!(leg->response = message_unpack(method_response(call_method(leg->call)), packed, err))) return -1;
        *(void **)ret_response = leg->response;
        return 1;
    }
    return *err = leg->result, -1;
}

void *leg_answer(struct leg *leg, struct err *err) {
    scoped(drop_message) void *last = NULL;
    int rc;
    for (const void *response; (rc = leg_receive(leg, &response, err)) > 0; last = take_ptr(&leg->response))
        message_free(take_ptr(&last));
    if (rc == 0 && !last) err_set(err, ERR_INTERNAL, 0, "%s gave no answer", method_name(call_method(leg->call)).text);
    return rc < 0 ? NULL : take_ptr(&last);
}

int leg_send_content(struct leg *leg, struct slice content, struct err *err) {
    const ProtobufCMessageDescriptor *kind = method_request(call_method(leg->call));
    scoped(drop_mem) char *request = mem_alloc(kind->sizeof_message, 1);
    protobuf_c_message_init(kind, request);
    ProtobufCBinaryData bytes = bytes_of_slice(content);
    memcpy(request + protobuf_c_message_descriptor_get_field_by_name(kind, "content")->offset, &bytes, sizeof bytes);
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(request, &packed);
    send_request(leg, buf_slice(&packed));
    buf_free(&packed);
    while (!leg->is_cut && !call_peer_closed(leg->call) && !call_has_room(leg->call))
        if (await(leg, err) < 0) return -1;
    if (!leg->is_cut && !call_peer_closed(leg->call)) return 0;
    scoped(drop_message) void *early = leg_answer(leg, err);
    return early ? err_set(err, ERR_ABORTED, 0, "the call ended before all was sent; try again") : -1;
}

void drop_leg(struct leg **variable) {
    struct leg *leg = take_ptr(variable);
    if (!leg) return;
    const struct err *err = leg->result.reason ? &leg->result : NULL;
    if (leg->forward) forward_end(leg->forward, call_peer_closed(leg->call), err);
    if (!leg->is_within)
        observe_call(call_method(leg->call), call_header(leg->call), err, clock_monotonic_us() - leg->start_us);
    call_close(leg->call, NULL);
    message_free(leg->response);
    free(leg);
}

int errand_call(struct errand *errand, enum method_id method, json_t *request, errand_response_fn *take, void *ctx,
                struct err *err) {
    scoped(drop_leg) struct leg *leg = leg_open(errand, method, request, err);
    int rc = leg ? 1 : -1;
    for (const void *response; rc > 0 && (rc = leg_receive(leg, &response, err)) > 0;) {
        int taken = take(ctx, response, err);
        if (taken) leg->result = taken < 0 ? *err : (struct err){ 0 };
        if (taken) return taken < 0 ? -1 : 0;
    }
    return rc;
}

void *errand_ask(struct errand *errand, enum method_id method, json_t *given, struct err *err) {
    json_auto_t *request = given;
    for (unsigned waits = errand->call_count ? 0 : RATE_WAITS_MAX;; waits++) {
        struct leg *leg = leg_open(errand, method, json_incref(request), err);
        void *response = leg ? leg_answer(leg, err) : NULL;
        drop_leg(&leg);
        if (response || err->reason != ERR_RATE_LIMITED || waits == RATE_WAITS_MAX ||
            errand_sleep(errand, MIN(err->retry_after_ms + 1, RATE_WAIT_MS_MAX), err) < 0)
            return response;
    }
}

int errand_tell(struct errand *errand, enum method_id method, json_t *request, struct err *err) {
    scoped(drop_message) void *response = errand_ask(errand, method, request, err);
    return response ? 0 : -1;
}
