#include "edge/proxy/proxy.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/metric.h"
#include "edge/proxy/answer.h"
#include "edge/proxy/upstream.h"
#include <sys/param.h>

#define TICK_MS 250
#define MOVE_WAIT_MS 60000
#define STATUS_CLIENT_LEFT 499

METRIC(answers_1, counter, "bothy_route_requests_total", "Requests to routes.", "status=\"1xx\"")
METRIC(answers_2, counter, "bothy_route_requests_total", "", "status=\"2xx\"")
METRIC(answers_3, counter, "bothy_route_requests_total", "", "status=\"3xx\"")
METRIC(answers_4, counter, "bothy_route_requests_total", "", "status=\"4xx\"")
METRIC(answers_5, counter, "bothy_route_requests_total", "", "status=\"5xx\"")
METRIC(unserved, counter, "bothy_route_failures_total", "Those that the edge could not bring to a node or a workspace.")

struct proxy {
    struct loop *loop;
    struct proxy_options options;
    struct upstream_pool *pool;
    LIST_HEAD(, relay) relays;
    struct timer *tick;
    bool ticking;
};

/* One direction of a relay. */
struct flow {
    uint64_t bytes; /* Once some have passed, it cannot be sent again. */
    bool done;
};

/* One request, from its arrival to the end of its response. */
struct relay {
    LIST_ENTRY(relay) link;
    struct proxy *proxy;
    struct task wake;
    struct pass *pass;
    /* These are as the route was when the request was admitted. */
    struct route_target target;
    struct passage passage;
    int app_version; /* 0 until then. */
    char token_id[TOKEN_ID_CHARS + 1];

    struct http_exchange *client, *app;
    struct upstream *upstream;
    struct flow request, response;
    int status; /* 0 until the client has been given a head. */
    bool retried, is_endless, awaits_move;
    uint64_t started_ms, moved_ms;
    char name[]; /* The route's, or "" if it is automatic. */
};

static const struct catalog *catalog_of(const struct relay *relay) {
    return directory_catalog(relay->proxy->options.directory);
}

/* ---- Ending ---- */

static void leave_app(struct relay *relay) {
    http_close(take_ptr(&relay->app));
    upstream_release(take_ptr(&relay->upstream));
}

static void log_visit(const struct relay *relay, int status, const struct err *err) {
    const struct http_head *head = http_head(relay->client);
    struct visit visit = {
        .workspace = catalog_workspace(catalog_of(relay), relay->target.workspace_id),
        .route = relay->name,
        .method = head->method,
        .path = head->path,
        .address = relay->passage.client_address,
        .user_agent = http_field(head->fields, "user-agent") ?: "",
        .token_id = relay->token_id,
        .port = relay->target.port,
        .status = (uint32_t)status,
        .is_page = text_equal(http_field(head->fields, "sec-fetch-mode") ?: "", "navigate"),
        .reason = err ? err->reason : ERR_NONE,
        .request_bytes = relay->request.bytes,
        .response_bytes = relay->response.bytes,
        .duration_ms = loop_now_ms(relay->proxy->loop) - relay->started_ms,
    };
    struct metric *const answers[] = { &answers_1, &answers_2, &answers_3, &answers_4, &answers_5 };
    metric_add(answers[MIN(MAX(status / 100, 1), 5) - 1], 1);
    if (visit.reason == ERR_UNAVAILABLE || visit.reason == ERR_WORKSPACE_MOVING) metric_add(&unserved, 1);
    if (visit.workspace) visits_note(relay->proxy->options.visits, &visit);
}

static void relay_free(struct relay *relay, const struct err *err) {
    pass_end(relay->pass, err);
    leave_app(relay);
    task_cancel(&relay->wake);
    LIST_REMOVE(relay, link);
    free(relay);
}

/* What a visitor with a link is told: they have no token, and no CLI. */
static struct err reword(const struct relay *relay, const struct err *err) {
    struct err said = *err;
    bool has_link = relay->passage.source == FROM_LINK || relay->passage.source == FROM_COOKIE;
    if (has_link && err_code(err->reason) == CODE_UNAUTHENTICATED)
        err_set(&said, err->reason, 0, "the link to this preview has %s; ask for a new one",
                err->reason == ERR_TOKEN_EXPIRED ? "expired" : "expired or been revoked");
    return said;
}

