#include "billing/billing.h"
#include "billing/price/zone.h"
#include "common/daemon.h"

#include <malloc.h>

#define AT(member) offsetof(struct settings, member)

static const struct config_key keys[] = {
    { "listen", CONFIG_STRING, AT(listen), NULL },
    { "secret_key_file", CONFIG_STRING, AT(secret_key_file), NULL },
    { "edges", CONFIG_MAP, AT(edges), NULL },
    { "nodes", CONFIG_MAP, AT(nodes), NULL },
    { "redis", CONFIG_STRING, AT(redis), NULL },
    { "store", CONFIG_STRING, AT(store), NULL },
    { "scheduler", CONFIG_STRING, AT(scheduler), NULL },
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
    { "access_log_retention", CONFIG_DURATION, AT(logs[LOG_ACCESS].retention_ms), "7d" },
    { "access_log_entries", CONFIG_NUMBER, AT(logs[LOG_ACCESS].entries), "100000" },
    { "egress_log_retention", CONFIG_DURATION, AT(logs[LOG_EGRESS].retention_ms), "7d" },
    { "egress_log_entries", CONFIG_NUMBER, AT(logs[LOG_EGRESS].entries), "100000" },
    { 0 },
};

int main(int argc, char **argv) {
    static const struct daemon daemon = {
        .name = "billing",
        .summary = "Stores usage and the logs, prices usage, watches budgets and issues invoices.",
        .keys = keys,
        .settings_size = sizeof(struct settings),
        .start = billing_start,
        .stop = billing_stop,
    };
    zones_start();
    /* An export takes and frees megabytes for each sheet, and page faults would be a quarter of its time. */
    (void)mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    (void)mallopt(M_TRIM_THRESHOLD, 16 * MIB);
    return daemon_main(&daemon, argc, argv);
}
