#include "nodelet/calls/snapshot.h"

#include "nodelet/snapshot/catalog.h"

struct change {
    struct hold *hold;
    struct call *call;
    bool stores_later;
    struct catalog_pin *pin; /* Of a restore. */
};

static void end(struct change *change, const void *response, const struct err *err) {
    err ? call_close(change->call, err) : call_reply(change->call, response);
    catalog_unpin(change->pin);
    hold_release(change->hold);
    free(change);
}

static struct change *change_new(struct workspaces *set, struct call *call) {
    struct err err;
    struct hold *hold = hold_new(set, call_header(call), &err);
    if (hold && catalog_admit(hold_snapshots(hold), hold_placement(hold)->id, &err) == 0)
        return mem_copy(&(struct change){ .hold = hold, .call = call }, sizeof(struct change));
    if (hold) hold_release(hold);
    call_close(call, &err);
    return NULL;
}

struct storing {
    struct hold *hold;
    Bothy__V1__Snapshot *snapshot;
    snapshot_made_fn *made;
    void *ctx;
};

static void on_stored(void *ctx, const struct err *err) {
    scoped(drop_mem) struct storing *storing = ctx;
    scoped(drop_message) Bothy__V1__Snapshot *snapshot = storing->snapshot;
    snapshot->stored = true;
    if (!err) return storing->made(storing->ctx, snapshot, NULL);
    struct err failure = *err;
    catalog_disown(hold_snapshots(storing->hold), snapshot->workspace_id, snapshot->id);
    (void)err_wrap(&failure, "the snapshot %s is on its node, but not in the store", snapshot->name);
    storing->made(storing->ctx, NULL, &failure);
}

void snapshot_await_store(struct hold *hold, const Bothy__V1__Snapshot *snapshot, snapshot_made_fn *made, void *ctx) {
    hold_save(hold, false, on_stored,
              mem_copy(&(struct storing){ hold, message_clone(snapshot), made, ctx }, sizeof(struct storing)));
}

static void on_made(void *ctx, const Bothy__V1__Snapshot *snapshot, const struct err *err) {
    struct change *change = ctx;
    if (snapshot && !snapshot->stored && !change->stores_later)
        return snapshot_await_store(change->hold, snapshot, on_made, change);
    Bothy__V1__SnapshotServiceCreateResponse response = BOTHY__V1__SNAPSHOT_SERVICE_CREATE_RESPONSE__INIT;
    response.snapshot = (Bothy__V1__Snapshot *)snapshot;
    end(change, &response, err);
}

void snapshot_handle_create(void *set, struct call *call, const void *message) {
    const Bothy__V1__SnapshotServiceCreateRequest *request = message;
    struct change *change = change_new(set, call);
    if (!change) return;
    change->stores_later = request->store_later;
    struct snapshot_request wanted = { .name = request->name,
                                       .labels = MESSAGE_PAIRS(request->labels),
                                       .label_count = request->n_labels,
                                       .keep = request->keep,
                                       .replace = request->replace };
    catalog_create(hold_snapshots(change->hold), hold_placement(change->hold)->id, &wanted, on_made, change);
}

void snapshot_handle_list(void *set, struct call *call, const void *message) {
    const Bothy__V1__SnapshotServiceListRequest *request = message;
    struct err err;
    struct hold *hold = hold_new(set, call_header(call), &err);
    if (!hold) return call_close(call, &err);
    scoped(drop_message) void *page =
        catalog_list(hold_snapshots(hold), hold_placement(hold)->id, request->page_size, request->page_token, &err);
    page ? call_reply(call, page) : call_close(call, &err);
    hold_release(hold);
}

static void on_deleted(void *change, const struct err *err) {
    end(change, &(Bothy__V1__SnapshotServiceDeleteResponse)BOTHY__V1__SNAPSHOT_SERVICE_DELETE_RESPONSE__INIT, err);
}

void snapshot_handle_delete(void *set, struct call *call, const void *message) {
    const Bothy__V1__SnapshotServiceDeleteRequest *request = message;
    struct change *change = change_new(set, call);
    if (!change) return;
    catalog_delete(hold_snapshots(change->hold), hold_placement(change->hold)->id, request->snapshot, on_deleted,
                   change);
}

static void on_restored(void *change, const struct err *err) {
    end(change, &(Bothy__V1__SnapshotServiceRestoreResponse)BOTHY__V1__SNAPSHOT_SERVICE_RESTORE_RESPONSE__INIT, err);
}

void snapshot_handle_restore(void *set, struct call *call, const void *message) {
    const Bothy__V1__SnapshotServiceRestoreRequest *request = message;
    struct change *change = change_new(set, call);
    if (!change) return;
    struct err err;
    change->pin = catalog_pin(hold_snapshots(change->hold), hold_placement(change->hold)->id, request->snapshot, &err);
    change->pin ? hold_restore(change->hold, catalog_pin_id(change->pin), on_restored, change)
                : end(change, NULL, &err);
}
