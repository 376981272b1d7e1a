/* The meter reads each container's counters once a second, appends them to the node's journal, and delivers
 * the journal to billing. It keeps nothing that a restart would lose: readings are the kernel's running totals.
 * Threads: the loop's only; it syncs the journal on a pool thread. */
#pragma once

#include "bothy/internal/v1/gateway.pb-c.h"
#include "bothy/v1/egress.pb-c.h"
#include "proto/bus/bus.h"

struct meter_reading {
    uint64_t cpu_total_us; /* Since the cgroup was made. */
    uint64_t memory_bytes;
    uint64_t disk_bytes;
};
/* Quick and non-blocking. On failure the meter skips this reading. */
typedef int meter_read_fn(void *ctx, struct meter_reading *ret_reading, struct err *err);

/* One life of one cgroup. */
struct meter_subject {
    const Bothy__Internal__V1__Placement *placement; /* Borrowed until the entry ends. */
    /* When the cgroup was made, its CPU counter at 0. With the workspace's id it names this life, so a nodelet that
     * adopts a running container must give the same value. */
    int64_t start_time_us;
    meter_read_fn *read;
    void *ctx;
    bool from_now; /* What it has used so far is not billed. */
    bool asleep;
    bool created; /* It is the first life of its workspace or sandbox. */
};

/* Quick. False while that is not known; the first figure then counts from the start. */
typedef bool meter_size_fn(void *ctx, uint64_t *ret_bytes);

/* Bytes that are kept with no cgroup: a stopped workspace's disk, its snapshots, or a volume. A span is recorded when
 * its size changes and once a minute, and goes on across a restart of the nodelet, though not of the machine. */
struct meter_span {
    const Bothy__Internal__V1__Placement *placement; /* Borrowed until the entry ends. */
    Bothy__Internal__V1__LifeKind kind;
    meter_size_fn *size;
    void *ctx;
};
#define LIFE_KIND(name) BOTHY__INTERNAL__V1__LIFE_KIND__LIFE_KIND_##name

struct meter;
struct meter_entry;

/* `billing` is borrowed. If it is NULL, readings wait in the journal for a later meter.
 * Begin adopted lives before the loop turns: billing is soon told that any other life on this node has ended. */
struct meter *meter_new(struct loop *loop, const char *journal_dir, struct bus_client *billing, struct err *err);
/* Syncs the journal. Entries still there are freed without being ended, since their workspaces go on. Accepts NULL. */
void meter_free(struct meter *meter);
/* For a node that is going down: ends every span. Only meter_free may follow. */
void meter_halt(struct meter *meter);

struct meter_entry *meter_begin(struct meter *meter, const struct meter_subject *subject);
struct meter_entry *meter_begin_span(struct meter *meter, const struct meter_span *span);
/* Bills the seconds so far by the old placement, and from this second on by that one, which it borrows instead. */
void meter_revise(struct meter_entry *entry, const Bothy__Internal__V1__Placement *placement);
/* Likewise for its state. Free if that is unchanged. */
void meter_set_asleep(struct meter_entry *entry, bool asleep);
void meter_count_traffic(struct meter_entry *entry, uint64_t ingress_bytes, uint64_t egress_bytes);
/* Adds lines to the egress log, which shares the journal. They are dropped while much of that waits for billing. */
void meter_log_egress(struct meter *meter, const Bothy__Internal__V1__Placement *placement,
                      const Bothy__Internal__V1__Tally *tally);
/* Takes the last reading and frees the entry. Call it when every process has ended, before the cgroup is removed. */
void meter_end(struct meter_entry *entry);
