#include "nodelet/meter/meter.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/log.h"
#include "proto/record/sender.h"

#define JOURNAL_SEGMENT_BYTES MIB
#define JOURNAL_BYTES_MAX (512 * MIB)
/* Past this only beginnings and ends are recorded. A later reading makes up for a skipped one, but not for those. */
#define JOURNAL_CROWDED_BYTES (384 * MIB)
/* Past this the egress log is dropped, so that it cannot crowd usage out. */
#define JOURNAL_EGRESS_BYTES_MAX (128 * MIB)
/* Billing stores a record in one transaction, and after a long gap each reading is many rows. */
#define READINGS_PER_RECORD 32
/* Time for a nodelet that has just started to adopt its containers. */
#define CENSUS_DELAY_MS 2000
#define CLOCK_PAIR_SPREAD_US_MAX 1000
#define CLOCK_PAIR_TRIES 4
/* A span that has just begun or changed is read each second for so long, so that it soon shows in an export. Its size
 * changes no more often than this. */
#define SPAN_YOUNG_US (5 * US_PER_S)
#define SECONDS_PER_MINUTE 60

typedef Bothy__Internal__V1__Record Record;
typedef Bothy__Internal__V1__Reading Reading;

struct meter_entry {
    TAILQ_ENTRY(meter_entry) link;
    struct meter *meter;
    struct meter_subject subject;
    struct meter_span span; /* Its `size` is NULL unless it is one. */
    char *workspace_id;     /* Or the span's. A copy: meter_free needs it, perhaps after the placement has gone. */
    int64_t changed_monotonic_us; /* Of a span's size. */
    int64_t start_monotonic_us;
    bool resumed, described, has_reading, read_is_failing;
    Reading reading; /* The latest counters, and the traffic that is not in the journal yet. */
};

struct meter {
    struct journal *journal;
    struct record_sender *sender;
    struct timer *tick, *census;
    TAILQ_HEAD(, meter_entry) entries;
    size_t entry_count;
    int64_t start_monotonic_us;
    int64_t minute; /* Of the last heartbeat. */
    struct buf boot_id, packed;
    uint64_t refused_count; /* Since the journal last took a record. */
    bool crowded;
};

struct moment {
    int64_t wall_us, monotonic_us;
};

/* Billing takes a change in the difference of the two clocks for a step, so a pause between reading them won't do. */
static struct moment read_clocks(void) {
    struct moment now;
    for (int i = 0; i < CLOCK_PAIR_TRIES; i++) {
        now.monotonic_us = (int64_t)clock_monotonic_us();
        now.wall_us = clock_wall_us();
        if ((int64_t)clock_monotonic_us() - now.monotonic_us <= CLOCK_PAIR_SPREAD_US_MAX) break;
    }
    return now;
}

static bool append(struct meter *meter, const Record *record) {
    struct err err;
    buf_consume(&meter->packed, meter->packed.len);
    message_pack(record, &meter->packed);
    if (journal_append(meter->journal, buf_slice(&meter->packed), &err) < 0) {
        if (meter->refused_count++ == 0)
            log_error("%s; lives that end are billed only to their last recorded reading until it has room", err.text);
        return false;
    }
    if (meter->refused_count) {
        log_warn("the journal takes records again, after refusing %ju", (uintmax_t)meter->refused_count);
        timer_start(meter->census, CENSUS_DELAY_MS); /* Some may have been last readings. */
    }
    meter->refused_count = 0;
    return true;
}

/* Field by field, so that the environment and its secrets, and whatever else a placement gains, stay out. */
static Bothy__Internal__V1__Placement billed_part(const Bothy__Internal__V1__Placement *whole) {
    Bothy__Internal__V1__Placement part = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    part.id = whole->id;
    part.name = whole->name;
    part.tenant = whole->tenant;
    part.project = whole->project;
    part.node = whole->node;
    part.generation = whole->generation;
    part.sandbox = whole->sandbox;
    part.resources = whole->resources;
    part.n_labels = whole->n_labels;
    part.labels = whole->labels;
    part.create_time_us = whole->create_time_us;
    part.api_key = whole->api_key;
    part.seal = whole->seal;
    part.task = whole->task;
    return part;
}

