#include "billing/ledger/lives.h"

#include "billing/keys.h"
#include "billing/usage/tally.h"
#include "billing/usage/varint.h"
#include "billing/usage/volume.h"
#include "common/base/map.h"

#include <inttypes.h>
#include <sys/queue.h>

struct life {
    struct lives *lives;
    Life *description;
    struct tally tally;
    /* The part that its samples go to. Its rollup is empty while there is none. */
    struct page page;
    uint64_t part_id;
    struct rollup rollup;
    struct chunk_context context;

    struct buf unwritten;          /* For that part's chunk. */
    char *chunk_key, *rollups_key; /* Kept, since making them is costly. NULL until the part is written. */
    LIST_ENTRY(life) link;         /* While it differs from Redis. */
    bool has_changed, rollup_has_changed, is_stored, description_is_stored;
};

/* A life's progress is stored as these, each a varint, and then its rollup. Changing them changes KEYS_VERSION. */
/* clang-format off */
#define PROGRESS(X) \
    X(tally.started) X(tally.at.wall_us) X(tally.at.monotonic_us) X(tally.cpu_total_us) X(tally.owes_create) \
    X(tally.open.second) X(tally.open.seconds) X(tally.open.duration_us) X(tally.open.totals[TOTAL_CPU_US]) \
    X(tally.open.totals[TOTAL_INGRESS_BYTES]) X(tally.open.totals[TOTAL_EGRESS_BYTES]) \
    X(tally.open.totals[TOTAL_CREATES]) X(tally.open.memory_bytes) X(tally.open.disk_bytes) X(tally.open.estimated) \
    X(page.hour) X(page.number) X(part_id) X(context.second) X(context.memory_bytes) X(context.disk_bytes)
/* clang-format on */

struct lives {
    char *key;         /* Of the node's hash. */
    struct map all;    /* By the id that readings have. */
    struct map fences; /* "id/generation": uint64_t */
    LIST_HEAD(, life) changed;
    struct buf field, value; /* Room to make them in. */
    uint64_t last_part_id;
    int64_t unwritten_heartbeat_us;
};

struct writer {
    struct life *life;
    struct intake *intake;
};

static const char *key_of(const Life *life) { return life_is_span(life) ? life->span_id : life->placement->id; }
static const char *id_of(const struct life *life) { return key_of(life->description); }

static void life_free(void *value) {
    struct life *life = value;
    message_free(life->description);
    buf_free(&life->unwritten);
    free(life->chunk_key);
    free(life->rollups_key);
    if (life->has_changed) LIST_REMOVE(life, link);
    free(life);
}

struct lives *lives_new(const char *node, uint64_t random) {
    struct lives *lives = mem_new(struct lives);
    lives->key = mem_printf(KEY_NODE, node);
    lives->last_part_id = random;
    return lives;
}

void lives_free(struct lives *lives) {
    if (!lives) return;
    map_clear(&lives->all, life_free);
    map_clear(&lives->fences, free);
    buf_free(&lives->field);
    buf_free(&lives->value);
    free(lives->key);
    free(lives);
}

static struct life *find_or_add(struct lives *lives, const char *workspace_id) {
    struct life *life = map_get(&lives->all, workspace_id);
    if (life) return life;
    life = mem_new(struct life);
    life->lives = lives;
    map_put(&lives->all, workspace_id, life);
    return life;
}

static void note_change(struct life *life) {
    if (!life->has_changed) LIST_INSERT_HEAD(&life->lives->changed, life, link);
    life->has_changed = true;
}

/* ---- The node's hash ---- */

static bool load_progress(struct life *life, struct slice in) {
    uint64_t value;
#define X(member) \
    if (!varint_take(&in, &value)) return false; \
    life->member = (typeof(life->member))value;
    PROGRESS(X)
#undef X
    return rollup_unpack(&in, &life->rollup);
}

int lives_load(struct lives *lives, const char *field, struct slice value, struct err *err) {
    const char *described = text_after(field, FIELD_LIFE), *progressed = text_after(field, FIELD_PROGRESS);
    if (!described && !progressed) return 0;
    struct life *life = find_or_add(lives, described ? described : progressed);
    life->is_stored = life->description_is_stored = true;
    if (described) life->description = message_unpack(&bothy__internal__v1__life__descriptor, value, err);
    if (described ? life->description && life_is_valid(life->description) : load_progress(life, value)) return 0;
    return err_set(err, ERR_DATA_LOSS, 0, "%s in %s is damaged; restore Redis's files from a backup", field,
                   lives->key);
}

/* To what is in `value`, which it empties. */
static void set_field(struct lives *lives, struct commit *commit, const char *key, const char *prefix,
                      const char *name) {
    buf_append(&lives->field, slice_str(prefix));
    buf_append(&lives->field, slice_str(name));
    commit_set(commit, key, buf_slice(&lives->field), buf_slice(&lives->value));
    lives->field.len = lives->value.len = 0;
}

