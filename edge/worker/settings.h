/* The edge's settings, as in docs/configuration.md. */
#pragma once

#include "common/config.h"
#include "edge/proxy/policy.h"
#include "edge/tls/renewal.h"

#define WORKERS_MAX 64

struct settings {
    char *listen, *workspace_domain, *secret_key_file, *state_dir, *error_page_file, *console_dir;
    char *certificate_file, *private_key_file, *certificate_dir;
    char *scheduler, *scheduler_key, *billing, *billing_key;
    struct acme_settings acme;
    struct map api_origins;
    uint64_t workers, offline_token_lifetime_ms, audit_journal_bytes, drain_ms, header_ms, idle_ms;
    uint64_t connections_max, client_connections_max, tenant_connections_max;
    uint64_t tenant_calls_max, tenant_route_requests_max, buffer_bytes;
    struct patience patience;
};

extern const struct config_key settings_keys[];
int settings_check(const struct settings *settings, struct err *err);
unsigned settings_worker_count(const struct settings *settings);
