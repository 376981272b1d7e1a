/* The scheduler's parts, and how they reach each other. state/ decides; the files here carry the decisions out. */
#pragma once

#include "common/redis.h"
#include "proto/bus/bus.h"
#include "proto/replay.h"
#include "scheduler/state/state.h"

struct settings {
    char *listen, *secret_key_file, *redis, *operator_token_sha256, *workspace_domain, *dns_resolver;
    char *secrets_key_file, *api_url, *billing_key;
    struct map edges, nodes, cluster_addresses;
    uint64_t cpu_overcommit_permille, memory_overcommit_permille;
};

/* Billing's stream of holds. */
struct hold_feed {
    struct call *call;           /* NULL while billing is away. */
    uint64_t unconfirmed_number; /* Billing's, or 0. */
    uint64_t change_number;      /* Of the last event that it sent. */
};

struct scheduler {
    struct loop *loop;
    const struct settings *settings;
    struct state state;
    struct saver *saver;
    struct directory *directory;
    struct map event_watchers;
    struct map attachments;     /* By node name. */
    struct map leases;          /* Open grants, by sandbox id. */
    struct map granted;         /* Which node each recent idempotency key's sandbox went to. */
    struct map grant_histories; /* The same by tenant. */
    struct map waiters;         /* Calls that wait for a workspace or for Redis. */
    struct map lookups;         /* Of domains' proofs, by tenant. */
    uint64_t waiter_serial, enquiry_number;
    struct vault *vault;
    struct map charter_holders; /* By node name. */
    uint64_t charter_number;
    bool cluster_has_changed;
    struct hold_feed hold_feed;
    struct bus_server *bus;
    struct replay *replay;
    struct turns *turns;
    struct timer *tick;
    uint64_t tick_count;
    struct bus_key_pair keys;
};

/* After any change to the state: tells the edges, and has it saved. */
void scheduler_flush(struct scheduler *scheduler);
/* After anything that bears on one workspace: sends its node the order that is due, and answers who waits for it. */
void scheduler_settle(struct scheduler *scheduler, const char *borrowed_id);

void *scheduler_start(struct loop *loop, const void *settings, struct err *err);
void scheduler_stop(void *scheduler);
