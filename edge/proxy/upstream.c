#include "edge/proxy/upstream.h"

#include "common/base/text.h"
#include "edge/gate/share.h"
#include "edge/proxy/attendance.h"
#include "edge/proxy/dialer.h"
#include "edge/proxy/traffic.h"

/* The gate bounds one tenant's busy ones, since each has a request. */
#define UPSTREAMS_MAX 8192
#define UPSTREAMS_PER_WORKSPACE_MAX 1024
#define IDLE_MAX 1024
#define IDLE_PER_TENANT_MAX 256
/* Under the 5 s after which Node and uvicorn close theirs, and short because a server that takes one connection at a
 * time serves nobody else meanwhile. */
#define IDLE_MS 4000
#define TICK_MS 250

static const struct err gone = { ERR_UNAVAILABLE, "the workspace was deleted meanwhile" };
static const struct err moved = { ERR_WORKSPACE_MOVING, "the workspace has moved to another node; try again" };

struct upstream_pool {
    struct loop *loop;
    const struct directory *directory;
    struct dialer *dialer;
    struct traffic *traffic;
    struct attendance *attendance;
    struct map groups, tenants; /* By workspace's id, and by name. */
    LIST_HEAD(, upstream) all;
    size_t count, idle_count;
    struct timer *tick;
    bool ticking;
};

/* A tenant that has upstreams. */
struct tenant {
    size_t group_count, idle_count;
    char *name;
};

/* One workspace's upstreams. */
struct group {
    struct tenant *tenant;
    struct attendee *attendee;
    uint64_t generation;
    LIST_HEAD(, upstream) all;
    LIST_HEAD(, upstream) idle; /* The last used first, so that the surplus expires. */
    size_t count;
};

struct upstream {
    LIST_ENTRY(upstream) link, group_link, idle_link;
    struct upstream_pool *pool;
    struct group *group;
    struct route_target target;
    int version;
    char *node;
    struct task *holder; /* NULL while it is idle. */
    struct dialing *dialing;
    struct http_client *client;
    bool ended;
    bool in_flight; /* Its request. */
    struct err *failure;
    struct http_traffic counted;
    uint64_t idle_since_ms;
};

static void count_bytes(struct upstream *upstream) {
    if (!upstream->client) return;
    struct http_traffic now = http_client_traffic(upstream->client), then = upstream->counted;
    if (now.sent_bytes == then.sent_bytes && now.received_bytes == then.received_bytes) return;
    traffic_add(upstream->pool->traffic, upstream->node, upstream->target.workspace_id,
                now.sent_bytes - then.sent_bytes, now.received_bytes - then.received_bytes);
    upstream->counted = now;
    upstream->idle_since_ms = loop_now_ms(upstream->pool->loop); /* It may be writing a tunnel's last bytes. */
}

static struct group *group_new(struct upstream_pool *pool, const WorkspaceListing *workspace) {
    struct group *group = mem_new(struct group);
    map_put(&pool->groups, workspace->id, group);
    group->attendee = attendee_new(pool->attendance, workspace->node, workspace->id);
    group->generation = workspace->generation;
    if (!(group->tenant = map_get(&pool->tenants, workspace->tenant))) {
        map_put(&pool->tenants, workspace->tenant, group->tenant = mem_new(struct tenant));
        group->tenant->name = mem_strdup(workspace->tenant);
    }
    group->tenant->group_count++;
    return group;
}

static void group_free(struct upstream_pool *pool, const char *workspace_id) {
    scoped(drop_mem) struct group *group = map_remove(&pool->groups, workspace_id);
    attendee_free(group->attendee);
    if (--group->tenant->group_count > 0) return;
    scoped(drop_mem) char *name = group->tenant->name;
    free(map_remove(&pool->tenants, name));
}

static void leave_idle(struct upstream *upstream) {
    LIST_REMOVE(upstream, idle_link);
    upstream->group->tenant->idle_count--;
    upstream->pool->idle_count--;
}

static void upstream_free(struct upstream *upstream) {
    struct upstream_pool *pool = upstream->pool;
    count_bytes(upstream);
    if (!upstream->holder) leave_idle(upstream);
    LIST_REMOVE(upstream, group_link);
    if (--upstream->group->count == 0) group_free(pool, upstream->target.workspace_id);
    pool->count--;
    LIST_REMOVE(upstream, link);
    http_client_free(upstream->client);
    dialing_release(upstream->dialing);
    free(upstream->failure);
    free(upstream->node);
    free(upstream);
}

