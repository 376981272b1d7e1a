/* What retention deletes, and what a workspace's snapshots may hold. Pure. Every array of records is oldest first. */
#pragma once

#include "bothy/internal/v1/snapshot.pb-c.h"
#include "common/base/mem.h"
#include "proto/wire/message.h"

/* For one workspace. Each commit of the pool does more work for every snapshot that shares what has changed. */
#define SNAPSHOTS_MAX 100
/* Together they hold at most so many times its disk limit. */
#define SNAPSHOT_DISKS_MAX 4
/* A full disk ends a little over its limit, and its snapshot must still be of use. */
#define SNAPSHOT_OVERSHOOT_BYTES (16 * MIB)

typedef Bothy__Internal__V1__SnapshotRecord SnapshotRecord;
typedef Bothy__V1__Snapshot Snapshot;

struct retention {
    uint32_t max_count; /* Each is 0 for no bound. */
    uint64_t max_age_ms;
};
#define RETENTION_NEVER INT64_MAX

/* When retention by age deletes it. */
int64_t rules_expiry_us(struct retention retention, const SnapshotRecord *record);
/* Sets doomed[i] for each one that is to go now: by retention, or as a newer one has its name. Returns when the next
 * of the rest will be. */
int64_t rules_retain(struct retention retention, const SnapshotRecord *const *records, size_t count, int64_t now_us,
                     bool *doomed);

/* The nearest of the records before that one from which its files descend, or NULL. Whatever it holds that is no newer
 * than this one, this one holds too. */
const SnapshotRecord *rules_base(const SnapshotRecord *const *records, size_t index);

uint64_t rules_allowance_bytes(uint64_t disk_bytes);
/* Whether a disk with that limit may be made from it. */
int rules_check_fit(uint64_t size_bytes, uint64_t disk_bytes, struct err *err);
