#include "billing/billing.h"

#include "billing/books/api.h"
#include "billing/budget/budgets.h"
#include "billing/export/api.h"
#include "billing/invoice/api.h"
#include "billing/keys.h"
#include "billing/ledger/archive.h"
#include "billing/stripe/stripe.h"
#include "common/daemon/daemon.h"
#include "proto/replay.h"

static call_handler_fn *const handlers[METHOD_COUNT] = {
    [METHOD_AUDIT_LIST] = audit_list_start,          [METHOD_VISIT_LIST] = log_list_start,
    [METHOD_EGRESS_LIST_DECISIONS] = log_list_start, [METHOD_EGRESS_SUGGEST] = suggest_start,
    [METHOD_TASK_LIST_TRACE] = trace_list_start,     [METHOD_BUDGET_SET] = api_budget_set,
    [METHOD_BUDGET_LIST] = api_budget_list,          [METHOD_BUDGET_DELETE] = api_budget_delete,
    [METHOD_INVOICE_CLOSE] = api_invoice_close,
};

static job_fn *const jobs[METHOD_COUNT] = {
    [METHOD_USAGE_EXPORT] = api_usage_export,
    [METHOD_USAGE_GET_COST] = api_usage_get_cost,
    [METHOD_PLAN_CREATE] = api_plan_create,
    [METHOD_PLAN_LIST] = api_plan_list,
    [METHOD_PLAN_COMPARE] = api_plan_compare,
    [METHOD_ACCOUNT_GET] = api_account_get,
    [METHOD_ACCOUNT_UPDATE] = api_account_update,
    [METHOD_ACCOUNT_ASSIGN_PLAN] = api_account_assign_plan,
    [METHOD_ACCOUNT_GRANT_CREDIT] = api_account_grant_credit,
    [METHOD_INVOICE_LIST] = api_invoice_list,
    [METHOD_INVOICE_GET] = api_invoice_get,
    [METHOD_INVOICE_RENDER] = api_invoice_render,
    [METHOD_INVOICE_SUMMARIZE] = api_invoice_summarize,
    [METHOD_INVOICE_VERIFY] = api_invoice_verify,
    [METHOD_INVOICE_CREDIT] = api_invoice_credit,
    [METHOD_STRIPE_LIST] = api_stripe_list,
};

static void handle(void *ctx, struct call *call, const void *request) {
    enum method_id method = call_method(call)->id;
    if (handlers[method]) return handlers[method](ctx, call, request);
    if (jobs[method]) return job_answer(ctx, call, request, jobs[method], NULL);
    call_refuse(call, ERR_UNIMPLEMENTED, "billing does not answer this");
}

static void dispatch(void *billing, struct call *call) { call_await_request(call, handle, billing); }

void billing_accept(void *ctx, struct call *call, struct bus_peer peer) {
    struct billing *billing = ctx;
    const CallHeader *caller = call_header(call);
    struct err err;
    if (!billing->is_ready)
        call_refuse(call, ERR_UNAVAILABLE, "billing cannot reach Redis; try again when it is back");
    else if (peer.role == ROLE_NODELET && !billing->members.are_fenced)
        call_refuse(call, ERR_UNAVAILABLE, "billing waits for the scheduler to bring the new Redis up to date");
    else if (call_method(call)->id == METHOD_RECORD_DELIVER)
        delivery_start(billing, call, peer);
    else if (!caller->tenant[0] && (!caller->by_operator || call_method(call)->realm == REALM_ONE))
        call_refuse(call, ERR_PERMISSION_DENIED, "the call is for no tenant; use a tenant's token, or an operator's");
    else if (caller->tenant[0] &&
             name_check("a tenant's name", caller->tenant, &err) < 0) /* It becomes part of paths. */
        call_refuse(call, ERR_TENANT_NOT_FOUND, "%s", err.text);
    else if (call_method(call)->id == METHOD_INVOICE_CLOSE) /* It is made to be repeated. */
        dispatch(billing, call);
    else
        replay_accept(billing->replay, call);
}