static void fail_holder(struct upstream *upstream, const struct err *err) {
    if (upstream->failure) return;
    upstream->failure = mem_copy(err, sizeof *err);
    task_schedule(upstream->holder);
}

static void cut(struct upstream *upstream, const struct err *err) {
    upstream->holder ? fail_holder(upstream, err) : upstream_free(upstream);
}

static void on_ended(void *ctx) {
    struct upstream *upstream = ctx;
    upstream->ended = true;
    if (!upstream->holder) upstream_free(upstream);
}

static void on_dialed(void *ctx, int fd, const struct err *err) {
    struct upstream *upstream = ctx;
    if (fd < 0) return fail_holder(upstream, err);
    upstream->client = http_client_adopt(upstream->pool->loop, fd, upstream->version);
    http_client_watch(upstream->client, on_ended, upstream);
    task_schedule(upstream->holder);
}

static void on_tick(void *ctx) {
    struct upstream_pool *pool = ctx;
    uint64_t now_ms = loop_now_ms(pool->loop);
    for (struct upstream *upstream = LIST_FIRST(&pool->all), *next; upstream; upstream = next) {
        next = LIST_NEXT(upstream, link);
        count_bytes(upstream);
        if (!upstream->holder && now_ms >= upstream->idle_since_ms + IDLE_MS) upstream_free(upstream);
    }
    MAP_FOREACH(entry, &pool->groups) attendee_note(((struct group *)entry->value)->attendee, PRESENCE_TICK, 0);
    pool->ticking = traffic_report(pool->traffic) || pool->count > 0;
    if (!pool->ticking) timer_stop(pool->tick);
}

static void check_group(struct upstream_pool *pool, struct group *group, const WorkspaceListing *workspace) {
    if (workspace && workspace->generation == group->generation) return;
    if (workspace) {
        attendee_free(group->attendee);
        group->attendee = attendee_new(pool->attendance, workspace->node, workspace->id);
        group->generation = workspace->generation;
    }
    for (struct upstream *upstream = LIST_FIRST(&group->all), *next; upstream; upstream = next) {
        next = LIST_NEXT(upstream, group_link);
        cut(upstream, workspace ? &moved : &gone);
    }
}

void upstream_pool_check_workspace(struct upstream_pool *pool, const char *workspace_id) {
    /* Ids have one length, so as a prefix one matches only itself. */
    MAP_FOREACH_PREFIX(entry, &pool->groups, workspace_id ?: "")
        check_group(pool, entry->value, catalog_workspace(directory_catalog(pool->directory), entry->key));
}

/* Its app is about to close them, and a request that cannot be repeated would be lost in one. */
static void on_stopping(void *ctx, const char *workspace_id) {
    struct upstream_pool *pool = ctx;
    const struct group *group = map_get(&pool->groups, workspace_id);
    for (struct upstream *upstream = LIST_FIRST(&group->all), *next; upstream; upstream = next) {
        next = LIST_NEXT(upstream, group_link);
        if (upstream->client) on_ended(upstream);
    }
}

static void note(const struct upstream *upstream, enum presence_event event) {
    attendee_note(upstream->group->attendee, event, upstream->target.port);
}

void upstream_note_end(struct upstream *upstream) {
    if (!upstream->in_flight) return;
    upstream->in_flight = false;
    note(upstream, PRESENCE_END);
}

void upstream_note_bytes(const struct upstream *upstream, bool from_client) {
    note(upstream, from_client ? PRESENCE_FROM_CLIENT : PRESENCE_FROM_APP);
}

static struct upstream *take_idle(struct group *group, uint16_t port, int version, enum upstream_reuse reuse) {
    if (!group || reuse == UPSTREAM_NEW) return NULL;
    struct upstream *upstream;
    LIST_FOREACH(upstream, &group->idle, idle_link) {
        if (upstream->target.port != port || upstream->version != version) continue;
        if (reuse == UPSTREAM_CHECKED) http_client_poll(upstream->client);
        if (!http_client_ready(upstream->client)) continue;
        leave_idle(upstream);
        return upstream;
    }
    return NULL;
}

