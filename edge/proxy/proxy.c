#include "edge/proxy/proxy.h"

#include "edge/api/failure.h"
#include "edge/proxy/policy.h"
#include "edge/proxy/upstream.h"

struct proxy {
    struct loop *loop;
    const struct directory *directory;
    struct gate *gate;
    struct upstream_pool *pool;
    LIST_HEAD(, relay) relays;
};

/* One direction of a relay. */
struct flow {
    bool started; /* Bytes have passed, so it cannot be sent again. */
    bool done;
};

/* One request, from its arrival to the end of its response. */
struct relay {
    LIST_ENTRY(relay) link;
    struct proxy *proxy;
    struct task wake;
    struct route_name name;
    struct pass *pass;
    bool public; /* As the route was when the request was admitted. */
    struct http_exchange *client, *app;
    struct upstream *upstream;
    struct flow request, response;
    bool retried, responded, upgraded;
};

static void leave_app(struct relay *relay) {
    http_close(take_ptr(&relay->app));
    upstream_release(take_ptr(&relay->upstream));
}

/* After the head it is too late for an error. Closing the unfinished response aborts it, so it cannot look whole. */
static void relay_end(void *ctx, const struct err *err) {
    struct relay *relay = ctx;
    pass_end(relay->pass, err);
    if (err && !relay->responded)
        failure_reply(relay->client, policy_status(err), err, NULL);
    else
        http_close(relay->client);
    leave_app(relay);
    task_cancel(&relay->wake);
    LIST_REMOVE(relay, link);
    free(relay);
}

static void on_event(void *relay);

/* The steps below return 1 when done, 0 to be run again at the next event, or -1. */

static int find_upstream(struct relay *relay, struct err *err) {
    struct admission admission;
    int rc = pass_admit(relay->pass, &admission, err);
    if (rc <= 0) return rc;
    relay->public = admission.public;
    const struct http_head *head = http_head(relay->client);
    bool repeatable = policy_is_safe_method(head->method) && head->length == 0;
    enum upstream_reuse reuse = relay->retried ? UPSTREAM_NEW : repeatable ? UPSTREAM_ANY : UPSTREAM_CHECKED;
    relay->upstream = upstream_acquire(relay->proxy->pool, &relay->name, reuse, &relay->wake, err);
    return relay->upstream ? 1 : -1;
}

static int reach_app(struct relay *relay, struct err *err) {
    struct http_client *connection = NULL;
    int rc = relay->upstream ? 1 : find_upstream(relay, err);
    if (rc > 0) rc = upstream_get(relay->upstream, &connection, err);
    if (rc <= 0 || relay->app) return rc;
    struct passed_head passed;
    policy_request_head(http_head(relay->client), http_peer_address(relay->client), relay->public,
                        directory_catalog(relay->proxy->directory), &passed);
    relay->app = http_request(connection, &passed.head);
    http_watch(relay->app, on_event, relay);
    return 1;
}

/* A request's trailers are dropped: an app that merges them into the head would get fields that we removed. */
static int pass_body(struct relay *relay, struct flow *flow, struct err *err) {
    bool inward = flow == &relay->request;
    struct http_exchange *from = inward ? relay->client : relay->app, *to = inward ? relay->app : relay->client;
    while (!flow->done && http_has_room(to) && !http_peer_closed(to)) {
        struct slice bytes;
        switch (http_peek(from, &bytes, err)) {
        case HTTP_WAIT: return 0;
        case HTTP_FAILED: return -1;
        case HTTP_DONE:
            http_finish(to, inward ? HTTP_NO_FIELDS : http_trailers(from));
            flow->done = true;
            break;
        case HTTP_BYTES:
            http_send(to, bytes);
            http_consume(from, bytes.len);
            flow->started = true;
            upstream_note_bytes(relay->upstream, inward);
        }
    }
    return flow->done || http_peer_closed(to);
}

static bool may_retry(const struct relay *relay) {
    if (relay->retried || relay->request.started) return false;
    enum http_retry retry = http_retry(relay->app);
    return retry == HTTP_RETRY_SAFE ||
           (retry == HTTP_RETRY_IF_IDEMPOTENT && policy_is_safe_method(http_head(relay->client)->method));
}

