#include "nodelet/node.h"

#include "common/base/fs.h"
#include "common/base/log.h"
#include "nodelet/attach.h"
#include "nodelet/calls/serve.h"
#include "proto/link.h"
#include "proto/link_tls.h"
#include "proto/replay.h"

#include "common/base/clock.h"
#include "common/crypto.h"
#include "nodelet/keys.h"
#include "nodelet/questions.h"
#include "proto/observe.h"
#include "proto/peer_ticket.h"
#include "proto/wire/name.h"
#include <errno.h>
#include <sys/file.h>

#define KEY(name, type, field, fallback) { name, CONFIG_##type, offsetof(struct node_settings, field), fallback }

static const struct config_key keys[] = {
    KEY("name", STRING, name, NULL),
    KEY("listen", STRING, listen, NULL),
    KEY("edge_uid", NUMBER, edge_uid, "0"),
    KEY("edges", MAP, edges, NULL),
    KEY("secret_key_file", STRING, secret_key_file, NULL),
    KEY("scheduler", LIST, scheduler, NULL),
    KEY("scheduler_key", STRING, scheduler_key, NULL),
    KEY("billing", LIST, billing, NULL),
    KEY("billing_key", STRING, billing_key, NULL),
    KEY("gateway", STRING, gateway, NULL),
    KEY("state_dir", STRING, state_dir, NULL),
    KEY("image_dir", STRING, image_dir, "/var/lib/bothy-images"),
    KEY("layer_size", SIZE, layer_bytes_max, "32G"),
    KEY("pool_size", SIZE, pool_bytes, "64G"),
    KEY("init_patience", DURATION, init_patience_ms, "60s"),
    KEY("store", STRING, store_dir, ""),
    KEY("store_every", DURATION, store_every_ms, "60s"),
    KEY("evict_after", DURATION, evict_after_ms, "24h"),
    KEY("ready_sandboxes", NUMBER, ready_max, "8"),
    KEY("ready_sandbox_lifetime", DURATION, ready_lifetime_ms, "5m"),
    KEY("containers_max", NUMBER, containers_max, "0"),
    { 0 },
};

struct node {
    const struct node_settings *settings;
    int lock_fd;
    struct images *images;
    char *cache_dir;
    struct bus_client *scheduler, *billing;
    struct workspaces *workspaces;
    struct served served;
    struct replay *replay;
    struct link_tls *tls;
    struct link_server *server;
    char *address; /* As an edge dials it. */
    struct attach *attach;
    struct questions *questions;
    struct map peer_keys, edge_keys; /* Each as its own value. */
    char ticket_key[2 * ID_CHARS + 1];
};

/* Returns the descriptor that holds the lock. */
static int lock_state(const struct node_settings *settings, struct err *err) {
    if (geteuid() != 0) return err_set(err, ERR_PERMISSION_DENIED, 0, "the nodelet makes containers; run it as root");
    if (fs_make_dirs(AT_FDCWD, settings->state_dir, 0700, err) < 0) return -1;
    scoped(drop_mem) char *path = mem_printf("%s/lock", settings->state_dir);
    scoped(drop_fd) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0) return take_fd(&fd);
    if (errno != EWOULDBLOCK) return err_set(err, ERR_INTERNAL, errno, "cannot lock %s", path);
    return err_set(err, ERR_FAILED_PRECONDITION, 0,
                   "another nodelet is using %s; stop it first, or give each its own state_dir", settings->state_dir);
}

static int open_workspaces(struct node *node, struct loop *loop, const struct node_settings *settings, bool halting,
                           struct err *err) {
    scoped(drop_mem) char *journal_dir = mem_printf("%s/journal", settings->state_dir);
    node->cache_dir = mem_printf("%s/images", settings->state_dir);
    node->images = images_new(settings->image_dir, node->cache_dir);
    struct workspaces_options options = {
        .runtime = { .state_dir = settings->state_dir,
                     .pool_bytes = settings->pool_bytes,
                     .ready_max = settings->ready_max,
                     .ready_lifetime_ms = settings->ready_lifetime_ms },
        .journal_dir = journal_dir,
        .gateway = settings->gateway,
        .images = node->images,
        .billing = node->billing,
        .keeper = { node->scheduler,
                    settings->store_dir,
                    { settings->image_dir, node->cache_dir, settings->layer_bytes_max },
                    settings->store_every_ms },
        .evict_after_ms = halting ? 0 : settings->evict_after_ms,
        .halting = halting,
    };
    return (node->workspaces = workspaces_open(loop, &options, err)) ? 0 : -1;
}