static void write_state(struct life *life, struct commit *commit) {
    struct lives *lives = life->lives;
    if (!life->description_is_stored) {
        message_pack(life->description, &lives->value);
        set_field(lives, commit, lives->key, FIELD_LIFE, id_of(life));
    }
#define X(member) varint_put(&lives->value, (uint64_t)life->member);
    PROGRESS(X)
#undef X
    rollup_pack(&life->rollup, &lives->value);
    set_field(lives, commit, lives->key, FIELD_PROGRESS, id_of(life));
    life->is_stored = life->description_is_stored = true;
}

static void erase_state(struct life *life, struct commit *commit) {
    struct redis_command *words = commit_add(commit, "HDEL", 3);
    redis_add(words, slice_str(life->lives->key));
    redis_addf(words, FIELD_LIFE "%s", id_of(life));
    redis_addf(words, FIELD_PROGRESS "%s", id_of(life));
}

/* ---- Parts ---- */

static void write_part(struct life *life, struct commit *commit) {
    if (!life->rollup_has_changed) return;
    if (!life->chunk_key) {
        struct page_name page = page_name(life->description->placement->tenant, life->page);
        life->chunk_key = mem_printf(KEY_CHUNKS "%0*" PRIx64, page.text, PART_ID_CHARS, life->part_id);
        life->rollups_key = mem_printf(KEY_ROLLUPS, page.text);
    }
    if (life->unwritten.len) {
        struct redis_command *words = commit_add(commit, "APPEND", 2);
        redis_add(words, slice_str(life->chunk_key));
        redis_add(words, buf_slice(&life->unwritten));
        life->rollup.chunk_bytes += life->unwritten.len;
        buf_free(&life->unwritten);
    }
    rollup_pack(&life->rollup, &life->lives->value);
    set_field(life->lives, commit, life->rollups_key, "", life->chunk_key + strlen(life->chunk_key) - PART_ID_CHARS);
    life->rollup_has_changed = false;
}

static void end_part(struct life *life, struct commit *commit) {
    write_part(life, commit);
    life->rollup = (struct rollup){ 0 };
    free(take_ptr(&life->chunk_key));
    free(take_ptr(&life->rollups_key));
}

static void add_member(struct commit *commit, const char *key, struct slice member) {
    struct redis_command *words = commit_add(commit, "ZADD", 3);
    redis_add(words, slice_str(key));
    redis_add(words, slice_str("0"));
    redis_add(words, member);
}

static void begin_part(struct life *life, struct page page, struct commit *commit) {
    life->page = page;
    life->part_id = ++life->lives->last_part_id;
    life->context = chunk_start(page.hour);
    struct page_name name = page_name(life->description->placement->tenant, page);
    Life lasting = *life->description; /* Without what served only to count it. */
    lasting.start_time_us = lasting.start_monotonic_us = 0;
    lasting.resumed = lasting.created = false;
    lasting.boot_id = "";
    scoped(buf_free) struct buf member = { 0 };
    buf_printf(&member, "%s ", part_key_of(&lasting, life->part_id).text);
    message_pack(&lasting, &member);
    scoped(drop_mem) char *parts = mem_printf(KEY_PARTS, name.text);
    add_member(commit, KEY_PAGES, slice_str(name.text));
    add_member(commit, parts, buf_slice(&member));
}

void lives_fence(struct lives *lives, const char *field, const char *second) {
    uint64_t end;
    if (text_parse_u64(second, &end)) free(map_put(&lives->fences, field, mem_copy(&end, sizeof end)));
}

static uint64_t fence_of(const struct life *life) {
    const Bothy__Internal__V1__Placement *placement = life->description->placement;
    if (!life->lives->fences.count) return UINT64_MAX;
    scoped(drop_mem) char *field = mem_printf("%s/%" PRIu64, placement->id, placement->generation);
    const uint64_t *end = map_get(&life->lives->fences, field);
    return end ? *end : UINT64_MAX;
}

static void on_sample(void *ctx, const struct sample *whole) {
    const struct writer *writer = ctx;
    struct life *life = writer->life;
    const struct sample billed = sample_cut(whole, 0, fence_of(life)), *sample = &billed;
    if (!billed.seconds) return;
    struct intake *intake = writer->intake;
    struct page page = { .hour = sample->second / SECONDS_PER_HOUR };
    page.number = page_number_for(intake->seal, page.hour);
    bool is_span = life_is_span(life->description);
    if (page.hour < intake->archived_hour || (is_span && !sample->duration_us)) return;
    if (life->rollup.end && (life->page.hour != page.hour || life->page.number != page.number ||
                             (is_span && !rollup_extends(&life->rollup, sample))))
        end_part(life, intake->commit);
    if (!life->rollup.end) begin_part(life, page, intake->commit);
    if (!is_span) chunk_put_sample(&life->unwritten, &life->context, sample);
    rollup_add(&life->rollup, sample);
    life->rollup_has_changed = true;
    intake->has_late_pages |= page.number != 0;
    intake->observe(intake->ctx, life->description, sample);
}

