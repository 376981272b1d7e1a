#include "nodelet/tree/program/stock/memo.h"

#include "common/base/text.h"

#include <stdlib.h>
#include <sys/param.h>

#define SMALL_PACK_BYTES (128 * KIB) /* Not worth retiring. */

struct __attribute__((packed)) record {
    struct __attribute__((packed)) identity {
        uint64_t inode, size, changed_ns, modified_ns;
    } identity;
    uint64_t step_count;
    struct step steps[];
};

struct key {
    char text[2 * SHA256_BYTES + 1];
};

static struct key key_of(const void *bytes, size_t len) {
    struct key key;
    text_hex(slice_of(bytes, len), key.text);
    return key;
}

static uint64_t nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static struct identity identity_of(const struct stat *status) {
    return (struct identity){ status->st_ino, (uint64_t)status->st_size, nanoseconds(status->st_ctim),
                              nanoseconds(status->st_mtim) };
}

void memo_write(struct buf *out, const struct stat *status, struct slice recipe) {
    struct record record = { .step_count = recipe.len / sizeof(struct step) };
    if (status) record.identity = identity_of(status);
    if (!record.step_count) return;
    buf_append(out, slice_of(&record, sizeof record));
    buf_append(out, recipe);
}

static const struct record *next_record(struct slice *rest) {
    struct slice head, steps;
    if (!slice_take(rest, sizeof(struct record), &head)) return NULL;
    const struct record *record = (const struct record *)head.ptr;
    bool is_whole =
        record->step_count <= rest->len && slice_take(rest, record->step_count * sizeof(struct step), &steps);
    return is_whole ? record : NULL;
}

struct use {
    uint64_t live_bytes, end; /* The pack is at least that long. */
    bool is_retired;
};

static void add_chunks(struct memo *memo, const struct record *record, struct map *uses) {
    for (const struct step *step = record->steps; step < record->steps + record->step_count; step++) {
        const struct chunk *chunk = &step->chunk;
        if (!chunk->stored_bytes || map_put(&memo->chunks, key_of(chunk->sha256, SHA256_BYTES).text, (void *)chunk))
            continue;
        struct key pack = key_of(&chunk->pack, PACK_ID_BYTES);
        struct use *use = map_get(uses, pack.text);
        if (!use) map_put(uses, pack.text, use = mem_new(struct use));
        use->live_bytes += le32toh(chunk->stored_bytes);
        use->end = MAX(use->end, (uint64_t)le32toh(chunk->offset) + le32toh(chunk->stored_bytes));
    }
}

static void choose_retired(const struct map *uses) {
    uint64_t room_bytes = MEMO_RETIRED_BYTES_MAX;
    MAP_FOREACH(entry, uses) {
        struct use *use = entry->value;
        use->is_retired =
            use->end > SMALL_PACK_BYTES && use->live_bytes < use->end / 4 && use->live_bytes <= room_bytes;
        if (use->is_retired) room_bytes -= use->live_bytes;
    }
}

/* Returns whether it had any. */
static bool drop_retired(struct memo *memo, const struct record *record, const struct map *uses) {
    bool has_any = false;
    for (const struct step *step = record->steps; step < record->steps + record->step_count; step++) {
        const struct use *use = map_get(uses, key_of(&step->chunk.pack, PACK_ID_BYTES).text);
        if (!use || !use->is_retired) continue;
        map_remove(&memo->chunks, key_of(step->chunk.sha256, SHA256_BYTES).text);
        has_any = true;
    }
    return has_any;
}

void memo_index(struct memo *memo) {
    struct map uses = { 0 };
    const struct record *record;
    for (struct slice rest = buf_slice(&memo->bytes); (record = next_record(&rest));) add_chunks(memo, record, &uses);
    choose_retired(&uses);
    for (struct slice rest = buf_slice(&memo->bytes); (record = next_record(&rest));)
        if (!drop_retired(memo, record, &uses) && record->identity.inode)
            map_put(&memo->files, key_of(&record->identity, sizeof record->identity).text, (void *)record);
    map_clear(&uses, free);
}

void memo_free(struct memo *memo) {
    map_clear(&memo->files, NULL);
    map_clear(&memo->chunks, NULL);
    map_clear(&memo->added, free);
    buf_free(&memo->bytes);
}

bool memo_find_file(const struct memo *memo, const struct stat *status, struct slice *ret_recipe) {
    struct identity identity = identity_of(status);
    const struct record *record = map_get(&memo->files, key_of(&identity, sizeof identity).text);
    if (record) *ret_recipe = slice_of(record->steps, record->step_count * sizeof(struct step));
    return record;
}

const struct chunk *memo_find_chunk(const struct memo *memo, const uint8_t sha256[SHA256_BYTES]) {
    struct key key = key_of(sha256, SHA256_BYTES);
    return map_get(&memo->chunks, key.text) ?: map_get(&memo->added, key.text);
}

void memo_add_chunk(struct memo *memo, const struct chunk *chunk) {
    free(map_put(&memo->added, key_of(chunk->sha256, SHA256_BYTES).text, mem_copy(chunk, sizeof *chunk)));
}
