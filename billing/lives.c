#include "billing/lives.h"

#include "billing/keys.h"
#include "billing/usage/tally.h"
#include "billing/usage/varint.h"
#include "common/base/map.h"
#include "proto/wire/message.h"

struct life {
    struct lives *lives;
    Life *description;
    struct tally tally;
    bool has_heading; /* The chunk of `hour` has this description, and ends in `context`. */
    uint64_t hour;
    struct chunk_context context;

    struct buf unwritten; /* For that chunk. */
    bool is_stored, description_is_stored;
};

/* A life's progress is stored as these, each a varint. Changing them changes KEYS_VERSION. */
/* clang-format off */
#define PROGRESS(X) \
    X(tally.started) X(tally.at.wall_us) X(tally.at.monotonic_us) X(tally.cpu_total_us) \
    X(tally.open.second) X(tally.open.seconds) X(tally.open.duration_us) X(tally.open.totals[TOTAL_CPU_US]) \
    X(tally.open.totals[TOTAL_INGRESS_BYTES]) X(tally.open.totals[TOTAL_EGRESS_BYTES]) \
    X(tally.open.memory_bytes) X(tally.open.disk_bytes) X(tally.open.estimated) \
    X(has_heading) X(hour) X(context.second) X(context.memory_bytes) X(context.disk_bytes)
/* clang-format on */

struct lives {
    const char *node;
    struct map all;     /* By workspace id. */
    struct map changed; /* Those that differ from Redis. */
};

struct writer {
    struct life *life;
    struct commit *commit;
};

static const char *id_of(const struct life *life) { return life->description->placement->id; }

static void life_free(void *value) {
    struct life *life = value;
    message_free(life->description);
    buf_free(&life->unwritten);
    free(life);
}

struct lives *lives_new(const char *node) {
    struct lives *lives = mem_new(struct lives);
    lives->node = node;
    return lives;
}

