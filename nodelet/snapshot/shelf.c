#include "nodelet/snapshot/shelf.h"

#include "common/base/log.h"

struct shelf *shelf_get(struct snapshots *set, const char *id) {
    struct shelf *shelf = map_get(&set->shelves, id);
    if (shelf) return shelf;
    shelf = mem_new(struct shelf);
    shelf->set = set;
    text_copy(shelf->id, id);
    TAILQ_INIT(&shelf->items);
    STAILQ_INIT(&shelf->errands);
    map_put(&set->shelves, shelf->id, shelf);
    shelf->ward = ward_new(set->keeper, SUBJECT_KIND(WORKSPACE), id, &cargo_owner, shelf);
    const Head *head = ward_receipt(shelf->ward)->head;
    shelf->revision = head ? head->revision : 0;
    return shelf;
}

void shelf_free(void *ctx) {
    struct shelf *shelf = ctx;
    map_clear(&shelf->batches, batch_free);
    for (struct item *item = TAILQ_FIRST(&shelf->items), *next; item; item = next) {
        next = TAILQ_NEXT(item, link);
        message_free(item->record);
        free(item);
    }
    timer_free(shelf->prune);
    timer_free(shelf->uncache);
    ward_free(shelf->ward);
    buf_free(&shelf->note);
    message_free(shelf->origin);
    free(shelf);
}

void shelf_forget_if_unused(struct shelf *shelf) {
    bool has_workspace = shelf->tenant[0] && !shelf->is_cleared;
    if (has_workspace || !TAILQ_EMPTY(&shelf->items) || !STAILQ_EMPTY(&shelf->errands) || !ward_is_idle(shelf->ward))
        return;
    shelf_free(map_remove(&shelf->set->shelves, shelf->id));
}

int shelf_check(const struct shelf *shelf, struct err *err) {
    if (shelf->deleted) return err_set(err, ERR_WORKSPACE_NOT_FOUND, 0, "the workspace %s has been deleted", shelf->id);
    if (shelf->tenant[0]) return 0;
    return err_set(err, ERR_WORKSPACE_NOT_FOUND, 0, "there is no workspace %s; `bothy ls` lists those that exist",
                   shelf->id);
}

static void begin_errand(struct errand *errand);

static int work_errand(void *ctx, const struct pool *pool, struct err *err) {
    struct errand *errand = ctx;
    if (!errand->refusal.reason) return errand->kind->work ? errand->kind->work(errand, pool, err) : 0;
    *err = errand->refusal;
    return -1;
}

static int travel_errand(void *ctx, struct trip *trip, struct err *err) {
    struct errand *errand = ctx;
    if (absence_fetch(errand, trip, err) < 0 || (errand->kind->travel && errand->kind->travel(errand, trip, err) < 0))
        return -1;
    return work_errand(errand, trip->courier.pool, err);
}

static void end_errand(void *ctx, const struct err *err) {
    struct errand *errand = ctx;
    struct shelf *shelf = errand->shelf;
    if (errand->source && errand->source->is_cached) absence_plan_uncaching(shelf, errand->source);
    errand->kind->end(errand, err); /* It is still first, so whatever this submits waits, and the shelf stays. */
    STAILQ_REMOVE_HEAD(&shelf->errands, link);
    free(errand);
    STAILQ_EMPTY(&shelf->errands) ? shelf_forget_if_unused(shelf) : begin_errand(STAILQ_FIRST(&shelf->errands));
}

static void begin_errand(struct errand *errand) {
    const struct errand_kind *kind = errand->kind;
    struct ward *ward = errand->shelf->ward;
    struct err err;
    if (!errand->refusal.reason &&
        ((!kind->needs_no_workspace && shelf_check(errand->shelf, &err) < 0) ||
         (kind->begin && kind->begin(errand, &err) < 0) || (errand->reads_disk && ward_check(ward, &err) < 0)))
        errand->refusal = err;
    bool travels = (kind->travel && !errand->stays) || (errand->reads_disk && ward_is_absent(ward)) ||
                   (errand->source && item_is_absent(errand->source) && !errand->source->is_cached);
    if (travels && !errand->refusal.reason)
        ward_submit(ward, travel_errand, end_errand, errand);
    else
        work_submit(errand->shelf->set->runtime, work_errand, end_errand, errand);
}

