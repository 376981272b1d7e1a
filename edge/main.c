/* The main thread starts and stops the workers, and looks after the certificates' files. It serves no request. */
#include "common/base/log.h"
#include "common/daemon/daemon.h"
#include "common/net/socket.h"
#include "edge/proxy/page.h"
#include "edge/worker/worker.h"

#include <signal.h>

#define RELOAD_MS 2000

struct edge {
    struct commons commons;
    char *acme_dir;
    struct certificates *certificates;
    struct timer *reload_timer;
    struct signal_watch *hang_up;
    struct worker *workers[WORKERS_MAX];
};

static void reload(void *certificates) { certificates_reload(certificates); }

static void on_all_usable(void *ctx) { daemon_ready(); }

static int open_certificates(struct edge *edge, struct loop *loop, struct err *err) {
    const struct settings *settings = edge->commons.settings;
    bool has_acme = settings->acme.directory[0];
    edge->acme_dir = has_acme ? mem_printf("%s/acme", settings->state_dir) : mem_strdup("");
    struct certificate_paths paths = { settings->certificate_file, settings->private_key_file,
                                       settings->certificate_dir, edge->acme_dir };
    if (!(edge->certificates = certificates_new(&paths, err)) ||
        !(edge->commons.tls = tls_server_new(certificates_choose, edge->certificates, err)) ||
        (has_acme && !(edge->commons.renewal = renewal_new(&settings->acme, edge->acme_dir, edge->certificates, err))))
        return -1;
    edge->reload_timer = timer_new(loop, reload, edge->certificates);
    timer_repeat(edge->reload_timer, RELOAD_MS);
    edge->hang_up = signal_watch_new(loop, SIGHUP, reload, edge->certificates);
    return 0;
}

/* Workers share the port, which would let a second edge of the same user join them unnoticed. */
static int check_port_is_free(const char *address, struct err *err) {
    int fds[SOCKET_ADDRESSES_MAX];
    if (socket_listen(address, false, fds, err) < 0) return -1;
    for (size_t i = 0; i < COUNT_OF(fds); i++) drop_fd(&fds[i]);
    return 0;
}

static int open_edge(struct edge *edge, struct loop *loop, struct err *err) {
    struct commons *commons = &edge->commons;
    const struct settings *settings = commons->settings;
    if (check_port_is_free(settings->listen, err) < 0 ||
        !(commons->page_template = page_load_template(settings->error_page_file, err)) ||
        !(commons->console = console_new(settings->console_dir, err)) || open_certificates(edge, loop, err) < 0)
        return -1;
    commons->reflection = reflection_new();
    for (unsigned i = 0; i < commons->worker_count; i++)
        if (!(edge->workers[i] = worker_new(commons, i, err))) return -1;
    for (unsigned i = 0; i < commons->worker_count; i++) worker_run(edge->workers[i]);
    log_info("listening on %s with %u workers", settings->listen, commons->worker_count);
    return 0;
}

static void stop(void *state) {
    struct edge *edge = state;
    struct commons *commons = &edge->commons;
    for (size_t i = 0; i < WORKERS_MAX && edge->workers[i]; i++) worker_drain(edge->workers[i]);
    for (size_t i = 0; i < WORKERS_MAX; i++) worker_free(edge->workers[i]);
    renewal_free(commons->renewal);
    signal_watch_free(edge->hang_up);
    timer_free(edge->reload_timer);
    bell_free(commons->all_usable);
    shares_sweep(&commons->shares, UINT64_MAX);
    rations_sweep(&commons->rations, UINT64_MAX);
    console_free(commons->console);
    reflection_free(commons->reflection);
    tls_free(commons->tls);
    certificates_free(edge->certificates);
    free(commons->page_template);
    free(edge->acme_dir);
    free(edge);
}

static void *start(struct loop *loop, const void *loaded, struct err *err) {
    const struct settings *settings = loaded;
    struct edge *edge = mem_new(struct edge);
    edge->commons = (struct commons){
        .settings = settings,
        .worker_count = settings_worker_count(settings),
        .shares = { .open_max = { [SHARE_CALLS] = settings->tenant_calls_max,
                                  [SHARE_ROUTE_REQUESTS] = settings->tenant_route_requests_max,
                                  [SHARE_CONNECTIONS] = settings->tenant_connections_max },
                    .held_bytes_max = settings->buffer_bytes },
        .clients = { settings->client_connections_max },
        .all_usable = bell_new(loop, on_all_usable, NULL),
    };
    if (open_edge(edge, loop, err) == 0) return edge;
    stop(edge);
    return NULL;
}

static int check(const void *settings, struct err *err) { return settings_check(settings, err); }

int main(int argc, char **argv) {
    static const struct daemon daemon = {
        .name = "edge",
        .summary = "Serves the API and the workspaces' routes over TLS.",
        .keys = settings_keys,
        .settings_size = sizeof(struct settings),
        .check = check,
        .start = start,
        .stop = stop,
    };
    return daemon_main(&daemon, argc, argv);
}
