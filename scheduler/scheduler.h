/* The scheduler's parts, and how they reach each other. state/ decides; the files here carry the decisions out. */
#pragma once

#include "common/crypto.h"
#include "common/metric.h"
#include "common/redis.h"
#include "common/store/store.h"
#include "proto/bus/bus.h"
#include "proto/replay.h"
#include "scheduler/oidc/sign_in.h"
#include "scheduler/state/move.h"
#include "scheduler/state/queue.h"
#include "scheduler/state/state.h"

struct settings {
    char *listen, *secret_key_file, *operator_token_sha256, *workspace_domain, *dns_resolver;
    char *secrets_key_file, *api_url, *billing_key, *worker_key, *webhook_ca_file;
    struct redis_settings redis;
    struct store_settings store;
    struct oidc_settings oidc;
    struct map edges, nodes, cluster_addresses, scheduler_addresses, billing_addresses, webhook_open;
    uint64_t cpu_overcommit_permille, memory_overcommit_permille;
    uint64_t node_loss_delay_ms, collect_after_ms;
};

/* Billing's stream of holds. */
struct hold_feed {
    struct call *call;           /* NULL while billing is away. */
    uint64_t unconfirmed_number; /* Billing's, or 0. */
    uint64_t change_number;      /* Of the last event that it sent. */
};

/* One term as the leader. */
struct scheduler {
    struct loop *loop;
    const struct settings *settings;
    struct state state;
    struct store *store; /* Borrowed, as is the vault. */
    struct saver *saver;
    struct queue queue;
    struct task serve_queue;
    struct webhooks *webhooks;
    struct collecting *collecting; /* NULL unless that is under way. */
    uint64_t collect_at_ms;
    struct metrics_source metrics;
    struct directory *directory;
    struct map event_watchers;
    struct map attachments;     /* By node name. */
    struct map leases;          /* Open grants, by sandbox id. */
    struct map granted;         /* Which node each recent idempotency key's sandbox went to. */
    struct map grant_histories; /* The same by tenant. */
    struct map waiters;         /* Calls that wait for a workspace or for Redis. */
    struct map lookups;         /* Of domains' proofs, by tenant. */
    uint64_t waiter_serial, enquiry_number;
    const struct vault *vault;
    struct sha256_hex lasting_key; /* For the secrets of lasting tokens. */
    struct map charter_holders;    /* By node name. */
    uint64_t charter_number;
    bool cluster_has_changed;
    struct hold_feed hold_feed;
    LIST_HEAD(, worker) workers;
    struct map jobs, build_watchers; /* See builds/. */
    size_t transfer_count;           /* Of blobs. */
    struct map task_waits;           /* See tasks/. */
    struct task_watch *task_watch;
    struct map sign_ins;
    struct json_t *discovery; /* The provider's, and when it was read. */
    uint64_t discovery_ms;
    int64_t start_us;
    struct bus_server *bus;
    struct replay *replay;
    struct turns *turns;
    struct timer *tick;
    uint64_t tick_count;
    uint64_t ticked_number; /* The state's change number after the last moves. */
    bool is_stopping;
    struct bus_key_pair keys;
};

struct moment scheduler_now(void);

/* After any change to the state: tells the edges, and has it saved. */
void scheduler_flush(struct scheduler *scheduler);
/* After anything that bears on one workspace: sends its node the order that is due, and answers who waits for it. */
void scheduler_settle(struct scheduler *scheduler, const char *borrowed_id);

call_handler_fn scheduler_handle; /* Checks the caller, and runs the method's handler. */

/* After anything that may have made room for a request in the queue. */
void scheduler_serve_queue(struct scheduler *scheduler);

/* What outlasts a term. */
struct office {
    const struct settings *settings;
    struct bus_key_pair keys;
    struct vault *vault;
    struct store *store;
    struct lease *lease;
    bool is_cold; /* As in struct state. */
};

struct scheduler *scheduler_new(struct loop *loop, const struct office *office); /* Once it has won the lease. */
void scheduler_free(struct scheduler *scheduler);                                /* It turns the loop. Accepts NULL. */
