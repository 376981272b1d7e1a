#include "tests/sim/sim.h"

#include "bothy/v1/types.pb-c.h"

#include "scheduler/state/member.h"
#include "scheduler/state/move.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/tenancy.h"
#include <stdlib.h>

#define SILENCE_MS 5000
#define QUEUE_WAIT_MS 20000

struct request {
    struct ticket ticket;
    Placement *draft;
    uint64_t deadline_ms;
};

struct leader {
    struct state state;
    struct queue queue;
    struct request requests[WORKSPACES];
    uint64_t sessions[NODES], heard_ms[NODES];
    struct packet *answers; /* Until they are durable. */
    /* The step that is being saved: by key, each message, or the leader itself for a removal. */
    struct map step[KIND_COUNT];
    uint64_t step_number, step_due_ms, ticked_number;
};

struct state *leader_state(void) { return &sim.leader->state; }

static struct node *node_of(unsigned node) { return state_node(leader_state(), sim.nodes[node].name); }

static unsigned number_of(const struct node *node) { return (unsigned)(node->name[1] - '0'); }

static struct moment now(void) { return (struct moment){ sim.now_ms, (int64_t)sim.now_ms * 1000 }; }

/* ---- Saving ---- */

static void end_step(struct leader *leader, bool is_saved) {
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        MAP_FOREACH(entry, &leader->step[kind]) {
            void *message = entry->value == leader ? NULL : entry->value;
            message_free(!is_saved ? message
                         : message ? map_put(&sim.durable[kind], entry->key, message)
                                   : map_remove(&sim.durable[kind], entry->key));
        }
        map_clear(&leader->step[kind], NULL);
    }
    leader->state.saved_number = leader->step_number;
    leader->step_due_ms = 0;
}

static void begin_step(struct leader *leader) {
    struct state *state = &leader->state;
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        MAP_FOREACH(entry, &state->changes[kind]) {
            const void *message = state_get(state, kind, entry->key);
            map_put(&leader->step[kind], entry->key, message ? message_clone(message) : leader);
        }
        map_clear(&state->changes[kind], NULL);
    }
    MAP_FOREACH(entry, &state->events) {
        const Event *event = entry->value;
        sim.tally.restarts += text_equal(event->reason, "NODE_LOST");
        sim.tally.drains += text_equal(event->reason, "DRAINED");
        sim.tally.recoveries += text_equal(event->type, "workspace.recovered");
        require(!text_equal(event->reason, "NODE_LOST") || !sim.promises[workspace_number(event->workspace_id)].waits);
    }
    map_clear(&state->events, message_free);
    leader->step_number = state->change_number;
    leader->step_due_ms = sim.now_ms + 1 + roll(chance(sim.trouble_permille) ? 3000 : 100);
}

void leader_start(void) {
    sim.leader = mem_new(struct leader);
    struct state *state = leader_state();
    *state = (struct state){ .epoch = ++sim.epoch,
                             .cpu_overcommit_permille = 2000,
                             .memory_overcommit_permille = 1000,
                             .node_loss_delay_ms = 5000 };
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        MAP_FOREACH(entry, &sim.durable[kind]) state_put(state, kind, entry->value);
        map_clear(&state->changes[kind], NULL);
    }
    state->saved_number = state->change_number;
}

static void give_up(struct request *request) {
    if (request->ticket.line) queue_leave(&sim.leader->queue, leader_state(), &request->ticket);
    message_free(take_ptr(&request->draft));
}

/* The step under way may or may not have reached the store. */
void leader_crash(void) {
    struct leader *leader = sim.leader;
    end_step(leader, chance(500));
    for (size_t i = 0; i < WORKSPACES; i++) give_up(&leader->requests[i]);
    for (struct packet *answer; (answer = leader->answers); packet_free(answer)) leader->answers = answer->next;
    for (size_t i = 0; i < NODES; i++) sim.nodes[i].session = 0;
    state_free(&leader->state);
    free(take_ptr(&sim.leader));
}

/* ---- Clients ---- */

static void admit(void *ctx, struct ticket *ticket) {
    struct request *request = (struct request *)ticket;
    Placement draft = *request->draft;
    struct err err;
    require(place(leader_state(), &draft, NULL, NULL, &err) &&
            tenancy_admit(leader_state(), &draft, 1, 0, sim.now_ms * 1000, &err) == 0);
    lifecycle_create(leader_state(), &draft);
    give_up(request);
}

void leader_create(unsigned workspace) {
    struct request *request = &sim.leader->requests[workspace];
    struct short_text id = workspace_id(workspace);
    Bothy__V1__Resources wanted = BOTHY__V1__RESOURCES__INIT, resources;
    Scheduling scheduling = BOTHY__V1__SCHEDULING__INIT;
    Placement draft = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    struct err err;
    wanted.memory_bytes = (1 + roll(4)) * GIB;
    scheduling.spread = chance(300) ? "group" : "";
    if ((sim.promises[workspace].waits = chance(150))) scheduling.on_node_loss = BOTHY__V1__NODE_LOSS__NODE_LOSS_WAIT;
    draft.id = draft.name = id.text;
    draft.tenant = (char *[]){ "a", "b", "dedicated" }[workspace % 8 ? workspace % 2 : 2];
    draft.resources = &wanted;
    draft.scheduling = &scheduling;
    require(spec_complete(&draft, &resources, &err) == 0);
    request->ticket.draft = request->draft = message_clone(&draft);
    request->deadline_ms = sim.now_ms + QUEUE_WAIT_MS;
    require(queue_join(&sim.leader->queue, &request->ticket, &err) == 0);
    queue_serve(&sim.leader->queue, leader_state(), sim.now_ms, admit, NULL);
    sim.tally.queued += request->draft != NULL;
}

