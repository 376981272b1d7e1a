/* Disks and snapshots that are absent, which is to say in the store alone. A disk comes back for good when it is
 * needed. A snapshot would share no block with its neighbours then, so it is only cached. */
#include "nodelet/snapshot/shelf.h"

#include "common/base/log.h"
#include "nodelet/container/host/registry.h"

#include <string.h>
#include <sys/param.h>

#define CACHED_MS 600000

struct transit {
    struct errand errand;
    struct buf record;     /* The disk's. */
    Head *snapshots;       /* Records, each with its tree. */
    size_t recorded_count; /* Of those. */
    disk_done_fn *done;
    void *ctx;
};

static struct transit *transit_new(disk_done_fn *done, void *ctx) {
    return mem_copy(&(struct transit){ .done = done, .ctx = ctx }, sizeof(struct transit));
}

static struct item *find_item(const struct shelf *shelf, const char *id) {
    struct item *item;
    TAILQ_FOREACH(item, &shelf->items, link)
        if (text_equal(item->id, id)) break;
    return item;
}

/* A head is another node's word, and an id becomes a file's name. */
static int check_record(const struct shelf *shelf, const SnapshotRecord *record, struct err *err) {
    const Snapshot *snapshot = record->snapshot;
    if (snapshot && strlen(snapshot->id) == ID_CHARS && registry_is_name(snapshot->id) &&
        text_equal(snapshot->workspace_id, shelf->id) && record->tree.len && snapshot->create_time &&
        timestamp_to_us(snapshot->create_time, "create_time", &(int64_t){ 0 }, err) == 0)
        return 0;
    return err_set(err, ERR_DATA_LOSS, 0, "the store has a damaged record of one of its snapshots");
}

static int record_absent(struct errand *errand, const struct pool *pool, struct err *err) {
    struct transit *transit = (struct transit *)errand;
    while (transit->snapshots && transit->recorded_count < transit->snapshots->n_snapshots) {
        const SnapshotRecord *record = transit->snapshots->snapshots[transit->recorded_count];
        if (check_record(errand->shelf, record, err) < 0 || store_record(pool, record, err) < 0) return -1;
        transit->recorded_count++;
        if (store_destroy(pool, errand->shelf->id, record->snapshot->id, err) < 0) return -1;
    }
    return 0;
}

static void end_transit(struct errand *errand, const struct err *err) {
    struct transit *transit = (struct transit *)errand;
    for (size_t i = 0; i < transit->recorded_count; i++) {
        const SnapshotRecord *record = transit->snapshots->snapshots[i];
        struct item *known = find_item(errand->shelf, record->snapshot->id),
                    *item = known ?: item_new(errand->shelf, record->snapshot->id);
        message_free(item->record);
        item->record = message_clone(record);
        item->is_cached = false;
        if (!known) item_list(item);
    }
    survey_ask(errand->shelf);
    message_free(transit->snapshots);
    buf_free(&transit->record);
    transit->done(transit->ctx, err);
}

/* ---- Arriving ---- */

static int travel_arriving(struct errand *errand, struct trip *trip, struct err *err) {
    struct transit *transit = (struct transit *)errand;
    const struct pool *pool = trip->courier.pool;
    const char *id = errand->shelf->id;
    if (!disk_exists(pool, id) &&
        (disk_make_empty(pool, id, err) < 0 || trip_arrive(trip, (ProtobufCBinaryData){ 0 }, err) < 0))
        return -1;
    if (trip->receipt->head) transit->snapshots = message_clone(trip->receipt->head);
    return record_absent(errand, pool, err) < 0 ? -1 : disk_write_record(pool, id, buf_slice(&transit->record), err);
}

static void end_arriving(struct errand *errand, const struct err *err) {
    const Head *head = ((struct transit *)errand)->snapshots;
    if (head) errand->shelf->revision = head->revision;
    end_transit(errand, err);
}

void snapshots_receive_disk(struct snapshots *snapshots, const char *id, const struct terms *terms, struct slice record,
                            disk_done_fn *done, void *ctx) {
    static const struct errand_kind kind = { .travel = travel_arriving,
                                             .end = end_arriving,
                                             .needs_no_workspace = true };
    struct shelf *shelf = shelf_get(snapshots, id);
    struct transit *transit = transit_new(done, ctx);
    buf_append(&transit->record, record);
    (void)work_check_room(snapshots->runtime, &transit->errand.refusal);
    ward_set_terms(shelf->ward, terms);
    shelf_submit(shelf, &transit->errand, &kind);
}

/* ---- Fetching ---- */

int absence_fetch(struct errand *errand, struct trip *trip, struct err *err) {
    struct item *item = errand->source;
    if (errand->reads_disk && trip_fetch(trip, err) < 0) return -1;
    if (!item || !item_is_absent(item) || item->is_cached) return 0;
    item->is_cached = trip_fetch_snapshot(trip, item->record->tree, item_path(item).text, err) == 0;
    return item->is_cached ? 0 : -1;
}

void snapshots_fetch_disk(struct snapshots *snapshots, const char *id, disk_done_fn *done, void *ctx) {
    static const struct errand_kind kind = { .end = end_transit };
    struct transit *transit = transit_new(done, ctx);
    transit->errand.reads_disk = true;
    (void)work_check_room(snapshots->runtime, &transit->errand.refusal);
    shelf_submit(shelf_get(snapshots, id), &transit->errand, &kind);
}

struct uncaching {
    struct errand errand;
    char spared[ID_CHARS + 1];
    struct map ids;
};

