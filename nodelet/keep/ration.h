/* What one disk or volume may send. The store keeps what is replaced for a day, so without a bound one tenant could
 * fill it by rewriting the same disk. Pure. */
#pragma once

#include "common/base/err.h"
#include "common/base/mem.h"
#include <stdint.h>

/* In sizes of the disk, which counts as at least RATION_DISK_BYTES_MIN. */
#define RATION_DISKS_AT_ONCE 16
#define RATION_DISKS_PER_HOUR 4
#define RATION_DISK_BYTES_MIN (4 * GIB)

/* A zeroed ration is whole. */
struct ration {
    uint64_t whole_at_ms;
};
struct ration ration_spend(struct ration ration, uint64_t bytes, uint64_t disk_bytes, uint64_t now_ms);
int ration_check(struct ration ration, uint64_t now_ms, struct err *err); /* ERR_QUOTA_EXCEEDED once it is used up. */
