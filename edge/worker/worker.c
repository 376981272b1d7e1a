#include "edge/worker/worker.h"

#include "common/base/clock.h"
#include "common/net/server.h"
#include "edge/api/api.h"
#include "edge/proxy/proxy.h"
#include "proto/link_tls.h"

#include <limits.h>
#include <sys/param.h>

#define DRAIN_LOOK_MS 10
/* For the last responses to reach the kernel. */
#define FLUSH_MS_MAX 2000
#define DOMAINS_DELAY_MS 200

struct worker {
    struct commons *commons;
    unsigned index;
    struct loop *loop;
    pthread_t thread;
    bool has_thread, is_usable, is_draining;
    struct bell *drain_bell;
    struct timer *drain_timer, *domains_timer;
    bool domains_are_due;
    uint64_t drain_end_ms;

    struct http_server *server;
    struct directory *directory;
    /* The first is ours. The rest are those of workers that an earlier edge had and this one has not. */
    struct audit *audits[WORKERS_MAX];
    struct visits *visits;
    struct link_tls *link_tls;
    struct forward_targets cluster;
    struct api *api;
    struct proxy *proxy;
};

/* ---- Clients ---- */

/* By each request's authority, never by the connection's SNI: browsers share one connection among all the names on a
 * certificate. */
static void on_request(void *ctx, struct http_exchange *exchange) {
    struct worker *worker = ctx;
    struct route_host host;
    if (!worker->proxy) return http_close(exchange);
    bool is_route = host_read(http_head(exchange)->authority, worker->commons->settings->workspace_domain,
                              directory_catalog(worker->directory), &host);
    if (api_serve_e2b(worker->api, exchange, is_route ? &host : NULL)) return;
    is_route ? proxy_serve(worker->proxy, exchange, &host) : api_serve(worker->api, exchange);
}

static bool on_connection(void *ctx, const char *address) {
    return clients_enter(&((struct worker *)ctx)->commons->clients, address);
}

static void on_connection_ended(void *ctx, const char *address, void *tag) {
    struct worker *worker = ctx;
    clients_leave(&worker->commons->clients, address);
    gate_forget_connection(worker->cluster.gate, tag);
}

static int listen_for_clients(struct worker *worker, struct err *err) {
    const struct commons *commons = worker->commons;
    const struct settings *settings = commons->settings;
    struct http_server_options options = {
        .tls = commons->tls,
        .handle = on_request,
        .admit = on_connection,
        .ended = on_connection_ended,
        .ctx = worker,
        .limits = { .connections = (unsigned)MIN((settings->connections_max - 1) / commons->worker_count + 1, UINT_MAX),
                    .head_ms = settings->header_ms,
                    .idle_ms = settings->idle_ms,
                    .drain_ms = settings->patience.client_ms },
        .shares_port = true,
    };
    worker->server = http_server_new(worker->loop, &options);
    return http_server_listen(worker->server, settings->listen, err) < 0 ? -1 : 0;
}

/* ---- The cluster ---- */

static void tell_domains(void *ctx) {
    struct worker *worker = ctx;
    const struct catalog *catalog = directory_catalog(worker->directory);
    struct map domains = { 0 };
    MAP_FOREACH(entry, &catalog->routes)
        if (strchr(entry->key, '.') && catalog_workspace(catalog, catalog_route(catalog, entry->key)->workspace_id))
            map_put(&domains, entry->key, worker);
    renewal_set_domains(worker->commons->renewal, domains);
    worker->domains_are_due = false;
}

static void note_domains(struct worker *worker) {
    if (worker->index > 0 || !worker->commons->renewal || worker->domains_are_due) return;
    worker->domains_are_due = true;
    timer_start(worker->domains_timer, DOMAINS_DELAY_MS);
}

static void on_directory_usable(void *ctx) {
    struct worker *worker = ctx;
    if (worker->is_usable || worker->is_draining) return;
    worker->is_usable = true;
    api_set_serving(worker->api, true);
    note_domains(worker);
    if (++worker->commons->usable_count == worker->commons->worker_count) bell_ring(worker->commons->all_usable);
}

static void on_directory_changed(void *ctx, const Listing *listing) {
    struct worker *worker = ctx;
    if (!worker->proxy) return; /* The edge is stopping. */
    gate_review(worker->cluster.gate, listing);
    bool is_workspace = listing && listing->item_case == BOTHY__INTERNAL__V1__LISTING__ITEM_WORKSPACE;
    if (!listing || is_workspace) proxy_workspace_changed(worker->proxy, listing ? listing->workspace->id : NULL);
    if (!listing || (is_workspace && listing->removed) || listing->item_case == BOTHY__INTERNAL__V1__LISTING__ITEM_NAME)
        note_domains(worker);
}

static int open_audits(struct worker *worker, struct err *err) {
    const struct settings *settings = worker->commons->settings;
    for (unsigned i = 0, number = worker->index; number < WORKERS_MAX; number += worker->commons->worker_count) {
        scoped(drop_mem) char *dir = mem_printf("%s/audit/%u", settings->state_dir, number);
        if (i > 0 && access(dir, F_OK) < 0) continue;
        struct audit_options options = { dir, settings->audit_journal_bytes, worker->cluster.billing };
        if (!(worker->audits[i++] = audit_new(worker->loop, &options, err))) return -1;
    }
    return 0;
}