void lives_free(struct lives *lives) {
    if (!lives) return;
    map_clear(&lives->changed, NULL);
    map_clear(&lives->all, life_free);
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

/* ---- The node's hash ---- */

static bool load_progress(struct life *life, struct slice in) {
    uint64_t value;
#define X(member) \
    if (!varint_take(&in, &value)) return false; \
    life->member = (typeof(life->member))value;
    PROGRESS(X)
#undef X
    return true;
}

int lives_load(struct lives *lives, const char *field, struct slice value, struct err *err) {
    const char *described = text_after(field, FIELD_LIFE), *progressed = text_after(field, FIELD_PROGRESS);
    if (!described && !progressed) return 0;
    struct life *life = find_or_add(lives, described ? described : progressed);
    life->is_stored = life->description_is_stored = true;
    if (described) life->description = message_unpack(&bothy__internal__v1__life__descriptor, value, err);
    if (described ? life->description && life_is_valid(life->description) : load_progress(life, value)) return 0;
    return err_set(err, ERR_DATA_LOSS, 0, "%s in " KEY_NODE " is damaged; restore Redis's files from a backup", field,
                   lives->node);
}

static void write_field(struct life *life, struct commit *commit, const char *prefix, const struct buf *value) {
    struct redis_command *words = commit_add(commit, "HSET", 3);
    redis_addf(words, KEY_NODE, life->lives->node);
    redis_addf(words, "%s%s", prefix, id_of(life));
    redis_add(words, buf_slice(value));
}

static void write_state(struct life *life, struct commit *commit) {
    scoped(buf_free) struct buf description = { 0 }, progress = { 0 };
    if (!life->description_is_stored) {
        message_pack(life->description, &description);
        write_field(life, commit, FIELD_LIFE, &description);
    }
#define X(member) varint_put(&progress, (uint64_t)life->member);
    PROGRESS(X)
#undef X
    write_field(life, commit, FIELD_PROGRESS, &progress);
    life->is_stored = life->description_is_stored = true;
}

static void erase_state(struct life *life, struct commit *commit) {
    struct redis_command *words = commit_add(commit, "HDEL", 3);
    redis_addf(words, KEY_NODE, life->lives->node);
    redis_addf(words, FIELD_LIFE "%s", id_of(life));
    redis_addf(words, FIELD_PROGRESS "%s", id_of(life));
}

/* ---- Chunks ---- */

static void write_chunk(struct life *life, struct commit *commit) {
    struct chunk_name name;
    if (!life->unwritten.len || !index_member_parse(index_member_of(life->description, life->hour).text, &name)) return;
    struct redis_command *words = commit_add(commit, "APPEND", 2);
    redis_addf(words, KEY_CHUNK, name.text);
    redis_add(words, buf_slice(&life->unwritten));
    buf_free(&life->unwritten);
}

/* Takes the key. */
static void add_member(struct commit *commit, char *key, const char *member) {
    struct redis_command *words = commit_add(commit, "ZADD", 3);
    redis_add(words, slice_str(key));
    redis_add(words, slice_str("0"));
    redis_add(words, slice_str(member));
    free(key);
}

static void index_chunk(const struct life *life, struct commit *commit) {
    const Bothy__Internal__V1__Placement *placement = life->description->placement;
    struct index_member member = index_member_of(life->description, life->hour);
    add_member(commit, mem_strdup(KEY_TENANTS), placement->tenant);
    add_member(commit, mem_printf(KEY_TENANT_INDEX, placement->tenant), member.text);
    add_member(commit, mem_printf(KEY_WORKSPACE_INDEX, placement->tenant, placement->id), member.text);
    if (*placement->name && !text_equal(placement->name, placement->id))
        add_member(commit, mem_printf(KEY_WORKSPACE_INDEX, placement->tenant, placement->name), member.text);
}

static void on_sample(void *ctx, const struct sample *sample) {
    const struct writer *writer = ctx;
    struct life *life = writer->life;
    uint64_t hour = sample->second / SECONDS_PER_HOUR;
    if (!life->has_heading || life->hour != hour) {
        write_chunk(life, writer->commit);
        life->has_heading = true;
        life->hour = hour;
        chunk_put_heading(&life->unwritten, &life->context, hour, life->description);
        index_chunk(life, writer->commit);
    }
    chunk_put_sample(&life->unwritten, &life->context, sample);
}

/* ---- Records ---- */

/* NULL unless it is there with its description, which only a hand in Redis can part from its progress. */
static struct life *find(const struct lives *lives, const char *workspace_id) {
    struct life *life = map_get(&lives->all, workspace_id);
    return life && life->description ? life : NULL;
}

static void end_life(struct life *life, struct commit *commit) {
    tally_end(&life->tally, on_sample, &(struct writer){ life, commit });
    write_chunk(life, commit);
    if (life->is_stored) erase_state(life, commit);
    map_remove(&life->lives->changed, id_of(life));
    map_remove(&life->lives->all, id_of(life));
    life_free(life);
}

int lives_describe(struct lives *lives, const Record *record, struct commit *commit, struct err *err) {
    const Life *description = record->life;
    struct tally_time start = { description->start_time_us, description->start_monotonic_us };
    if (!life_is_valid(description) || !tally_time_is_valid(start))
        return err_set(err, ERR_MALFORMED, 0, "it describes a life with no valid id, tenant, resources or start");
    const char *id = description->placement->id;
    struct life *life = find(lives, id);
    if (life && life->description->start_time_us == description->start_time_us) {
        /* So far, the second under way belongs to the old limits and state. */
        if (life->description->state != description->state ||
            !message_equal(life->description->placement->resources, description->placement->resources))
            tally_end(&life->tally, on_sample, &(struct writer){ life, commit });
        write_chunk(life, commit);
        message_free(life->description);
    } else {
        if (life) end_life(life, commit);
        life = find_or_add(lives, id);
        life->tally = description->resumed ? (struct tally){ 0 } : tally_start(start);
    }
    life->description = message_clone(description);
    life->has_heading = life->description_is_stored = false;
    map_put(&lives->changed, id, life);
    return 0;
}

int lives_read(struct lives *lives, const Record *record, struct commit *commit, struct err *err) {
    struct tally_time time = { record->time_us, record->readings->monotonic_us };
    if (!tally_time_is_valid(time)) return err_set(err, ERR_MALFORMED, 0, "its time is not between 1970 and 9999");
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
                                          .egress_bytes = reading->egress_bytes };
        tally_advance(&life->tally, &counters, on_sample, &(struct writer){ life, commit });
        if (reading->last)
            end_life(life, commit);
        else
            map_put(&lives->changed, reading->workspace_id, life);
    }
    return 0;
}

int lives_take_census(struct lives *lives, const Record *record, struct commit *commit, struct err *err) {
    struct map listed = { 0 };
    for (size_t i = 0; i < record->census->n_workspace_ids; i++)
        map_put(&listed, record->census->workspace_ids[i], lives);
    MAP_FOREACH(entry, &lives->all) {
        struct life *life = find(lives, entry->key);
        if (life && !map_get(&listed, entry->key)) end_life(life, commit);
    }
    map_clear(&listed, NULL);
    return 0;
}

void lives_flush(struct lives *lives, struct commit *commit) {
    MAP_FOREACH(entry, &lives->changed) {
        write_chunk(entry->value, commit);
        write_state(entry->value, commit);
    }
    map_clear(&lives->changed, NULL);
}
