/* What the parts of bothy-billing share. */
#pragma once

#include "billing/logs/store.h"
#include "common/redis.h"
#include "proto/bus/bus.h"

struct billing {
    struct redis *redis;
    struct bus_server *bus;
    bool is_ready; /* Redis is up, and holds a format that this program knows. */
    LIST_HEAD(, delivery) deliveries;
    LIST_HEAD(, exporter) exports;
    LIST_HEAD(, lister) lists;
    uint64_t audit_retention_ms, audit_shelf_entries;
    struct log_bounds logs[LOG_KINDS];
    struct timer *expiry_timer; /* Runs audit_expire. */
};

/* Each takes the server's end of a call. The *_free_all functions come after redis_free, which answers for Redis. */

/* RecordService/Deliver. The sender's name is borrowed. */
void delivery_start(struct billing *billing, struct call *call, struct bus_peer sender);
void delivery_free_all(struct billing *billing);

/* UsageService/Export and AuditService/List, each a call_handler_fn. A header without a tenant gets every tenant's. */
void export_start(void *billing, struct call *call, const void *request);
void export_free_all(struct billing *billing);
void audit_list_start(void *billing, struct call *call, const void *request);
/* VisitService/List or EgressService/ListDecisions; and EgressService/Suggest. Each is of one tenant. */
void log_list_start(void *billing, struct call *call, const void *request);
void suggest_start(void *billing, struct call *call, const void *request);

/* Start its timer whenever billing becomes ready. It then keeps that going. */
void audit_expire(void *billing);
