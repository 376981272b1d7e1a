/* Reads the ledger, wherever its pages are: one that moves to the store meanwhile is followed there.
 * It holds one volume's table at a time. Threads: one, which is not the loop's, since every call blocks. */
#pragma once

#include "billing/ledger/page.h"
#include "billing/usage/volume.h"
#include "common/redis.h"
#include "common/store/store.h"

#include <stdatomic.h>

struct ledger;
/* Borrows all three. It connects when it first needs to. Once `cancelled` is set, calls fail with CANCELED. */
struct ledger *ledger_new(const struct redis_settings *redis, struct store *store, const atomic_bool *cancelled);
void ledger_free(struct ledger *ledger); /* Accepts NULL. */

/* Sends the command, which it empties, and waits. `take` may be NULL. */
typedef void ledger_reply_fn(void *ctx, const redisReply *reply);
int ledger_ask(struct ledger *ledger, struct redis_command *command, ledger_reply_fn *take, void *ctx, struct err *err);

/* These add keys to a map: the tenants that have usage, and the names of the pages in Redis. */
int ledger_list_tenants(struct ledger *ledger, struct map *tenants, struct err *err);
int ledger_list_redis(struct ledger *ledger, const char *prefix, struct map *names, struct err *err);
/* The pages that may have some of the range. */
int ledger_list(struct ledger *ledger, const char *tenant, struct range range, struct pages *ret_pages,
                struct err *err);

/* Valid while its visitor runs. */
struct part {
    struct entry entry;
    uint64_t hour;
    Life *life; /* NULL until part_life, unless the scan has a selection. */
    struct reading *reading;
};
static inline struct interval part_time(const struct part *part) {
    uint64_t start = part->hour * SECONDS_PER_HOUR;
    return (struct interval){ start + part->entry.rollup.first, start + part->entry.rollup.end };
}
const Life *part_life(struct part *part, struct err *err);
int part_chunk(struct part *part, struct slice *ret_chunk, struct err *err); /* Empty for a span. */
/* Hands over what its samples have within that time. */
int part_read(struct part *part, struct interval time, sample_fn *visit, void *ctx, struct err *err);
/* Sets *usage to the sum of that. It reads the samples only if the rollup reaches outside the time. */
int part_sum(struct part *part, struct interval time, struct usage *usage, struct err *err);

struct scan {
    struct range range;
    const Selection *selection; /* May be NULL. */
    const char *first_key;      /* May be NULL. If not, it is no lower than in the last scan of these pages. */
};
/* Returns 1 to go on, 0 to skip the rest of that page, or -1. */
typedef int part_fn(void *ctx, struct part *part, struct err *err);
/* Page by page, and in order of key within each: the selected parts that have seconds in the range. */
int ledger_scan(struct ledger *ledger, struct pages *pages, struct scan scan, part_fn *visit, void *ctx,
                struct err *err);
/* Adds all that the scan finds. With `second_count` it reads every sample rather than any rollup, and counts them. */
int ledger_sum(struct ledger *ledger, struct pages *pages, struct scan scan, struct quantities *quantities,
               uint64_t *second_count, struct err *err);
