/* How much of a subvolume was written after a given transaction. Quota groups cannot say: they know only what is one
 * subvolume's alone, and two snapshots of the same files both have nothing of their own. */
#pragma once

#include "common/base/err.h"

#include <stdint.h>

/* An estimate that errs high. It blocks, for as long as reading the metadata that has changed takes. */
int novelty_measure(int subvolume_fd, uint64_t generation, uint64_t *ret_bytes, struct err *err);
