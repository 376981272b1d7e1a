/* What a subvolume shares with those that were added before it, so that each block can be charged once.
 * Data is compared exactly, extent by extent. Metadata, which holds small files too, is taken to be shared in the
 * proportion of the files and directories that are unchanged. It blocks, on any thread, for a reading of every item. */
#pragma once

#include "common/base/err.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* Extents and inodes. Any more count as shared, so the memory has a bound and nobody is charged twice. */
#define OVERLAP_THINGS_MAX (4 << 20)

/* A zeroed one is empty and ready. */
struct overlap {
    struct sighting *table;
    size_t size, count;
    uint32_t subvolume_count;
    const atomic_bool *cancelled; /* May be NULL. */
};

/* `size_bytes` is all that the subvolume takes up. */
int overlap_add(struct overlap *overlap, int subvolume_fd, uint64_t size_bytes, uint64_t *ret_shared_bytes,
                struct err *err);
void overlap_free(struct overlap *overlap); /* Fits scoped(). */
