#include "billing/billing.h"
#include "billing/price/zone.h"
#include "common/daemon/daemon.h"

#include "common/base/log.h"
#include "common/base/mem.h"
#include "proto/bus/key.h"
#include <stdlib.h>

#define AT(member) offsetof(struct settings, member)

static const struct config_key keys[] = {
    { "listen", CONFIG_STRING, AT(listen), NULL },
    { "secret_key_file", CONFIG_STRING, AT(secret_key_file), NULL },
    { "edges", CONFIG_MAP, AT(edges), NULL },
    REDIS_KEYS(AT(redis)),
    STORE_KEYS(AT(store)),
    { "scheduler", CONFIG_LIST, AT(scheduler), NULL },
    { "scheduler_key", CONFIG_STRING, AT(scheduler_key), NULL },
    { "archive_delay", CONFIG_DURATION, AT(archive_delay_ms), "2m" },
    { "default_plan", CONFIG_STRING, AT(default_plan), "reserved" },
    { "issuer_name", CONFIG_STRING, AT(issuer_name), "bothy" },
    { "issuer_address", CONFIG_STRING, AT(issuer_address), "" },
    { "issuer_tax_id", CONFIG_STRING, AT(issuer_tax_id), "" },
    { "stripe_key_file", CONFIG_STRING, AT(stripe_key_file), "" },
    { "stripe_meters", CONFIG_MAP, AT(stripe_meters), NULL },
    { "stripe_url", CONFIG_STRING, AT(stripe_url), "https://api.stripe.com" },
    { "stripe_timeout", CONFIG_DURATION, AT(stripe_timeout_ms), "30s" },
    { "audit_retention", CONFIG_DURATION, AT(audit_retention_ms), "90d" },
    { "audit_entries", CONFIG_NUMBER, AT(audit_entries), "100000" },
    { "trace_entries", CONFIG_NUMBER, AT(trace_entries), "200000" },
    { "access_log_retention", CONFIG_DURATION, AT(logs[LOG_ACCESS].retention_ms), "7d" },
    { "access_log_entries", CONFIG_NUMBER, AT(logs[LOG_ACCESS].entries), "100000" },
    { "egress_log_retention", CONFIG_DURATION, AT(logs[LOG_EGRESS].retention_ms), "7d" },
    { "egress_log_entries", CONFIG_NUMBER, AT(logs[LOG_EGRESS].entries), "100000" },
    { 0 },
};

#define RETRY_MS 1000

/* It stands by until it wins the lease, and begins again when it has been replaced. */
struct program {
    struct loop *loop;
    const struct settings *settings;
    struct lease *lease;
    struct timer *retry;
    struct billing *term; /* NULL while it stands by. */
};

static void on_standing_by(void *ctx, const char *holder) {
    log_info("standing by for %s", holder);
    daemon_ready();
}

static void on_won(void *ctx) {
    struct program *program = ctx;
    struct err err;
    if ((program->term = billing_start(program->loop, program->settings, program->lease, &err))) return;
    if (err.reason != ERR_UNAVAILABLE) return daemon_fail(&err);
    log_warn("%s", err.text);
    timer_start(program->retry, RETRY_MS);
}

static void on_lost(void *ctx, const struct err *why) { daemon_restart(why); }
static void on_failed(void *ctx, const struct err *err) { daemon_fail(err); }

static int check(const void *loaded, struct err *err) {
    const struct settings *settings = loaded;
    if (settings->audit_retention_ms >= 1000 && settings->audit_entries) return 0;
    return err_set(
        err, ERR_INVALID_ARGUMENT, 0,
        "the audit log would keep nothing; make `audit_retention` 1s or more, and `audit_entries` 1 or more");
}

static void *start(struct loop *loop, const void *loaded, struct err *err) {
    static const struct lease_events events = { on_standing_by, on_won, on_lost, on_failed };
    const struct settings *settings = loaded;
    /* A standby that could not take over should say so now. */
    struct store *store = bus_key_load(settings->secret_key_file, &(struct bus_key_pair){ 0 }, err) < 0
                              ? NULL
                              : store_open(&settings->store, err);
    if (!store) return NULL;
    store_close(store);
    struct program *program = mem_new(struct program);
    *program = (struct program){ loop, settings,
                                 lease_new(loop, &settings->redis, "billing:lease", settings->listen, &events, program),
                                 timer_new(loop, on_won, program) };
    return program;
}

static void stop(void *state) {
    struct program *program = state;
    timer_free(program->retry);
    if (program->term) billing_stop(program->term);
    lease_free(program->lease);
    free(program);
}

int main(int argc, char **argv) {
    static const struct daemon daemon = {
        .name = "billing",
        .summary = "Stores usage and the logs, prices usage, watches budgets and issues invoices.",
        .keys = keys,
        .settings_size = sizeof(struct settings),
        .check = check,
        .start = start,
        .stop = stop,
    };
    zones_start();
    return daemon_main(&daemon, argc, argv);
}
