/* ClusterService/Collect, and the collections that nobody asks for. One runs at a time. */
#include "bothy/v1/cluster.pb-c.h"
#include "common/base/err.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/loop.h"
#include "common/metric.h"
#include "common/thread.h"
#include "proto/call.h"
#include "proto/wire/message.h"
#include "scheduler/api/api.h"
#include "scheduler/builds/jobs.h"
#include "scheduler/saving/collector.h"
#include "scheduler/scheduler.h"

#define EVERY_MS (6 * 3600 * 1000)
#define FIRST_MS (600 * 1000) /* Into a term. */

METRIC(removed, counter, "bothy_store_collected_bytes_total", "What collection has removed from the store.")
METRIC(needed, gauge, "bothy_store_needed_bytes", "The packs that the last collection found in use.")
METRIC(failures, counter, "bothy_store_collection_failures_total", "Collections that did not finish.")

struct collecting {
    struct scheduler *scheduler;
    struct collection collection;
    uint64_t change_number; /* It begins once that is saved, since it reads the store. */
    struct thread *thread;
    struct call *call; /* NULL if nobody asked. */
};

static int run(void *collecting, struct err *err) {
    return collector_run(&((struct collecting *)collecting)->collection, err);
}

static void on_done(void *ctx, const struct err *err) {
    scoped(drop_mem) struct collecting *collecting = ctx;
    const Bothy__V1__ClusterServiceCollectResponse *tally = &collecting->collection.tally;
    collecting->scheduler->collecting = NULL;
    if (collecting->call) err ? call_close(collecting->call, err) : call_reply(collecting->call, tally);
    if (collecting->collection.is_dry_run || (err && err->reason == ERR_CANCELED)) return;
    metric_add(&removed, (int64_t)tally->removed_bytes);
    metric_add(&failures, err != NULL);
    if (err) return log_error("cannot collect: %s", err->text);
    metric_set(&needed, (int64_t)tally->needed_bytes);
    log_info("collected %s, and kept %s", text_size(tally->removed_bytes).text,
             text_size(tally->needed_bytes + tally->spared_bytes).text);
}

static void begin(struct scheduler *scheduler, struct call *call, bool is_dry_run) {
    struct collecting *collecting = scheduler->collecting = mem_new(struct collecting);
    *collecting = (struct collecting){ scheduler,
                                       { scheduler->store, scheduler->settings->collect_after_ms, is_dry_run },
                                       .call = call };
    /* Each tenant's turn comes by itself too. One who asks should not have to wait for it. */
    MAP_FOREACH(entry, &scheduler->state.tables[KIND_TENANT])
        if (call && !is_dry_run) jobs_sweep(scheduler, entry->key);
    scheduler_flush(scheduler);
    collecting->change_number = call && !is_dry_run ? scheduler->state.change_number : 0;
    api_note_saved_for_collection(scheduler);
}

void api_note_saved_for_collection(struct scheduler *scheduler) {
    struct collecting *collecting = scheduler->collecting;
    if (collecting && !collecting->thread && collecting->change_number <= scheduler->state.saved_number)
        collecting->thread = thread_start(scheduler->loop, run, on_done, collecting);
}

void api_cluster_collect(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    if (scheduler->collecting)
        return call_refuse(call, ERR_ABORTED, "a collection is under way; try again when it is done");
    begin(scheduler, call, message_get_number(request, "dry_run"));
}

void api_collect_if_due(struct scheduler *scheduler, uint64_t now_ms) {
    if (!scheduler->collect_at_ms) scheduler->collect_at_ms = now_ms + FIRST_MS;
    if (scheduler->collecting || now_ms < scheduler->collect_at_ms) return;
    scheduler->collect_at_ms = now_ms + EVERY_MS;
    begin(scheduler, NULL, false);
}

void api_stop_collecting(struct scheduler *scheduler) {
    if (scheduler->collecting && !scheduler->collecting->thread)
        on_done(scheduler->collecting, &(struct err){ ERR_CANCELED, "the scheduler is stopping" });
    if (scheduler->collecting) thread_cancel(scheduler->collecting->thread);
    while (scheduler->collecting) loop_turn(scheduler->loop);
}