static struct upstream *dial(struct upstream_pool *pool, struct group *group, const struct route_target *target,
                             int version, struct err *err) {
    const WorkspaceListing *workspace = catalog_workspace(directory_catalog(pool->directory), target->workspace_id);
    if (!workspace) {
        *err = gone;
        return NULL;
    }
    if (pool->count >= UPSTREAMS_MAX || (group && group->count >= UPSTREAMS_PER_WORKSPACE_MAX)) {
        err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "%s has too many requests in progress; try again shortly",
                pool->count >= UPSTREAMS_MAX ? "the edge" : "this workspace");
        err->retry_after_ms = SHARE_RETRY_MS;
        return NULL;
    }
    scoped(drop_mem) struct upstream *upstream = mem_new(struct upstream);
    struct dialing *dialing = dialing_start(pool->dialer, workspace, target->port, on_dialed, upstream, err);
    if (!dialing) return NULL;
    if (!group) group = group_new(pool, workspace);
    *upstream = (struct upstream){ .pool = pool,
                                   .group = group,
                                   .target = *target,
                                   .version = version,
                                   .node = mem_strdup(workspace->node),
                                   .dialing = dialing };
    LIST_INSERT_HEAD(&pool->all, upstream, link);
    LIST_INSERT_HEAD(&group->all, upstream, group_link);
    group->count++;
    pool->count++;
    if (!pool->ticking) timer_repeat(pool->tick, TICK_MS);
    pool->ticking = true;
    return take_ptr(&upstream);
}

struct upstream *upstream_acquire(struct upstream_pool *pool, const struct route_target *target, int version,
                                  enum upstream_reuse reuse, struct task *wake, struct err *err) {
    struct group *group = map_get(&pool->groups, target->workspace_id);
    struct upstream *upstream = take_idle(group, target->port, version, reuse);
    if (!upstream && !(upstream = dial(pool, group, target, version, err))) return NULL;
    upstream->holder = wake;
    upstream->in_flight = true;
    note(upstream, PRESENCE_REQUEST);
    return upstream;
}

bool upstream_was_cut(const struct upstream *upstream) { return dialing_was_cut(upstream->dialing); }

int upstream_get(const struct upstream *upstream, struct http_client **ret_client, struct err *err) {
    if (upstream->failure) {
        *err = *upstream->failure;
        return -1;
    }
    *ret_client = upstream->client;
    return upstream->client != NULL;
}

void upstream_release(struct upstream *upstream) {
    if (!upstream) return;
    struct upstream_pool *pool = upstream->pool;
    struct group *group = upstream->group;
    upstream_note_end(upstream);
    bool full = pool->idle_count >= IDLE_MAX || group->tenant->idle_count >= IDLE_PER_TENANT_MAX;
    if (!upstream->client || upstream->ended || upstream->failure || full) {
        upstream_free(upstream);
        return;
    }
    /* Even one that can take no other request: it may have a tunnel's last bytes to write before it ends. */
    upstream->holder = NULL;
    upstream->idle_since_ms = loop_now_ms(pool->loop);
    LIST_INSERT_HEAD(&group->idle, upstream, idle_link);
    group->tenant->idle_count++;
    pool->idle_count++;
}

struct upstream_pool *upstream_pool_new(struct loop *loop, const struct directory *directory, struct nodes *nodes) {
    struct upstream_pool *pool = mem_new(struct upstream_pool);
    *pool = (struct upstream_pool){ .loop = loop, .directory = directory, .dialer = dialer_new(loop, nodes) };
    pool->traffic = traffic_new(loop, nodes);
    pool->attendance = attendance_new(nodes, on_stopping, pool);
    pool->tick = timer_new(loop, on_tick, pool);
    return pool;
}

void upstream_pool_free(struct upstream_pool *pool) {
    timer_free(pool->tick);
    for (struct upstream *upstream = LIST_FIRST(&pool->all), *next; upstream; upstream = next) {
        next = LIST_NEXT(upstream, link);
        upstream_free(upstream);
    }
    dialer_free(pool->dialer);
    attendance_free(pool->attendance);
    traffic_free(pool->traffic);
    free(pool);
}
