/* Making a named snapshot. It costs one commit of the pool, and the sync of its record. */
#include "common/base/clock.h"
#include "common/base/log.h"
#include "nodelet/snapshot/catalog.h"
#include "nodelet/snapshot/shelf.h"
#include "proto/wire/name.h"

int order_place(struct shelf *shelf, const struct snapshot_request *request, struct order *ret_order, struct err *err) {
    if ((request->name[0] && name_check("a snapshot's name", request->name, err) < 0) ||
        name_check_labels(request->labels, request->label_count, err) < 0)
        return -1;
    struct item *item = item_new(shelf, NULL);
    Google__Protobuf__Timestamp now = timestamp_from_us(clock_wall_us());
    Snapshot snapshot = BOTHY__V1__SNAPSHOT__INIT;
    snapshot.id = item->id;
    snapshot.name = request->name[0] ? (char *)request->name : item->id;
    snapshot.workspace_id = shelf->id;
    snapshot.create_time = &now;
    snapshot.labels = (Bothy__V1__Snapshot__LabelsEntry **)request->labels;
    snapshot.n_labels = request->label_count;
    snapshot.keep = request->keep;
    SnapshotRecord record = BOTHY__INTERNAL__V1__SNAPSHOT_RECORD__INIT;
    record.snapshot = &snapshot;
    item->record = message_clone(&record);
    *ret_order = (struct order){ item, request->replace };
    return 0;
}

int order_check(struct order order, struct err *err) {
    const struct shelf *shelf = order.item->shelf;
    const char *name = order.item->record->snapshot->name;
    const struct item *namesake = shelf_find(shelf, name, err);
    if (namesake && !text_equal(namesake->record->snapshot->name, name))
        return err_set(err, ERR_ALREADY_EXISTS, 0, "%s is the id of another snapshot; choose another name", name);
    if (namesake && !order.replace && !namesake->is_unheard)
        return err_set(err, ERR_ALREADY_EXISTS, 0,
                       "the workspace has a snapshot %s already; choose another name, or ask to replace it", name);
    scoped(census_free) struct census census = census_take(shelf, order.item);
    if (census_count_survivors(&census) > SNAPSHOTS_MAX)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                       "the workspace has %d snapshots, which is the most; delete one, or give it a retention",
                       SNAPSHOTS_MAX);
    return work_check_room(shelf->set->runtime, err);
}

struct taking {
    struct errand errand;
    struct order order;
    struct item *draft;
    uint64_t disk_bytes;
    struct census census;
    SnapshotRecord *record; /* The order's, completed. */
    snapshot_made_fn *made;
    void *ctx;
};

static int begin_taking(struct errand *errand, struct err *err) {
    struct taking *taking = (struct taking *)errand;
    SnapshotRecord *record = taking->order.item->record;
    record->number = errand->shelf->last_number + 1;
    *record->snapshot->create_time = timestamp_from_us(clock_wall_us());
    if (order_check(taking->order, err) < 0) return -1;
    errand->reads_disk = !taking->draft;
    taking->disk_bytes = errand->shelf->disk_bytes;
    taking->census = census_take(errand->shelf, taking->order.item);
    return 0;
}

static int check_allowance(const struct taking *taking, const struct pool *pool, struct err *err) {
    uint64_t bytes, allowance_bytes = rules_allowance_bytes(taking->disk_bytes);
    if (census_measure(&taking->census, pool, allowance_bytes, &bytes, err) < 0) return -1;
    if (bytes <= allowance_bytes) return 0;
    return err_set(err, ERR_QUOTA_EXCEEDED, 0,
                   "with this one the workspace's snapshots would hold %s, and they may hold %s, which is %d times its "
                   "disk; delete some, or raise the disk",
                   text_size(bytes).text, text_size(allowance_bytes).text, SNAPSHOT_DISKS_MAX);
}

static int work_taking(struct errand *errand, const struct pool *pool, struct err *err) {
    struct taking *taking = (struct taking *)errand;
    struct pool_path source;
    if (taking->draft)
        source = item_path(taking->draft);
    else if (shelf_find_disk(errand->shelf, pool, &source, err) < 0)
        return -1;
    /* Only the snapshot itself can say what it holds: the disk goes on changing. */
    if (!(taking->record = store_take(pool, source.text, taking->order.item->record, err))) return -1;
    taking->census.records[taking->census.count - 1] = taking->record;
    if (check_allowance(taking, pool, err) < 0 || store_record(pool, taking->record, err) < 0) return -1;
    /* One that stays for now, or through a crash, is doomed again by the next census. */
    if (census_forget_doomed(&taking->census, pool, err) < 0) log_warn("%s: %s", errand->shelf->id, err->text);
    return 0;
}

static void end_taking(struct errand *errand, const struct err *err) {
    struct taking *taking = (struct taking *)errand;
    struct item *item = taking->order.item;
    scoped(drop_message) Snapshot *snapshot = NULL;
    if (err) {
        message_free(taking->record);
        item_release(item);
    } else {
        message_free(item->record);
        item->record = taking->record;
        census_unlist_doomed(&taking->census);
        item_list(item);
        prune_schedule(errand->shelf);
        snapshot = item_describe(item);
    }
    census_free(&taking->census);
    item_release(taking->draft);
    taking->made(taking->ctx, snapshot, err);
}

static const struct errand_kind taking_kind = { .begin = begin_taking, .work = work_taking, .end = end_taking };

void order_fill(struct order order, struct item *draft, snapshot_made_fn *made, void *ctx) {
    struct taking *taking = mem_new(struct taking);
    *taking = (struct taking){ .order = order, .draft = draft, .made = made, .ctx = ctx };
    shelf_submit(order.item->shelf, &taking->errand, &taking_kind);
}

void catalog_create(struct snapshots *snapshots, const char *id, const struct snapshot_request *request,
                    snapshot_made_fn *made, void *ctx) {
    struct shelf *shelf = shelf_get(snapshots, id);
    struct taking *taking = mem_new(struct taking);
    *taking = (struct taking){ .made = made, .ctx = ctx };
    (void)order_place(shelf, request, &taking->order, &taking->errand.refusal);
    shelf_submit(shelf, &taking->errand, &taking_kind);
}