/* Billing can make nothing of a reading until this has succeeded. */
static bool describe(struct meter_entry *entry) {
    if (entry->described) return true;
    Bothy__Internal__V1__Placement placement = billed_part(entry->subject.placement);
    Bothy__Internal__V1__Life life = BOTHY__INTERNAL__V1__LIFE__INIT;
    life.placement = &placement;
    life.state = entry->subject.asleep ? BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_ASLEEP
                                       : BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_RUNNING;
    if (entry->span.size) {
        life.state = entry->span.kind ? BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_UNSPECIFIED
                                      : BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_STOPPED;
        life.kind = entry->span.kind;
        life.span_id = entry->workspace_id;
        life.boot_id = (char *)buf_cstr(&entry->meter->boot_id);
    }
    life.created = entry->subject.created;
    life.start_time_us = entry->subject.start_time_us;
    life.start_monotonic_us = entry->start_monotonic_us;
    life.resumed = entry->resumed;
    Record record = BOTHY__INTERNAL__V1__RECORD__INIT;
    record.time_us = clock_wall_us();
    record.kind_case = BOTHY__INTERNAL__V1__RECORD__KIND_LIFE;
    record.life = &life;
    entry->described = append(entry->meter, &record);
    entry->resumed |= entry->described;
    return entry->described;
}

static bool take_reading(struct meter_entry *entry) {
    if (entry->span.size)
        return entry->has_reading = entry->has_reading || entry->span.size(entry->span.ctx, &entry->reading.disk_bytes);
    struct meter_reading counters = { 0 };
    struct err err;
    bool failed = entry->subject.read(entry->subject.ctx, &counters, &err) < 0;
    if (failed && !entry->read_is_failing) log_warn("cannot meter workspace %s: %s", entry->workspace_id, err.text);
    entry->read_is_failing = failed;
    if (failed) return false;
    entry->reading.cpu_total_us = counters.cpu_total_us;
    entry->reading.memory_bytes = counters.memory_bytes;
    entry->reading.disk_bytes = counters.disk_bytes;
    entry->has_reading = true;
    return true;
}

static void append_readings(struct meter *meter, Reading **list, size_t count) {
    struct moment now = read_clocks();
    Bothy__Internal__V1__Readings readings = BOTHY__INTERNAL__V1__READINGS__INIT;
    readings.monotonic_us = now.monotonic_us;
    readings.n_readings = count;
    readings.readings = list;
    Record record = BOTHY__INTERNAL__V1__RECORD__INIT;
    record.time_us = now.wall_us;
    record.kind_case = BOTHY__INTERNAL__V1__RECORD__KIND_READINGS;
    record.readings = &readings;
    if (!append(meter, &record)) return;
    for (size_t i = 0; i < count; i++) list[i]->ingress_bytes = list[i]->egress_bytes = 0;
}

static bool is_crowded(struct meter *meter) {
    bool crowded = journal_bytes(meter->journal) > JOURNAL_CROWDED_BYTES;
    if (crowded && !meter->crowded)
        log_warn("%s of usage waits for billing; seconds will be estimated until billing has taken some",
                 text_size(JOURNAL_CROWDED_BYTES).text);
    return meter->crowded = crowded;
}

/* Just after the second, because timers count whole milliseconds and a reading before it would not complete it. */
static void await_next_second(struct meter *meter) {
    timer_start(meter->tick, (uint64_t)(US_PER_S - clock_wall_us() % US_PER_S) / 1000 + 2);
}

static void record_now(struct meter_entry *entry) {
    if (describe(entry) && take_reading(entry)) append_readings(entry->meter, &(Reading *){ &entry->reading }, 1);
}

/* A reading says what the span has held so far, so a new size waits until the old has been recorded. */
static bool span_is_due(struct meter_entry *entry, int64_t now_monotonic_us, bool is_new_minute) {
    bool is_young = now_monotonic_us - entry->changed_monotonic_us < SPAN_YOUNG_US;
    uint64_t bytes;
    if (is_young || !entry->has_reading || !entry->span.size(entry->span.ctx, &bytes) ||
        bytes == entry->reading.disk_bytes)
        return is_young || is_new_minute;
    record_now(entry);
    entry->reading.disk_bytes = bytes;
    entry->changed_monotonic_us = now_monotonic_us;
    return false;
}

