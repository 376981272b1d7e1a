#include "billing/ledger/archive.h"

#include "billing/job.h"
#include "billing/keys.h"
#include "billing/ledger/move.h"
#include "billing/stripe/stripe.h"
#include "common/base/log.h"
#include "proto/document/document.h"

#include <inttypes.h>

#define TICK_MS 1000

struct waiter {
    STAILQ_ENTRY(waiter) link;
    archiver_done_fn *done;
    void *ctx;
};
STAILQ_HEAD(waiters, waiter);

struct archiver {
    struct billing *billing;
    struct seal seal;
    StoredSeal *archived; /* Never NULL. */
    struct move move;     /* The round under way. */
    bool is_busy, is_due; /* Due: there may be pages of past hours that no round has moved. */
    uint64_t wanted_hour, not_before_ms;
    struct waiters waiting, served;
    struct timer *tick;
};

static void answer(struct waiters *waiters, uint64_t seal_number, const struct err *err) {
    while (!STAILQ_EMPTY(waiters)) {
        scoped(drop_mem) struct waiter *waiter = STAILQ_FIRST(waiters);
        STAILQ_REMOVE_HEAD(waiters, link);
        waiter->done(waiter->ctx, seal_number, err);
    }
}

static void end_round(void *ctx, const struct err *err) {
    struct archiver *archiver = ctx;
    if (err && err->reason != ERR_UNAVAILABLE && err->reason != ERR_CANCELED)
        log_error("cannot move usage to the store, so Redis keeps it for now: %s", err->text);
    if (archiver->move.is_recorded) {
        message_free(archiver->archived);
        archiver->archived = take_ptr(&archiver->move.seal);
    }
    message_free(take_ptr(&archiver->move.seal));
    archiver->is_busy = archiver->move.is_recorded = false;
    archiver->is_due |= err != NULL;
    answer(&archiver->served, archiver->seal.number, err);
    stripe_wake(archiver->billing->stripe);
    if (!STAILQ_EMPTY(&archiver->waiting)) timer_start(archiver->tick, 0);
}

/* The reply has a node, a journal and a sequence number for each cursor. */
static void on_sealed(void *ctx, const redisReply *reply, const struct err *err) {
    struct archiver *archiver = ctx;
    if (err) return end_round(archiver, err);
    typedef Bothy__Internal__V1__SealedCursor Cursor;
    size_t count = reply->elements / 3;
    scoped(drop_mem) Cursor *cursors = mem_alloc(count + 1, sizeof *cursors);
    scoped(drop_mem) Cursor **pointers = mem_alloc(count + 1, sizeof *pointers);
    for (size_t i = 0; i < count; i++) {
        bothy__internal__v1__sealed_cursor__init(pointers[i] = &cursors[i]);
        cursors[i].node = reply->element[3 * i]->str;
        cursors[i].journal_id = reply->element[3 * i + 1]->str;
        (void)text_parse_u64(reply->element[3 * i + 2]->str, &cursors[i].sequence);
    }
    StoredSeal seal = BOTHY__INTERNAL__V1__STORED_SEAL__INIT;
    seal.number = archiver->seal.number;
    seal.hour = archiver->seal.hour;
    seal.n_cursors = count;
    seal.cursors = pointers;
    archiver->move = (struct move){ .seal = message_clone(&seal),
                                    .earlier = { archiver->archived->number, archiver->archived->hour } };
    job_start(archiver->billing, move_pages, end_round, &archiver->move, archiver);
}

/* Commits share this connection, so those that were built under the old seal have run by then. */
static void begin_round(struct archiver *archiver, uint64_t hour) {
    static const char script[] = "redis.call('HSET', KEYS[1], 'number', ARGV[1], 'hour', ARGV[2])\n"
                                 "local out = {}\n"
                                 "for i = 2, #KEYS do\n"
                                 "  for _, field in ipairs(redis.call('HKEYS', KEYS[i])) do\n"
                                 "    local journal = string.match(field, '^" FIELD_CURSOR "(.*)')\n"
                                 "    if journal then\n"
                                 "      out[#out + 1] = ARGV[i + 1]\n"
                                 "      out[#out + 1] = journal\n"
                                 "      out[#out + 1] = redis.call('HGET', KEYS[i], field)\n"
                                 "    end\n"
                                 "  end\n"
                                 "end\n"
                                 "return out\n";
    const struct settings *settings = archiver->billing->settings;
    archiver->seal = (struct seal){ archiver->seal.number + 1, MAX(archiver->seal.hour, hour) };
    archiver->is_busy = true;
    archiver->is_due = false;
    archiver->not_before_ms = clock_monotonic_ms() + settings->archive_delay_ms;
    STAILQ_CONCAT(&archiver->served, &archiver->waiting);
    struct redis_command command = { 0 };
    redis_addf(&command, "EVAL");
    redis_add(&command, slice_str(script));
    redis_addf(&command, "%zu", archiver->billing->members.names.count + 1);
    redis_addf(&command, KEY_SEAL);
    MAP_FOREACH(node, &archiver->billing->members.names) redis_addf(&command, KEY_NODE, node->key);
    redis_addf(&command, "%" PRIu64, archiver->seal.number);
    redis_addf(&command, "%" PRIu64, archiver->seal.hour);
    MAP_FOREACH(node, &archiver->billing->members.names) redis_addf(&command, "%s", node->key);
    redis_send(archiver->billing->redis, &command, on_sealed, archiver);
}

