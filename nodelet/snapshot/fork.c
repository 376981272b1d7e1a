/* Making a fork's disk. It is an errand of the origin's, so nothing that it copies can go meanwhile. */
#include "nodelet/container/host/subvolume.h"
#include "nodelet/snapshot/shelf.h"

/* How long a batch waits for its next fork, should the scheduler neither send it nor delete the others. */
#define BATCH_PATIENCE_MS 60000
#define BATCHES_MAX 16 /* For one origin: each may keep a disk's worth of data. */

/* The forks of one call, and what they are all to be copies of. */
struct batch {
    struct shelf *shelf;
    char *id;
    struct item *item;
    uint32_t forks_left;
    struct timer *patience;
};

void batch_free(void *ctx) {
    struct batch *batch = ctx;
    timer_free(batch->patience);
    free(batch->id);
    free(batch);
}

static void batch_end(void *ctx) {
    struct batch *batch = ctx;
    map_remove(&batch->shelf->batches, batch->id);
    item_release(batch->item);
    batch_free(batch);
}

void batches_end(struct shelf *shelf) {
    MAP_FOREACH(entry, &shelf->batches) batch_end(entry->value);
    const struct shelf *origin = shelf->origin ? map_get(&shelf->set->shelves, shelf->origin->workspace_id) : NULL;
    struct batch *own = origin ? map_get(&origin->batches, shelf->origin->batch_id) : NULL;
    if (own) batch_end(own);
}

struct forking {
    struct errand errand;
    Bothy__Internal__V1__Placement *placement;
    struct buf record;
    struct item *item; /* NULL to copy the disk itself. */
    bool takes_moment;
    struct map siblings; /* For the first of several: the others' ids, where the node has heard of them. */
    bool exists;
    disk_done_fn *done;
    void *ctx;
};

static void finish(struct forking *forking, const struct err *err) {
    forking->done(forking->ctx, err);
    item_release(forking->item);
    map_clear(&forking->siblings, NULL);
    buf_free(&forking->record);
    message_free(forking->placement);
}

static bool is_batch(const Bothy__Internal__V1__Origin *origin) {
    return origin->batch_size > 1 && origin->batch_id[0];
}

static int prepare_batch(struct forking *forking, struct err *err) {
    const struct shelf *shelf = forking->errand.shelf;
    if (shelf->batches.count >= BATCHES_MAX)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                       "%d calls are forking the workspace already; try again when they are done", BATCHES_MAX);
    MAP_FOREACH(entry, &shelf->set->shelves) {
        const struct shelf *other = entry->value;
        if (other->origin && text_equal(other->origin->batch_id, forking->placement->origin->batch_id))
            map_put(&forking->siblings, other->id, forking);
    }
    return 0;
}

static int begin_copying(struct errand *errand, struct err *err) {
    struct forking *forking = (struct forking *)errand;
    struct shelf *shelf = errand->shelf;
    const Bothy__Internal__V1__Origin *origin = forking->placement->origin;
    if (!text_equal(shelf->tenant, forking->placement->tenant))
        return err_set(err, ERR_WORKSPACE_NOT_FOUND, 0, "there is no workspace %s to fork", shelf->id);
    if (work_check_room(shelf->set->runtime, err) < 0) return -1;
    const struct batch *batch = is_batch(origin) ? map_get(&shelf->batches, origin->batch_id) : NULL;
    if (batch) {
        timer_stop(batch->patience);
        errand->source = forking->item = item_hold(batch->item);
        return 0;
    }
    if (is_batch(origin) && prepare_batch(forking, err) < 0) return -1;
    if (origin->snapshot[0]) {
        struct item *named = shelf_find(shelf, origin->snapshot, err);
        if (!named) return -1;
        errand->source = forking->item = item_hold(named);
    } else if (is_batch(origin)) {
        forking->item = item_new(shelf, NULL);
        forking->takes_moment = true;
    }
    errand->reads_disk = !errand->source;
    return 0;
}

