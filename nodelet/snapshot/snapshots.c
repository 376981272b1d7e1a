/* The set of shelves, and what befalls a workspace's whole disk. */
#include "nodelet/snapshot/shelf.h"

static void on_found(void *snapshots, SnapshotRecord *record) {
    struct item *item = item_new(shelf_get(snapshots, record->snapshot->workspace_id), record->snapshot->id);
    item->record = record;
    item_list(item);
}

struct snapshots *snapshots_open(struct loop *loop, struct runtime *runtime, struct keeper *keeper, struct err *err) {
    struct snapshots *snapshots = mem_new(struct snapshots);
    *snapshots = (struct snapshots){ .loop = loop, .runtime = runtime, .keeper = keeper };
    if (store_recover(work_pool(runtime), on_found, snapshots, err) == 0) return snapshots;
    snapshots_close(snapshots);
    return NULL;
}

void snapshots_close(struct snapshots *snapshots) {
    if (!snapshots) return;
    map_clear(&snapshots->shelves, shelf_free);
    map_clear(&snapshots->surveyor.members, NULL);
    map_clear(&snapshots->surveyor.due, NULL);
    free(snapshots);
}

void snapshots_follow(struct snapshots *snapshots, const Bothy__Internal__V1__Placement *placement) {
    if (placement->sandbox) return;
    struct shelf *shelf = shelf_get(snapshots, placement->id);
    text_copy(shelf->tenant, placement->tenant);
    shelf->disk_bytes = placement->resources->disk_bytes;
    if (placement->origin && !shelf->origin) shelf->origin = message_clone(placement->origin);
    const Bothy__V1__Retention *retention = placement->retention;
    shelf->retention = (struct retention){ .max_count = retention ? retention->max_count : 0 };
    struct err no_age; /* The scheduler has checked it. */
    if (retention) (void)duration_to_ms(retention->max_age, "max_age", &shelf->retention.max_age_ms, &no_age);
    prune_schedule(shelf);
    survey_enrol(shelf, placement);
    absence_take_recovered(shelf, placement);
}

struct restoring {
    struct errand errand;
    char snapshot_id[ID_CHARS + 1];
    struct item *item;
    disk_done_fn *done;
    void *ctx;
};

static int begin_restoring(struct errand *errand, struct err *err) {
    struct restoring *restoring = (struct restoring *)errand;
    struct item *item;
    TAILQ_FOREACH(item, &errand->shelf->items, link) /* Listed or only pinned. */
        if (item->record && text_equal(item->id, restoring->snapshot_id)) break;
    if (!item)
        return err_set(err, ERR_SNAPSHOT_NOT_FOUND, 0, "the snapshot %s has been deleted", restoring->snapshot_id);
    errand->source = restoring->item = item_hold(item);
    return rules_check_fit(item->record->snapshot->size_bytes, errand->shelf->disk_bytes, err);
}

static int work_restoring(struct errand *errand, const struct pool *pool, struct err *err) {
    return copy_over_disk(pool, item_path(((struct restoring *)errand)->item).text, errand->shelf->id, err);
}

static void end_restoring(struct errand *errand, const struct err *err) {
    struct restoring *restoring = (struct restoring *)errand;
    item_release(restoring->item);
    ward_touch_soon(errand->shelf->ward, WARD_SOON_MS);
    survey_ask(errand->shelf);
    restoring->done(restoring->ctx, err);
}

void snapshots_restore_disk(struct snapshots *snapshots, const char *id, const char *snapshot_id, disk_done_fn *done,
                            void *ctx) {
    static const struct errand_kind kind = { .begin = begin_restoring, .work = work_restoring, .end = end_restoring };
    struct restoring *restoring = mem_new(struct restoring);
    *restoring = (struct restoring){ .done = done, .ctx = ctx };
    text_copy(restoring->snapshot_id, snapshot_id);
    shelf_submit(shelf_get(snapshots, id), &restoring->errand, &kind);
}

struct clearing {
    struct errand errand;
    bool salvages;
    disk_done_fn *done;
    void *ctx;
};

/* What is being stored must have ended first. */
static int begin_clearing(struct errand *errand, struct err *err) {
    errand->stays = !((struct clearing *)errand)->salvages && ward_is_idle(errand->shelf->ward);
    return 0;
}

static int travel_clearing(struct errand *errand, struct trip *trip, struct err *err) {
    return ((struct clearing *)errand)->salvages ? ward_salvage(NULL, trip, err) : 0;
}