static void on_tick(void *ctx) {
    struct meter *meter = ctx;
    await_next_second(meter);
    if (is_crowded(meter)) return;
    struct moment now = read_clocks();
    int64_t minute = now.wall_us / US_PER_S / SECONDS_PER_MINUTE;
    Reading *list[READINGS_PER_RECORD];
    size_t count = 0;
    struct meter_entry *entry;
    TAILQ_FOREACH(entry, &meter->entries, link) {
        if (entry->span.size && !span_is_due(entry, now.monotonic_us, minute != meter->minute)) continue;
        if (describe(entry) && take_reading(entry)) list[count++] = &entry->reading;
        if (count < READINGS_PER_RECORD) continue;
        append_readings(meter, list, count);
        count = 0;
    }
    if (count) append_readings(meter, list, count);
    if (minute != meter->minute) append_readings(meter, NULL, 0);
    meter->minute = minute;
}

static void on_census(void *ctx) {
    struct meter *meter = ctx;
    scoped(drop_mem) char **ids = mem_alloc(meter->entry_count + 1, sizeof *ids);
    Bothy__Internal__V1__Census census = BOTHY__INTERNAL__V1__CENSUS__INIT;
    census.workspace_ids = ids;
    struct meter_entry *entry;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see that TAILQ_REMOVE changes the head. */
    TAILQ_FOREACH(entry, &meter->entries, link) ids[census.n_workspace_ids++] = entry->workspace_id;
    Record record = BOTHY__INTERNAL__V1__RECORD__INIT;
    record.time_us = clock_wall_us();
    record.kind_case = BOTHY__INTERNAL__V1__RECORD__KIND_CENSUS;
    record.census = &census;
    append(meter, &record);
}

static void on_records_lost(void *ctx) {
    struct meter *meter = ctx;
    struct meter_entry *entry;
    TAILQ_FOREACH(entry, &meter->entries, link) entry->described = false;
    timer_start(meter->census, CENSUS_DELAY_MS);
}

struct meter *meter_new(struct loop *loop, const char *journal_dir, struct bus_client *billing, struct err *err) {
    struct journal_options options = { journal_dir, JOURNAL_SEGMENT_BYTES, JOURNAL_BYTES_MAX };
    scoped(buf_free) struct buf boot_id = { 0 };
    if (fs_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &boot_id, err) < 0) return NULL;
    struct journal *journal = journal_open(loop, &options, err);
    if (!journal) return NULL;
    struct meter *meter = mem_new(struct meter);
    meter->journal = journal;
    meter->sender = billing ? record_sender_new(journal, billing, on_records_lost, meter) : NULL;
    meter->tick = timer_new(loop, on_tick, meter);
    meter->census = timer_new(loop, on_census, meter);
    meter->start_monotonic_us = (int64_t)clock_monotonic_us();
    buf_append(&meter->boot_id, slice_of(boot_id.ptr, strcspn(buf_cstr(&boot_id), "\n")));
    TAILQ_INIT(&meter->entries);
    await_next_second(meter);
    timer_start(meter->census, CENSUS_DELAY_MS);
    return meter;
}

static void entry_free(struct meter_entry *entry) {
    free(entry->workspace_id);
    free(entry);
}

