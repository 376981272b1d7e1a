/* What a workspace's ward stores beside its disk. */
#include "nodelet/snapshot/shelf.h"

bool item_is_stored(const struct item *item) {
    const Head *head = ward_receipt(item->shelf->ward)->head;
    for (size_t i = 0; head && i < head->n_snapshots; i++)
        if (head->snapshots[i]->snapshot && text_equal(head->snapshots[i]->snapshot->id, item->id)) return true;
    return item_is_absent(item);
}

static Head *load(void *ctx) {
    struct shelf *shelf = ctx;
    scoped(census_free) struct census census = census_take(shelf, NULL);
    scoped(drop_mem) SnapshotRecord *records = mem_alloc(census.count + 1, sizeof *records);
    scoped(drop_mem) SnapshotRecord **pointers = mem_alloc(census.count + 1, sizeof *pointers);
    for (size_t i = 0; i < census.count; i++) {
        struct item *item = census.items[i];
        *(pointers[i] = &records[i]) = *item->record;
        if (!item_is_absent(item)) records[i].charged_bytes = item->charged_bytes;
        item_hold(item)->is_loaded = true;
    }
    Head head = BOTHY__INTERNAL__V1__HEAD__INIT;
    head.n_snapshots = census.count;
    head.snapshots = pointers;
    head.note = bytes_of_slice(buf_slice(&shelf->note));
    head.revision = shelf->revision;
    (void)snapshots_charge_disk(shelf->set, shelf->id, NULL, &head.charged_bytes);
    return message_clone(&head);
}

static void unload(void *ctx) {
    struct shelf *shelf = ctx;
    for (struct item *item = TAILQ_FIRST(&shelf->items), *next; item; item = next) {
        next = TAILQ_NEXT(item, link);
        if (!item->is_loaded) continue;
        item->is_loaded = false;
        item_release(item);
    }
    shelf_forget_if_unused(shelf);
}

static void on_changed(void *ctx) {
    const struct shelf *shelf = ctx;
    if (shelf->set->stored) shelf->set->stored(shelf->set->stored_ctx, shelf->id);
}

const struct ward_owner cargo_owner = { load, unload, on_changed };

struct ward *snapshots_ward(const struct snapshots *snapshots, const char *id) {
    const struct shelf *shelf = map_get(&snapshots->shelves, id);
    return shelf ? shelf->ward : NULL;
}

bool snapshots_set_note(struct snapshots *snapshots, const char *id, struct slice note) {
    struct shelf *shelf = map_get(&snapshots->shelves, id);
    if (!shelf || slice_equal(buf_slice(&shelf->note), note)) return false;
    buf_consume(&shelf->note, shelf->note.len);
    buf_append(&shelf->note, note);
    return true;
}

void snapshots_watch_storage(struct snapshots *snapshots, snapshots_stored_fn *changed, void *ctx) {
    snapshots->stored = changed;
    snapshots->stored_ctx = ctx;
}