/* ---- Nodes ---- */

static void send_order(void *ctx, const struct node *node, const Order *order) {
    post((struct packet){ ORDER, number_of(node), .session = sim.leader->sessions[number_of(node)] }, order);
}

static void send_orders(struct state *state) {
    MAP_FOREACH(entry, &state->tables[KIND_WORKSPACE]) {
        struct workspace *workspace = entry->value;
        enum order due = lifecycle_take_order(state, workspace);
        Order order = ORDER_INIT;
        order.order_case = due == ORDER_RUN ? ORDER(RUN) : ORDER(DELETE);
        due == ORDER_RUN ? (void)(order.run = workspace->stored->placement) : (void)(order.delete_ = entry->key);
        if (due != ORDER_NONE) send_order(NULL, workspace->node, &order);
    }
    errands_take(state, send_order, NULL);
}

static void answer(const struct packet *call, int kind, const void *message) {
    struct packet *packet = mem_copy(call, sizeof *call);
    packet->kind = kind;
    packet->message = message ? message_clone(message) : NULL;
    packet->after_saved = leader_state()->change_number;
    packet->next = sim.leader->answers;
    sim.leader->answers = packet;
}

static void take_commit(const struct packet *packet) {
    const CommitRequest *request = packet->message;
    struct subject before, after;
    struct err err;
    bool was_known = custody_find(leader_state(), request->subject->id, &before);
    uint64_t number = was_known && before.custody.commit ? before.custody.commit->number : 0;
    if (custody_commit(leader_state(), node_of(packet->node), request, "recoveredrecoveredid", &err) < 0) return;
    answer(packet, COMMITTED, request);
    require(custody_find(leader_state(), request->subject->id, &after));
    const Commit *commit = after.custody.commit;
    bool is_head = commit && commit->number != number;
    sim.tally.commits += is_head;
    require(!is_head || commit->generation == after.generation); /* No stale disk is committed. */
}

void leader_take(const struct packet *packet) {
    struct leader *leader = sim.leader;
    struct node *node = node_of(packet->node);
    struct sight sight;
    struct err err;
    if (packet->kind == ATTACH) {
        leader->sessions[packet->node] = packet->session;
        lifecycle_attach(node, packet->message);
    } else if (packet->kind <= LISTED && packet->session != leader->sessions[packet->node]) {
        if (sim.nodes[packet->node].session == packet->session) sim.nodes[packet->node].session = 0;
        return;
    }
    if (packet->kind <= LISTED) leader->heard_ms[packet->node] = sim.now_ms;
    if (packet->kind == STATUS) (void)lifecycle_report(&leader->state, node, packet->message, &err);
    if (packet->kind == LISTED) lifecycle_listed(node);
    if (packet->kind == COMMIT && node->ready) take_commit(packet);
    if (packet->kind != LOOK || !node->ready) return;
    answer(packet, LOOKED, custody_look(&leader->state, node, packet->message, &sight, &err) < 0 ? NULL : &sight.look);
}

static void tick(struct leader *leader) {
    for (unsigned i = 0; i < NODES; i++) {
        if (leader->sessions[i] == sim.nodes[i].session) leader->heard_ms[i] = sim.now_ms; /* Heartbeats. */
        if (!leader->sessions[i] || sim.now_ms < leader->heard_ms[i] + SILENCE_MS) continue;
        leader->sessions[i] = 0;
        lifecycle_detach(node_of(i));
    }
    for (size_t i = 0; i < WORKSPACES; i++)
        if (sim.now_ms >= leader->requests[i].deadline_ms) give_up(&leader->requests[i]);
    if (leader->state.saved_number >= leader->ticked_number) {
        moves_tick(&leader->state, now());
        leader->ticked_number = leader->state.change_number;
    }
    queue_serve(&leader->queue, &leader->state, sim.now_ms, admit, NULL);
}

void leader_step(void) {
    struct leader *leader = sim.leader;
    struct state *state = &leader->state;
    if (sim.now_ms % 1000 == 0) tick(leader);
    if (leader->step_due_ms && sim.now_ms >= leader->step_due_ms) end_step(leader, true);
    if (!leader->step_due_ms && state->change_number > state->saved_number) begin_step(leader);
    for (struct packet **place = &leader->answers, *packet; (packet = *place);) {
        if (packet->after_saved > state->saved_number) {
            place = &packet->next;
            continue;
        }
        *place = packet->next;
        post(*packet, packet->message);
        packet_free(packet);
    }
    send_orders(state);
}
