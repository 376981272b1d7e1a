#include "common/base/log.h"
#include "common/daemon.h"
#include "common/net/server.h"
#include "edge/api/api.h"
#include "edge/proxy/host.h"
#include "edge/proxy/proxy.h"

struct settings {
    char *listen, *certificate_file, *private_key_file, *workspace_domain, *secret_key_file;
    char *scheduler, *scheduler_key, *billing, *billing_key, *state_dir;
    uint64_t offline_token_lifetime_ms, audit_journal_bytes;
    struct gate_limits limits;
};

#define REQUIRED_STRING(name) { #name, CONFIG_STRING, offsetof(struct settings, name), NULL }
static const struct config_key keys[] = {
    REQUIRED_STRING(listen),
    REQUIRED_STRING(certificate_file),
    REQUIRED_STRING(private_key_file),
    REQUIRED_STRING(workspace_domain),
    REQUIRED_STRING(secret_key_file),
    REQUIRED_STRING(scheduler),
    REQUIRED_STRING(scheduler_key),
    REQUIRED_STRING(billing),
    REQUIRED_STRING(billing_key),
    REQUIRED_STRING(state_dir),
    { "offline_token_lifetime", CONFIG_DURATION, offsetof(struct settings, offline_token_lifetime_ms), "15m" },
    { "tenant_calls_max", CONFIG_NUMBER, offsetof(struct settings, limits.tenant_calls_max), "1024" },
    { "tenant_route_requests_max", CONFIG_NUMBER, offsetof(struct settings, limits.tenant_route_requests_max), "2048" },
    { "buffer_size", CONFIG_SIZE, offsetof(struct settings, limits.buffer_bytes), "1G" },
    { "audit_journal_size", CONFIG_SIZE, offsetof(struct settings, audit_journal_bytes), "256M" },
    { 0 },
};

struct edge {
    const struct settings *settings;
    struct tls *tls;
    struct http_server *server;
    struct directory *directory;
    struct audit *audit;
    struct forward_targets cluster;
    struct api *api;
    struct proxy *proxy;
};

/* By each request's authority, never by the connection's SNI: browsers share one connection among all the names on a
 * certificate. */
static void on_request(void *ctx, struct http_exchange *exchange) {
    struct edge *edge = ctx;
    struct slice label;
    if (host_is_beneath(http_head(exchange)->authority, edge->settings->workspace_domain, &label))
        proxy_serve(edge->proxy, exchange, label);
    else
        api_serve(edge->api, exchange);
}

static void on_directory_usable(void *ctx) { daemon_ready(); }

static void on_directory_changed(void *ctx, const Listing *listing) {
    struct edge *edge = ctx;
    if (!edge->proxy) return; /* The edge is stopping. */
    gate_review(edge->cluster.gate, listing);
    if (!listing || listing->item_case == BOTHY__INTERNAL__V1__LISTING__ITEM_WORKSPACE)
        proxy_routes_changed(edge->proxy, listing ? listing->workspace->id : NULL);
}

static int join_cluster(struct edge *edge, struct loop *loop, struct err *err) {
    const struct settings *settings = edge->settings;
    struct forward_targets *cluster = &edge->cluster;
    struct bus_client_options scheduler = { settings->scheduler, "the scheduler", settings->scheduler_key,
                                            settings->secret_key_file };
    struct bus_client_options billing = { settings->billing, "billing", settings->billing_key,
                                          settings->secret_key_file };
    if (!(cluster->scheduler = bus_client_new(loop, &scheduler, err))) return -1;
    if (!(cluster->billing = bus_client_new(loop, &billing, err))) return -1;
    struct directory_options directory = {
        .scheduler = cluster->scheduler,
        .state_dir = settings->state_dir,
        .offline_token_lifetime_ms = settings->offline_token_lifetime_ms,
        .usable = on_directory_usable,
        .changed = on_directory_changed,
        .ctx = edge,
    };
    struct audit_options audit = { settings->state_dir, settings->audit_journal_bytes, cluster->billing };
    if (!(edge->audit = audit_new(loop, &audit, err))) return -1;
    if (!(edge->directory = directory_new(loop, &directory, err))) return -1;
    struct gate_options gate = { edge->directory, edge->audit, settings->limits };
    if (!(cluster->gate = gate_new(loop, &gate, err))) return -1;
    cluster->nodes = nodes_new(loop, edge->directory);
    edge->api = api_new(loop, cluster);
    edge->proxy = proxy_new(loop, edge->directory, cluster->gate, cluster->nodes);
    return 0;
}

static int listen_for_clients(struct edge *edge, struct loop *loop, struct err *err) {
    const struct settings *settings = edge->settings;
    if (!(edge->tls = tls_server_new(settings->certificate_file, settings->private_key_file, err))) return -1;
    edge->server =
        http_server_new(loop, &(struct http_server_options){ .tls = edge->tls, .handle = on_request, .ctx = edge });
    if (http_server_listen(edge->server, settings->listen, err) < 0) return -1;
    log_info("listening on %s", settings->listen);
    return 0;
}

static void stop(void *state) {
    struct edge *edge = state;
    nodes_begin_leaving(edge->cluster.nodes);
    http_server_free(edge->server);
    api_free(edge->api);
    proxy_free(take_ptr(&edge->proxy)); /* It turns the loop, and the directory may change meanwhile. */
    nodes_free(edge->cluster.nodes);
    gate_free(edge->cluster.gate);
    directory_free(edge->directory);
    audit_free(edge->audit);
    bus_client_free(edge->cluster.scheduler);
    bus_client_free(edge->cluster.billing);
    tls_free(edge->tls);
    free(edge);
}

static void *start(struct loop *loop, const void *settings, struct err *err) {
    struct edge *edge = mem_new(struct edge);
    edge->settings = settings;
    if (join_cluster(edge, loop, err) == 0 && listen_for_clients(edge, loop, err) == 0) return edge;
    stop(edge);
    return NULL;
}

int main(int argc, char **argv) {
    static const struct daemon daemon = {
        .name = "edge",
        .summary = "Serves the API and the workspaces' routes over TLS.",
        .keys = keys,
        .settings_size = sizeof(struct settings),
        .start = start,
        .stop = stop,
    };
    return daemon_main(&daemon, argc, argv);
}
