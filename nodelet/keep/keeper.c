#include "nodelet/keep/internal.h"

#include "nodelet/keep/keeper.h"

#include "common/base/log.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/trash.h"
#include "nodelet/container/work.h"

#include <stdlib.h>

static int sail(void *ctx, struct err *err) {
    struct voyage *voyage = ctx;
    if (voyage->trip.courier.cancelled) return err_set(err, ERR_CANCELED, 0, "the work was called off");
    return voyage->run(voyage->ctx, &voyage->trip, err);
}

static void on_back(void *ctx, const struct err *err) {
    scoped(drop_mem) struct voyage *voyage = ctx;
    struct keeper *keeper = voyage->keeper;
    TAILQ_REMOVE(&keeper->running, voyage, link);
    keeper->running_count--;
    keeper->routine_count -= voyage->is_routine;
    task_schedule(&keeper->dispatch);
    if (voyage->ward) ward_disembark(voyage);
    static const struct err restarting = { ERR_UNAVAILABLE, "its nodelet is restarting; try again" };
    voyage->end(voyage->ctx, err && keeper->is_stopped ? &restarting : err);
    message_free(voyage->trip.receipt);
}

static void set_sail(struct keeper *keeper, struct voyage *voyage) {
    struct courier *courier = &voyage->trip.courier;
    courier->loop = keeper->loop;
    courier->scheduler = keeper->scheduler;
    courier->store = keeper->store;
    courier->pool = keeper->pool;
    courier->images = &keeper->images;
    bothy__internal__v1__subject__init(&courier->subject);
    if (keeper->is_stopped) courier->cancelled = true;
    TAILQ_INSERT_TAIL(&keeper->running, voyage, link);
    keeper->running_count++;
    keeper->routine_count += voyage->is_routine = !voyage->is_awaited;
    if (voyage->ward) ward_embark(voyage);
    if (voyage->begin) voyage->begin(voyage);
    courier->thread = thread_start(keeper->loop, sail, on_back, voyage);
}

static bool take_next(struct keeper *keeper, struct voyages *queue) {
    struct voyage *voyage = TAILQ_FIRST(queue);
    while (voyage && voyage->ward && !ward_is_free(voyage->ward)) voyage = TAILQ_NEXT(voyage, link);
    if (!voyage || keeper->running_count >= KEEPER_RUNNING_MAX) return false;
    TAILQ_REMOVE(queue, voyage, link);
    set_sail(keeper, voyage);
    return true;
}

static void dispatch(void *ctx) {
    struct keeper *keeper = ctx;
    while (take_next(keeper, &keeper->awaited)) continue;
    while (keeper->routine_count < KEEPER_ROUTINE_MAX && take_next(keeper, &keeper->routine)) continue;
}

void voyage_submit(struct keeper *keeper, struct voyage *voyage) {
    voyage->keeper = keeper;
    TAILQ_INSERT_TAIL(voyage->is_awaited ? &keeper->awaited : &keeper->routine, voyage, link);
    task_schedule(&keeper->dispatch);
}

void voyage_hurry(struct voyage *voyage) {
    if (voyage->is_awaited) return;
    TAILQ_REMOVE(&voyage->keeper->routine, voyage, link);
    voyage->is_awaited = true;
    voyage_submit(voyage->keeper, voyage);
}

void voyage_cancel(struct voyage *voyage) {
    voyage->trip.courier.cancelled = true;
    thread_cancel(voyage->trip.courier.thread);
}

/* What stays is replaced when its subject next needs the place. */
static int clear_moment(void *pool, const char *name, struct err *err) {
    if (trash_discard(pool, pool_path(POOL_MOMENTS, name).text, err) < 0)
        log_warn("cannot clear what a crash left: %s", err->text);
    return 0;
}

struct keeper *keeper_open(struct loop *loop, struct runtime *runtime, const struct keeper_options *options,
                           struct err *err) {
    const struct pool *pool = work_pool(runtime);
    struct store_guest *store = kernel_each_entry(pool->root_fd, POOL_MOMENTS, clear_moment, (void *)pool, err) < 0
                                    ? NULL
                                    : store_guest_new(options->store_dir ?: "", err);
    if (!store) return NULL;
    struct keeper *keeper = mem_new(struct keeper);
    *keeper = (struct keeper){ .loop = loop,
                               .pool = pool,
                               .scheduler = options->scheduler,
                               .store = store,
                               .images = options->images,
                               .dispatch = { .loop = loop, .run = dispatch, .ctx = keeper },
                               .round = timer_new(loop, wards_make_round, keeper),
                               .metrics = { wards_write_metrics, keeper } };
    TAILQ_INIT(&keeper->awaited);
    TAILQ_INIT(&keeper->routine);
    TAILQ_INIT(&keeper->running);
    if (options->scheduler) timer_repeat(keeper->round, options->round_ms);
    metrics_add_source(&keeper->metrics);
    return keeper;
}

void keeper_stop(struct keeper *keeper) {
    if (!keeper) return;
    struct voyage *voyage;
    keeper->is_stopped = true;
    TAILQ_FOREACH(voyage, &keeper->running, link) voyage_cancel(voyage);
    while (keeper->running_count || !TAILQ_EMPTY(&keeper->awaited) || !TAILQ_EMPTY(&keeper->routine))
        loop_turn(keeper->loop);
}

void keeper_close(struct keeper *keeper) {
    if (!keeper) return;
    metrics_remove_source(&keeper->metrics);
    task_cancel(&keeper->dispatch);
    timer_free(keeper->round);
    store_guest_free(keeper->store);
    map_clear(&keeper->image_uses, free);
    free(keeper);
}
