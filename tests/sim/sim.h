/* A seeded simulation of a cluster around the scheduler's own decisions, which is all of scheduler/state. Time, the
 * network, the store, the nodes and the clients are models. A seed replays exactly. */
#pragma once

#include "scheduler/state/custody.h"
#include "scheduler/state/errand.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/queue.h"

#define NODES 5
#define WORKSPACES 40
#define STEP_MS 50

typedef Bothy__Internal__V1__TreeServiceCommitRequest CommitRequest;

/* A disk is how many writes it has had. */
struct copy {
    Placement *placement; /* NULL if the node has none. */
    uint64_t writes, stored_writes;
    bool has_arrived, is_dismissed;
    uint64_t asked_ms; /* When it last called the scheduler. */
};

struct model_node {
    char name[8];
    uint64_t session; /* Its own idea of it; 0 while it has none. */
    uint64_t away_until_ms, next_try_ms;
    struct copy copies[WORKSPACES];
};

/* Messages of a session keep their order, and one that is lost ends it, as on the bus. Calls have no order. */
struct packet {
    enum { ATTACH, STATUS, LISTED, ORDER, LOOK, LOOKED, COMMIT, COMMITTED } kind;
    unsigned node, workspace;
    uint64_t session, generation, due_ms;
    void *message;        /* Its own. */
    uint64_t after_saved; /* An answer waits until the state's changes up to this one are durable. */
    struct packet *next;
};

/* What clients and nodes have been promised. */
struct promise {
    bool is_asked, is_acknowledged, is_deleted, waits;
    uint64_t stored_writes;
    uint64_t generation; /* The highest that a node was given, and which node that was. */
    unsigned node;
};

struct sim {
    uint64_t seed, random, now_ms;
    unsigned trouble_permille; /* Of messages; 0 while it heals. */
    struct packet *packets;
    uint64_t last_due_ms[NODES][2], last_session;
    struct model_node nodes[NODES];
    struct promise promises[WORKSPACES];
    struct leader *leader; /* NULL between two. */
    uint64_t leader_due_ms;
    uint32_t epoch;
    struct map durable[KIND_COUNT];
    struct tally {
        uint64_t lost, late, repeated, failovers, commits, restarts, drains, recoveries, queued;
    } tally;
};
extern struct sim sim;

/* main.c */

uint64_t roll(uint64_t bound);
static inline bool chance(unsigned permille) { return roll(1000) < permille; }
#define require(condition) ((condition) ? (void)0 : violate(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void violate(const char *condition, const char *file, int line);
struct short_text workspace_id(unsigned workspace);
unsigned workspace_number(const char *id);

/* network.c */

void post(struct packet packet, const void *message); /* Copies the message, which may be NULL. */
void deliver_due(void);
void packet_free(struct packet *packet);

/* leader.c: what scheduler/ does around its state. */

void leader_start(void);
void leader_crash(void);
struct state *leader_state(void);
void leader_take(const struct packet *packet);
void leader_step(void);
void leader_create(unsigned workspace);

/* node.c */

void node_take(const struct packet *packet);
void node_step(unsigned node);