static void close_node(struct node *node) {
    questions_free(node->questions);
    link_server_free(node->server);
    link_tls_free(node->tls);
    replay_free(node->replay);
    if (node->attach) attach_stop_obeying(node->attach);
    if (node->workspaces) workspaces_drain(node->workspaces);
    lines_free(node->served.lines);
    attach_free(node->attach);
    workspaces_close(node->workspaces);
    bus_client_free(node->scheduler);
    bus_client_free(node->billing);
    images_free(node->images);
    free(node->cache_dir);
    free(node->address);
    map_clear(&node->peer_keys, free);
    map_clear(&node->edge_keys, free);
}

static int connect_peers(struct node *node, struct loop *loop, const struct node_settings *settings, struct err *err) {
    scoped(drop_mem) char *epoch_file = mem_printf("%s/epoch", settings->state_dir);
    struct bus_client_options scheduler = { .address = settings->scheduler,
                                            .epoch_file = epoch_file,
                                            .server_name = "the scheduler",
                                            .server_key = settings->scheduler_key,
                                            .secret_key_file = settings->secret_key_file };
    struct bus_client_options billing = { .address = settings->billing,
                                          .server_name = "billing",
                                          .server_key = settings->billing_key,
                                          .secret_key_file = settings->secret_key_file };
    if (!(node->scheduler = bus_client_new(loop, &scheduler, err))) return -1;
    return (node->billing = bus_client_new(loop, &billing, err)) ? 0 : -1;
}

/* An edge is trusted. Another node may only connect to a workspace that the scheduler has given it a ticket for. */
static void accept_call(void *ctx, struct call *call) {
    struct node *node = ctx;
    const CallHeader *header = call_header(call);
    call_observe(call, observe_call);
    if (header->from_peer &&
        (call_method(call)->id != METHOD_PORT_FORWARD || header->for_route || header->idempotency_key[0] ||
         !peer_ticket_is_valid(header->peer_ticket, node->ticket_key, header->workspace_id, clock_wall_us())))
        return call_refuse(call, ERR_PERMISSION_DENIED,
                           "another node may only connect to a workspace, with a valid ticket");
    replay_accept(node->replay, call);
}

static void on_cluster(void *ctx, const Bothy__Internal__V1__Cluster *cluster) {
    struct node *node = ctx;
    map_clear(&node->peer_keys, free);
    for (size_t i = 0; i < cluster->n_node_keys; i++)
        free(map_put(&node->peer_keys, cluster->node_keys[i], mem_strdup(cluster->node_keys[i])));
    if (node->tls) keys_take_edges(node->settings->state_dir, &node->settings->edges, cluster, &node->edge_keys);
    egress_set_cluster(workspaces_egress(node->workspaces), cluster);
}

static int listen_for_edges(struct node *node, struct loop *loop, const struct node_settings *settings,
                            const struct bus_key_pair *pair, struct err *err) {
    const char *address = settings->listen;
    if (!link_is_remote(address)) {
        node->address = mem_strdup(address);
        node->server = link_server_new(loop, address, (uid_t)settings->edge_uid, accept_call, node, err);
        return node->server ? 0 : -1;
    }
    keys_load_edges(settings->state_dir, &settings->edges, &node->edge_keys);
    if (!(node->tls = link_tls_new(pair->secret_hex, &node->edge_keys, err))) return -1;
    link_tls_admit_peers(node->tls, &node->peer_keys);
    node->address = mem_printf("%s/%s", address, pair->public_hex);
    return (node->server = link_server_new_remote(loop, address, node->tls, accept_call, node, err)) ? 0 : -1;
}