/* A sibling that has its disk got it from a moment that has since been dropped. */
static int check_siblings(const struct forking *forking, const struct pool *pool, struct err *err) {
    MAP_FOREACH(entry, &forking->siblings)
        if (disk_exists(pool, entry->key))
            return err_set(err, ERR_ABORTED, 0,
                           "the node was interrupted between these forks, so they would not be alike; fork again");
    return 0;
}

static int check_fit(const struct pool *pool, const char *source, uint64_t disk_bytes, struct err *err) {
    struct subvolume_facts facts;
    uint64_t size_bytes;
    if (subvolume_describe(pool->root_fd, source, &facts, err) < 0 ||
        pool_read_size(pool, facts.id, &size_bytes, err) < 0)
        return -1;
    return rules_check_fit(size_bytes, disk_bytes, err);
}

static int work_copying(struct errand *errand, const struct pool *pool, struct err *err) {
    struct forking *forking = (struct forking *)errand;
    if (check_siblings(forking, pool, err) < 0) return -1;
    if (forking->takes_moment && item_take_moment(forking->item, pool, err) < 0) return -1;
    struct pool_path source;
    if (forking->item)
        source = item_path(forking->item);
    else if (shelf_find_disk(errand->shelf, pool, &source, err) < 0)
        return -1;
    if (check_fit(pool, source.text, forking->placement->resources->disk_bytes, err) < 0) return -1;
    receipt_share_memo(pool, errand->shelf->id, forking->placement->id);
    return copy_to_new_disk(pool, source.text, forking->placement->id, buf_slice(&forking->record), err);
}

static struct batch *batch_new(struct shelf *shelf, const Bothy__Internal__V1__Origin *origin, struct item *item) {
    struct batch *batch = mem_new(struct batch);
    *batch = (struct batch){ .shelf = shelf,
                             .id = mem_strdup(origin->batch_id),
                             .item = item_hold(item),
                             .forks_left = origin->batch_size,
                             .patience = timer_new(shelf->set->loop, batch_end, batch) };
    map_put(&shelf->batches, batch->id, batch);
    return batch;
}

static void end_copying(struct errand *errand, const struct err *err) {
    struct forking *forking = (struct forking *)errand;
    const Bothy__Internal__V1__Origin *origin = forking->placement->origin;
    struct batch *batch = is_batch(origin) ? map_get(&errand->shelf->batches, origin->batch_id) : NULL;
    if (!batch && !err && is_batch(origin)) batch = batch_new(errand->shelf, origin, forking->item);
    if (batch && !err && --batch->forks_left == 0)
        batch_end(batch);
    else if (batch)
        timer_start(batch->patience, BATCH_PATIENCE_MS);
    finish(forking, err);
}

/* A fork that has been made needs nothing of its origin, which may be long gone. */
static int work_looking(struct errand *errand, const struct pool *pool, struct err *err) {
    struct forking *forking = (struct forking *)errand;
    forking->exists = disk_exists(pool, errand->shelf->id);
    return forking->exists ? disk_write_record(pool, errand->shelf->id, buf_slice(&forking->record), err) : 0;
}

static void end_looking(struct errand *errand, const struct err *err) {
    static const struct errand_kind kind = { .begin = begin_copying, .work = work_copying, .end = end_copying };
    struct forking *forking = (struct forking *)errand;
    if (err || forking->exists) return finish(forking, err);
    struct forking *next = mem_copy(forking, sizeof *forking);
    shelf_submit(shelf_get(errand->shelf->set, forking->placement->origin->workspace_id), &next->errand, &kind);
}

void snapshots_fork_disk(struct snapshots *snapshots, const Bothy__Internal__V1__Placement *placement,
                         struct slice record, disk_done_fn *done, void *ctx) {
    static const struct errand_kind kind = { .work = work_looking, .end = end_looking, .needs_no_workspace = true };
    struct forking *forking = mem_new(struct forking);
    *forking = (struct forking){ .placement = message_clone(placement), .done = done, .ctx = ctx };
    buf_append(&forking->record, record);
    shelf_submit(shelf_get(snapshots, placement->id), &forking->errand, &kind);
}
