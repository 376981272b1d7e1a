#include "edge/audit/audit.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "edge/audit/flood.h"
#include "proto/record/sender.h"

#include <sys/param.h>

#define JOURNAL_BYTES_MIN (64 * KIB)
#define TICK_MS 1000
#define WINDOW_TICKS 60
#define REFUSED_KEYS_MAX 4096
#define REFUSALS_BEFORE_DELAY 16

struct audit {
    struct journal *journal;
    size_t counted_bytes_max; /* The rest of the journal is kept for changes. */
    struct record_sender *sender;
    bool is_full, has_dropped;
    struct flood flood;
    /* How often each tenant's calls of each method have been refused by their owner in this window. Only the owner
     * knows whether it will refuse the next, and a flood must not cost a record each; so in one, notes are delayed. */
    struct map refused;
    LIST_HEAD(, audit_note) delayed;
    struct timer *timer;
    unsigned ticks;
};

struct audit_note {
    LIST_ENTRY(audit_note) link;
    struct audit *audit;
    const struct method *method;
    struct entry entry;
    bool is_delayed, is_answered;
};

static bool write_packed(struct audit *audit, struct slice record) {
    struct err err;
    if (journal_append(audit->journal, record, &err) == 0) return true;
    if (!audit->is_full) log_error("%s; calls are counted but not listed until billing takes its records", err.text);
    audit->is_full = true;
    return false;
}

static bool write_entry(struct audit *audit, const struct entry *entry) {
    scoped(buf_free) struct buf record = { 0 };
    entry_pack(entry, &record);
    return write_packed(audit, buf_slice(&record));
}

void audit_write(struct audit *audit, const Bothy__Internal__V1__Record *record) {
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(record, &packed);
    (void)write_packed(audit, buf_slice(&packed));
}

static bool write_counted(void *ctx, const struct entry *entry) {
    struct audit *audit = ctx;
    return journal_bytes(audit->journal) < audit->counted_bytes_max && write_entry(audit, entry);
}

static void end_delay(struct audit_note *note) {
    if (note->is_delayed) LIST_REMOVE(note, link);
    note->is_delayed = false;
}

/* Should this fail, the call's end is written or counted all the same. */
static void write_start(struct audit_note *note) {
    end_delay(note);
    (void)write_entry(note->audit, &note->entry);
}

static void on_tick(void *ctx) {
    struct audit *audit = ctx;
    while (!LIST_EMPTY(&audit->delayed)) write_start(LIST_FIRST(&audit->delayed));
    flood_flush(&audit->flood);
    if (++audit->ticks % WINDOW_TICKS) return;
    flood_end_window(&audit->flood);
    map_clear(&audit->refused, free);
    audit->is_full = audit->has_dropped = false;
}

static char *refused_key(const struct entry *entry) {
    return mem_printf("%s %s", entry->texts[ENTRY_TENANT], entry->texts[ENTRY_METHOD]);
}

struct audit_note *audit_begin(struct audit *audit, const struct audit_call *call) {
    if (!call->method || call->method->effect != EFFECT_CHANGES) return NULL;
    struct audit_note *note = mem_new(struct audit_note);
    *note = (struct audit_note){ .audit = audit, .method = call->method, .entry = entry_begin(call, clock_wall_us()) };
    crypto_random_word(note->entry.id, ID_CHARS);
    scoped(drop_mem) char *key = refused_key(&note->entry);
    const uint64_t *refusals = map_get(&audit->refused, key);
    note->is_delayed = refusals && *refusals >= REFUSALS_BEFORE_DELAY;
    if (note->is_delayed)
        LIST_INSERT_HEAD(&audit->delayed, note, link);
    else
        write_start(note);
    return note;
}

void audit_answer(struct audit_note *note, const void *response) {
    if (!note || !response || note->is_answered) return;
    note->is_answered = true;
    struct entry before = note->entry;
    entry_take_response(&note->entry, response);
    /* A stream may go on for hours, and its sandbox is looked for meanwhile. A unary call is about to end. */
    bool is_stream = note->method->shape & SHAPE_SERVER_STREAM;
    if (is_stream && memcmp(before.texts, note->entry.texts, sizeof before.texts) != 0) write_start(note);
}