void shelf_submit(struct shelf *shelf, struct errand *errand, const struct errand_kind *kind) {
    errand->shelf = shelf;
    errand->kind = kind;
    STAILQ_INSERT_TAIL(&shelf->errands, errand, link);
    if (STAILQ_FIRST(&shelf->errands) == errand) begin_errand(errand);
}

struct item *shelf_find(const struct shelf *shelf, const char *snapshot, struct err *err) {
    struct item *item;
    TAILQ_FOREACH(item, &shelf->items, link)
        if (item->listed && (text_equal(item->id, snapshot) || text_equal(item->record->snapshot->name, snapshot)))
            return item;
    if (snapshot[0])
        err_set(err, ERR_SNAPSHOT_NOT_FOUND, 0, "the workspace has no snapshot \"%.80s\"; list those that it has",
                snapshot);
    else
        err_set(err, ERR_INVALID_ARGUMENT, 0, "`snapshot` is empty; give a snapshot's name or id");
    return NULL;
}

int shelf_find_disk(const struct shelf *shelf, const struct pool *pool, struct pool_path *ret_path, struct err *err) {
    *ret_path = pool_path(POOL_DISKS, shelf->id);
    if (disk_exists(pool, shelf->id)) return 0;
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "the workspace %s has no disk yet; wait until it has started",
                   shelf->id);
}

struct item *item_new(struct shelf *shelf, const char *id) {
    struct item *item = mem_new(struct item);
    *item = (struct item){ .shelf = shelf, .references = 1 };
    id ? text_copy(item->id, id) : crypto_random_word(item->id, ID_CHARS);
    TAILQ_INSERT_TAIL(&shelf->items, item, link);
    return item;
}

struct item *item_hold(struct item *item) {
    item->references++;
    return item;
}

struct disposal {
    struct errand errand;
    char id[ID_CHARS + 1];
};

static int work_disposal(struct errand *errand, const struct pool *pool, struct err *err) {
    return store_destroy(pool, errand->shelf->id, ((struct disposal *)errand)->id, err);
}

static void end_disposal(struct errand *errand, const struct err *err) {
    if (err) log_warn("a deleted snapshot keeps its space until the nodelet restarts: %s", err->text);
}

void item_release(struct item *item) {
    static const struct errand_kind kind = { .work = work_disposal, .end = end_disposal, .needs_no_workspace = true };
    if (!item || --item->references > 0) return;
    struct shelf *shelf = item->shelf;
    struct disposal *disposal = mem_new(struct disposal);
    text_copy(disposal->id, item->id);
    TAILQ_REMOVE(&shelf->items, item, link);
    message_free(item->record);
    free(item);
    shelf_submit(shelf, &disposal->errand, &kind);
}

void item_list(struct item *item) {
    ward_touch(item->shelf->ward);
    survey_ask(item->shelf);
    struct shelf *shelf = item->shelf;
    struct item *newer;
    TAILQ_REMOVE(&shelf->items, item, link);
    TAILQ_FOREACH(newer, &shelf->items, link)
        if (newer->listed && newer->record->number > item->record->number) break;
    if (newer)
        TAILQ_INSERT_BEFORE(newer, item, link);
    else
        TAILQ_INSERT_TAIL(&shelf->items, item, link);
    item->listed = true;
    if (item->record->number > shelf->last_number) shelf->last_number = item->record->number;
}

void item_unlist(struct item *item) {
    ward_touch_soon(item->shelf->ward, WARD_SOON_MS);
    survey_ask(item->shelf);
    item->listed = false;
    item_release(item);
}

struct pool_path item_path(const struct item *item) { return store_path(item->shelf->id, item->id); }

int item_take_moment(const struct item *item, const struct pool *pool, struct err *err) {
    struct pool_path disk;
    if (shelf_find_disk(item->shelf, pool, &disk, err) < 0) return -1;
    return store_copy(pool, disk.text, item->shelf->id, item->id, err);
}
