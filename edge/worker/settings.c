#include "edge/worker/settings.h"

#include "common/base/text.h"
#include "edge/api/cors.h"
#include "edge/gate/share.h"
#include "proto/wire/method.h"

#include <sched.h>
#include <sys/param.h>

/* So that a tenant's part holds the largest request and response of one call, as JSON. */
#define BUFFER_BYTES_MIN (3 * MESSAGE_BYTES_MAX * SHARE_BYTES_PARTS)

#define KEY(name, type, member, fallback) { name, CONFIG_##type, offsetof(struct settings, member), fallback }
const struct config_key settings_keys[] = {
    KEY("listen", STRING, listen, NULL),
    KEY("workspace_domain", STRING, workspace_domain, NULL),
    KEY("secret_key_file", STRING, secret_key_file, NULL),
    KEY("scheduler", LIST, scheduler, NULL),
    KEY("scheduler_key", STRING, scheduler_key, NULL),
    KEY("billing", LIST, billing, NULL),
    KEY("billing_key", STRING, billing_key, NULL),
    KEY("state_dir", STRING, state_dir, NULL),
    KEY("workers", NUMBER, workers, "0"),
    KEY("error_page_file", STRING, error_page_file, ""),
    KEY("console_dir", STRING, console_dir, ""),
    KEY("api_origins", SET, api_origins, NULL),
    KEY("certificate_file", STRING, certificate_file, ""),
    KEY("private_key_file", STRING, private_key_file, ""),
    KEY("certificate_dir", STRING, certificate_dir, ""),
    KEY("acme_directory", STRING, acme.directory, ""),
    KEY("acme_ca_file", STRING, acme.ca_file, ""),
    KEY("acme_email", STRING, acme.email, ""),
    KEY("acme_names", SET, acme.names, NULL),
    KEY("acme_dns_hook", STRING, acme.dns_hook, ""),
    KEY("offline_token_lifetime", DURATION, offline_token_lifetime_ms, "15m"),
    KEY("audit_journal_size", SIZE, audit_journal_bytes, "256M"),
    KEY("buffer_size", SIZE, buffer_bytes, "1G"),
    KEY("connections_max", NUMBER, connections_max, "16384"),
    KEY("client_connections_max", NUMBER, client_connections_max, "1024"),
    KEY("tenant_connections_max", NUMBER, tenant_connections_max, "8192"),
    KEY("tenant_calls_max", NUMBER, tenant_calls_max, "1024"),
    KEY("tenant_route_requests_max", NUMBER, tenant_route_requests_max, "2048"),
    KEY("header_timeout", DURATION, header_ms, "20s"),
    KEY("idle_timeout", DURATION, idle_ms, "2m"),
    KEY("client_timeout", DURATION, patience.client_ms, "2m"),
    KEY("app_timeout", DURATION, patience.app_ms, "5m"),
    KEY("stream_timeout", DURATION, patience.stream_ms, "1h"),
    KEY("drain_timeout", DURATION, drain_ms, "10s"),
    { 0 },
};

static int check_not_zero(const struct settings *settings, struct err *err) {
    for (const struct config_key *key = settings_keys; key->name; key++) {
        bool is_bound = strstr(key->name, "_max") || (strstr(key->name, "_timeout") && !strstr(key->name, "drain"));
        if (is_bound && *(const uint64_t *)((const char *)settings + key->offset) == 0)
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "a `%s` of 0 admits nothing; give more", key->name);
    }
    return 0;
}

int settings_check(const struct settings *settings, struct err *err) {
    if (settings->workers > WORKERS_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`workers` is over %d; give fewer", WORKERS_MAX);
    if (settings->buffer_bytes < BUFFER_BYTES_MIN)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "`buffer_size` is too small for the largest messages; make it %s or more",
                       text_size(BUFFER_BYTES_MIN).text);
    if (!settings->acme.directory[0] && (settings->acme.names.count || settings->acme.dns_hook[0]))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "ACME needs an authority; add the key `acme_directory`");
    if (!settings->certificate_file[0] && !settings->certificate_dir[0] && !settings->acme.names.count)
        return err_set(
            err, ERR_INVALID_ARGUMENT, 0,
            "the edge has no certificate; add the key `certificate_file`, `certificate_dir` or `acme_names`");
    return check_not_zero(settings, err) < 0 ? -1 : cors_check_origins(&settings->api_origins, err);
}

unsigned settings_worker_count(const struct settings *settings) {
    cpu_set_t cores;
    if (settings->workers) return (unsigned)settings->workers;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? MIN(CPU_COUNT(&cores), WORKERS_MAX) : WORKERS_MAX;
}
