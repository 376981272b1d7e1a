/* Bringing the store up to date with a subject. What has not changed is known from btrfs alone: a subvolume has the
 * same files for as long as it has the same last transaction, and so has a copy that was taken then. */
#include "nodelet/keep/trip.h"

#include "common/base/clock.h"
#include "nodelet/container/host/subvolume.h"
#include "nodelet/keep/porter.h"
#include "nodelet/tree/launch.h"

#include <pthread.h>

#define MOMENT_ATTEMPTS 10

struct version {
    char uuid[33];
    uint64_t transaction;
    struct chunk tree;
};

struct shipping {
    struct trip *trip;
    const struct shipment *shipment;
    Look *look;
    Head *basis;                /* The head in the store, or the one that a fork borrows. May be NULL. */
    struct version versions[2]; /* Whose trees are known: the receipt's, and the last that was stored here. */
    struct buf memos[2];        /* Of those. */
    struct chunk *trees;        /* Each snapshot's. */
    uint64_t size_bytes;
    struct version disk;
};

/* One flush serves all who asked before it began. *ret_time_us is when that was. */
static int flush_pool(const struct pool *pool, uint64_t asked_us, int64_t *ret_time_us, struct err *err) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t began_us;
    static int64_t began_wall_us;
    (void)pthread_mutex_lock(&lock);
    uint64_t now_us = clock_monotonic_us();
    int64_t wall_us = clock_wall_us();
    int rc = began_us > asked_us ? 1 : pool_flush(pool, err);
    if (rc == 0) {
        began_us = now_us;
        began_wall_us = wall_us;
    }
    *ret_time_us = began_wall_us;
    (void)pthread_mutex_unlock(&lock);
    return rc;
}

static struct version version_of(const char *uuid, uint64_t transaction) {
    struct version version = { .transaction = transaction };
    text_copy(version.uuid, uuid);
    return version;
}

static bool find_version(const struct shipping *shipping, struct version *version) {
    for (const struct version *known = shipping->versions; known < shipping->versions + 2; known++) {
        if (!known->tree.stored_bytes || !text_equal(known->uuid, version->uuid) ||
            known->transaction != version->transaction)
            continue;
        version->tree = known->tree;
        return true;
    }
    return false;
}

/* Of a read-only copy. `moment_us` is no later than when that was taken. */
static int store_copy_of(struct shipping *shipping, const char *path, int64_t moment_us, struct version *ret_version,
                         struct err *err) {
    struct trip *trip = shipping->trip;
    const struct pool *pool = trip->courier.pool;
    struct subvolume_facts facts;
    if (subvolume_describe(pool->root_fd, path, &facts, err) < 0) return -1;
    *ret_version = version_of(facts.origin_uuid, facts.last_change);
    if (find_version(shipping, ret_version)) return 0;
    if (shipping->shipment->refusal.reason)
        return err_set(err, shipping->shipment->refusal.reason, 0, "%s", shipping->shipment->refusal.text);
    struct tree_spec spec = { .job = { .disk_bytes = trip->terms.limit_bytes,
                                       .bare = trip->courier.subject.kind == SUBJECT_KIND(VOLUME),
                                       .moment_us = moment_us },
                              .disk_fds = { pool_mount_subvolume(pool, facts.id, err) } };
    struct buf memo = { 0 };
    int rc = porter_store(&trip->courier, spec,
                          (struct slice[]){ buf_slice(&shipping->memos[1]), buf_slice(&shipping->memos[0]) },
                          &ret_version->tree, &memo, err);
    buf_free(&shipping->memos[1]);
    shipping->memos[1] = memo;
    shipping->versions[1] = *ret_version;
    return rc;
}

/* A disk that a restore has replaced is being emptied, so a copy that a restore overlaps is taken again. */
static int take_moment(struct trip *trip, const char *moment, struct err *err) {
    int root_fd = trip->courier.pool->root_fd;
    for (int attempt = 0; attempt < MOMENT_ATTEMPTS; attempt++) {
        struct subvolume_facts before, after;
        if (subvolume_destroy(root_fd, moment, err) < 0 ||
            subvolume_describe(root_fd, trip->path.text, &before, err) < 0)
            return -1;
        trip->stored_us = clock_wall_us();
        int rc = subvolume_copy(root_fd, trip->path.text, moment, SUBVOLUME_READ_ONLY, err);
        if (subvolume_describe(root_fd, trip->path.text, &after, err) < 0) return -1;
        if (text_equal(before.uuid, after.uuid)) return rc;
    }
    return err_set(err, ERR_ABORTED, 0, "its disk is being restored over and over; try again");
}