static int connect_peers(struct worker *worker, struct err *err) {
    const struct settings *settings = worker->commons->settings;
    struct bus_client_options scheduler = { settings->scheduler, "the scheduler", settings->scheduler_key,
                                            settings->secret_key_file };
    struct bus_client_options billing = { settings->billing, "billing", settings->billing_key,
                                          settings->secret_key_file };
    struct bus_key_pair keys;
    bool connected = (worker->cluster.scheduler = bus_client_new(worker->loop, &scheduler, err)) &&
                     (worker->cluster.billing = bus_client_new(worker->loop, &billing, err)) &&
                     bus_key_load(settings->secret_key_file, &keys, err) == 0 &&
                     (worker->link_tls = link_tls_new(keys.secret_hex, NULL, err));
    return connected ? 0 : -1;
}

static int join_cluster(struct worker *worker, struct err *err) {
    struct commons *commons = worker->commons;
    const struct settings *settings = commons->settings;
    struct forward_targets *cluster = &worker->cluster;
    struct loop *loop = worker->loop;
    if (connect_peers(worker, err) < 0 || open_audits(worker, err) < 0) return -1;
    struct directory_options directory = {
        .scheduler = cluster->scheduler,
        .state_dir = settings->state_dir,
        .saves = worker->index == 0,
        .workers = commons->worker_count,
        .offline_token_lifetime_ms = settings->offline_token_lifetime_ms,
        .usable = on_directory_usable,
        .changed = on_directory_changed,
        .ctx = worker,
    };
    if (!(worker->directory = directory_new(loop, &directory, err))) return -1;
    cluster->directory = worker->directory;
    cluster->workspace_domain = settings->workspace_domain;
    cluster->gate = gate_new(
        loop, &(struct gate_options){ worker->directory, worker->audits[0], &commons->shares, &commons->rations });
    cluster->nodes = nodes_new(loop, worker->directory, worker->link_tls);
    worker->visits = visits_new(loop, worker->audits[0]);
    worker->api =
        api_new(loop, &(struct api_options){ *cluster, commons->reflection, &settings->api_origins, commons->console });
    worker->proxy =
        proxy_new(loop, &(struct proxy_options){ worker->directory, cluster->gate, cluster->nodes, worker->visits,
                                                 commons->page_template, settings->patience });
    return 0;
}

/* ---- Stopping ---- */

static void look_at_drain(void *ctx) {
    struct worker *worker = ctx;
    bool is_busy = worker->proxy ? api_is_busy(worker->api) || proxy_is_busy(worker->proxy)
                                 : http_server_has_backlog(worker->server);
    if (!is_busy || clock_monotonic_ms() >= worker->drain_end_ms) loop_stop(worker->loop);
}

static void drain_for(struct worker *worker, uint64_t ms_max) {
    worker->drain_end_ms = clock_monotonic_ms() + ms_max;
    timer_repeat(worker->drain_timer, DRAIN_LOOK_MS);
    loop_run(worker->loop);
    timer_stop(worker->drain_timer);
}

static void end_requests(struct worker *worker) {
    nodes_begin_leaving(worker->cluster.nodes);
    struct proxy *proxy = take_ptr(&worker->proxy); /* Freeing it turns the loop, and anything may happen meanwhile. */
    api_free(take_ptr(&worker->api));
    proxy_free(proxy);
}

static void close_all(struct worker *worker) {
    http_server_free(worker->server);
    nodes_free(worker->cluster.nodes);
    gate_free(worker->cluster.gate);
    timer_free(worker->domains_timer);
    directory_free(worker->directory);
    visits_free(worker->visits);
    for (size_t i = 0; i < WORKERS_MAX; i++) audit_free(worker->audits[i]);
    bus_client_free(worker->cluster.scheduler);
    bus_client_free(worker->cluster.billing);
    link_tls_free(worker->link_tls);
    timer_free(worker->drain_timer);
}

static void *run(void *ctx) {
    struct worker *worker = ctx;
    loop_run(worker->loop);
    worker->is_draining = true;
    api_set_serving(worker->api, false);
    http_server_drain(worker->server);
    drain_for(worker, worker->commons->settings->drain_ms);
    end_requests(worker);
    drain_for(worker, FLUSH_MS_MAX);
    close_all(worker);
    return NULL;
}

static void on_drain_bell(void *ctx) { loop_stop(((struct worker *)ctx)->loop); }

struct worker *worker_new(struct commons *commons, unsigned index, struct err *err) {
    struct loop *loop = loop_new(err);
    if (!loop) return NULL;
    struct worker *worker = mem_new(struct worker);
    *worker = (struct worker){ .commons = commons,
                               .index = index,
                               .loop = loop,
                               .drain_bell = bell_new(loop, on_drain_bell, worker),
                               .drain_timer = timer_new(loop, look_at_drain, worker),
                               .domains_timer = timer_new(loop, tell_domains, worker) };
    if (join_cluster(worker, err) == 0 && listen_for_clients(worker, err) == 0) return worker;
    worker_free(worker);
    return NULL;
}

void worker_run(struct worker *worker) {
    if (pthread_create(&worker->thread, NULL, run, worker) != 0) abort(); /* No memory. */
    worker->has_thread = true;
}

void worker_drain(struct worker *worker) { bell_ring(worker->drain_bell); }

void worker_free(struct worker *worker) {
    if (!worker) return;
    if (worker->has_thread) {
        (void)pthread_join(worker->thread, NULL);
    } else {
        worker->is_draining = true;
        end_requests(worker);
        close_all(worker);
    }
    bell_free(worker->drain_bell);
    loop_free(worker->loop);
    free(worker);
}