static int check(const void *ctx, struct err *err) {
    const struct node_settings *settings = ctx;
    uint8_t key[BUS_KEY_BYTES];
    if (name_check("a node's name", settings->name, err) < 0) return config_blame("name", err);
    if (strstr(settings->listen, "//0.0.0.0:") || strstr(settings->listen, "//[::]:"))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "edges dial what `listen` says; give this machine's own address");
    if (settings->edge_uid >= (uid_t)-1)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`edge_uid` is too large; give the uid that the edge runs as");
    if (settings->init_patience_ms < 1000)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`init_patience` is too short; give at least 1s");
    if (settings->store_every_ms < 1000) return config_refuse("store_every", err, "it is too short; give at least 1s");
    if (settings->containers_max > UINT32_MAX)
        return config_refuse("containers_max", err, "it is too large; 0 is no bound");
    if (strstr(settings->store_dir, "://"))
        return config_refuse("store", err, "a node reaches a bucket through the scheduler; remove this line");
    if (bus_key_parse(settings->scheduler_key, key, err) < 0) return config_blame("scheduler_key", err);
    if (bus_key_parse(settings->billing_key, key, err) < 0) return config_blame("billing_key", err);
    MAP_FOREACH(edge, &settings->edges)
        if (bus_key_parse(edge->value, key, err) < 0) return config_blame("edges", err);
    return 0;
}

static int open_node(struct node *node, struct loop *loop, const struct node_settings *settings, struct err *err) {
    node->settings = settings;
    if ((node->lock_fd = lock_state(settings, err)) < 0 || connect_peers(node, loop, settings, err) < 0 ||
        open_workspaces(node, loop, settings, false, err) < 0)
        return -1;
    node->served = (struct served){ node->workspaces, lines_new(loop, node->workspaces, settings->init_patience_ms) };
    node->replay = replay_new(loop, serve_call, &node->served);
    crypto_random_word(node->ticket_key, sizeof node->ticket_key - 1);
    struct bus_key_pair pair;
    struct questions_options asking = {
        workspaces_egress(node->workspaces), node->scheduler, settings->name, pair.secret_hex, accept_call, node
    };
    if (bus_key_load(settings->secret_key_file, &pair, err) < 0 ||
        listen_for_edges(node, loop, settings, &pair, err) < 0 ||
        !(node->questions = questions_new(loop, &asking, err)))
        return -1;
    struct attach_options options = { .scheduler = node->scheduler,
                                      .workspaces = node->workspaces,
                                      .images = node->images,
                                      .address = node->address,
                                      .ticket_key = node->ticket_key,
                                      .secret_key_file = settings->secret_key_file,
                                      .containers_max = (uint32_t)settings->containers_max,
                                      .ready = daemon_ready,
                                      .cluster = on_cluster,
                                      .ctx = node };
    node->attach = attach_new(loop, &options);
    log_info("node %s listens on %s", settings->name, settings->listen);
    return 0;
}

static void stop(void *state) {
    struct node *node = state;
    close_node(node);
    drop_fd(&node->lock_fd);
    free(node);
}

static void *start(struct loop *loop, const void *settings, struct err *err) {
    struct node *node = mem_new(struct node);
    node->lock_fd = -1;
    if (open_node(node, loop, settings, err) == 0) return node;
    stop(node);
    return NULL;
}

const struct daemon node_daemon = {
    .name = "nodelet",
    .summary = "Runs and meters one node's workspaces and sandboxes. It needs root. Workspaces outlive it.\n\n"
               "  bothy-nodelet --halt --config FILE   end a stopped nodelet's containers, and keep their disks\n"
               "  bothy-nodelet --check                try each kernel feature that containers need",
    .keys = keys,
    .settings_size = sizeof(struct node_settings),
    .check = check,
    .start = start,
    .stop = stop,
};

static int stop_containers(const struct node_settings *settings, struct err *err) {
    struct loop *loop = loop_new(err);
    if (!loop) return -1;
    struct node node = { .lock_fd = -1 };
    int rc = open_workspaces(&node, loop, settings, true, err);
    close_node(&node);
    loop_free(loop);
    return rc;
}

int node_halt(const struct node_settings *settings, struct err *err) {
    if (access(settings->state_dir, F_OK) < 0 && errno == ENOENT) return 0;
    scoped(drop_fd) int lock_fd = lock_state(settings, err);
    if (lock_fd < 0) return -1;
    /* Whatever is wrong with the node, it must be possible to clear it away. */
    if (stop_containers(settings, err) < 0) log_warn("halting without the last readings: %s", err->text);
    return runtime_halt(settings->state_dir, err);
}