static int store_moment(struct shipping *shipping, const char *moment, struct err *err) {
    struct trip *trip = shipping->trip;
    struct subvolume_facts copy;
    if (take_moment(trip, moment, err) < 0 || subvolume_describe(trip->courier.pool->root_fd, moment, &copy, err) < 0)
        return -1;
    (void)pool_read_size(trip->courier.pool, copy.id, &shipping->size_bytes, err);
    return store_copy_of(shipping, moment, trip->stored_us, &shipping->disk, err);
}

static int store_disk(struct shipping *shipping, struct err *err) {
    const struct courier *courier = &shipping->trip->courier;
    if (shipping->disk.tree.stored_bytes || find_version(shipping, &shipping->disk)) return 0;
    struct pool_path moment = pool_path(POOL_MOMENTS, courier->subject.id);
    int rc = store_moment(shipping, moment.text, err);
    (void)subvolume_destroy(courier->pool->root_fd, moment.text, &(struct err){ 0 }); /* Or the next time. */
    return rc;
}

static const SnapshotRecord *find_snapshot(const Head *head, const char *id) {
    for (size_t i = 0; head && i < head->n_snapshots; i++)
        if (head->snapshots[i]->snapshot && text_equal(head->snapshots[i]->snapshot->id, id)) return head->snapshots[i];
    return NULL;
}

static bool find_snapshot_tree(const Head *basis, const SnapshotRecord *record, struct chunk *ret_tree) {
    const SnapshotRecord *stored = record->tree.len ? record : find_snapshot(basis, record->snapshot->id);
    return stored && chunk_parse(slice_of_bytes(stored->tree), ret_tree);
}

static int store_snapshots(struct shipping *shipping, struct err *err) {
    const Head *draft = shipping->shipment->draft;
    struct pool_path folder = pool_path(POOL_SNAPSHOTS, shipping->trip->courier.subject.id);
    for (size_t i = 0; i < draft->n_snapshots; i++) {
        const Bothy__V1__Snapshot *snapshot = draft->snapshots[i]->snapshot;
        struct version version;
        if (find_snapshot_tree(shipping->basis, draft->snapshots[i], &shipping->trees[i])) continue;
        if (store_copy_of(shipping, pool_path(folder.text, snapshot->id).text, timestamp_us(snapshot->create_time),
                          &version, err) < 0)
            return err->reason == ERR_TOO_BIG ? err_wrap(err, "delete the snapshot %s", snapshot->name) : -1;
        shipping->trees[i] = version.tree;
    }
    return 0;
}

/* Whether that head says what the draft does, with the disk's tree as it is known. */
static bool is_up_to_date(const struct shipping *shipping, const Head *head) {
    const struct shipment *shipment = shipping->shipment;
    const Head *draft = shipment->draft;
    if (!head || !slice_equal(slice_of_bytes(head->trees[0]), chunk_slice(&shipping->disk.tree))) return false;
    if (shipment->is_salvage) return true;
    for (size_t i = 0; i < draft->n_snapshots; i++) {
        const SnapshotRecord *stored = find_snapshot(head, draft->snapshots[i]->snapshot->id);
        if (!stored || (shipment->is_at_rest && stored->charged_bytes != draft->snapshots[i]->charged_bytes))
            return false;
    }
    return head->n_snapshots == draft->n_snapshots &&
           slice_equal(slice_of_bytes(head->note), slice_of_bytes(draft->note)) &&
           (!shipment->is_at_rest || head->charged_bytes == draft->charged_bytes);
}

/* Only what that head leads to is safe from the collector, so nothing else is reused. */
static int find_basis(struct shipping *shipping, struct err *err) {
    struct trip *trip = shipping->trip;
    const Look *look = shipping->look = courier_look(&trip->courier, err);
    if (!look) return -1;
    if (look->replaced && !shipping->shipment->is_salvage)
        return err_set(err, ERR_WORKSPACE_MOVING, 0, "it has been restarted on another node; try again");
    bool is_known = look->commit && trip->receipt->commit && message_equal(look->commit, trip->receipt->commit);
    ProtobufCBinaryData place = look->commit ? look->commit->head : look->borrowed_head;
    if (place.len && !(shipping->basis = is_known ? message_clone(trip->receipt->head)
                                                  : courier_read_head(&trip->courier, place, err)))
        return -1;
    if (!is_known) shipping->versions[0] = (struct version){ 0 };
    if (!is_known && !trip_is_absent(trip)) shipping->disk.tree = (struct chunk){ 0 };
    if (shipping->basis) receipt_read_memo(trip, shipping->basis->trees[0], &shipping->memos[0]);
    return 0;
}

