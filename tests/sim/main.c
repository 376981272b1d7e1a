/* bothy-sim FIRST_SEED COUNT: runs each seed through trouble and then through calm, and stops at the first broken
 * promise. */
#include "tests/sim/sim.h"

#include "scheduler/state/member.h"
#include "scheduler/state/move.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/tenancy.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define TROUBLE_MS 90000
#define CALM_MS_MAX 120000

struct sim sim;

uint64_t roll(uint64_t bound) {
    sim.random = sim.random * 6364136223846793005U + 1442695040888963407U;
    return (sim.random >> 33) % bound;
}

void violate(const char *condition, const char *file, int line) {
    printf("violation: seed %" PRIu64 ", at %" PRIu64 " ms: %s:%d: %s\n", sim.seed, sim.now_ms, file, line, condition);
    (void)fflush(stdout);
    _exit(1);
}

struct short_text workspace_id(unsigned workspace) {
    struct short_text id;
    (void)snprintf(id.text, sizeof id.text, "w%u", workspace);
    return id;
}

unsigned workspace_number(const char *id) { return (unsigned)strtoul(id + 1, NULL, 10); }

/* The first node is dedicated to a tenant. */
static void found_cluster(void) {
    scoped(map_drop) struct map keys = { 0 };
    struct err err;
    leader_start();
    for (unsigned i = 0; i < NODES; i++) {
        (void)snprintf(sim.nodes[i].name, sizeof sim.nodes[i].name, "n%u", i);
        map_put(&keys, sim.nodes[i].name, sim.nodes[i].name);
    }
    member_configure(leader_state(), &keys);
    Bothy__V1__TenantServiceCreateRequest tenant = BOTHY__V1__TENANT_SERVICE_CREATE_REQUEST__INIT;
    for (char *const *name = (char *[]){ "a", "b", "dedicated", NULL }; (tenant.name = *name); name++)
        require(tenancy_create(leader_state(), &tenant, "", 0, &(bool){ 0 }, &err));
    Bothy__V1__NodeServiceUpdateRequest update = BOTHY__V1__NODE_SERVICE_UPDATE_REQUEST__INIT;
    update.dedicate_to = "dedicated";
    require(member_update(leader_state(), "n0", &update, &err) == 0);
    for (; !sim.durable[KIND_NODE].count; sim.now_ms += STEP_MS) leader_step();
}

static void make_trouble(void) {
    struct model_node *node = &sim.nodes[roll(NODES)];
    unsigned number = (unsigned)roll(WORKSPACES);
    struct promise *promise = &sim.promises[number];
    if (chance(4)) node->away_until_ms = sim.now_ms + roll(30000);
    if (!sim.leader) return;
    struct workspace *workspace = state_workspace(leader_state(), workspace_id(number).text);
    if (!promise->is_asked && chance(100)) {
        promise->is_asked = true;
        leader_create(number);
    } else if (workspace && !workspace->stored->deleting && chance(4)) {
        promise->is_deleted = true;
        lifecycle_delete(leader_state(), workspace);
    } else if (chance(4)) {
        bool drains = chance(400);
        member_set_cordon(leader_state(), state_node(leader_state(), node->name), drains, drains);
    } else if (chance(2)) {
        leader_crash();
        sim.leader_due_ms = sim.now_ms + roll(5000);
        sim.tally.failovers++;
    }
}

/* What must hold at every moment. */
static void check_promises(void) {
    uint64_t placed_bytes[NODES] = { 0 };
    for (unsigned i = 0; i < WORKSPACES; i++) {
        struct promise *promise = &sim.promises[i];
        const StoredWorkspace *stored = map_get(&sim.durable[KIND_WORKSPACE], workspace_id(i).text);
        promise->is_acknowledged |= stored && stored->acknowledged;
        require(!promise->is_acknowledged || promise->is_deleted || (stored && !stored->deleting));
        if (stored && !stored->deleting)
            placed_bytes[stored->placement->node[1] - '0'] += stored->placement->resources->memory_bytes;
    }
    for (unsigned i = 0; sim.leader && i < NODES; i++) {
        const struct node *node = state_node(leader_state(), sim.nodes[i].name);
        require(!node->info || placed_bytes[i] <= node->info->memory_bytes);
    }
}

/* Each workspace has one copy, where the scheduler says, and the store has all of it. */
static bool has_settled(void) {
    if (!sim.leader || leader_state()->saved_number < leader_state()->change_number) return false;
    for (unsigned i = 0; i < WORKSPACES; i++) {
        const struct workspace *workspace = state_workspace(leader_state(), workspace_id(i).text);
        if (workspace && (workspace->stored->deleting || !lifecycle_is_settled(workspace) ||
                          lifecycle_standing(workspace).state != WORKSPACE_STATE(RUNNING)))
            return false;
        for (unsigned n = 0; n < NODES; n++) {
            const struct copy *copy = &sim.nodes[n].copies[i];
            bool belongs = workspace && text_equal(workspace->node->name, sim.nodes[n].name);
            if (belongs != (copy->placement != NULL) || copy->writes != copy->stored_writes) return false;
        }
    }
    return true;
}

static void step(void) {
    sim.now_ms += STEP_MS;
    if (!sim.leader && sim.now_ms >= sim.leader_due_ms) leader_start();
    if (sim.trouble_permille) make_trouble();
    deliver_due();
    for (unsigned i = 0; i < NODES; i++) node_step(i);
    if (sim.leader) leader_step();
    if (sim.now_ms % 500 == 0) check_promises();
}

static void run_seed(uint64_t seed) {
    sim = (struct sim){ .seed = seed, .random = seed * 0x9e3779b97f4a7c15U, .now_ms = 1000, .tally = sim.tally };
    found_cluster();
    sim.trouble_permille = 1 + (unsigned)roll(40);
    while (sim.now_ms < TROUBLE_MS) step();
    sim.trouble_permille = 0;
    do step();
    while (!has_settled() && sim.now_ms < TROUBLE_MS + CALM_MS_MAX);
    require(has_settled());

    leader_crash();
    for (struct packet *packet; (packet = sim.packets); packet_free(packet)) sim.packets = packet->next;
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) map_clear(&sim.durable[kind], message_free);
    for (size_t i = 0; i < (size_t)NODES * WORKSPACES; i++)
        message_free(sim.nodes[i % NODES].copies[i / NODES].placement);
}

int main(int argc, char **argv) {
    uint64_t first, count;
    if (argc != 3 || !text_parse_u64(argv[1], &first) || !text_parse_u64(argv[2], &count))
        return fputs("usage: bothy-sim FIRST_SEED COUNT\n", stderr) < 0 ? 1 : 2;
    for (uint64_t seed = first; seed < first + count; seed++) run_seed(seed);
    struct tally tally = sim.tally;
    printf("%" PRIu64 " seeds held. Messages: %" PRIu64 " lost, %" PRIu64 " late, %" PRIu64 " repeated. %" PRIu64
           " failovers, %" PRIu64 " commits, %" PRIu64 " restarts, %" PRIu64 " drained, %" PRIu64 " recovered, %" PRIu64
           " queued.\n",
           count, tally.lost, tally.late, tally.repeated, tally.failovers, tally.commits, tally.restarts, tally.drains,
           tally.recoveries, tally.queued);
    /* A simulation in which nothing happens would hold too. */
    return count >= 100 && !(tally.lost && tally.repeated && tally.failovers && tally.restarts && tally.drains &&
                             tally.recoveries && tally.queued);
}
