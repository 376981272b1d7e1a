/* Turns the consecutive readings of one life into samples.
 *
 * Time is measured by the node's monotonic clock and only named by its wall clock. What was used between two readings
 * is shared among the seconds between them in proportion, so a late timer moves no boundary. Samples come in order,
 * each second once and only when it is over; their CPU adds up to the last reading, and their durations to the life.
 *
 * When the wall clock steps forward the seconds follow it, and those it skipped have no sample. When it steps back
 * they do not, since seconds would repeat: the life then stays ahead of the wall clock. */
#pragma once

#include "billing/usage/sample.h"

/* Readings further apart than this give estimated samples. */
#define TALLY_GAP_US 1500000
#define TALLY_SPARSE_GAP_US (90 * US_PER_S)
/* A smaller difference between the clocks is noise in reading them. */
#define TALLY_STEP_US 500000
/* Bounds what one reading can make. Of a longer gap only this much time is billed, with all of its CPU. */
#define TALLY_GAP_US_MAX (400LL * SECONDS_PER_DAY * US_PER_S)

struct tally_time {
    int64_t wall_us, monotonic_us;
};

struct tally_reading {
    struct tally_time time;
    uint64_t cpu_total_us, memory_bytes, disk_bytes;
    uint64_t ingress_bytes, egress_bytes; /* Since the reading before. */
    bool is_sparse;                       /* A span's, so a gap is usual. */
};

struct tally {
    bool started;         /* If not, the next reading is where it starts. A zeroed tally is such a one. */
    struct tally_time at; /* Counted up to here. Its wall time names the seconds, and is never set back. */
    uint64_t cpu_total_us;
    bool owes_create;   /* Its first second counts a create. */
    struct sample open; /* The second under way; none if `seconds` is 0. */
};

/* From 1970 to 9999. The functions below take no other time. */
bool tally_time_is_valid(struct tally_time time);
/* For a cgroup that was made at that time. */
struct tally tally_start(struct tally_time time);
void tally_advance(struct tally *tally, const struct tally_reading *reading, sample_fn *emit, void *ctx);
/* Emits the second under way, as the life ends or its limits change. If it goes on, that second has another sample. */
void tally_end(struct tally *tally, sample_fn *emit, void *ctx);
