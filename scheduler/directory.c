#include "scheduler/directory.h"

#include "common/base/clock.h"
#include "scheduler/state/access.h"
#include "scheduler/state/release.h"
#include "scheduler/state/route.h"

#include "scheduler/state/task.h"
#include <sys/param.h>

/* An edge this far behind starts again from a snapshot. */
#define BACKLOG_BYTES_MAX (256 * MIB)

typedef Bothy__Internal__V1__Listing Listing;
typedef Bothy__Internal__V1__DirectoryServiceWatchResponse Update;
#define UPDATE_INIT BOTHY__INTERNAL__V1__DIRECTORY_SERVICE_WATCH_RESPONSE__INIT

struct watcher {
    LIST_ENTRY(watcher) link;
    struct directory *directory;
    struct call *call;
    const char *edge_name;
    uint64_t confirmed_counter;
    uint32_t workers;
};

struct directory {
    const struct state *state;
    const char *lasting_key;
    loop_fn *confirmed;
    void *ctx;
    uint64_t counter;
    LIST_HEAD(, watcher) watchers;
};

static void watcher_free(struct watcher *watcher, const struct err *err) {
    LIST_REMOVE(watcher, link);
    call_close(watcher->call, err);
    free(watcher);
}

static void send_update(struct watcher *watcher, Update *update) {
    update->epoch = watcher->directory->state->epoch;
    update->counter = watcher->directory->counter;
    call_send(watcher->call, update);
}

/* To one watcher as part of its snapshot, or, if that is NULL, to all as a change. */
static void send_listing(struct directory *directory, struct watcher *only, Listing *listing) {
    Update update = UPDATE_INIT;
    update.n_listings = 1;
    update.listings = &listing;
    if (only) return listing->removed ? (void)0 : send_update(only, &update);
    directory->counter++;
    for (struct watcher *next = LIST_FIRST(&directory->watchers), *watcher; (watcher = next);) {
        next = LIST_NEXT(watcher, link);
        if (call_backlog_bytes(watcher->call) < BACKLOG_BYTES_MAX)
            send_update(watcher, &update);
        else
            watcher_free(watcher, &(struct err){ ERR_ABORTED, "this edge has fallen too far behind" });
    }
}

static void send_token(struct directory *directory, struct watcher *only, const char *key) {
    const StoredToken *stored = state_get(directory->state, KIND_TOKEN, key);
    Listing listing = BOTHY__INTERNAL__V1__LISTING__INIT;
    Bothy__Internal__V1__TokenListing item = BOTHY__INTERNAL__V1__TOKEN_LISTING__INIT;
    listing.item_case = BOTHY__INTERNAL__V1__LISTING__ITEM_TOKEN;
    listing.token = &item;
    listing.removed = !stored;
    item.hash = strrchr(key, '/') + 1;
    const StoredTask *task = stored && !stored->token->review
                                 ? task_get(directory->state, stored->token->tenant, stored->token->task)
                                 : NULL;
    scoped(drop_mem) char *halt = task ? task_halt_message(task->task) : NULL;
    if (task) {
        item.task_halt = halt ?: "";
        item.task_over_budget = task_is_over_budget(task->task);
        item.task_round = task->task->round;
        item.task_calls_max = task->round_calls_max;
    }
    if (stored) {
        const Token *token = stored->token;
        item.id = token->id;
        item.tenant = token->tenant;
        item.scopes = access_scopes(directory->state, token) | (stored->release[0] ? SCOPE_ROLLOUT : 0);
        item.principal = token->principal;
        item.by_operator = token->by_operator;
        if (token->expire_time) item.expire_time_us = timestamp_us(token->expire_time);
        item.n_methods = token->n_methods;
        item.methods = token->methods;
        item.project = token->project;
        item.workspace_id = token->workspace_id;
        item.route = token->route;
        item.task = token->task;
        item.review = token->review;
        item.lasting = stored->lasting[0] != 0;
    }
    send_listing(directory, only, &listing);
}

