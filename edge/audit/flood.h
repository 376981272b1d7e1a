/* Flood: turns any number of entries into a bounded number, each with a count.
 *
 * Within a window, entries that differ only in time share one. A group is the entries with one tenant, result and sort
 * of caller (the tenant's, the operator's, or a stranger); past its bound the rest of a group share one too. So a flood
 * blurs only its own group. No I/O. Set `write` and `ctx`, and zero the rest. */
#pragma once

#include "common/base/map.h"
#include "edge/audit/entry.h"

#define FLOOD_GROUP_ENTRIES_MAX 64
/* Past this a group gets only its shared entry. Past twice this, new groups share one for each result, of no tenant. */
#define FLOOD_ENTRIES_MAX ((size_t)4096)

struct flood {
    /* False if it could not, so that the next flush tries again. An entry comes again whenever its count has grown. */
    bool (*write)(void *ctx, const struct entry *entry);
    void *ctx;
    struct map heaps;
};

/* Takes an entry that has ended. The first of its kind is written at once. */
void flood_add(struct flood *flood, const struct entry *entry);
void flood_flush(struct flood *flood);
void flood_end_window(struct flood *flood); /* Forgets what has been written. */
void flood_free(struct flood *flood);