static void on_tick(void *ctx) {
    struct archiver *archiver = ctx;
    timer_start(archiver->tick, TICK_MS);
    if (archiver->is_busy) return;
    if (!archiver->billing->is_ready)
        return answer(&archiver->waiting, 0, &(struct err){ ERR_UNAVAILABLE, "billing cannot reach Redis; try again" });
    uint64_t now_ms = (uint64_t)clock_wall_us() / 1000;
    uint64_t hour = (now_ms - MIN(archiver->billing->settings->archive_delay_ms, now_ms)) / 1000 / SECONDS_PER_HOUR;
    bool has_work = archiver->is_due || hour > archiver->seal.hour;
    if (!STAILQ_EMPTY(&archiver->waiting) || (has_work && clock_monotonic_ms() >= archiver->not_before_ms))
        begin_round(archiver, MAX(hour, archiver->wanted_hour));
}

struct archiver *archiver_new(struct billing *billing, struct err *err) {
    StoredSeal *archived =
        document_get(billing->store, SEAL_DOCUMENT, &bothy__internal__v1__stored_seal__descriptor, err);
    if (!archived && err->reason != ERR_FILE_NOT_FOUND) return NULL;
    struct archiver *archiver = mem_new(struct archiver);
    archiver->billing = billing;
    archiver->archived = archived ?: message_clone(&(StoredSeal)BOTHY__INTERNAL__V1__STORED_SEAL__INIT);
    archiver->seal = (struct seal){ archiver->archived->number, archiver->archived->hour };
    archiver->tick = timer_new(billing->loop, on_tick, archiver);
    STAILQ_INIT(&archiver->waiting);
    STAILQ_INIT(&archiver->served);
    return archiver;
}

void archiver_free(struct archiver *archiver) {
    if (!archiver) return;
    answer(&archiver->waiting, 0, &(struct err){ ERR_UNAVAILABLE, "billing is stopping; try again when it is back" });
    timer_free(archiver->tick);
    message_free(archiver->archived);
    free(archiver);
}

void archiver_resume(struct archiver *archiver, const redisReply *reply) {
    struct seal seal;
    if (reply->elements == 2 && reply->element[0]->str && reply->element[1]->str &&
        text_parse_u64(reply->element[0]->str, &seal.number) && text_parse_u64(reply->element[1]->str, &seal.hour))
        archiver->seal = (struct seal){ MAX(seal.number, archiver->seal.number), MAX(seal.hour, archiver->seal.hour) };
    archiver->is_due = true;
    timer_start(archiver->tick, 0);
}

struct seal archiver_seal(const struct archiver *archiver) { return archiver->seal; }

void archiver_note_late_page(struct archiver *archiver) { archiver->is_due = true; }

uint64_t archiver_stored_seal(const struct archiver *archiver) { return archiver->archived->number; }
uint64_t archiver_stored_hour(const struct archiver *archiver) { return archiver->archived->hour; }

uint64_t archiver_cursor(const struct archiver *archiver, const char *node, const char *journal_id) {
    const StoredSeal *archived = archiver->archived;
    for (size_t i = 0; i < archived->n_cursors; i++) {
        const Bothy__Internal__V1__SealedCursor *cursor = archived->cursors[i];
        if (text_equal(cursor->node, node) && text_equal(cursor->journal_id, journal_id)) return cursor->sequence;
    }
    return 0;
}

void archiver_flush(struct archiver *archiver, uint64_t hour, archiver_done_fn *done, void *ctx) {
    struct waiter *waiter = mem_copy(&(struct waiter){ .done = done, .ctx = ctx }, sizeof *waiter);
    STAILQ_INSERT_TAIL(&archiver->waiting, waiter, link);
    archiver->wanted_hour = MAX(archiver->wanted_hour, hour);
    timer_start(archiver->tick, 0);
}
