/* One sender's stream: reads its state, tells it its cursor, then stores what it sends, a commit at a time.
 * Any failure ends the stream, and the next one starts again from what Redis holds. */
#include "billing/audit/store.h"
#include "billing/billing.h"
#include "billing/budget/budgets.h"
#include "billing/keys.h"
#include "billing/ledger/archive.h"
#include "billing/ledger/lives.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/crypto.h"

#include "billing/books/books.h"
#include "billing/trace/store.h"
#include "billing/warrant.h"
#include "proto/wire/shared_keys.h"
#include <inttypes.h>

/* A commit takes no more records once those that it has, or the writes that they make, are this large. */
#define COMMIT_BYTES MIB
/* A failover can take Redis back by as long as a replica lags, which `min-replicas-max-lag` keeps well under this. */
#define RELEASE_DELAY_MS 60000
#define JOURNAL_ID_CHARS_MAX 64
#define KIND(name) BOTHY__INTERNAL__V1__RECORD__KIND_##name

typedef Bothy__Internal__V1__RecordServiceDeliverRequest Request;

struct delivery {
    LIST_ENTRY(delivery) link;
    struct billing *billing;
    struct call *call;
    struct bus_peer sender;
    char session[ID_CHARS + 1], journal_id[JOURNAL_ID_CHARS_MAX + 1];
    struct commit_guard guard;
    struct lives *lives;
    struct warrant warrant;
    uint64_t applied;       /* The last record taken. The guard has the last in Redis. */
    const Request *request; /* Lent by the call. */
    size_t next_record;
    bool awaits_redis;
    uint64_t archived_cursor, archived_seal; /* As in the last seal that is in the store, and that seal's number. */
    uint64_t released, next_released, next_release_ms;
    struct err failure; /* Ends the stream, once what came before it is stored. */
};

static const char *role_word(const struct delivery *delivery) {
    return delivery->sender.role == ROLE_EDGE ? "edge" : "node";
}

static void finish(struct delivery *delivery, const struct err *err) {
    if (err && err->reason != ERR_CANCELED && err->reason != ERR_UNAVAILABLE && !strstr(err->text, "STALE a copy"))
        log_warn("cannot store the records of %s %s: %s", role_word(delivery), delivery->sender.name, err->text);
    call_close(delivery->call, err);
    lives_free(delivery->lives);
    map_clear(&delivery->warrant.tenants, NULL);
    free((char *)delivery->guard.key);
    free((char *)delivery->guard.fences_key);
    LIST_REMOVE(delivery, link);
    free(delivery);
}

METRIC(records, counter, "bothy_billing_records_total", "Records that billing has stored.")

static void advance(void *ctx);

static void follow_archive(struct delivery *delivery) {
    const struct archiver *archiver = delivery->billing->archiver;
    if (delivery->archived_seal == archiver_stored_seal(archiver)) return;
    delivery->archived_seal = archiver_stored_seal(archiver);
    delivery->archived_cursor = archiver_cursor(archiver, delivery->sender.name, delivery->journal_id);
}

/* A node keeps its journal until the store has what it made, so that losing Redis loses no usage. */
static uint64_t releasable(struct delivery *delivery) {
    follow_archive(delivery);
    uint64_t safe =
        delivery->sender.role == ROLE_EDGE ? delivery->applied : MIN(delivery->archived_cursor, delivery->applied);
    if (!redis_can_fail_over(delivery->billing->redis)) return safe;
    if (clock_monotonic_ms() >= delivery->next_release_ms) {
        delivery->released = delivery->next_released;
        delivery->next_released = safe;
        delivery->next_release_ms = clock_monotonic_ms() + RELEASE_DELAY_MS;
    }
    return delivery->released;
}

static void on_stored(void *ctx, const redisReply *reply, const struct err *err) {
    struct delivery *delivery = ctx;
    if (err) {
        /* The budgets have seen its samples, which will come again. */
        if (delivery->applied != delivery->guard.cursor) budgets_recount(delivery->billing->budgets, "");
        finish(delivery, err);
        return;
    }
    Bothy__Internal__V1__RecordServiceDeliverResponse response =
        BOTHY__INTERNAL__V1__RECORD_SERVICE_DELIVER_RESPONSE__INIT;
    response.stored_sequence = delivery->guard.cursor = delivery->applied;
    response.released_sequence = releasable(delivery);
    call_send(delivery->call, &response);
    delivery->awaits_redis = false;
    call_watch(delivery->call, advance, delivery);
}

