/* ClusterService/Explain. */
#include "bothy/v1/cluster.pb-c.h"
#include "bothy/v1/types.pb-c.h"
#include "common/base/clock.h"
#include "common/base/err.h"
#include "common/base/map.h"
#include "common/base/text.h"
#include "proto/call.h"
#include "proto/wire/message.h"
#include "scheduler/api/api.h"
#include "scheduler/scheduler.h"
#include "scheduler/state/move.h"
#include "scheduler/state/place.h"
#include "scheduler/state/queue.h"
#include "scheduler/state/state.h"

#define WAITS_MAX 200
#define NODES_EXPLAINED_MAX 50
#define WAIT_KIND(name) BOTHY__V1__WAIT_KIND__WAIT_KIND_##name

typedef Bothy__V1__Wait__NodeReasonsEntry NodeReason;

struct explanation {
    const struct state *state;
    const char *name;
    Bothy__V1__ClusterServiceExplainResponse response;
    Bothy__V1__Wait *waits[WAITS_MAX];
};

static bool has_room_for(struct explanation *explanation, const char *name, const char *node) {
    if (explanation->name[0] && !text_equal(explanation->name, name) && !text_equal(explanation->name, node))
        return false;
    return explanation->response.total_count++ < WAITS_MAX;
}

static void add(struct explanation *explanation, Bothy__V1__Wait wait, const struct demand *demand) {
    const struct state *state = explanation->state;
    NodeReason reasons[NODES_EXPLAINED_MAX], *list[NODES_EXPLAINED_MAX];
    wait.node_reasons = list;
    MAP_FOREACH(entry, &state->tables[KIND_NODE]) {
        if (!demand || wait.n_node_reasons == NODES_EXPLAINED_MAX) break;
        NodeReason *reason = list[wait.n_node_reasons] = &reasons[wait.n_node_reasons];
        bothy__v1__wait__node_reasons_entry__init(reason);
        reason->key = entry->key;
        reason->value = (char *)place_explain(state, demand, map_get(&state->nodes, entry->key));
        wait.n_node_reasons += !text_equal(entry->key, wait.node);
    }
    explanation->waits[explanation->response.n_waits++] = message_clone(&wait);
}

static void on_queued(void *ctx, const struct ticket *ticket, uint32_t position, uint64_t deadline_ms) {
    struct explanation *explanation = ctx;
    const Placement *draft = ticket->draft;
    Bothy__V1__Wait wait = BOTHY__V1__WAIT__INIT;
    if (!text_equal(draft->name, draft->id)) wait.name = draft->name;
    if (!has_room_for(explanation, wait.name, "")) return;
    struct demand demand = queue_demand(ticket);
    struct err why = { ERR_NO_CAPACITY, "it waits behind its tenant's earlier requests" };
    (void)place_demand(explanation->state, &demand, &why);
    Google__Protobuf__Timestamp deadline =
        timestamp_from_us(clock_wall_us() + (int64_t)(deadline_ms - clock_monotonic_ms()) * 1000);
    wait.kind = draft->sandbox ? WAIT_KIND(SANDBOX) : WAIT_KIND(WORKSPACE);
    wait.tenant = draft->tenant;
    wait.resources = draft->resources;
    wait.message = why.text;
    wait.position = position;
    wait.deadline_time = &deadline;
    add(explanation, wait, &demand);
}

static void on_delayed(void *explanation, const struct delay *delay) {
    if (!has_room_for(explanation, delay->name, delay->node->name)) return;
    Bothy__V1__Wait wait = BOTHY__V1__WAIT__INIT;
    wait.kind = delay->is_drain ? WAIT_KIND(DRAIN) : WAIT_KIND(RESTART);
    wait.tenant = (char *)delay->tenant;
    wait.name = (char *)delay->name;
    wait.resources = (Bothy__V1__Resources *)delay->resources;
    wait.message = (char *)delay->message;
    wait.node = (char *)delay->node->name;
    add(explanation, wait, delay->demand);
}

void api_cluster_explain(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    struct explanation explanation = { &scheduler->state, message_get_string(request, "name"),
                                       BOTHY__V1__CLUSTER_SERVICE_EXPLAIN_RESPONSE__INIT };
    explanation.response.waits = explanation.waits;
    api_list_queue(scheduler, on_queued, &explanation);
    moves_explain(&scheduler->state, scheduler_now(), on_delayed, &explanation);
    call_reply(call, &explanation.response);
    for (size_t i = 0; i < explanation.response.n_waits; i++) message_free(explanation.waits[i]);
}
