#include "common/base/clock.h"
#include "common/crypto.h"
#include "proto/wire/message.h"
#include "scheduler/api/api.h"
#include "scheduler/api/draft.h"
#include "scheduler/charters.h"
#include "scheduler/sealing.h"
#include "scheduler/state/place.h"
#include "scheduler/state/spec.h"

/* A node recognises a repeated idempotency key only if the repeat goes to the same node. A sandbox may run for a day,
 * so that is how long this is kept. */
#define GRANTED_LIFETIME_MS (24 * 3600 * 1000 + REPLAY_LIFETIME_MS)

struct granted {
    TAILQ_ENTRY(granted) link;
    const struct node *node;
    uint64_t expiry_ms;
    char id[ID_CHARS + 1]; /* Of the first sandbox granted for it. */
    char key[];
};

/* One tenant's, oldest first, so that nothing of another tenant's pushes them out. */
struct grant_history {
    TAILQ_HEAD(, granted) order;
    size_t count;
};

static void forget_oldest(struct scheduler *scheduler, struct grant_history *history) {
    struct granted *oldest = TAILQ_FIRST(&history->order);
    TAILQ_REMOVE(&history->order, oldest, link);
    history->count--;
    free(map_remove(&scheduler->granted, oldest->key));
}

void api_forget_grants(struct scheduler *scheduler, uint64_t now_ms) {
    MAP_FOREACH(entry, &scheduler->grant_histories) {
        struct grant_history *history = entry->value;
        while (history->count && TAILQ_FIRST(&history->order)->expiry_ms <= now_ms) forget_oldest(scheduler, history);
        if (!history->count) free(map_remove(&scheduler->grant_histories, entry->key));
    }
}

static void remember(struct scheduler *scheduler, const char *tenant, const char *key, const struct node *node,
                     const char *id) {
    struct grant_history *history = map_get(&scheduler->grant_histories, tenant);
    if (!history) {
        map_put(&scheduler->grant_histories, tenant, history = mem_new(struct grant_history));
        TAILQ_INIT(&history->order);
    }
    if (history->count >= REPLAY_KEYS_MAX) forget_oldest(scheduler, history);
    struct granted *granted = mem_alloc(1, sizeof *granted + strlen(key) + 1);
    *granted = (struct granted){ .node = node, .expiry_ms = clock_monotonic_ms() + GRANTED_LIFETIME_MS };
    text_copy(granted->id, id);
    memcpy(granted->key, key, strlen(key) + 1);
    TAILQ_INSERT_TAIL(&history->order, granted, link);
    history->count++;
    map_put(&scheduler->granted, key, granted);
}

/* A grant whose sandbox's call is still under way. */
struct lease {
    struct scheduler *scheduler;
    struct call *call;
    struct node *node;
    char id[ID_CHARS + 1];
};

static void end_lease(void *ctx) {
    struct lease *lease = ctx;
    if (!call_peer_closed(lease->call) && map_get(&lease->node->sandboxes, lease->id)) return;
    place_finish_sandbox(lease->node, lease->id);
    call_close(lease->call, NULL);
    free(map_remove(&lease->scheduler->leases, lease->id));
}

void api_end_leases(struct scheduler *scheduler) {
    MAP_FOREACH(entry, &scheduler->leases) end_lease(entry->value);
}

typedef Bothy__Internal__V1__PlacementServiceGrantRequest GrantRequest;

/* A repeat joins the first call's sandbox if that is still running, so that one's share of the quota and its volumes
 * are the repeat's too. */
static struct node *admit(struct state *state, struct draft *draft, const GrantRequest *request,
                          const struct granted *earlier, struct err *err) {
    if (earlier && !earlier->node->ready) earlier = NULL; /* Its sandboxes ended with it. */
    const struct sandbox *first = earlier ? map_get(&earlier->node->sandboxes, earlier->id) : NULL;
    if (first) place_count_sandbox(first, -1);
    struct node *node =
        draft_admit(draft, state, request->mounts, request->n_mounts, earlier ? earlier->node : NULL, err);
    if (first) place_count_sandbox(first, +1);
    return node;
}

void api_placement_grant(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const GrantRequest *request = message;
    scoped(drop_mem) struct draft *draft = draft_new(&scheduler->state, call);
    Placement *placement = &draft->placement;
    const char *id = draft->id;
    placement->sandbox = true;
    placement->project = request->project;
    placement->image = request->image;
    placement->resources = request->resources;
    placement->n_labels = request->n_labels;
    placement->labels = (void *)request->labels;

    scoped(drop_mem) char *key = replay_key(call_header(call));
    const struct granted *earlier = key ? map_get(&scheduler->granted, key) : NULL;
    struct err err;
    scoped(drop_message) EgressPolicy *egress = NULL;
    if (spec_confine(&placement->project, call_header(call), &err) < 0 ||
        draft_set_egress(draft, request->egress, &egress, &err) < 0 ||
        draft_set_scheduling(draft, call, request, &err) < 0)
        return call_close(call, &err);
    struct node *node = admit(&scheduler->state, draft, request, earlier, &err);
    if (!node) return draft_refuse(draft, scheduler, call, request, &err);
    place_hold_sandbox(&scheduler->state, node, placement, clock_monotonic_ms() + GRANT_LIFETIME_MS);
    scheduler_flush(scheduler); /* Its project or a cache may be new. The sandbox does not wait for that to be saved. */
    charters_give(scheduler, node, placement->tenant, placement->project);
    if (key && !earlier) remember(scheduler, placement->tenant, key, node, id);

    Bothy__Internal__V1__PlacementServiceGrantResponse response =
        BOTHY__INTERNAL__V1__PLACEMENT_SERVICE_GRANT_RESPONSE__INIT;
    struct sealing sealing;
    response.placement = sealing_of_placement(&sealing, &scheduler->state, placement);
    response.node_address = node->info->address;
    call_send(call, &response);
    struct lease *lease = mem_new(struct lease);
    *lease = (struct lease){ .scheduler = scheduler, .call = call, .node = node };
    text_copy(lease->id, id);
    map_put(&scheduler->leases, id, lease);
    call_watch(call, end_lease, lease);
}