static int blame_app(const struct relay *relay, struct err *err) {
    return err_set(err, ERR_BAD_APP_RESPONSE, 0,
                   "the app on port %u gave no valid response (%s); check that it is running and speaks plain HTTP/1.1",
                   relay->name.port, err->text);
}

static int pass_response_head(struct relay *relay, struct err *err) {
    const struct http_head *response = http_head(relay->app);
    if (!response) {
        struct slice none;
        if (http_peek(relay->app, &none, err) != HTTP_FAILED) return 0;
        if (!may_retry(relay)) return blame_app(relay, err);
        leave_app(relay);
        relay->retried = true;
        relay->request.done = false;
        task_schedule(&relay->wake);
        return 0;
    }
    struct passed_head passed;
    if (policy_response_head(http_head(relay->client), response, &passed, err) < 0) return blame_app(relay, err);
    http_respond(relay->client, &passed.head);
    relay->responded = true;
    relay->upgraded = response->status == 101;
    if (policy_may_be_silent(response)) upstream_note_end(relay->upstream);
    return 1;
}

static int step(struct relay *relay, struct err *err) {
    /* In a tunnel, what a client sent before it left is still to be delivered. */
    if (http_peer_closed(relay->client) && !relay->upgraded) return 1;
    int rc = reach_app(relay, err);
    if (rc <= 0) return rc;
    int sent = pass_body(relay, &relay->request, err);
    if (sent < 0) return -1;
    if (!relay->responded && (rc = pass_response_head(relay, err)) <= 0) return rc;
    rc = pass_body(relay, &relay->response, err);
    /* An app may answer before the request has ended, and that ends it. A tunnel's directions end separately. */
    return rc > 0 && relay->upgraded ? sent : rc;
}

static void on_event(void *relay) {
    struct err err;
    int rc = step(relay, &err);
    if (rc != 0) relay_end(relay, rc < 0 ? &err : NULL);
}

void proxy_serve(struct proxy *proxy, struct http_exchange *exchange, struct slice label) {
    struct route_name name;
    if (!host_parse_label(label, &name)) {
        static const struct err err = { ERR_ROUTE_NOT_FOUND,
                                        "there is no such route; use the URL that `bothy expose NAME PORT` prints" };
        failure_reply(exchange, policy_status(&err), &err, NULL);
        return;
    }
    struct relay *relay = mem_new(struct relay);
    *relay = (struct relay){
        .proxy = proxy,
        .wake = { .loop = proxy->loop, .run = on_event, .ctx = relay },
        .name = name,
        .client = exchange,
    };
    struct applicant applicant = { .token = admission_bearer(http_field(http_head(exchange)->fields, "authorization")),
                                   .address = http_peer_address(exchange),
                                   .workspace_id = name.workspace_id,
                                   .port = name.port };
    relay->pass = pass_new(proxy->gate, &applicant, on_event, relay_end, relay);
    LIST_INSERT_HEAD(&proxy->relays, relay, link);
    http_watch(exchange, on_event, relay);
}

void proxy_routes_changed(struct proxy *proxy, const char *workspace_id) {
    upstream_pool_check_routes(proxy->pool, workspace_id);
}

struct proxy *proxy_new(struct loop *loop, const struct directory *directory, struct gate *gate, struct nodes *nodes) {
    struct proxy *proxy = mem_new(struct proxy);
    *proxy = (struct proxy){
        .loop = loop, .directory = directory, .gate = gate, .pool = upstream_pool_new(loop, directory, nodes)
    };
    return proxy;
}

void proxy_free(struct proxy *proxy) {
    if (!proxy) return;
    for (struct relay *relay = LIST_FIRST(&proxy->relays), *next; relay; relay = next) {
        next = LIST_NEXT(relay, link);
        relay_end(relay, &(struct err){ ERR_UNAVAILABLE, "the edge is stopping; try again" });
    }
    upstream_pool_free(proxy->pool);
    free(proxy);
}
