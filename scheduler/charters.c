#include "scheduler/charters.h"

#include "proto/egress/rule.h"
#include "scheduler/attachment.h"
#include "scheduler/state/egress.h"
#include "scheduler/state/secret.h"
#include "scheduler/vault.h"

#include "scheduler/state/member.h"
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define SWEEP_TICKS 60

typedef Bothy__Internal__V1__OpenSecret OpenSecret;

struct holder {
    struct map projects; /* "tenant/project/" */
    uint64_t sent_number, confirmed_number;
};

static struct key project_key(const char *tenant, const char *project) {
    return state_key(tenant, state_key(project, "").text);
}

static size_t open_secrets(const struct scheduler *scheduler, const char *key, OpenSecret *out) {
    size_t count = 0;
    MAP_FOREACH_PREFIX(entry, &scheduler->state.tables[KIND_SECRET], key) {
        const StoredSecret *stored = entry->value;
        scoped(drop_message) Secret *secret = secret_describe(stored);
        scoped(drop_mem) char *value =
            vault_unseal(scheduler->vault, slice_of_bytes(stored->description), slice_of_bytes(stored->sealed_value));
        if (!secret || !value || count == SECRETS_PER_PROJECT_MAX) continue; /* It was logged at the start. */
        bothy__internal__v1__open_secret__init(&out[count]);
        out[count].secret = take_ptr(&secret);
        out[count++].value = take_ptr(&value);
    }
    return count;
}

static void send_charter(struct scheduler *scheduler, const char *node, const char *key, bool removed) {
    const char *slash = strchr(key, '/');
    scoped(drop_mem) char *tenant = mem_copy(key, (size_t)(slash - key)),
                          *project = mem_copy(slash + 1, strlen(slash) - 2);
    EgressBound *bounds[BOUNDS_MAX];
    OpenSecret secrets[SECRETS_PER_PROJECT_MAX], *pointers[SECRETS_PER_PROJECT_MAX];
    Bothy__Internal__V1__Charter charter = BOTHY__INTERNAL__V1__CHARTER__INIT;
    charter.tenant = tenant;
    charter.project = project;
    charter.removed = removed;
    charter.number = ((struct holder *)map_get(&scheduler->charter_holders, node))->sent_number =
        ++scheduler->charter_number;
    charter.bounds = bounds;
    charter.secrets = pointers;
    if (!removed) charter.n_bounds = egress_bounds(&scheduler->state, tenant, project, bounds);
    const size_t count = charter.n_secrets = removed ? 0 : open_secrets(scheduler, key, secrets);
    for (size_t i = 0; i < count; i++) pointers[i] = &secrets[i];
    Order order = ORDER_INIT;
    order.order_case = ORDER(CHARTER);
    order.charter = &charter;
    attachment_send(scheduler, node, &order);
    for (size_t i = 0; i < count; i++) {
        message_free(secrets[i].secret);
        free(secrets[i].value);
    }
}

static void give(struct scheduler *scheduler, const struct node *node, const char *key) {
    struct holder *holder = map_get(&scheduler->charter_holders, node->name);
    if (holder && !map_put(&holder->projects, key, holder)) send_charter(scheduler, node->name, key, false);
}

void charters_give(struct scheduler *scheduler, const struct node *node, const char *tenant, const char *project) {
    give(scheduler, node, project_key(tenant, project).text);
}

static void list_projects(const struct node *node, struct map *keys) {
    MAP_FOREACH(entry, &node->workspaces) {
        const Placement *placement = ((const struct workspace *)entry->value)->stored->placement;
        map_put(keys, project_key(placement->tenant, placement->project).text, keys);
    }
    MAP_FOREACH(entry, &node->sandboxes) {
        const struct sandbox *sandbox = entry->value;
        map_put(keys, project_key(sandbox->tenant, sandbox->project).text, keys);
    }
}

void charters_give_all(struct scheduler *scheduler, const struct node *node) {
    struct map keys = { 0 };
    list_projects(node, &keys);
    MAP_FOREACH(key, &keys) give(scheduler, node, key->key);
    map_clear(&keys, NULL);
}

void charters_publish(struct scheduler *scheduler) {
    struct map prefixes = { 0 };
    for (enum kind kind = KIND_BOUND; kind <= KIND_SECRET; kind++) {
        MAP_FOREACH(change, &scheduler->state.changes[kind]) {
            const char *name = strchr(change->key, '/') + 1;
            int len = (int)((name[0] == ':' ? name - 1 : strchrnul(name, '/')) - change->key);
            scoped(drop_mem) char *prefix = mem_printf("%.*s/", len, change->key);
            map_put(&prefixes, prefix, scheduler);
        }
    }
    MAP_FOREACH(prefix, &prefixes)
        MAP_FOREACH(node, &scheduler->charter_holders)
            MAP_FOREACH_PREFIX(project, &((struct holder *)node->value)->projects, prefix->key)
                send_charter(scheduler, node->key, project->key, false);
    map_clear(&prefixes, NULL);
}