void meter_free(struct meter *meter) {
    if (!meter) return;
    for (struct meter_entry *entry = TAILQ_FIRST(&meter->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        /* The kernel keeps the other counters for the next meter, but traffic and sizes are known only here. */
        if (entry->has_reading && (entry->reading.ingress_bytes || entry->reading.egress_bytes || entry->span.size))
            append_readings(meter, &(Reading *){ &entry->reading }, 1);
        entry_free(entry);
    }
    timer_free(meter->tick);
    timer_free(meter->census);
    record_sender_free(meter->sender);
    journal_free(meter->journal);
    buf_free(&meter->boot_id);
    buf_free(&meter->packed);
    free(meter);
}

void meter_halt(struct meter *meter) {
    for (struct meter_entry *entry = TAILQ_FIRST(&meter->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry->span.size) meter_end(entry);
    }
    on_census(meter);
}

static struct meter_entry *add_entry(struct meter *meter, struct meter_entry first) {
    struct meter_entry *entry = mem_copy(&first, sizeof first);
    entry->meter = meter;
    entry->reading = (Reading)BOTHY__INTERNAL__V1__READING__INIT;
    entry->reading.workspace_id = entry->workspace_id;
    TAILQ_INSERT_TAIL(&meter->entries, entry, link);
    meter->entry_count++;
    if (describe(entry) && entry->subject.from_now) record_now(entry);
    return entry;
}

struct meter_entry *meter_begin(struct meter *meter, const struct meter_subject *subject) {
    struct moment now = read_clocks();
    int64_t age_us = now.wall_us > subject->start_time_us ? now.wall_us - subject->start_time_us : 0;
    int64_t start_monotonic_us = now.monotonic_us - age_us;
    return add_entry(
        meter, (struct meter_entry){ .subject = *subject,
                                     .workspace_id = mem_strdup(subject->placement->id),
                                     .start_monotonic_us = start_monotonic_us,
                                     .resumed = subject->from_now || start_monotonic_us < meter->start_monotonic_us });
}

struct meter_entry *meter_begin_span(struct meter *meter, const struct meter_span *span) {
    struct moment now = read_clocks();
    struct meter_entry first = { .subject = { .placement = span->placement, .start_time_us = now.wall_us },
                                 .span = *span,
                                 .workspace_id = mem_printf("%s/%d", span->placement->id, (int)span->kind),
                                 .start_monotonic_us = now.monotonic_us,
                                 .changed_monotonic_us = now.monotonic_us };
    return add_entry(meter, first);
}

void meter_revise(struct meter_entry *entry, const Bothy__Internal__V1__Placement *placement) {
    record_now(entry);
    entry->subject.placement = placement;
    entry->described = false;
    describe(entry);
}

void meter_set_asleep(struct meter_entry *entry, bool asleep) {
    if (asleep == entry->subject.asleep) return;
    record_now(entry);
    entry->subject.asleep = asleep;
    entry->described = false;
    describe(entry);
}

void meter_count_traffic(struct meter_entry *entry, uint64_t ingress_bytes, uint64_t egress_bytes) {
    entry->reading.ingress_bytes += ingress_bytes;
    entry->reading.egress_bytes += egress_bytes;
}

void meter_log_egress(struct meter *meter, const Bothy__Internal__V1__Placement *placement,
                      const Bothy__Internal__V1__Tally *tally) {
    size_t count = tally->n_decisions;
    if (count + tally->n_model_replies == 0 || journal_bytes(meter->journal) > JOURNAL_EGRESS_BYTES_MAX) return;
    scoped(drop_mem) Bothy__V1__EgressDecision *lines = mem_alloc(count + 1, sizeof *lines);
    scoped(drop_mem) Bothy__V1__EgressDecision **pointers = mem_alloc(count + 1, sizeof *pointers);
    for (size_t i = 0; i < count; i++) {
        *(pointers[i] = &lines[i]) = *tally->decisions[i];
        lines[i].workspace = placement->name;
        lines[i].workspace_id = placement->id;
        lines[i].project = placement->project;
    }
    Bothy__Internal__V1__Decisions batch = BOTHY__INTERNAL__V1__DECISIONS__INIT;
    batch.tenant = placement->tenant;
    batch.n_decisions = count;
    batch.decisions = pointers;
    batch.task = tally->task;
    batch.n_model_replies = tally->n_model_replies;
    batch.model_replies = tally->model_replies;
    Record record = BOTHY__INTERNAL__V1__RECORD__INIT;
    record.time_us = clock_wall_us();
    record.kind_case = BOTHY__INTERNAL__V1__RECORD__KIND_DECISIONS;
    record.decisions = &batch;
    append(meter, &record);
}

void meter_end(struct meter_entry *entry) {
    struct meter *meter = entry->meter;
    take_reading(entry); /* If it fails, the life ends with the counters of the reading before. */
    entry->reading.last = true;
    if (describe(entry)) append_readings(meter, &(Reading *){ &entry->reading }, 1);
    TAILQ_REMOVE(&meter->entries, entry, link);
    meter->entry_count--;
    entry_free(entry);
}
