/* Deleting snapshots: one that is named, or those that retention dooms. */
#include "common/base/clock.h"
#include "common/base/log.h"
#include "nodelet/snapshot/catalog.h"
#include "nodelet/snapshot/shelf.h"

#include <sys/param.h>

/* Between looks, since the wall clock may be set; and after a failure. */
#define PRUNE_WAIT_MS_MAX 60000

struct pruning {
    struct errand errand;
    struct census census;
    char *snapshot; /* NULL for retention. */
    disk_done_fn *done;
    void *ctx;
};

static int begin_pruning(struct errand *errand, struct err *err) {
    struct pruning *pruning = (struct pruning *)errand;
    struct item *named = pruning->snapshot ? shelf_find(errand->shelf, pruning->snapshot, err) : NULL;
    if (pruning->snapshot && !named) return -1;
    struct census *census = &pruning->census;
    *census = census_take(errand->shelf, NULL);
    for (size_t i = 0; named && i < census->count; i++) census->doomed[i] |= census->items[i] == named;
    return 0;
}

static int work_pruning(struct errand *errand, const struct pool *pool, struct err *err) {
    return census_forget_doomed(&((struct pruning *)errand)->census, pool, err);
}

static void end_pruning(struct errand *errand, const struct err *err) {
    struct pruning *pruning = (struct pruning *)errand;
    census_unlist_doomed(&pruning->census);
    census_free(&pruning->census);
    free(pruning->snapshot);
    pruning->done(pruning->ctx, err);
}

static void submit(struct shelf *shelf, const char *snapshot, disk_done_fn *done, void *ctx) {
    static const struct errand_kind kind = { .begin = begin_pruning, .work = work_pruning, .end = end_pruning };
    struct pruning *pruning = mem_new(struct pruning);
    *pruning = (struct pruning){ .snapshot = snapshot ? mem_strdup(snapshot) : NULL, .done = done, .ctx = ctx };
    shelf_submit(shelf, &pruning->errand, &kind);
}

void catalog_delete(struct snapshots *snapshots, const char *id, const char *snapshot, disk_done_fn *done, void *ctx) {
    submit(shelf_get(snapshots, id), snapshot, done, ctx);
}

static void on_pruned(void *ctx, const struct err *err) {
    struct shelf *shelf = ctx;
    if (shelf->deleted) return;
    if (!err) return prune_schedule(shelf);
    log_warn("cannot apply the retention of %s: %s", shelf->id, err->text);
    timer_start(shelf->prune, PRUNE_WAIT_MS_MAX);
}

static void on_timer(void *ctx) {
    struct shelf *shelf = ctx;
    scoped(census_free) struct census census = census_take(shelf, NULL);
    census_count_survivors(&census) < census.count ? submit(shelf, NULL, on_pruned, shelf) : prune_schedule(shelf);
}

void prune_schedule(struct shelf *shelf) {
    scoped(census_free) struct census census = census_take(shelf, NULL);
    bool due = census_count_survivors(&census) < census.count;
    if (shelf->deleted || (!due && census.next_doom_us == RETENTION_NEVER)) return;
    if (!shelf->prune) shelf->prune = timer_new(shelf->set->loop, on_timer, shelf);
    int64_t wait_ms = due ? 0 : (census.next_doom_us - clock_wall_us()) / 1000 + 1;
    timer_start(shelf->prune, (uint64_t)MIN(MAX(wait_ms, 0), PRUNE_WAIT_MS_MAX));
}