/* Only once the nodes' keys are known, since one that is turned away waits before it tries again. */
static int open_bus(struct billing *billing, struct err *err) {
    const struct settings *settings = billing->settings;
    struct bus_server_options options = { .address = settings->listen,
                                          .secret_key_file = settings->secret_key_file,
                                          .edges = &settings->edges,
                                          .epoch = billing->epoch,
                                          .accept = billing_accept,
                                          .ctx = billing };
    if (billing->bus || !settings->listen) return 0;
    if (!(billing->bus = bus_server_new(billing->loop, &options, err))) return -1;
    bus_server_set_nodes(billing->bus, &billing->members.keys);
    return 0;
}

static void on_seal(void *ctx, const redisReply *reply, const struct err *err) {
    struct billing *billing = ctx;
    if (err && err->reason != ERR_UNAVAILABLE) daemon_fail(err);
    if (err) return;
    struct err unusable;
    if (open_bus(billing, &unusable) < 0) return daemon_fail(&unusable);
    billing->is_ready = true;
    archiver_resume(billing->archiver, reply);
    budgets_recount(billing->budgets, "");
    timer_start(billing->expiry_timer, 0);
    daemon_ready();
}

static void on_format(void *ctx, const redisReply *reply, const struct err *err) {
    struct billing *billing = ctx;
    struct err unknown;
    if (err) {
        if (err->reason != ERR_UNAVAILABLE) daemon_fail(err);
    } else if (reply->type == REDIS_REPLY_STRING && !text_equal(reply->str, KEYS_VERSION)) {
        err_set(&unknown, ERR_UNSUPPORTED_VERSION, 0,
                "Redis holds usage in format %s, and this program reads only " KEYS_VERSION
                "; run the version of bothy that wrote it",
                reply->str);
        daemon_fail(&unknown);
    } else {
        members_read(billing);
        redis_call(billing->redis, on_seal, billing, "HMGET", KEY_SEAL, "number", "hour");
    }
}

static void on_redis_up(void *ctx) {
    struct billing *billing = ctx;
    redis_call(billing->redis, on_format, billing, "SET", KEY_FORMAT, KEYS_VERSION, "NX", "GET");
}

static void on_redis_down(void *ctx, const struct err *err) {
    struct billing *billing = ctx;
    billing->is_ready = billing->members.are_fenced = false;
    if (err->reason == ERR_FAILED_PRECONDITION) daemon_fail(err);
}

void billing_stop(void *state) {
    struct billing *billing = state;
    billing->is_ready = false;
    billing->is_stopping = true;
    metrics_remove_source(&billing->metrics);
    jobs_stop(billing);
    redis_free(billing->redis);
    delivery_free_all(billing);
    archiver_free(billing->archiver);
    budgets_free(billing->budgets);
    stripe_free(billing->stripe);
    timer_free(billing->expiry_timer);
    members_free(&billing->members);
    bus_server_free(billing->bus);
    replay_free(billing->replay);
    books_free(billing->books);
    store_close(billing->store);
    free(billing);
}

static int open_parts(struct billing *billing, const struct lease *lease, struct err *err) {
    const struct settings *settings = billing->settings;
    if (!(billing->store = store_open(&settings->store, err)) || (lease && term_claim(billing, lease, err) < 0) ||
        !(billing->books = books_open(billing->store, settings->default_plan, err)) ||
        !(billing->archiver = archiver_new(billing, err)) || !(billing->budgets = budgets_new(billing, err)) ||
        (settings->stripe_key_file[0] && !(billing->stripe = stripe_new(billing, err))))
        return -1;
    return 0;
}

void *billing_start(struct loop *loop, const struct settings *settings, const struct lease *lease, struct err *err) {
    static const struct redis_events events = { on_redis_up, on_redis_down };
    struct billing *billing = mem_new(struct billing);
    billing->settings = settings;
    billing->loop = loop;
    billing->expiry_timer = timer_new(loop, audit_expire, billing);
    billing->replay = replay_new(loop, dispatch, billing);
    billing->members.poll = timer_new(loop, members_read, billing);
    if (open_parts(billing, lease, err) < 0) {
        billing_stop(billing);
        return NULL;
    }
    billing->redis = redis_new(loop, &settings->redis, &events, billing);
    billing->metrics = (struct metrics_source){ term_write_metrics, billing };
    metrics_add_source(&billing->metrics);
    return billing;
}
