/* The program: it stands by until it wins the lease, and begins again when it has been replaced. */
#include "common/base/err.h"
#include "common/base/log.h"
#include "common/base/map.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/config.h"
#include "common/daemon/daemon.h"
#include "common/lease.h"
#include "common/redis.h"
#include "common/store/store.h"
#include "proto/bus/key.h"
#include "proto/egress/rule.h"
#include "proto/wire/name.h"
#include "scheduler/api/proof.h"
#include "scheduler/scheduler.h"
#include "scheduler/vault.h"

#include <stdlib.h>
#include <string.h>

#define KEY(name, type, member, fallback) { name, CONFIG_##type, offsetof(struct settings, member), fallback }

static const struct config_key keys[] = {
    KEY("listen", STRING, listen, NULL),
    KEY("secret_key_file", STRING, secret_key_file, NULL),
    KEY("edges", MAP, edges, NULL),
    KEY("nodes", MAP, nodes, NULL),
    KEY("billing_key", STRING, billing_key, NULL),
    KEY("worker_key", STRING, worker_key, ""),
    KEY("scheduler_addresses", SET, scheduler_addresses, NULL),
    KEY("billing_addresses", SET, billing_addresses, NULL),
    REDIS_KEYS(offsetof(struct settings, redis)),
    STORE_KEYS(offsetof(struct settings, store)),
    KEY("operator_token_sha256", STRING, operator_token_sha256, NULL),
    KEY("workspace_domain", STRING, workspace_domain, NULL),
    KEY("api_url", STRING, api_url, NULL),
    KEY("secrets_key_file", STRING, secrets_key_file, NULL),
    KEY("cluster_addresses", SET, cluster_addresses, NULL),
    KEY("dns_resolver", STRING, dns_resolver, ""),
    KEY("cpu_overcommit", RATIO, cpu_overcommit_permille, "64"),
    KEY("memory_overcommit", RATIO, memory_overcommit_permille, "4"),
    KEY("node_loss_delay", DURATION, node_loss_delay_ms, "15s"),
    KEY("collect_after", DURATION, collect_after_ms, "24h"),
    KEY("webhook_open", SET, webhook_open, NULL),
    KEY("webhook_ca_file", STRING, webhook_ca_file, ""),
    KEY("oidc_issuer", STRING, oidc.issuer, ""),
    KEY("oidc_client_id", STRING, oidc.client_id, ""),
    KEY("oidc_client_secret_file", STRING, oidc.client_secret_file, ""),
    KEY("oidc_ca_file", STRING, oidc.ca_file, ""),
    KEY("oidc_session", DURATION, oidc.session_ms, "12h"),
    { 0 },
};

struct program {
    struct loop *loop;
    struct office office;
    struct scheduler *term; /* NULL while it stands by. */
};

static bool has_seen_a_leader;

static void on_standing_by(void *ctx, const char *holder) {
    has_seen_a_leader = true;
    log_info("standing by for %s", holder);
    daemon_ready();
}

static void on_won(void *ctx) {
    struct program *program = ctx;
    program->office.is_cold = !has_seen_a_leader;
    has_seen_a_leader = true;
    program->term = scheduler_new(program->loop, &program->office);
}

static void on_lost(void *ctx, const struct err *why) { daemon_restart(why); }
static void on_failed(void *ctx, const struct err *err) { daemon_fail(err); }

static int check_ranges(const struct map *ranges, const char *key, struct err *err) {
    struct rule rule;
    MAP_FOREACH(entry, ranges)
        if (rule_parse(entry->key, RULE_RANGE, &rule, err) < 0) return config_blame(key, err);
    return 0;
}

static int check(const void *loaded, struct err *err) {
    const struct settings *settings = loaded;
    const char *hash = settings->operator_token_sha256;
    if (strlen(hash) != 64 || hash[strspn(hash, "0123456789abcdef")])
        return config_refuse("operator_token_sha256", err, "it must be 64 lower-case hex digits");
    uint8_t key[BUS_KEY_BYTES];
    MAP_FOREACH(entry, &settings->nodes)
        if (name_check("a node's name", entry->key, err) < 0 || bus_key_parse(entry->value, key, err) < 0)
            return config_blame("nodes", err);
    MAP_FOREACH(entry, &settings->edges)
        if (bus_key_parse(entry->value, key, err) < 0) return config_blame("edges", err);
    if (bus_key_parse(settings->billing_key, key, err) < 0) return config_blame("billing_key", err);
    if (settings->worker_key[0] && bus_key_parse(settings->worker_key, key, err) < 0)
        return config_blame("worker_key", err);
    if (check_ranges(&settings->cluster_addresses, "cluster_addresses", err) < 0 ||
        check_ranges(&settings->webhook_open, "webhook_open", err) < 0 ||
        sign_in_check_settings(&settings->oidc, err) < 0)
        return -1;
    if (!text_after(settings->api_url, "https://") || strchr(settings->api_url + strlen("https://"), '/'))
        return config_refuse("api_url", err, "it must be like https://api.example.com, with no path");
    return proof_check_resolver(settings->dns_resolver, err) < 0 ? config_blame("dns_resolver", err) : 0;
}

static void stop(void *state) {
    struct program *program = state;
    scheduler_free(program->term);
    lease_free(program->office.lease);
    store_close(program->office.store);
    vault_free(program->office.vault);
    free(program);
}

static void *start(struct loop *loop, const void *loaded, struct err *err) {
    static const struct lease_events events = { on_standing_by, on_won, on_lost, on_failed };
    const struct settings *settings = loaded;
    struct program *program = mem_new(struct program);
    struct office *office = &program->office;
    *program = (struct program){ loop, { settings } };
    if (bus_key_load(settings->secret_key_file, &office->keys, err) < 0 ||
        !(office->vault = vault_open(settings->secrets_key_file, err)) ||
        !(office->store = store_open(&settings->store, err))) {
        stop(program);
        return NULL;
    }
    office->lease = lease_new(loop, &settings->redis, "scheduler:lease", settings->listen, &events, program);
    return program;
}

int main(int argc, char **argv) {
    static const struct daemon daemon = {
        .name = "scheduler",
        .summary = "Keeps tenants, tokens, workspaces and routes, and places work on nodes.",
        .keys = keys,
        .settings_size = sizeof(struct settings),
        .check = check,
        .start = start,
        .stop = stop,
    };
    return daemon_main(&daemon, argc, argv);
}
