/* What the parts of bothy-billing share. The loop takes records in and watches budgets; whatever reads the ledger or
 * writes to the store is a job, on a thread of its own. A job may use the first four members. */
#pragma once

#include "billing/logs/store.h"
#include "common/lease.h"
#include "common/metric.h"
#include "common/redis.h"
#include "common/store/store.h"
#include "proto/bus/bus.h"

struct settings {
    char *listen, *secret_key_file, *scheduler, *scheduler_key;
    struct redis_settings redis;
    struct store_settings store;
    struct map edges;
    uint64_t audit_retention_ms, audit_entries, trace_entries, archive_delay_ms;
    struct log_bounds logs[LOG_KINDS];
    char *default_plan, *issuer_name, *issuer_address, *issuer_tax_id;
    char *stripe_key_file, *stripe_url;
    struct map stripe_meters;
    uint64_t stripe_timeout_ms;
};

/* What the scheduler has put into Redis about the nodes. */
struct members {
    struct map names; /* Of those that may deliver. */
    struct map keys;  /* Public key to name, which it borrows. */
    bool are_fenced;  /* This Redis has every fence, so their records can be counted. */
    struct buf seal_key;
    struct timer *poll;
};

struct billing {
    const struct settings *settings;
    struct store *store;
    struct books *books;
    struct stripe *stripe; /* NULL unless it is set up. */

    struct loop *loop;
    struct redis *redis;
    struct bus_server *bus;
    struct replay *replay;
    struct archiver *archiver;
    struct budgets *budgets;
    bool is_ready; /* Redis is up, and holds a format that this program knows. */
    bool is_stopping;
    uint32_t epoch;
    struct members members;
    struct metrics_source metrics;
    LIST_HEAD(, delivery) deliveries;
    LIST_HEAD(, job) jobs;
    LIST_HEAD(, lister) lists;
    struct timer *expiry_timer; /* Runs audit_expire. */
};

/* One term as the leader, which writes to the store only while it has that lease. With no lease, no `listen` or no
 * `scheduler` it does without, as the tests do. */
void *billing_start(struct loop *loop, const struct settings *settings, const struct lease *lease, struct err *err);
void billing_stop(void *billing);
void billing_accept(void *billing, struct call *call, struct bus_peer peer); /* Takes the server's end of any call. */

/* RecordService/Deliver. The sender's name is borrowed. */
void delivery_start(struct billing *billing, struct call *call, struct bus_peer sender);
bool delivery_is_open(const struct billing *billing, const char *node);
void delivery_free_all(struct billing *billing); /* After redis_free, which answers for Redis. */

/* Each is a call_handler_fn. For AuditService/List, a header without a tenant gets every tenant's. */
void audit_list_start(void *billing, struct call *call, const void *request);
/* VisitService/List or EgressService/ListDecisions; and EgressService/Suggest. Each is of one tenant. */
void log_list_start(void *billing, struct call *call, const void *request);
void suggest_start(void *billing, struct call *call, const void *request);
void trace_list_start(void *billing, struct call *call, const void *request); /* TaskService/ListTrace */

/* Start its timer whenever billing becomes ready. It then keeps that going. */
void audit_expire(void *billing);

/* members.c. Reads them now, and again each second. */
void members_read(void *billing);
void members_free(struct members *members);

/* term.c */
int term_claim(struct billing *billing, const struct lease *lease, struct err *err); /* Sets the epoch. It blocks. */
void term_write_metrics(void *billing, struct buf *out);