static bool is_refusal(const struct err *err) {
    switch (err_code(err->reason)) {
    case CODE_INVALID_ARGUMENT:
    case CODE_NOT_FOUND:
    case CODE_ALREADY_EXISTS:
    case CODE_PERMISSION_DENIED:
    case CODE_RESOURCE_EXHAUSTED:
    case CODE_FAILED_PRECONDITION:
    case CODE_OUT_OF_RANGE:
    case CODE_UNAUTHENTICATED: return true;
    default: return false;
    }
}

/* Whether the owner did nothing. A node can fail a command half way, and the edge can cut any call short. */
static bool was_refused(const struct method *method, const struct err *err) {
    if (!err || !is_refusal(err)) return false;
    if (method->owner == OWNER_SCHEDULER)
        return err_code(err->reason) != CODE_UNAUTHENTICATED && err->reason != ERR_TENANT_SUSPENDED &&
               err->reason != ERR_OVER_BUDGET;
    return err->reason == ERR_RATE_LIMITED || err->reason == ERR_QUOTA_EXCEEDED || err->reason == ERR_NO_CAPACITY;
}

static void count_refusal(struct audit *audit, const struct entry *entry) {
    scoped(drop_mem) char *key = refused_key(entry);
    uint64_t *count = map_get(&audit->refused, key);
    if (!count && audit->refused.count < REFUSED_KEYS_MAX) map_put(&audit->refused, key, count = mem_new(uint64_t));
    if (count) ++*count;
}

void audit_end(struct audit_note *note, const struct err *err) {
    if (!note) return;
    struct audit *audit = note->audit;
    struct entry *entry = &note->entry;
    entry_end(entry, err ? err_reason_name(err->reason) : "OK", clock_wall_us());
    bool is_refused = was_refused(note->method, err);
    if (is_refused) {
        entry->audit_class = AUDIT_CLASS(REFUSAL);
        count_refusal(audit, entry);
    }
    if (is_refused && note->is_delayed) {
        flood_add(&audit->flood, entry);
    } else if (!write_entry(audit, entry)) {
        entry_end(entry, "NOT_RECORDED", entry->end_time_us);
        flood_add(&audit->flood, entry);
    }
    end_delay(note);
    free(note);
}

void audit_refuse(struct audit *audit, const struct audit_call *call, const struct err *err) {
    if (!err || !is_refusal(err)) return;
    struct entry entry = entry_begin(call, clock_wall_us());
    entry.audit_class = AUDIT_CLASS(REFUSAL);
    entry_end(&entry, err_reason_name(err->reason), entry.time_us);
    flood_add(&audit->flood, &entry);
}

void audit_write_if_room(struct audit *audit, const Bothy__Internal__V1__Record *record) {
    scoped(buf_free) struct buf packed = { 0 };
    struct err err;
    message_pack(record, &packed);
    if (journal_bytes(audit->journal) + packed.len < audit->counted_bytes_max / 2 &&
        journal_append(audit->journal, buf_slice(&packed), &err) == 0)
        return;
    if (!audit->has_dropped) log_warn("the access log is not kept until billing has taken the journal's records");
    audit->has_dropped = true;
}

/* No entry relies on an earlier one, so there is nothing to repeat. */
static void on_lost(void *ctx) {}

struct audit *audit_new(struct loop *loop, const struct audit_options *options, struct err *err) {
    size_t bytes_max = options->journal_bytes_max;
    if (bytes_max < JOURNAL_BYTES_MIN) {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "`audit_journal_size` is too small; make it %s or more",
                text_size(JOURNAL_BYTES_MIN).text);
        return NULL;
    }
    struct journal *journal =
        journal_open(loop, &(struct journal_options){ options->dir, MIN(MIB, bytes_max / 8), bytes_max }, err);
    if (!journal) return NULL;
    struct audit *audit = mem_new(struct audit);
    *audit = (struct audit){
        .journal = journal,
        .counted_bytes_max = bytes_max / 2,
        .sender = record_sender_new(journal, options->billing, on_lost, NULL),
        .flood = { .write = write_counted, .ctx = audit },
        .timer = timer_new(loop, on_tick, audit),
    };
    timer_repeat(audit->timer, TICK_MS);
    return audit;
}

void audit_free(struct audit *audit) {
    if (!audit) return;
    flood_flush(&audit->flood);
    flood_free(&audit->flood);
    map_clear(&audit->refused, free);
    timer_free(audit->timer);
    record_sender_free(audit->sender);
    journal_free(audit->journal);
    free(audit);
}