static int load(struct delivery *delivery, const redisReply *hash, struct err *err) {
    for (size_t i = 0; i + 1 < hash->elements; i += 2) {
        const char *field = hash->element[i]->str, *journal_id = text_after(field, FIELD_CURSOR);
        const redisReply *value = hash->element[i + 1];
        if (journal_id && text_equal(journal_id, delivery->journal_id) &&
            !text_parse_u64(value->str, &delivery->applied))
            return err_set(err, ERR_DATA_LOSS, 0, "%s is not a number; restore Redis's files from a backup", field);
        if (text_after(field, FIELD_TENANT))
            map_put(&delivery->warrant.tenants, field + strlen(FIELD_TENANT), delivery);
        if (lives_load(delivery->lives, field, redis_bytes(value), err) < 0) return -1;
    }
    return 0;
}

static void on_loaded(void *ctx, const redisReply *reply, const struct err *err) {
    struct err load_err;
    on_stored(ctx, reply, !err && load(ctx, reply, &load_err) < 0 ? &load_err : err);
}

/* If this read fails, so does the next. */
static void on_fences(void *ctx, const redisReply *reply, const struct err *err) {
    struct delivery *delivery = ctx;
    for (size_t i = 0; reply && i + 1 < reply->elements; i += 2, delivery->guard.fence_count++)
        lives_fence(delivery->lives, reply->element[i]->str, reply->element[i + 1]->str);
}

static int open_session(struct delivery *delivery, const Request *request, struct err *err) {
    if (!*request->journal_id || strlen(request->journal_id) > JOURNAL_ID_CHARS_MAX || request->n_records)
        return err_set(err, ERR_MALFORMED, 0, "the first message must hold a journal's id, and no records");
    text_copy(delivery->journal_id, request->journal_id);
    const char *name = delivery->sender.name;
    const char *key = delivery->guard.key = delivery->sender.role == ROLE_EDGE
                                                ? mem_printf(KEY_EDGE, name, delivery->journal_id)
                                                : mem_printf(KEY_NODE, name);
    delivery->warrant = (struct warrant){ name, key };
    /* If this write fails, so does the first commit. */
    redis_call(delivery->billing->redis, NULL, NULL, "HSET", key, FIELD_SESSION, delivery->session);
    delivery->guard.fences_key = mem_printf(KEY_CLUSTER_FENCES, delivery->sender.role == ROLE_EDGE ? "" : name);
    redis_call(delivery->billing->redis, on_fences, delivery, "HGETALL", delivery->guard.fences_key);
    redis_call(delivery->billing->redis, on_loaded, delivery, "HGETALL", key);
    delivery->awaits_redis = true;
    return 0;
}

static int take(struct delivery *delivery, const Record *record, struct intake *intake, struct err *err) {
    const struct settings *settings = delivery->billing->settings;
    bool is_of_edge =
        record->kind_case == KIND(AUDIT) || record->kind_case == KIND(VISITS) || record->kind_case == KIND(TRACE);
    if (is_of_edge != (delivery->sender.role == ROLE_EDGE))
        return err_set(err, ERR_PERMISSION_DENIED, 0,
                       "only edges send audit entries, visits and calls, and only nodes usage");
    struct commit *commit = intake->commit;
    /* A node on billing's own machine is root there, and could read the key. */
    if (settings->listen && !text_after(settings->listen, "ipc://") &&
        warrant_check(&delivery->warrant, buf_slice(&delivery->billing->members.seal_key), record, commit, err) < 0)
        return -1;
    switch (record->kind_case) {
    case KIND(LIFE): return lives_describe(delivery->lives, record, intake, err);
    case KIND(READINGS): return lives_read(delivery->lives, record, intake, err);
    case KIND(CENSUS): return lives_take_census(delivery->lives, record, intake, err);
    case KIND(AUDIT): return audit_put(record->audit, delivery->sender.name, settings->audit_entries, commit, err);
    case KIND(TRACE): return trace_put_call(record->trace, settings->trace_entries, commit, err);
    case KIND(VISITS):
        return log_put(LOG_ACCESS, record->visits->tenant, record->visits->visits, record->visits->n_visits,
                       settings->logs[LOG_ACCESS], clock_wall_us(), commit, err);
    case KIND(DECISIONS):
        if (record->decisions->task[0] && trace_put_egress(record->decisions, settings->trace_entries, commit, err) < 0)
            return -1;
        return log_put(LOG_EGRESS, record->decisions->tenant, record->decisions->decisions,
                       record->decisions->n_decisions, settings->logs[LOG_EGRESS], clock_wall_us(), commit, err);
    default: return err_set(err, ERR_INTERNAL, 0, "billing has no use for its kind");
    }
}

/* A record that makes no sense never will, so it is passed over; one of an unknown kind must wait for an upgrade. */
static int apply(struct delivery *delivery, uint64_t sequence, struct slice packed, struct intake *intake,
                 struct err *err) {
    if (sequence <= delivery->applied) return 0;
    intake->archived_hour =
        sequence <= delivery->archived_cursor ? archiver_stored_hour(delivery->billing->archiver) : 0;
    struct err cause;
    scoped(drop_message) Record *record = message_unpack(&bothy__internal__v1__record__descriptor, packed, &cause);
    if (record && record->kind_case == KIND(_NOT_SET))
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0, "record %" PRIu64 " is of an unknown kind; upgrade billing",
                       sequence);
    if (!record || take(delivery, record, intake, &cause) < 0)
        log_error("record %" PRIu64 " of %s %s is not counted: %s", sequence, role_word(delivery),
                  delivery->sender.name, cause.text);
    delivery->applied = sequence;
    metric_add(&records, 1);
    return 0;
}