static Head *complete_head(const struct shipping *shipping) {
    Head head = *shipping->shipment->draft;
    ProtobufCBinaryData tree = bytes_of_slice(chunk_slice(&shipping->disk.tree));
    scoped(drop_mem) SnapshotRecord *records = mem_alloc(head.n_snapshots + 1, sizeof *records);
    scoped(drop_mem) SnapshotRecord **pointers = mem_alloc(head.n_snapshots + 1, sizeof *pointers);
    for (size_t i = 0; i < head.n_snapshots; i++) {
        bothy__internal__v1__snapshot_record__init(pointers[i] = &records[i]);
        records[i].snapshot = head.snapshots[i]->snapshot;
        records[i].number = head.snapshots[i]->number;
        records[i].charged_bytes = head.snapshots[i]->charged_bytes;
        records[i].tree = bytes_of_slice(chunk_slice(&shipping->trees[i]));
    }
    head.version = TREE_FORMAT;
    head.snapshots = pointers;
    head.n_trees = 1;
    head.trees = &tree;
    return message_clone(&head);
}

static int conclude(struct shipping *shipping, struct err *err) {
    struct trip *trip = shipping->trip;
    const Look *look = shipping->look;
    bool is_same = look->commit && is_up_to_date(shipping, shipping->basis);
    scoped(drop_message) Head *head = is_same ? message_clone(shipping->basis) : complete_head(shipping);
    scoped(drop_message) Commit *commit =
        is_same ? message_clone(look->commit)
                : courier_commit(&trip->courier, look, head, trip->stored_us, shipping->size_bytes, err);
    if (!commit || shipping->shipment->is_salvage) return commit ? 0 : -1;
    if (slice_equal(chunk_slice(&shipping->versions[1].tree), slice_of_bytes(head->trees[0])))
        receipt_write_memo(trip, head->trees[0], buf_slice(&shipping->memos[1]));
    Receipt receipt = *trip->receipt;
    receipt.generation = trip->terms.generation;
    receipt.commit = commit;
    receipt.head = head;
    receipt.uuid = shipping->disk.uuid;
    receipt.transaction = shipping->disk.transaction;
    receipt.sent_bytes = trip->courier.sent_bytes ?: receipt.sent_bytes;
    return receipt_write(trip, &receipt, err);
}

static int ship(struct shipping *shipping, struct err *err) {
    struct trip *trip = shipping->trip;
    const Receipt *receipt = trip->receipt;
    struct subvolume_facts facts;
    if (flush_pool(trip->courier.pool, shipping->shipment->asked_us, &trip->stored_us, err) < 0 ||
        subvolume_describe(trip->courier.pool->root_fd, trip->path.text, &facts, err) < 0)
        return -1;
    shipping->versions[0] = version_of(receipt->uuid, receipt->transaction);
    if (receipt->head) (void)chunk_parse(slice_of_bytes(receipt->head->trees[0]), &shipping->versions[0].tree);
    shipping->disk = text_equal(facts.uuid, receipt->stand_in_uuid) ? shipping->versions[0]
                                                                    : version_of(facts.uuid, facts.last_change);
    if (find_version(shipping, &shipping->disk) && !trip->is_unsure && is_up_to_date(shipping, receipt->head)) return 0;
    return find_basis(shipping, err) < 0 || store_snapshots(shipping, err) < 0 || store_disk(shipping, err) < 0
               ? -1
               : conclude(shipping, err);
}

int trip_ship(struct trip *trip, const struct shipment *shipment, struct err *err) {
    scoped(drop_mem) struct chunk *trees = mem_alloc(1 + shipment->draft->n_snapshots, sizeof *trees);
    struct shipping shipping = { .trip = trip, .shipment = shipment, .trees = trees };
    int rc = ship(&shipping, err);
    trip->is_unsure = rc < 0;
    message_free(shipping.look);
    message_free(shipping.basis);
    buf_free(&shipping.memos[0]);
    buf_free(&shipping.memos[1]);
    return rc;
}
