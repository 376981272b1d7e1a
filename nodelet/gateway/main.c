#include "common/config.h"
#include "common/daemon/daemon.h"
#include "nodelet/gateway/gateway.h"

#define AT(member) offsetof(struct settings, member)

static const struct config_key keys[] = {
    { "listen", CONFIG_STRING, AT(listen), NULL },
    { "dns_servers", CONFIG_STRING, AT(dns_servers), "" },
    { "ca_file", CONFIG_STRING, AT(ca_file), "" },
    { "proxy", CONFIG_STRING, AT(proxy), "" },
    { "proxy_target", CONFIG_STRING, AT(proxy_target), "address" },
    { "open", CONFIG_SET, AT(open), NULL },
    { "closed", CONFIG_SET, AT(closed), NULL },
    { 0 },
};

int main(int argc, char **argv) {
    static const struct daemon daemon = {
        .name = "gateway",
        .summary = "Answers the DNS and carries the outbound TCP of one node's workspaces, as their policies allow.",
        .keys = keys,
        .settings_size = sizeof(struct settings),
        .start = gateway_start,
        .stop = gateway_stop,
    };
    return daemon_main(&daemon, argc, argv);
}