/* 1 with a new request, 0 if none has come, or -1 if none will. */
static int receive(struct delivery *delivery, struct err *err) {
    delivery->request = NULL;
    delivery->next_record = 0;
    enum call_event event = call_receive(delivery->call, &delivery->request, err);
    if (event == CALL_DONE) return err_set(err, ERR_CANCELED, 0, "the sender has finished");
    return event == CALL_FAILED ? -1 : event == CALL_MESSAGE;
}

static int fill(struct delivery *delivery, struct intake *intake, struct err *err) {
    for (size_t bytes = 0; bytes < COMMIT_BYTES && intake->commit->words.words.len < COMMIT_BYTES;) {
        const Request *request = delivery->request;
        if (!request || delivery->next_record == request->n_records) {
            int received = receive(delivery, err);
            if (received <= 0) return received;
            continue;
        }
        struct slice packed = slice_of_bytes(request->records[delivery->next_record]);
        if (apply(delivery, request->first_sequence + delivery->next_record++, packed, intake, err) < 0) return -1;
        bytes += packed.len;
    }
    return 1;
}

struct observer {
    struct billing *billing;
    struct commit *commit;
};

static void observe(void *ctx, const Life *life, const struct sample *sample) {
    const struct observer *observer = ctx;
    budgets_observe(observer->billing->budgets, life, sample);
    if (!life->placement->task[0]) return;
    scoped(terms_free) struct terms terms = books_terms(observer->billing->books, life->placement->tenant);
    trace_put_usage(life, sample, terms_stretch(&terms, sample->second).plan, observer->commit);
}

static void store_records(struct delivery *delivery) {
    scoped(commit_free) struct commit commit = { 0 };
    struct billing *billing = delivery->billing;
    struct intake intake = { &commit, archiver_seal(billing->archiver), .observe = observe,
                             .ctx = &(struct observer){ billing, &commit } };
    follow_archive(delivery);
    delivery->guard.seal = intake.seal.number;
    commit_begin(&commit, &delivery->guard);
    /* A commit can be full of records that were stored before; there may be new ones behind them. */
    while (fill(delivery, &intake, &delivery->failure) > 0 && delivery->applied == delivery->guard.cursor) {
    }
    if (delivery->applied == delivery->guard.cursor) return;
    lives_flush(delivery->lives, &commit);
    if (intake.has_late_pages) archiver_note_late_page(billing->archiver);
    commit_send(&commit, billing->redis, &delivery->guard, delivery->applied, on_stored, delivery);
    delivery->awaits_redis = true;
}

static void advance(void *ctx) {
    struct delivery *delivery = ctx;
    struct err *failure = &delivery->failure;
    if (delivery->awaits_redis) return;
    if (!delivery->billing->is_ready) {
        err_set(failure, ERR_UNAVAILABLE, 0, "billing cannot reach Redis");
    } else if (!*delivery->journal_id) {
        if (receive(delivery, failure) > 0) open_session(delivery, delivery->request, failure);
    } else if (!failure->reason && (call_has_room(delivery->call) || call_peer_closed(delivery->call))) {
        store_records(delivery);
    }
    if (failure->reason && !delivery->awaits_redis) finish(delivery, failure);
}

void delivery_start(struct billing *billing, struct call *call, struct bus_peer sender) {
    uint64_t random;
    crypto_random(&random, sizeof random);
    struct delivery *delivery = mem_new(struct delivery);
    *delivery = (struct delivery){
        .billing = billing,
        .call = call,
        .sender = sender,
        .guard = { .session = delivery->session, .journal_id = delivery->journal_id },
        .lives = lives_new(sender.name, random),
    };
    crypto_random_word(delivery->session, ID_CHARS);
    LIST_INSERT_HEAD(&billing->deliveries, delivery, link);
    call_watch(call, advance, delivery);
}

bool delivery_is_open(const struct billing *billing, const char *node) {
    const struct delivery *delivery;
    LIST_FOREACH(delivery, &billing->deliveries, link)
        if (delivery->sender.role == ROLE_NODELET && text_equal(delivery->sender.name, node)) return true;
    return false;
}

void delivery_free_all(struct billing *billing) {
    for (struct delivery *delivery = LIST_FIRST(&billing->deliveries), *next; delivery; delivery = next) {
        next = LIST_NEXT(delivery, link);
        finish(delivery, &(struct err){ ERR_UNAVAILABLE, "billing is stopping" });
    }
}