static void sweep(struct scheduler *scheduler, const struct node *node, struct holder *holder) {
    struct map used = { 0 };
    list_projects(node, &used);
    MAP_FOREACH(project, &holder->projects) {
        if (map_get(&used, project->key)) continue;
        send_charter(scheduler, node->name, project->key, true);
        map_remove(&holder->projects, project->key);
    }
    map_clear(&used, NULL);
}

/* "tls://IP:PORT/KEY" gives the IP, which the caller frees. */
static char *address_of(const struct node *node) {
    const char *start = text_after(node->info ? node->info->address : node->stored->address, "tls://");
    const char *end = start ? strrchr(start, ':') : NULL;
    scoped(drop_mem) char *host = end ? mem_copy(start, (size_t)(end - start)) : NULL;
    struct rule rule;
    struct err invalid;
    return host && rule_parse(host, RULE_RANGE, &rule, &invalid) == 0 ? take_ptr(&host) : NULL;
}

Bothy__Internal__V1__Cluster *charters_describe_cluster(const struct scheduler *scheduler) {
    const struct settings *settings = scheduler->settings;
    Bothy__Internal__V1__Cluster cluster = BOTHY__INTERNAL__V1__CLUSTER__INIT;
    scoped(drop_mem) char **addresses = cluster.addresses =
        mem_alloc(settings->cluster_addresses.count + scheduler->state.nodes.count + 1, sizeof *addresses);
    scoped(map_drop) struct map members = { 0 };
    member_list_keys(&scheduler->state, &members);
    scoped(drop_mem) char **keys = cluster.node_keys = mem_alloc(members.count + 1, sizeof *keys);
    scoped(drop_mem) char **edges = cluster.edge_keys = mem_alloc(settings->edges.count + 1, sizeof *edges);
    MAP_FOREACH(entry, &members) keys[cluster.n_node_keys++] = entry->key;
    MAP_FOREACH(entry, &settings->edges) edges[cluster.n_edge_keys++] = entry->value;
    MAP_FOREACH(entry, &settings->cluster_addresses) addresses[cluster.n_addresses++] = mem_strdup(entry->key);
    MAP_FOREACH(entry, &scheduler->state.nodes)
        cluster.n_addresses += !!(addresses[cluster.n_addresses] = address_of(entry->value));
    Bothy__Internal__V1__Cluster *copy = message_clone(&cluster);
    while (cluster.n_addresses) free(addresses[--cluster.n_addresses]);
    return copy;
}

/* To one node, or with NULL to all. */
static void send_cluster(struct scheduler *scheduler, const char *only) {
    Order order = ORDER_INIT;
    order.order_case = ORDER(CLUSTER);
    scoped(drop_message) Bothy__Internal__V1__Cluster *cluster = order.cluster = charters_describe_cluster(scheduler);
    MAP_FOREACH(node, &scheduler->charter_holders)
        if (!only || text_equal(only, node->key)) attachment_send(scheduler, node->key, &order);
}

void charters_tick(struct scheduler *scheduler) {
    if (scheduler->cluster_has_changed) send_cluster(scheduler, NULL);
    scheduler->cluster_has_changed = false;
    if (scheduler->tick_count % SWEEP_TICKS == 0)
        MAP_FOREACH(entry, &scheduler->charter_holders)
            sweep(scheduler, state_node(&scheduler->state, entry->key), entry->value);
}

void charters_attach(struct scheduler *scheduler, const struct node *node, bool has_moved) {
    map_put(&scheduler->charter_holders, node->name, mem_new(struct holder));
    send_cluster(scheduler, node->name);
    scheduler->cluster_has_changed |= has_moved; /* The others hear at the tick, once for many. */
}

void charters_detach(struct scheduler *scheduler, const struct node *node) {
    scoped(drop_mem) struct holder *holder = map_remove(&scheduler->charter_holders, node->name);
    if (holder) map_clear(&holder->projects, NULL);
}

void charters_note_confirmed(struct scheduler *scheduler, const struct node *node, uint64_t number) {
    ((struct holder *)map_get(&scheduler->charter_holders, node->name))->confirmed_number = number;
}

bool charters_are_confirmed(const struct scheduler *scheduler, const struct node *node, const char *tenant,
                            uint64_t number) {
    const struct holder *holder = map_get(&scheduler->charter_holders, node->name);
    if (holder && node->ready) return holder->confirmed_number >= MIN(holder->sent_number, number);
    MAP_FOREACH(entry, &node->workspaces)
        if (text_equal(((const struct workspace *)entry->value)->stored->placement->tenant, tenant)) return false;
    return true;
}

bool charters_were_given(const struct scheduler *scheduler, const struct node *node, const char *tenant,
                         const char *project) {
    const struct holder *holder = map_get(&scheduler->charter_holders, node->name);
    return holder && map_get(&holder->projects, project_key(tenant, project).text);
}