/* Before the disk, whose record stays to the last: while that is there, the scheduler goes on asking. */
static int work_clearing(struct errand *errand, const struct pool *pool, struct err *err) {
    return store_destroy_all(pool, errand->shelf->id, err);
}

static void end_clearing(struct errand *errand, const struct err *err) {
    struct clearing *clearing = (struct clearing *)errand;
    struct shelf *shelf = errand->shelf;
    if (err && clearing->salvages) return clearing->done(clearing->ctx, err);
    scoped(census_free) struct census census = census_take(shelf, NULL);
    for (size_t i = 0; i < census.count; i++) item_unlist(census.items[i]);
    shelf->is_cleared = true;
    batches_end(shelf);
    timer_free(take_ptr(&shelf->prune));
    err ? clearing->done(clearing->ctx, err)
        : disk_delete(shelf->set->runtime, shelf->id, clearing->done, clearing->ctx);
}

void snapshots_delete_disk(struct snapshots *snapshots, const char *id, bool salvages, disk_done_fn *done, void *ctx) {
    static const struct errand_kind kind = { .begin = begin_clearing,
                                             .travel = travel_clearing,
                                             .work = work_clearing,
                                             .end = end_clearing,
                                             .needs_no_workspace = true };
    struct shelf *shelf = shelf_get(snapshots, id);
    struct clearing *clearing = mem_new(struct clearing);
    *clearing = (struct clearing){ .salvages = salvages, .done = done, .ctx = ctx };
    shelf->deleted = true;
    ward_end(shelf->ward);
    survey_withdraw(shelf);
    shelf_submit(shelf, &clearing->errand, &kind);
}

struct shrinking {
    struct errand errand;
    struct container_limits old_limits, limits;
    struct census census;
    disk_done_fn *done;
    void *ctx;
};

static int begin_shrinking(struct errand *errand, struct err *err) {
    ((struct shrinking *)errand)->census = census_take(errand->shelf, NULL);
    return 0;
}

static int work_shrinking(struct errand *errand, const struct pool *pool, struct err *err) {
    const struct shrinking *shrinking = (struct shrinking *)errand;
    uint64_t bytes, allowance_bytes = rules_allowance_bytes(shrinking->limits.disk_bytes);
    if (census_measure(&shrinking->census, pool, allowance_bytes, &bytes, err) < 0) return -1;
    if (bytes <= allowance_bytes) return 0;
    return err_set(err, ERR_FAILED_PRECONDITION, 0,
                   "the disk cannot be lowered to %s while its snapshots hold %s, which is over %d times that; delete "
                   "some, or ask for more",
                   text_size(shrinking->limits.disk_bytes).text, text_size(bytes).text, SNAPSHOT_DISKS_MAX);
}

/* The shelf lasts: the workspace's deletion waits for this call. */
static void on_resized(void *ctx, const struct err *err) {
    scoped(drop_mem) struct shrinking *shrinking = ctx;
    if (err) shrinking->errand.shelf->disk_bytes = shrinking->old_limits.disk_bytes;
    shrinking->done(shrinking->ctx, err);
}

static void end_shrinking(struct errand *errand, const struct err *err) {
    struct shrinking *shrinking = (struct shrinking *)errand;
    struct shelf *shelf = errand->shelf;
    census_free(&shrinking->census);
    if (err) return shrinking->done(shrinking->ctx, err);
    shelf->disk_bytes = shrinking->limits.disk_bytes; /* Or the next errand could use the old allowance. */
    container_resize(shelf->set->runtime, shelf->id, &shrinking->old_limits, &shrinking->limits, on_resized,
                     mem_copy(shrinking, sizeof *shrinking));
}

void snapshots_resize(struct snapshots *snapshots, const char *id, const struct container_limits *old_limits,
                      const struct container_limits *limits, disk_done_fn *done, void *ctx) {
    static const struct errand_kind kind = { .begin = begin_shrinking, .work = work_shrinking, .end = end_shrinking };
    struct shelf *shelf = map_get(&snapshots->shelves, id);
    if (!shelf || limits->disk_bytes >= old_limits->disk_bytes)
        return container_resize(snapshots->runtime, id, old_limits, limits, done, ctx);
    struct shrinking *shrinking = mem_new(struct shrinking);
    *shrinking = (struct shrinking){ .old_limits = *old_limits, .limits = *limits, .done = done, .ctx = ctx };
    shelf_submit(shelf, &shrinking->errand, &kind);
}