/* After the head it is too late for an error. Closing the unfinished response aborts it, so it cannot look whole. */
static void relay_end(void *ctx, const struct err *err) {
    struct relay *relay = ctx;
    struct http_exchange *client = relay->client;
    const char *template = relay->proxy->options.page_template;
    bool answers = err && !relay->status && !http_peer_closed(client);
    struct err said = answers ? reword(relay, err) : (struct err){ 0 };
    log_visit(relay, relay->status ?: answers ? policy_status(err) : STATUS_CLIENT_LEFT, err);
    relay_free(relay, err);
    answers ? answer_failure(client, template, &said) : http_close(client);
}

/* ---- Admission. The steps return 1 when done, 0 to be run again at the next event, or -1. ---- */

static void note_route(struct relay *relay, const struct admission *found) {
    if (found->target) text_copy(relay->target.workspace_id, found->target->id);
    if (found->route && found->route->port) relay->target.port = (uint16_t)found->route->port;
    if (found->token && found->workspace) text_copy(relay->token_id, found->token->id);
}

static int check_cookie(const struct relay *relay, struct err *err) {
    if (relay->passage.public || relay->passage.source != FROM_COOKIE) return 0;
    switch (credential_judge_cookie(http_head(relay->client))) {
    case COOKIE_COUNTS: return 0;
    case COOKIE_NEEDS_A_CLICK:
        return err_set(err, ERR_CROSS_ORIGIN, 0, "another page has sent you here; go on only if you meant to come");
    case COOKIE_IS_FOREIGN: break;
    }
    return err_set(
        err, ERR_CROSS_ORIGIN, 0,
        "another page cannot use this browser's access to a private preview; give it a share link of its own");
}

/* Only a share link is ever put in a cookie: any other token would open more than this route. */
static int64_t cookie_lifetime_s(const struct admission *found) {
    if (found->public || !found->token->route[0]) return 0;
    return (found->token->expire_time_us - clock_wall_us()) / US_PER_S + 1;
}

static int admit(struct relay *relay, struct admission *found, struct err *err) {
    int rc = pass_admit(relay->pass, found, err);
    if (rc != 0) note_route(relay, found);
    if (rc <= 0) return rc;
    relay->passage.port = relay->target.port;
    relay->passage.public = found->public;
    relay->passage.keeps_host = found->route->host_header == BOTHY__V1__HOST_HEADER__HOST_HEADER_PUBLIC;
    relay->app_version = policy_app_version(http_head(relay->client), found->route);
    if (gate_count_connection(relay->proxy->options.gate, http_connection_tag(relay->client), found->payer->name,
                              err) == 0)
        return check_cookie(relay, err) < 0 ? -1 : 1;
    http_retire_connection(relay->client);
    return -1;
}

/* Ends the relay and returns true, if the request only opens a link. */
static bool redeem_link(struct relay *relay, const struct admission *found) {
    struct http_exchange *client = relay->client;
    enum link_use use = relay->passage.source == FROM_LINK ? credential_judge_link(http_head(client)) : LINK_PASSES;
    if (use == LINK_PASSES) return false;
    int64_t lifetime_s = cookie_lifetime_s(found);
    log_visit(relay, answer_link_status(use), NULL);
    relay_free(relay, NULL);
    answer_link(client, use, lifetime_s);
    return true;
}

/* ---- Relaying ---- */

static void on_event(void *relay);

static int reach_app(struct relay *relay, struct err *err) {
    const struct http_head *head = http_head(relay->client);
    if (!relay->upstream) {
        bool repeatable = policy_is_safe_method(head->method) && head->length == 0;
        enum upstream_reuse reuse = relay->retried ? UPSTREAM_NEW : repeatable ? UPSTREAM_ANY : UPSTREAM_CHECKED;
        relay->upstream =
            upstream_acquire(relay->proxy->pool, &relay->target, relay->app_version, reuse, &relay->wake, err);
        if (!relay->upstream) return -1;
    }
    struct http_client *connection = NULL;
    int rc = upstream_get(relay->upstream, &connection, err);
    /* Nothing of it has been sent, so it can wait for the new node. Each tick tries again. */
    relay->awaits_move = rc < 0 && err->reason == ERR_WORKSPACE_MOVING && !relay->app &&
                         loop_now_ms(relay->proxy->loop) - relay->started_ms < MOVE_WAIT_MS;
    if (relay->awaits_move) {
        leave_app(relay);
        return 0;
    }
    if (rc <= 0 || relay->app) return rc;
    scoped(passed_head_free) struct passed_head passed;
    passed_head_init(&passed);
    policy_request_head(head, &relay->passage, catalog_of(relay), &passed);
    relay->app = http_request(connection, &passed.head);
    relay->moved_ms = loop_now_ms(relay->proxy->loop);
    http_watch(relay->app, on_event, relay);
    return 1;
}