static void send_tenant(struct directory *directory, struct watcher *only, const Tenant *tenant) {
    Listing listing = BOTHY__INTERNAL__V1__LISTING__INIT;
    Bothy__Internal__V1__TenantListing item = BOTHY__INTERNAL__V1__TENANT_LISTING__INIT;
    listing.item_case = BOTHY__INTERNAL__V1__LISTING__ITEM_TENANT;
    listing.tenant = &item;
    listing.removed = tenant->state == TENANT_STATE(DELETED);
    item.name = tenant->name;
    item.suspended = tenant->state == TENANT_STATE(SUSPENDED);
    item.over_budget = tenant->over_budget;
    item.requests_per_second = tenant->quota ? tenant->quota->requests_per_second : 0;
    send_listing(directory, only, &listing);
}

static void send_workspace(struct directory *directory, struct watcher *only, const char *id) {
    const StoredWorkspace *stored = state_get(directory->state, KIND_WORKSPACE, id);
    Listing listing = BOTHY__INTERNAL__V1__LISTING__INIT;
    Bothy__Internal__V1__WorkspaceListing workspace = BOTHY__INTERNAL__V1__WORKSPACE_LISTING__INIT;
    listing.item_case = BOTHY__INTERNAL__V1__LISTING__ITEM_WORKSPACE;
    listing.workspace = &workspace;
    workspace.id = (char *)id;
    if (stored && !stored->deleting) {
        workspace.tenant = stored->placement->tenant;
        workspace.task = stored->placement->task;
        workspace.name = stored->placement->name;
        workspace.project = stored->placement->project;
        workspace.node = stored->placement->node;
        workspace.generation = stored->placement->generation;
        workspace.replica = stored->placement->release[0] != 0;
        workspace.n_ports = stored->n_ports;
        workspace.ports = stored->ports;
    } else {
        listing.removed = true;
    }
    send_listing(directory, only, &listing);
}

static bool can_answer(const struct workspace *replica) {
    Bothy__V1__WorkspaceState state = replica ? replica->stored->announced_state : WORKSPACE_STATE(LOST);
    return (state == WORKSPACE_STATE(RUNNING) || state == WORKSPACE_STATE(ASLEEP)) &&
           !replica->stored->placement->leaving;
}

static void send_name(struct directory *directory, struct watcher *only, const char *name) {
    const StoredName *stored = state_get(directory->state, KIND_NAME, name);
    Listing listing = BOTHY__INTERNAL__V1__LISTING__INIT;
    Bothy__Internal__V1__NameListing item = BOTHY__INTERNAL__V1__NAME_LISTING__INIT;
    listing.item_case = BOTHY__INTERNAL__V1__LISTING__ITEM_NAME;
    listing.name = &item;
    listing.removed = !route_target(directory->state, stored);
    item.name = (char *)name;
    if (!listing.removed) {
        item.workspace_id = stored->workspace_id;
        item.port = stored->port;
    }
    /* If none can answer, the first says why. */
    char *replicas[REPLICAS_MAX];
    item.replicas = replicas;
    for (size_t i = 0; !listing.removed && i < MIN(stored->n_replicas, REPLICAS_MAX); i++)
        if (can_answer(state_workspace(directory->state, stored->replicas[i])))
            replicas[item.n_replicas++] = stored->replicas[i];
    send_listing(directory, only, &listing);
}

static void send_node(struct directory *directory, struct watcher *only, const char *name) {
    const StoredNode *stored = state_get(directory->state, KIND_NODE, name);
    Listing listing = BOTHY__INTERNAL__V1__LISTING__INIT;
    Bothy__Internal__V1__NodeListing item = BOTHY__INTERNAL__V1__NODE_LISTING__INIT;
    listing.item_case = BOTHY__INTERNAL__V1__LISTING__ITEM_NODE;
    listing.node = &item;
    listing.removed = !stored || !stored->address[0];
    item.name = (char *)name;
    if (stored) item.address = stored->address;
    send_listing(directory, only, &listing);
}

static void send_route_of_replica(struct directory *directory, const StoredWorkspace *stored) {
    const Placement *placement = stored ? stored->placement : NULL;
    const StoredRelease *release = placement && placement->release[0]
                                       ? release_get(directory->state, placement->tenant, placement->release)
                                       : NULL;
    if (!release || release->release->state != RELEASE_STATE(SERVING)) return;
    const Environment *environment =
        environment_get(directory->state, placement->tenant, placement->project, release->release->environment);
    if (environment) send_name(directory, NULL, environment->route);
}

