#include "common/base/clock.h"
#include "nodelet/snapshot/shelf.h"

static void add(struct census *census, struct item *item) {
    census->items[census->count] = item;
    census->records[census->count++] = item->record;
}

struct census census_take(const struct shelf *shelf, struct item *newcomer) {
    size_t room = 1;
    struct item *item;
    TAILQ_FOREACH(item, &shelf->items, link) room++;
    struct census census = { .items = mem_alloc(room, sizeof(void *)),
                             .records = mem_alloc(room, sizeof(void *)),
                             .doomed = mem_alloc(room, sizeof(bool)) };
    TAILQ_FOREACH(item, &shelf->items, link)
        if (item->listed) add(&census, item);
    if (newcomer) add(&census, newcomer);
    census.next_doom_us = rules_retain(shelf->retention, census.records, census.count, clock_wall_us(), census.doomed);
    /* However short its life is to be, the caller is given a snapshot. */
    if (newcomer) census.doomed[census.count - 1] = false;
    return census;
}

void census_free(struct census *census) {
    free(census->items);
    free(census->records);
    free(census->doomed);
}

size_t census_count_survivors(const struct census *census) {
    size_t count = 0;
    for (size_t i = 0; i < census->count; i++) count += !census->doomed[i];
    return count;
}

static int measure_item(struct item *item, const SnapshotRecord *record, const SnapshotRecord *base,
                        const struct pool *pool, struct err *err) {
    if (item->base_number != base->number && store_measure(pool, record, base, &item->added_bytes, err) < 0) return -1;
    item->base_number = base->number;
    return 0;
}

/* Each survivor starts out counted whole, and the reading that finds what it shares stops as soon as enough is found.
 */
int census_measure(const struct census *census, const struct pool *pool, uint64_t enough_bytes, uint64_t *ret_bytes,
                   struct err *err) {
    scoped(drop_mem) const SnapshotRecord **survivors = mem_alloc(census->count + 1, sizeof(void *));
    uint64_t bytes = 0;
    for (size_t i = 0; i < census->count; i++)
        bytes += census->doomed[i]              ? 0
                 : census->records[i]->tree.len ? census->records[i]->charged_bytes
                                                : census->records[i]->snapshot->size_bytes;
    for (size_t i = 0, count = 0; i < census->count && bytes > enough_bytes; i++) {
        if (census->doomed[i] || census->records[i]->tree.len) continue;
        const SnapshotRecord *record = survivors[count] = census->records[i], *base = rules_base(survivors, count++);
        if (!base) continue;
        if (measure_item(census->items[i], record, base, pool, err) < 0) return -1;
        bytes -= record->snapshot->size_bytes - census->items[i]->added_bytes;
    }
    *ret_bytes = bytes;
    return 0;
}

int census_forget_doomed(struct census *census, const struct pool *pool, struct err *err) {
    int rc = 0;
    for (size_t i = 0; i < census->count; i++) {
        if (!census->doomed[i] || store_forget(pool, census->records[i], err) == 0) continue;
        census->doomed[i] = false;
        rc = -1;
    }
    return rc;
}

void census_unlist_doomed(const struct census *census) {
    for (size_t i = 0; i < census->count; i++)
        if (census->doomed[i]) item_unlist(census->items[i]);
}