static int finish_body(struct relay *relay, bool inward, struct err *err) {
    if (inward) {
        struct passed_head passed;
        policy_request_trailers(http_trailers(relay->client), &passed);
        http_finish(relay->app, passed.head.fields);
    } else if (upstream_was_cut(relay->upstream) && http_head(relay->app)->length == HTTP_LENGTH_UNKNOWN) {
        return err_set(err, ERR_UNAVAILABLE, 0, "the connection to the workspace's node broke; try again");
    } else {
        http_finish(relay->client, http_trailers(relay->app));
    }
    return 0;
}

static int pass_body(struct relay *relay, struct flow *flow, struct err *err) {
    bool inward = flow == &relay->request;
    struct http_exchange *from = inward ? relay->client : relay->app, *to = inward ? relay->app : relay->client;
    while (!flow->done && http_has_room(to) && !http_peer_closed(to)) {
        struct slice bytes;
        enum http_event event = http_peek(from, &bytes, err);
        if (event == HTTP_WAIT) return 0;
        if (event == HTTP_FAILED || (event == HTTP_DONE && finish_body(relay, inward, err) < 0)) return -1;
        relay->moved_ms = loop_now_ms(relay->proxy->loop);
        if ((flow->done = event == HTTP_DONE)) break;
        http_send(to, bytes);
        http_consume(from, bytes.len);
        flow->bytes += bytes.len;
        upstream_note_bytes(relay->upstream, inward);
    }
    return flow->done || http_peer_closed(to);
}

static bool may_retry(const struct relay *relay) {
    if (relay->retried || relay->request.bytes) return false;
    enum http_retry retry = http_retry(relay->app);
    return retry == HTTP_RETRY_SAFE ||
           (retry == HTTP_RETRY_IF_IDEMPOTENT && policy_is_safe_method(http_head(relay->client)->method));
}

static int blame_app(const struct relay *relay, struct err *err) {
    return err_set(
        err, ERR_BAD_APP_RESPONSE, 0,
        "the app on port %u gave no valid response (%s); check that it is running and speaks %s without TLS, "
        "or change the route's protocol",
        relay->target.port, err->text, relay->app_version == 20 ? "HTTP/2" : "HTTP/1.1");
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
    if (policy_response_head(http_head(relay->client), relay->passage.client_version, response, &passed, err) < 0)
        return blame_app(relay, err);
    http_respond(relay->client, &passed.head);
    relay->status = response->status;
    relay->moved_ms = loop_now_ms(relay->proxy->loop);
    if ((relay->is_endless = policy_may_be_silent(response))) upstream_note_end(relay->upstream);
    return 1;
}

static int step(struct relay *relay, struct err *err) {
    int rc = reach_app(relay, err);
    if (rc <= 0) return rc;
    int sent = pass_body(relay, &relay->request, err);
    if (sent < 0) return -1;
    if (!relay->status && (rc = pass_response_head(relay, err)) <= 0) return rc;
    rc = pass_body(relay, &relay->response, err);
    /* An app may answer before the request has ended, and that ends it. A tunnel's directions end separately. */
    return rc > 0 && relay->status == 101 ? sent : rc;
}

static void on_event(void *ctx) {
    struct relay *relay = ctx;
    /* In a tunnel, what a client sent before it left is still to be delivered. */
    if (http_peer_closed(relay->client) && relay->status != 101) return relay_end(relay, NULL);
    struct err err;
    int rc = 1;
    if (!relay->app_version) {
        struct admission found;
        if ((rc = admit(relay, &found, &err)) > 0 && redeem_link(relay, &found)) return;
    }
    if (rc > 0) rc = step(relay, &err);
    if (rc != 0) relay_end(relay, rc < 0 ? &err : NULL);
}

