#include "billing/usage/volume.h"

#include "billing/usage/varint.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

/* A volume takes no more parts once it has either. */
#define TABLE_BYTES (256 * KIB)
#define CHUNKS_BYTES (4 * MIB)
#define TABLE_BYTES_MAX (16 * MIB)
#define STAMP_KIND "bothy-usage "

struct part_key part_key_of(const Life *life, uint64_t part_id) {
    const Placement *placement = life->placement;
    struct part_key key;
    (void)snprintf(key.text, sizeof key.text, "%012" PRIx64 ":%s:%s:%0*" PRIx64,
                   (uint64_t)placement->create_time_us / 1000, placement->id,
                   text_equal(placement->name, placement->id) ? "" : placement->name, PART_ID_CHARS, part_id);
    return key;
}

size_t part_key_subject_len(const char *key) {
    const char *first = strchr(key, ':'), *second = first ? strchr(first + 1, ':') : NULL;
    return second ? (size_t)(second + 1 - key) : 0;
}

uint32_t volume_crc(struct slice bytes) { return (uint32_t)crc32_z(0, bytes.ptr, bytes.len); }

void entry_pack(const struct entry *entry, struct buf *table) {
    scoped(buf_free) struct buf rollup = { 0 };
    rollup_pack(&entry->rollup, &rollup);
    varint_put_bytes(table, slice_str(entry->key.text));
    varint_put_bytes(table, entry->life);
    varint_put_bytes(table, buf_slice(&rollup));
    varint_put_bytes(table, entry->short_chunk);
    varint_put(table, entry->chunk_offset);
    varint_put(table, entry->chunk_crc);
}

bool entry_unpack(struct slice *table, struct entry *ret_entry) {
    struct slice key, rollup;
    if (!varint_take_bytes(table, &key) || key.len <= PART_ID_CHARS || key.len >= sizeof ret_entry->key.text ||
        memchr(key.ptr, '\0', key.len))
        return false;
    memcpy(ret_entry->key.text, key.ptr, key.len);
    ret_entry->key.text[key.len] = '\0';
    return varint_take_bytes(table, &ret_entry->life) && varint_take_bytes(table, &rollup) &&
           rollup_unpack(&rollup, &ret_entry->rollup) && varint_take_bytes(table, &ret_entry->short_chunk) &&
           varint_take(table, &ret_entry->chunk_offset) && varint_take(table, &ret_entry->chunk_crc);
}

void volume_add(struct volume *volume, struct entry entry, struct slice chunk) {
    bool is_short = chunk.len <= SHORT_CHUNK_BYTES_MAX;
    entry.short_chunk = is_short ? chunk : slice_str("");
    entry.chunk_offset = is_short ? 0 : volume->chunks.len;
    entry.chunk_crc = is_short ? 0 : volume_crc(chunk);
    if (!is_short) buf_append(&volume->chunks, chunk);
    entry_pack(&entry, &volume->table);
}

bool volume_is_full(const struct volume *volume) {
    return volume->table.len >= TABLE_BYTES || volume->chunks.len >= CHUNKS_BYTES;
}

void volume_pack(const struct volume *volume, bool is_last, struct buf *out) {
    const uint32_t numbers[] = { htole32((uint32_t)volume->table.len), htole32(volume_crc(buf_slice(&volume->table))) };
    buf_append(out, slice_str(VOLUME_STAMP));
    buf_append(out, slice_of(numbers, sizeof numbers));
    buf_append(out, slice_of(&(uint8_t){ is_last }, 1));
    buf_append(out, buf_slice(&volume->table));
    buf_append(out, buf_slice(&volume->chunks));
}

void volume_free(struct volume *volume) {
    buf_free(&volume->table);
    buf_free(&volume->chunks);
}

int volume_read_head(struct slice start, struct volume_head *ret_head, struct err *err) {
    if (start.len < VOLUME_HEAD_BYTES || memcmp(start.ptr, STAMP_KIND, strlen(STAMP_KIND)) != 0)
        return err_set(err, ERR_DATA_LOSS, 0, "it is not a volume of usage");
    if (memcmp(start.ptr, VOLUME_STAMP, strlen(VOLUME_STAMP)) != 0)
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0, "it is in a later format; upgrade bothy-billing");
    uint32_t numbers[2];
    memcpy(numbers, start.ptr + strlen(VOLUME_STAMP), sizeof numbers);
    *ret_head = (struct volume_head){ le32toh(numbers[0]), le32toh(numbers[1]), start.ptr[VOLUME_HEAD_BYTES - 1] };
    return ret_head->table_bytes <= TABLE_BYTES_MAX ? 0 : err_set(err, ERR_DATA_LOSS, 0, "its head is damaged");
}
