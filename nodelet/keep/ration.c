#include "nodelet/keep/ration.h"

#include <inttypes.h>
#include <sys/param.h>

#define MS_PER_DISK (3600000 / RATION_DISKS_PER_HOUR)

struct ration ration_spend(struct ration ration, uint64_t bytes, uint64_t disk_bytes, uint64_t now_ms) {
    return (struct ration){ MAX(ration.whole_at_ms, now_ms) +
                            bytes / (MAX(disk_bytes, RATION_DISK_BYTES_MIN) / MS_PER_DISK) };
}

int ration_check(struct ration ration, uint64_t now_ms, struct err *err) {
    uint64_t free_at_ms = ration.whole_at_ms - MIN(ration.whole_at_ms, (uint64_t)RATION_DISKS_AT_ONCE * MS_PER_DISK);
    if (free_at_ms <= now_ms) return 0;
    return err_set(err, ERR_QUOTA_EXCEEDED, 0,
                   "it has been sending the store over %d times its disk an hour, and waits %" PRIu64
                   " s; write less, or raise the disk",
                   RATION_DISKS_PER_HOUR, (free_at_ms - now_ms + 999) / 1000);
}
