#include "nodelet/snapshot/catalog.h"

#include "nodelet/snapshot/shelf.h"

#include <stdio.h>

static struct shelf *find_shelf(struct snapshots *snapshots, const char *id, struct err *err) {
    struct shelf *shelf = map_get(&snapshots->shelves, id);
    if (!shelf) err_set(err, ERR_WORKSPACE_NOT_FOUND, 0, "the workspace %s has been deleted", id);
    return shelf && shelf_check(shelf, err) == 0 ? shelf : NULL;
}

int catalog_admit(struct snapshots *snapshots, const char *id, struct err *err) {
    const struct shelf *shelf = find_shelf(snapshots, id, err);
    if (!shelf) return -1;
    size_t waiting = shelf->pin_count;
    const struct errand *errand;
    STAILQ_FOREACH(errand, &shelf->errands, link) waiting++;
    if (waiting < CATALOG_WAITING_MAX) return 0;
    return err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                   "%d changes to the workspace's snapshots are waiting already; try again when they are done",
                   CATALOG_WAITING_MAX);
}

Snapshot *item_describe(const struct item *item) {
    Snapshot snapshot = *item->record->snapshot;
    snapshot.stored = item_is_stored(item);
    int64_t expiry_us = rules_expiry_us(item->shelf->retention, item->record);
    Google__Protobuf__Timestamp expire_time;
    if (expiry_us != RETENTION_NEVER) {
        expire_time = timestamp_from_us(expiry_us);
        snapshot.expire_time = &expire_time;
    }
    return message_clone(&snapshot);
}

Bothy__V1__SnapshotServiceListResponse *catalog_list(struct snapshots *snapshots, const char *id, uint32_t page_size,
                                                     const char *page_token, struct err *err) {
    const struct shelf *shelf = find_shelf(snapshots, id, err);
    if (!shelf) return NULL;
    uint64_t after = 0;
    if (page_token[0] && !text_parse_u64(page_token, &after)) {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "`page_token` is not from this list; pass on `next_page_token` as it is");
        return NULL;
    }
    scoped(census_free) struct census census = census_take(shelf, NULL);
    Snapshot *page[SNAPSHOTS_MAX];
    Bothy__V1__SnapshotServiceListResponse response = BOTHY__V1__SNAPSHOT_SERVICE_LIST_RESPONSE__INIT;
    response.snapshots = page;
    char token[24];
    for (size_t i = 0; i < census.count; i++) {
        if (census.doomed[i] || census.records[i]->number <= after) continue;
        if (response.n_snapshots == COUNT_OF(page) || (page_size && response.n_snapshots == page_size)) {
            snprintf(token, sizeof token, "%ju", (uintmax_t)after);
            response.next_page_token = token;
            break;
        }
        page[response.n_snapshots++] = item_describe(census.items[i]);
        after = census.records[i]->number;
    }
    void *copy = message_clone(&response);
    while (response.n_snapshots > 0) message_free(page[--response.n_snapshots]);
    return copy;
}

struct catalog_pin {
    struct item *item;
};

struct catalog_pin *catalog_pin(struct snapshots *snapshots, const char *id, const char *snapshot, struct err *err) {
    struct shelf *shelf = find_shelf(snapshots, id, err);
    struct item *item = shelf ? shelf_find(shelf, snapshot, err) : NULL;
    if (!item || rules_check_fit(item->record->snapshot->size_bytes, shelf->disk_bytes, err) < 0) return NULL;
    shelf->pin_count++;
    return mem_copy(&(struct catalog_pin){ item_hold(item) }, sizeof(struct catalog_pin));
}

const char *catalog_pin_id(const struct catalog_pin *pin) { return pin->item->id; }

void catalog_unpin(struct catalog_pin *pin) {
    if (!pin) return;
    pin->item->shelf->pin_count--;
    item_release(pin->item);
    free(pin);
}

void catalog_disown(struct snapshots *snapshots, const char *id, const char *snapshot) {
    struct err gone;
    const struct shelf *shelf = find_shelf(snapshots, id, &gone);
    struct item *item = shelf ? shelf_find(shelf, snapshot, &gone) : NULL;
    if (item) item->is_unheard = true;
}
