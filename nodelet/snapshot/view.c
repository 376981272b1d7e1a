#include "nodelet/snapshot/view.h"

#include "nodelet/snapshot/shelf.h"

#include <errno.h>
#include <fcntl.h>

struct snapshot_view {
    struct shelf *shelf;
    struct item *item;
    struct order order; /* Of a draft. */
    int fd;             /* Its mount, which is made beforehand since mounting waits for any sync of the pool. */
};

struct opening {
    struct errand errand;
    struct snapshot_view *view;
    char *snapshot; /* NULL for a draft. */
    uint64_t quota_bytes;
    snapshot_view_fn *opened;
    void *ctx;
};

static int begin_opening(struct errand *errand, struct err *err) {
    struct opening *opening = (struct opening *)errand;
    struct snapshot_view *view = opening->view;
    /* btrfs reserves ahead, so a full disk's files would not fit a quota of the same size. */
    opening->quota_bytes = errand->shelf->disk_bytes + SNAPSHOT_OVERSHOOT_BYTES;
    if (!opening->snapshot && order_check(view->order, err) < 0) return -1;
    if (!opening->snapshot || !opening->snapshot[0]) {
        view->item = item_new(errand->shelf, NULL);
        errand->reads_disk = opening->snapshot;
        return 0;
    }
    struct item *named = shelf_find(errand->shelf, opening->snapshot, err);
    if (named) errand->source = view->item = item_hold(named);
    return named ? 0 : -1;
}

static int work_opening(struct errand *errand, const struct pool *pool, struct err *err) {
    struct opening *opening = (struct opening *)errand;
    const struct item *item = opening->view->item;
    const char *workspace = errand->shelf->id;
    if (!opening->snapshot && store_make_empty(pool, workspace, item->id, opening->quota_bytes, err) < 0) return -1;
    if (opening->snapshot && !opening->snapshot[0] && item_take_moment(item, pool, err) < 0) return -1;
    return (opening->view->fd = store_mount(pool, workspace, item->id, err)) < 0 ? -1 : 0;
}

static void end_opening(struct errand *errand, const struct err *err) {
    struct opening *opening = (struct opening *)errand;
    free(opening->snapshot);
    if (err) snapshot_view_close(take_ptr(&opening->view));
    opening->opened(opening->ctx, opening->view, err);
}

static const struct errand_kind opening_kind = { .begin = begin_opening, .work = work_opening, .end = end_opening };

static struct opening *opening_new(struct shelf *shelf, snapshot_view_fn *opened, void *ctx) {
    struct opening *opening = mem_new(struct opening);
    *opening = (struct opening){ .view = mem_new(struct snapshot_view), .opened = opened, .ctx = ctx };
    *opening->view = (struct snapshot_view){ .shelf = shelf, .fd = -1 };
    if (++shelf->view_count > SNAPSHOT_VIEWS_MAX)
        err_set(&opening->errand.refusal, ERR_RESOURCE_EXHAUSTED, 0,
                "diffs, exports and imports have %d of the workspace's snapshots open; wait for one to end",
                SNAPSHOT_VIEWS_MAX);
    return opening;
}

void snapshot_view_open(struct snapshots *snapshots, const char *id, const char *snapshot, snapshot_view_fn *opened,
                        void *ctx) {
    struct shelf *shelf = shelf_get(snapshots, id);
    struct opening *opening = opening_new(shelf, opened, ctx);
    opening->snapshot = mem_strdup(snapshot);
    shelf_submit(shelf, &opening->errand, &opening_kind);
}

void snapshot_view_open_draft(struct snapshots *snapshots, const char *id, const struct snapshot_request *request,
                              snapshot_view_fn *opened, void *ctx) {
    struct shelf *shelf = shelf_get(snapshots, id);
    struct opening *opening = opening_new(shelf, opened, ctx);
    (void)order_place(shelf, request, &opening->view->order, &opening->errand.refusal);
    shelf_submit(shelf, &opening->errand, &opening_kind);
}

int snapshot_view_mount(const struct snapshot_view *view, struct err *err) {
    int fd = fcntl(view->fd, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot open the snapshot") : fd;
}

int snapshot_view_check(const struct snapshot_view *view, struct err *err) { return shelf_check(view->shelf, err); }

void snapshot_view_commit(struct snapshot_view *draft, snapshot_made_fn *made, void *ctx) {
    order_fill(draft->order, take_ptr(&draft->item), made, ctx);
    draft->order.item = NULL;
    snapshot_view_close(draft);
}

void snapshot_view_close(struct snapshot_view *view) {
    if (!view) return;
    drop_fd(&view->fd);
    view->shelf->view_count--;
    item_release(view->item);
    item_release(view->order.item);
    free(view);
}