/* ---- Time ---- */

static enum awaited awaited_by(const struct relay *relay) {
    if (!relay->app) return AWAITS_CONNECTION;
    if (!http_has_room(relay->client)) return AWAITS_CLIENT_READING;
    if (!http_has_room(relay->app)) return AWAITS_APP;
    if (relay->status) return AWAITS_EITHER;
    if (relay->request.done || http_head(relay->client)->upgrade) return AWAITS_APP;
    return relay->app_version == 20 ? AWAITS_EITHER : AWAITS_CLIENT_BODY; /* A gRPC stream may open in silence. */
}

static void on_tick(void *ctx) {
    struct proxy *proxy = ctx;
    uint64_t now_ms = loop_now_ms(proxy->loop);
    for (struct relay *relay = LIST_FIRST(&proxy->relays), *next; relay; relay = next) {
        next = LIST_NEXT(relay, link);
        struct err err;
        if (relay->awaits_move) task_schedule(&relay->wake);
        if (relay->app_version && now_ms - relay->moved_ms >= TICK_MS &&
            policy_check_wait(&proxy->options.patience, http_head(relay->client), relay->target.port, awaited_by(relay),
                              now_ms - relay->moved_ms, &err) < 0)
            relay_end(relay, &err);
    }
    if (!(proxy->ticking = !LIST_EMPTY(&proxy->relays))) timer_stop(proxy->tick);
}

/* ---- The proxy ---- */

void proxy_serve(struct proxy *proxy, struct http_exchange *exchange, const struct route_host *host) {
    const char *name = host->target.port ? "" : host->label;
    struct relay *relay = mem_alloc(1, sizeof *relay + strlen(name) + 1);
    char token[CREDENTIAL_BYTES_MAX + 1];
    relay->proxy = proxy;
    relay->wake = (struct task){ .loop = proxy->loop, .run = on_event, .ctx = relay };
    relay->target = host->target;
    relay->passage = (struct passage){ http_peer_address(exchange), http_version(exchange),
                                       credential_find(http_head(exchange), token) };
    relay->client = exchange;
    relay->started_ms = relay->moved_ms = loop_now_ms(proxy->loop);
    memcpy(relay->name, name, strlen(name) + 1);
    struct applicant applicant = { .token = token[0] ? token : NULL,
                                   .address = relay->passage.client_address,
                                   .workspace_id = host->target.workspace_id,
                                   .port = host->target.port,
                                   .route = relay->name };
    relay->pass = pass_new(proxy->options.gate, &applicant, on_event, relay_end, relay);
    LIST_INSERT_HEAD(&proxy->relays, relay, link);
    if (!proxy->ticking) timer_repeat(proxy->tick, TICK_MS);
    proxy->ticking = true;
    http_watch(exchange, on_event, relay);
}

void proxy_workspace_changed(struct proxy *proxy, const char *workspace_id) {
    upstream_pool_check_workspace(proxy->pool, workspace_id);
}

bool proxy_is_busy(const struct proxy *proxy) {
    const struct relay *relay;
    LIST_FOREACH(relay, &proxy->relays, link)
        if (!relay->is_endless) return true;
    return false;
}

struct proxy *proxy_new(struct loop *loop, const struct proxy_options *options) {
    struct proxy *proxy = mem_new(struct proxy);
    *proxy = (struct proxy){ .loop = loop,
                             .options = *options,
                             .pool = upstream_pool_new(loop, options->directory, options->nodes),
                             .tick = timer_new(loop, on_tick, proxy) };
    return proxy;
}

void proxy_free(struct proxy *proxy) {
    if (!proxy) return;
    timer_free(proxy->tick);
    for (struct relay *relay = LIST_FIRST(&proxy->relays), *next; relay; relay = next) {
        next = LIST_NEXT(relay, link);
        relay_end(relay, &(struct err){ ERR_UNAVAILABLE, "the edge is stopping; try again" });
    }
    upstream_pool_free(proxy->pool);
    free(proxy);
}
