/* Blobs in the store. One is cut into parts of equal size, each of which is a pack as it is. */
#pragma once

#include "proto/tree/chunk.h"

#define BLOB_PART_BYTES PACK_BYTES
#define BLOB_BYTES_MAX (16 * GIB)
#define BLOB_ID_BYTES 12

static inline uint32_t blob_part_count(uint64_t size_bytes) {
    return (uint32_t)((size_bytes + BLOB_PART_BYTES - 1) / BLOB_PART_BYTES);
}

static inline uint32_t blob_part_bytes(uint64_t size_bytes, uint32_t index) {
    uint64_t left = size_bytes - (uint64_t)index * BLOB_PART_BYTES;
    return (uint32_t)(left < BLOB_PART_BYTES ? left : BLOB_PART_BYTES);
}

/* The blob's id, and then the index, big-endian. */
static inline struct pack_id blob_part_id(const uint8_t id[BLOB_ID_BYTES], uint32_t index) {
    struct pack_id part;
    memcpy(part.bytes, id, BLOB_ID_BYTES);
    memcpy(part.bytes + BLOB_ID_BYTES, &(uint32_t){ htobe32(index) }, sizeof index);
    return part;
}