/* ---- Records ---- */

/* NULL unless it is there with its description, which only a hand in Redis can part from its progress. */
static struct life *find(const struct lives *lives, const char *workspace_id) {
    struct life *life = map_get(&lives->all, workspace_id);
    return life && life->description ? life : NULL;
}

static void end_description(struct life *life, struct intake *intake) {
    tally_end(&life->tally, on_sample, &(struct writer){ life, intake });
    end_part(life, intake->commit);
}

static void end_life(struct life *life, struct intake *intake) {
    end_description(life, intake);
    if (life->is_stored) erase_state(life, intake->commit);
    map_remove(&life->lives->all, id_of(life));
    life_free(life);
}

static bool goes_on(const Life *old, const Life *now) {
    return life_is_span(now) ? text_equal(old->boot_id, now->boot_id) : old->start_time_us == now->start_time_us;
}

int lives_describe(struct lives *lives, const Record *record, struct intake *intake, struct err *err) {
    const Life *description = record->life;
    struct tally_time start = { description->start_time_us, description->start_monotonic_us };
    if (!life_is_valid(description) || !tally_time_is_valid(start))
        return err_set(err, ERR_MALFORMED, 0, "it describes a life with no valid id, tenant, resources or start");
    const char *id = key_of(description);
    struct life *life = find(lives, id);
    if (life && goes_on(life->description, description)) {
        /* So far, the second under way belongs to the old limits, labels and state. */
        if (life->description->state != description->state || life->description->kind != description->kind ||
            !message_equal(life->description->placement, description->placement))
            end_description(life, intake);
        message_free(life->description);
    } else {
        if (life) end_life(life, intake);
        life = find_or_add(lives, id);
        life->tally = description->resumed ? (struct tally){ 0 } : tally_start(start);
        life->tally.owes_create = description->created && !description->resumed;
    }
    life->description = message_clone(description);
    life->description_is_stored = false;
    note_change(life);
    return 0;
}

int lives_read(struct lives *lives, const Record *record, struct intake *intake, struct err *err) {
    struct tally_time time = { record->time_us, record->readings->monotonic_us };
    if (!tally_time_is_valid(time)) return err_set(err, ERR_MALFORMED, 0, "its time is not between 1970 and 9999");
    if (!record->readings->n_readings) lives->unwritten_heartbeat_us = record->time_us;
    for (size_t i = 0; i < record->readings->n_readings; i++) {
        const Bothy__Internal__V1__Reading *reading = record->readings->readings[i];
        /* Without a life its description was lost, which the node has logged; it will describe the life again. */
        struct life *life = find(lives, reading->workspace_id);
        if (!life) continue;
        struct tally_reading counters = { .time = time,
                                          .cpu_total_us = reading->cpu_total_us,
                                          .memory_bytes = reading->memory_bytes,
                                          .disk_bytes = reading->disk_bytes,
                                          .ingress_bytes = reading->ingress_bytes,
                                          .egress_bytes = reading->egress_bytes,
                                          .is_sparse = life_is_span(life->description) };
        tally_advance(&life->tally, &counters, on_sample, &(struct writer){ life, intake });
        if (reading->last)
            end_life(life, intake);
        else
            note_change(life);
    }
    return 0;
}

int lives_take_census(struct lives *lives, const Record *record, struct intake *intake, struct err *err) {
    struct map listed = { 0 };
    for (size_t i = 0; i < record->census->n_workspace_ids; i++)
        map_put(&listed, record->census->workspace_ids[i], lives);
    MAP_FOREACH(entry, &lives->all) {
        struct life *life = find(lives, entry->key);
        if (life && !map_get(&listed, entry->key)) end_life(life, intake);
    }
    map_clear(&listed, NULL);
    return 0;
}

void lives_flush(struct lives *lives, struct commit *commit) {
    for (struct life *life; (life = LIST_FIRST(&lives->changed));) {
        LIST_REMOVE(life, link);
        life->has_changed = false;
        write_part(life, commit);
        write_state(life, commit);
    }
    if (!lives->unwritten_heartbeat_us) return;
    buf_printf(&lives->value, "%" PRId64, lives->unwritten_heartbeat_us);
    set_field(lives, commit, lives->key, "", FIELD_DELIVERED);
    lives->unwritten_heartbeat_us = 0;
}
