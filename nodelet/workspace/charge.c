/* What the meter is told of a workspace: its container while that serves, its disk otherwise, and its snapshots. */
#include "nodelet/workspace/workspace.h"

/* A workspace's disk is read with one reading in so many. It costs more than all the other counters. */
#define READINGS_PER_DISK_READING 4

static int read_usage(void *ctx, struct meter_reading *ret_reading, struct err *err) {
    struct workspace *workspace = ctx;
    struct container_usage usage;
    bool with_disk = workspace->life.sandbox || workspace->charges.reading_count++ % READINGS_PER_DISK_READING == 0;
    if ((with_disk ? container_read_usage : container_read_cgroup)(workspace->container, &usage, err) < 0) return -1;
    *ret_reading = (struct meter_reading){ .cpu_total_us = usage.cpu_total_us, .memory_bytes = usage.memory_bytes };
    if (workspace->life.sandbox)
        ret_reading->disk_bytes = usage.disk_bytes;
    else
        (void)snapshots_charge_disk(workspace->set->snapshots, workspace->id, with_disk ? &usage.disk_bytes : NULL,
                                    &ret_reading->disk_bytes);
    rest_look_at_cpu(workspace, usage.cpu_total_us);
    return 0;
}

static bool read_disk(void *ctx, uint64_t *ret_bytes) {
    const struct workspace *workspace = ctx;
    return snapshots_charge_disk(workspace->set->snapshots, workspace->id, NULL, ret_bytes);
}

static bool read_snapshots(void *ctx, uint64_t *ret_bytes) {
    const struct workspace *workspace = ctx;
    return snapshots_charge_snapshots(workspace->set->snapshots, workspace->id, ret_bytes);
}

void charge_begin(struct workspace *workspace) {
    struct charges *charges = &workspace->charges;
    if (!workspace->placement || charges->container) return;
    if (charges->disk) meter_end(take_ptr(&charges->disk));
    struct meter_subject subject = { .placement = workspace->placement,
                                     .start_time_us = container_start_time_us(workspace->container),
                                     .from_now = charges->began_as_look,
                                     .asleep = workspace->life.mode == MODE_ASLEEP,
                                     .created = !charges->has_run,
                                     .read = read_usage,
                                     .ctx = workspace };
    charges->has_run = true;
    charges->reading_count = 0;
    charges->container = meter_begin(workspace->set->meter, &subject);
}

static void keep_span(struct workspace *workspace, struct meter_entry **entry, bool wanted, struct meter_span span) {
    span.placement = workspace->placement;
    span.ctx = workspace;
    if (wanted && !*entry) *entry = meter_begin_span(workspace->set->meter, &span);
    if (!wanted && *entry) meter_end(take_ptr(entry));
}

void charge_follow(struct workspace *workspace) {
    struct charges *charges = &workspace->charges;
    struct lifecycle life = workspace->life;
    if (charges->container) meter_set_asleep(charges->container, life.mode == MODE_ASLEEP);
    if (life.sandbox) return;
    bool is_kept = charges->has_run && life.disk == LIFE_DISK_RECORDED && life.goal != GOAL_DELETE &&
                   !moving_has_halted(workspace);
    /* A container is billed from its own start, with the disk. */
    bool is_stopped = life.mode == MODE_STOPPED || life.goal == GOAL_STOP;
    keep_span(workspace, &charges->disk, is_kept && is_stopped && !charges->container,
              (struct meter_span){ .size = read_disk });
    keep_span(workspace, &charges->snapshots, is_kept && snapshots_exist(workspace->set->snapshots, workspace->id),
              (struct meter_span){ .kind = LIFE_KIND(SNAPSHOTS), .size = read_snapshots });
}

void charge_revise(struct workspace *workspace) {
    const struct charges *charges = &workspace->charges;
    struct meter_entry *const entries[] = { charges->container, charges->disk, charges->snapshots };
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (entries[i]) meter_revise(entries[i], workspace->placement);
    if (workspace->life.container == LIFE_CONTAINER_BOOTED) charge_begin(workspace);
}

void charge_count_traffic(void *ctx, uint64_t ingress_bytes, uint64_t egress_bytes) {
    struct meter_entry *entry = ((struct workspace *)ctx)->charges.container;
    if (entry) meter_count_traffic(entry, ingress_bytes, egress_bytes);
}
