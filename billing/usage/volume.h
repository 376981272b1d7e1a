/* A part is one life's usage in one hour, under one description: a key, the Life, a rollup and a chunk.
 * A volume is parts in order of key, as an object of the store:
 *   "bothy-usage 1\n"; the table's length and its CRC-32, 4 bytes each and little-endian; 1 if no volume follows, or 0;
 *   the table; the chunks that are too long for it.
 * An entry of the table has four strings, each after its length: the key, the Life, the rollup, and the chunk if that
 * is short. Then come a long chunk's offset after the table, and its CRC-32. Lengths and those two are varints.
 * So a month is summed without reading its seconds. */
#pragma once

#include "billing/usage/life.h"
#include "billing/usage/rollup.h"
#include "common/base/mem.h"
#include "proto/wire/name.h"

#define VOLUME_STAMP "bothy-usage 1\n"
#define VOLUME_HEAD_BYTES (sizeof VOLUME_STAMP - 1 + 9)
#define SHORT_CHUNK_BYTES_MAX 64
#define PART_ID_CHARS 16

/* "<creation>:<id>:<name>:<part id>", so that parts are in order of creation. The first two fields are its subject. */
struct part_key {
    char text[12 + 2 * NAME_CHARS_MAX + PART_ID_CHARS + 8];
};
struct part_key part_key_of(const Life *life, uint64_t part_id);
size_t part_key_subject_len(const char *key); /* With the colon. */

/* Its slices borrow from a table. */
struct entry {
    struct part_key key;
    struct slice life;
    struct rollup rollup;
    struct slice short_chunk; /* Empty for a long one, or a span. */
    uint64_t chunk_offset, chunk_crc;
};
void entry_pack(const struct entry *entry, struct buf *table);
bool entry_unpack(struct slice *table, struct entry *ret_entry);
uint32_t volume_crc(struct slice bytes);

/* A zeroed one is empty and ready. */
struct volume {
    struct buf table, chunks;
};
void volume_add(struct volume *volume, struct entry entry, struct slice chunk);
bool volume_is_full(const struct volume *volume);
void volume_pack(const struct volume *volume, bool is_last, struct buf *out);
void volume_free(struct volume *volume); /* Leaves it empty. Fits scoped(). */

struct volume_head {
    uint32_t table_bytes, table_crc;
    bool is_last;
};
int volume_read_head(struct slice start, struct volume_head *ret_head, struct err *err);