void directory_publish(struct directory *directory, enum kind kind, const char *key) {
    if (kind == KIND_TENANT) send_tenant(directory, NULL, state_get(directory->state, kind, key));
    if (kind == KIND_TOKEN) send_token(directory, NULL, key);
    if (kind == KIND_WORKSPACE) send_workspace(directory, NULL, key);
    if (kind == KIND_WORKSPACE) send_route_of_replica(directory, state_get(directory->state, kind, key));
    if (kind == KIND_NAME) send_name(directory, NULL, key);
    if (kind == KIND_NODE) send_node(directory, NULL, key);
}

uint64_t directory_ask_confirmation(struct directory *directory) {
    Update update = UPDATE_INIT;
    update.confirm = true;
    directory->counter++;
    struct watcher *watcher;
    LIST_FOREACH(watcher, &directory->watchers, link) send_update(watcher, &update);
    return directory->counter;
}

/* Several edges may share a name and its key. Each worker of each must confirm, and a whole edge must be there. */
bool directory_is_confirmed(const struct directory *directory, const char *edge_name, uint64_t counter) {
    uint32_t found = 0, needed = 1;
    const struct watcher *watcher;
    LIST_FOREACH(watcher, &directory->watchers, link) {
        if (!text_equal(watcher->edge_name, edge_name)) continue;
        if (watcher->confirmed_counter < counter) return false;
        found++;
        needed = MAX(needed, watcher->workers);
    }
    return found >= needed;
}

static void on_request(void *ctx) {
    struct watcher *watcher = ctx;
    const Bothy__Internal__V1__DirectoryServiceWatchRequest *request;
    struct err err;
    enum call_event event = CALL_WAIT;
    while (call_has_room(watcher->call) && (event = call_receive(watcher->call, &request, &err)) == CALL_MESSAGE) {
        Update update = UPDATE_INIT;
        watcher->workers = request->workers ?: watcher->workers;
        update.barrier = request->barrier;
        if (update.barrier) send_update(watcher, &update);
        if (request->confirmed_counter <= watcher->confirmed_counter) continue;
        watcher->confirmed_counter = request->confirmed_counter;
        watcher->directory->confirmed(watcher->directory->ctx);
    }
    if (event == CALL_FAILED || call_peer_closed(watcher->call))
        watcher_free(watcher, event == CALL_FAILED ? &err : NULL);
}

void directory_accept(struct directory *directory, struct call *call, const char *edge_name) {
    const struct state *state = directory->state;
    struct watcher *watcher = mem_new(struct watcher);
    *watcher = (struct watcher){ .directory = directory, .call = call, .edge_name = edge_name };
    LIST_INSERT_HEAD(&directory->watchers, watcher, link);
    MAP_FOREACH(entry, &state->tables[KIND_TENANT]) send_tenant(directory, watcher, entry->value);
    MAP_FOREACH(entry, &state->tables[KIND_TOKEN]) send_token(directory, watcher, entry->key);
    MAP_FOREACH(entry, &state->tables[KIND_NODE]) send_node(directory, watcher, entry->key);
    MAP_FOREACH(entry, &state->tables[KIND_WORKSPACE]) send_workspace(directory, watcher, entry->key);
    MAP_FOREACH(entry, &state->tables[KIND_NAME]) send_name(directory, watcher, entry->key);
    Update update = UPDATE_INIT;
    update.snapshot_complete = update.confirm = true;
    update.lasting_key = (char *)directory->lasting_key;
    send_update(watcher, &update);
    call_watch(call, on_request, watcher);
}

struct directory *directory_new(const struct state *state, const char *lasting_key, loop_fn *confirmed, void *ctx) {
    struct directory *directory = mem_new(struct directory);
    *directory = (struct directory){ .state = state, .lasting_key = lasting_key, .confirmed = confirmed, .ctx = ctx };
    return directory;
}

void directory_free(struct directory *directory) {
    for (struct watcher *next = LIST_FIRST(&directory->watchers), *watcher; (watcher = next);) {
        next = LIST_NEXT(watcher, link);
        watcher_free(watcher, NULL);
    }
    free(directory);
}
