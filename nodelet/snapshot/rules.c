#include "nodelet/snapshot/rules.h"

#include "common/base/clock.h"

#include <sys/param.h>

int64_t rules_expiry_us(struct retention retention, const SnapshotRecord *record) {
    const Google__Protobuf__Timestamp *made = record->snapshot->create_time;
    if (record->snapshot->keep || retention.max_age_ms == 0) return RETENTION_NEVER;
    if (retention.max_age_ms / 1000 >= (uint64_t)(CLOCK_SECONDS_MAX - made->seconds)) return RETENTION_NEVER;
    return timestamp_us(made) + (int64_t)retention.max_age_ms * 1000;
}

static bool is_replaced(const SnapshotRecord *const *records, size_t count, size_t index) {
    for (size_t i = index + 1; i < count; i++)
        if (text_equal(records[i]->snapshot->name, records[index]->snapshot->name)) return true;
    return false;
}

int64_t rules_retain(struct retention retention, const SnapshotRecord *const *records, size_t count, int64_t now_us,
                     bool *doomed) {
    int64_t next_us = RETENTION_NEVER;
    for (size_t i = count, newer = 0; i-- > 0;) {
        doomed[i] = is_replaced(records, count, i);
        if (doomed[i] || records[i]->snapshot->keep) continue;
        int64_t expiry_us = rules_expiry_us(retention, records[i]);
        doomed[i] = expiry_us <= now_us || (retention.max_count && newer >= retention.max_count);
        if (doomed[i]) continue;
        newer++;
        next_us = MIN(next_us, expiry_us);
    }
    return next_us;
}

const SnapshotRecord *rules_base(const SnapshotRecord *const *records, size_t index) {
    const SnapshotRecord *record = records[index];
    for (size_t i = index; i-- > 0;)
        if (text_equal(records[i]->disk_uuid, record->disk_uuid) ||
            text_equal(records[i]->uuid, record->disk_origin_uuid))
            return records[i];
    return NULL;
}

uint64_t rules_allowance_bytes(uint64_t disk_bytes) { return SNAPSHOT_DISKS_MAX * disk_bytes; }

int rules_check_fit(uint64_t size_bytes, uint64_t disk_bytes, struct err *err) {
    if (size_bytes <= disk_bytes + SNAPSHOT_OVERSHOOT_BYTES) return 0;
    return err_set(err, ERR_FAILED_PRECONDITION, 0,
                   "the snapshot holds %s and the disk is limited to %s; raise the workspace's disk first",
                   text_size(size_bytes).text, text_size(disk_bytes).text);
}
