/* A loan raises a full disk's quota a little, for a moment. Removing a file that the image has too is a write to the
 * overlay, so without one a disk that is filled by such a file could not be emptied. Threads: the loop's only. */
#pragma once

#include "common/base/mem.h"
#include "nodelet/container/container.h"

/* However much the workspace's own processes take of its loans, it gets no further over its limit than this. */
#define LOAN_BYTES_MAX (12 * MIB)

struct loan;
/* `done` runs once, from the loop. Whatever it says, repay the loan then or later, but before runtime_close. Loans may
 * overlap, and outlast the container. A resize or a start ends them. */
struct loan *loan_take(struct container *container, uint64_t disk_bytes, disk_done_fn *done, void *ctx);
void loan_repay(struct loan *loan); /* Accepts NULL. */

/* Pure: the quota that is to follow `quota_bytes`. Each leaves alone one that a resize has set meanwhile. */
uint64_t loan_quota_lent(uint64_t disk_bytes, uint64_t quota_bytes, uint64_t used_bytes);
uint64_t loan_quota_repaid(uint64_t disk_bytes, uint64_t quota_bytes);
