#include "billing/billing.h"
#include "billing/keys.h"
#include "common/daemon.h"

struct settings {
    char *listen, *secret_key_file, *redis;
    struct map edges, nodes;
    uint64_t audit_retention_ms, audit_entries;
    struct log_bounds logs[LOG_KINDS];
};

static const struct config_key keys[] = {
    { "listen", CONFIG_STRING, offsetof(struct settings, listen), NULL },
    { "secret_key_file", CONFIG_STRING, offsetof(struct settings, secret_key_file), NULL },
    { "edges", CONFIG_MAP, offsetof(struct settings, edges), NULL },
    { "nodes", CONFIG_MAP, offsetof(struct settings, nodes), NULL },
    { "redis", CONFIG_STRING, offsetof(struct settings, redis), NULL },
    { "audit_retention", CONFIG_DURATION, offsetof(struct settings, audit_retention_ms), "90d" },
    { "audit_entries", CONFIG_NUMBER, offsetof(struct settings, audit_entries), "100000" },
    { "access_log_retention", CONFIG_DURATION, offsetof(struct settings, logs[LOG_ACCESS].retention_ms), "7d" },
    { "access_log_entries", CONFIG_NUMBER, offsetof(struct settings, logs[LOG_ACCESS].entries), "100000" },
    { "egress_log_retention", CONFIG_DURATION, offsetof(struct settings, logs[LOG_EGRESS].retention_ms), "7d" },
    { "egress_log_entries", CONFIG_NUMBER, offsetof(struct settings, logs[LOG_EGRESS].entries), "100000" },
    { 0 },
};

static void on_call(void *ctx, struct call *call, struct bus_peer peer) {
    static call_handler_fn *const handlers[METHOD_COUNT] = { [METHOD_USAGE_EXPORT] = export_start,
                                                             [METHOD_AUDIT_LIST] = audit_list_start,
                                                             [METHOD_VISIT_LIST] = log_list_start,
                                                             [METHOD_EGRESS_LIST_DECISIONS] = log_list_start,
                                                             [METHOD_EGRESS_SUGGEST] = suggest_start };
    struct billing *billing = ctx;
    if (!billing->is_ready)
        call_refuse(call, ERR_UNAVAILABLE, "billing cannot reach Redis; try again when it is back");
    else if (call_method(call)->id == METHOD_RECORD_DELIVER)
        delivery_start(billing, call, peer);
    else if (!call_header(call)->tenant[0] && !call_header(call)->by_operator)
        call_refuse(call, ERR_PERMISSION_DENIED, "the call is for no tenant; use a tenant's token, or an operator's");
    else
        call_dispatch(call, handlers, billing);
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
        billing->is_ready = true;
        timer_start(billing->expiry_timer, 0);
        daemon_ready();
    }
}

static void on_redis_up(void *ctx) {
    struct billing *billing = ctx;
    redis_call(billing->redis, on_format, billing, "SET", KEY_FORMAT, KEYS_VERSION, "NX", "GET");
}

static void on_redis_down(void *ctx, const struct err *err) {
    struct billing *billing = ctx;
    billing->is_ready = false;
    if (err->reason == ERR_FAILED_PRECONDITION) daemon_fail(err);
}

static void stop(void *state) {
    struct billing *billing = state;
    redis_free(billing->redis);
    delivery_free_all(billing);
    export_free_all(billing);
    timer_free(billing->expiry_timer);
    bus_server_free(billing->bus);
    free(billing);
}

static void *start(struct loop *loop, const void *config, struct err *err) {
    static const struct redis_events events = { on_redis_up, on_redis_down };
    const struct settings *settings = config;
    if (settings->audit_retention_ms < 1000 || !settings->audit_entries) {
        err_set(err, ERR_INVALID_ARGUMENT, 0,
                "the audit log would keep nothing; make `audit_retention` 1s or more, and `audit_entries` 1 or more");
        return NULL;
    }
    struct billing *billing = mem_new(struct billing);
    billing->audit_retention_ms = settings->audit_retention_ms;
    billing->audit_shelf_entries = settings->audit_entries;
    memcpy(billing->logs, settings->logs, sizeof billing->logs);
    billing->expiry_timer = timer_new(loop, audit_expire, billing);
    struct bus_server_options options = { .address = settings->listen,
                                          .secret_key_file = settings->secret_key_file,
                                          .edges = &settings->edges,
                                          .nodes = &settings->nodes,
                                          .accept = on_call,
                                          .ctx = billing };
    if (!(billing->bus = bus_server_new(loop, &options, err))) {
        stop(billing);
        return NULL;
    }
    billing->redis = redis_new(loop, settings->redis, &events, billing);
    return billing;
}

int main(int argc, char **argv) {
    static const struct daemon daemon = {
        .name = "billing",
        .summary = "Stores the nodes' usage and egress logs and the edges' audit entries and access logs, and answers "
                   "for them.",
        .keys = keys,
        .settings_size = sizeof(struct settings),
        .start = start,
        .stop = stop,
    };
    return daemon_main(&daemon, argc, argv);
}