static int begin_uncaching(struct errand *errand, struct err *err) {
    struct uncaching *uncaching = (struct uncaching *)errand;
    struct item *item;
    TAILQ_FOREACH(item, &errand->shelf->items, link) {
        if (!item->is_cached) continue;
        item->is_cached =
            item->references > (size_t)item->listed + item->is_loaded || text_equal(item->id, uncaching->spared);
        item->is_cached ? timer_start(errand->shelf->uncache, CACHED_MS)
                        : (void)map_put(&uncaching->ids, item->id, errand);
    }
    return 0;
}

static int work_uncaching(struct errand *errand, const struct pool *pool, struct err *err) {
    MAP_FOREACH(entry, &((struct uncaching *)errand)->ids)
        if (store_destroy(pool, errand->shelf->id, entry->key, err) < 0)
            log_warn("a fetched snapshot keeps its space: %s", err->text);
    return 0;
}

static void end_uncaching(struct errand *errand, const struct err *err) {
    map_drop(&((struct uncaching *)errand)->ids);
}

static void on_uncache_due(void *shelf) { absence_plan_uncaching(shelf, NULL); }

void absence_plan_uncaching(struct shelf *shelf, const struct item *newest) {
    static const struct errand_kind kind = { .begin = begin_uncaching, .work = work_uncaching, .end = end_uncaching };
    struct uncaching *uncaching = mem_new(struct uncaching);
    if (newest) text_copy(uncaching->spared, newest->id);
    if (!shelf->uncache) shelf->uncache = timer_new(shelf->set->loop, on_uncache_due, shelf);
    shelf_submit(shelf, &uncaching->errand, &kind);
}

/* ---- Evicting ---- */

struct evicting {
    struct transit transit;
    uint64_t charged_bytes;
};

static int begin_evicting(struct errand *errand, struct err *err) {
    struct evicting *evicting = (struct evicting *)errand;
    struct shelf *shelf = errand->shelf;
    const Head *stored = ward_receipt(shelf->ward)->head;
    bool is_busy = !stored || !ward_is_stored(shelf->ward) ||
                   !snapshots_charge_disk(shelf->set, shelf->id, NULL, &evicting->charged_bytes);
    const struct item *item;
    TAILQ_FOREACH(item, &shelf->items, link) is_busy |= !item->listed || item->references > 1;
    if (is_busy) return err_set(err, ERR_ABORTED, 0, "it is in use");
    Head *head = evicting->transit.snapshots = message_clone(stored);
    for (size_t i = 0; i < head->n_snapshots; i++) {
        if (!(item = find_item(shelf, head->snapshots[i]->snapshot->id)))
            return err_set(err, ERR_ABORTED, 0, "its snapshots have changed");
        head->snapshots[i]->charged_bytes = item_is_absent(item) ? item->record->charged_bytes : item->charged_bytes;
    }
    return 0;
}

static int travel_evicting(struct errand *errand, struct trip *trip, struct err *err) {
    return trip_evict(trip, ((struct evicting *)errand)->charged_bytes, err);
}

static void end_evicting(struct errand *errand, const struct err *err) {
    err ? ward_touch(errand->shelf->ward) : (void)(errand->shelf->holdings.snapshot_bytes = 0);
    end_transit(errand, err);
}

void snapshots_evict_disk(struct snapshots *snapshots, const char *id, disk_done_fn *done, void *ctx) {
    static const struct errand_kind kind = {
        .begin = begin_evicting, .travel = travel_evicting, .work = record_absent, .end = end_evicting
    };
    struct evicting *evicting = mem_new(struct evicting);
    evicting->transit = (struct transit){ .done = done, .ctx = ctx };
    shelf_submit(shelf_get(snapshots, id), &evicting->transit.errand, &kind);
}

/* ---- Disks that were recovered from earlier generations ---- */

struct recovering {
    struct transit transit;
    Bothy__Internal__V1__Placement *placement;
};

static int begin_recovering(struct errand *errand, struct err *err) {
    struct recovering *recovering = (struct recovering *)errand;
    const Bothy__Internal__V1__Placement *placement = recovering->placement;
    scoped(drop_mem) SnapshotRecord **records = mem_alloc(placement->n_recovered + 1, sizeof *records);
    Head head = BOTHY__INTERNAL__V1__HEAD__INIT;
    head.snapshots = records;
    for (size_t i = 0; i < placement->n_recovered; i++) {
        SnapshotRecord *record = placement->recovered[i]->record;
        if (placement->recovered[i]->revision <= errand->shelf->revision || !record || !record->snapshot ||
            find_item(errand->shelf, record->snapshot->id))
            continue;
        records[head.n_snapshots++] = record;
        record->number = errand->shelf->last_number + head.n_snapshots;
    }
    recovering->transit.snapshots = message_clone(&head);
    return 0;
}

static void on_recovered(void *ctx, const struct err *err) {
    struct recovering *recovering = ctx;
    struct shelf *shelf = recovering->transit.errand.shelf;
    if (err && !shelf->deleted) log_warn("cannot list what was recovered of %s yet: %s", shelf->id, err->text);
    if (!err) shelf->revision = MAX(shelf->revision, recovering->placement->revision);
    ward_touch_soon(shelf->ward, WARD_SOON_MS);
    message_free(recovering->placement);
}

void absence_take_recovered(struct shelf *shelf, const Bothy__Internal__V1__Placement *placement) {
    static const struct errand_kind kind = { .begin = begin_recovering, .work = record_absent, .end = end_transit };
    if (!placement->n_recovered) return;
    struct recovering *recovering = mem_new(struct recovering);
    *recovering = (struct recovering){ { .done = on_recovered, .ctx = recovering }, message_clone(placement) };
    shelf_submit(shelf, &recovering->transit.errand, &kind);
}
