#include "common/daemon.h"
#include "scheduler/scheduler.h"

#define AT(member) offsetof(struct settings, member)

static const struct config_key keys[] = {
    { "listen", CONFIG_STRING, AT(listen), NULL },
    { "secret_key_file", CONFIG_STRING, AT(secret_key_file), NULL },
    { "edges", CONFIG_MAP, AT(edges), NULL },
    { "nodes", CONFIG_MAP, AT(nodes), NULL },
    { "billing_key", CONFIG_STRING, AT(billing_key), NULL },
    { "redis", CONFIG_STRING, AT(redis), NULL },
    { "operator_token_sha256", CONFIG_STRING, AT(operator_token_sha256), NULL },
    { "workspace_domain", CONFIG_STRING, AT(workspace_domain), NULL },
    { "api_url", CONFIG_STRING, AT(api_url), NULL },
    { "secrets_key_file", CONFIG_STRING, AT(secrets_key_file), NULL },
    { "cluster_addresses", CONFIG_SET, AT(cluster_addresses), NULL },
    { "dns_resolver", CONFIG_STRING, AT(dns_resolver), "" },
    { "cpu_overcommit", CONFIG_RATIO, AT(cpu_overcommit_permille), "64" },
    { "memory_overcommit", CONFIG_RATIO, AT(memory_overcommit_permille), "4" },
    { 0 },
};

int main(int argc, char **argv) {
    static const struct daemon daemon = {
        .name = "scheduler",
        .summary = "Keeps tenants, tokens, workspaces and routes, and places work on nodes.",
        .keys = keys,
        .settings_size = sizeof(struct settings),
        .start = scheduler_start,
        .stop = scheduler_stop,
    };
    return daemon_main(&daemon, argc, argv);
}
