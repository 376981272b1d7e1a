#include "tests/sim/sim.h"

#include <stdlib.h>
#include <sys/param.h>

#define LATE_MS_MAX 20000

static bool is_of_session(const struct packet *packet) { return packet->kind <= ORDER; }

static bool is_for_node(const struct packet *packet) {
    return packet->kind == ORDER || packet->kind == LOOKED || packet->kind == COMMITTED;
}

void packet_free(struct packet *packet) {
    message_free(packet->message);
    free(packet);
}

static void enqueue(struct packet packet, const void *message) {
    bool is_late = chance(sim.trouble_permille);
    sim.tally.late += is_late;
    packet.due_ms = sim.now_ms + 1 + roll(is_late ? LATE_MS_MAX / (is_of_session(&packet) ? 10 : 1) : STEP_MS);
    uint64_t *last_ms = &sim.last_due_ms[packet.node][is_for_node(&packet)];
    if (is_of_session(&packet)) packet.due_ms = *last_ms = MAX(packet.due_ms, *last_ms);
    packet.message = message ? message_clone(message) : NULL;
    struct packet **place = &sim.packets;
    while (*place && (*place)->due_ms <= packet.due_ms) place = &(*place)->next;
    packet.next = *place;
    *place = mem_copy(&packet, sizeof packet);
}

void post(struct packet packet, const void *message) {
    enqueue(packet, message);
    if (packet.kind == ATTACH || packet.kind == LISTED || !chance(sim.trouble_permille)) return;
    sim.tally.repeated++;
    enqueue(packet, message);
}

/* What follows a lost message of a session is lost with it. The leader finds out later. */
static void lose(const struct packet *lost) {
    struct model_node *node = &sim.nodes[lost->node];
    sim.tally.lost++;
    if (!is_of_session(lost)) return;
    if (node->session == lost->session) node->session = 0;
    for (struct packet *packet = sim.packets; packet; packet = packet->next)
        if (is_of_session(packet) && packet->session == lost->session) packet->session = UINT64_MAX;
}

void deliver_due(void) {
    for (struct packet *packet; (packet = sim.packets) && packet->due_ms <= sim.now_ms; packet_free(packet)) {
        sim.packets = packet->next;
        if (packet->session == UINT64_MAX) continue;
        if (chance(sim.trouble_permille / 4) || sim.now_ms < sim.nodes[packet->node].away_until_ms ||
            (!is_for_node(packet) && !sim.leader))
            lose(packet);
        else
            is_for_node(packet) ? node_take(packet) : leader_take(packet);
    }
}
