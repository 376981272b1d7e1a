/* Trees in the store. A file's content is cut into chunks, each known by its SHA-256 and compressed with zstd, and the
 * new chunks of one shipment are written together as packs. A pack is never changed, nor shared between tenants. */
#pragma once

#include "common/base/buf.h"
#include "common/base/mem.h"

#include <endian.h>
#include <string.h>

#define TREE_FORMAT 1 /* Of a TreeManifest and a Head, and of all that they lead to. */

#define PACK_ID_BYTES 16
#define PACK_BYTES (4 * MIB)      /* A pack is closed before it passes this, */
#define PACK_BYTES_MAX (12 * MIB) /* unless one manifest or head does so alone. */

/* Its first half says who wrote it: see seal_pack_id. */
struct pack_id {
    uint8_t bytes[PACK_ID_BYTES];
};

/* As it is stored: the numbers are little-endian. */
struct __attribute__((packed)) chunk {
    struct pack_id pack;
    uint32_t offset, stored_bytes;
    uint32_t bytes; /* If that is `stored_bytes`, it is not compressed. A manifest or a head never is. */
    uint8_t sha256[32];
};

static inline struct slice chunk_slice(const struct chunk *chunk) { return slice_of(chunk, sizeof *chunk); }

/* False if those bytes are not one, or it could lie in no pack. */
static inline bool chunk_parse(struct slice bytes, struct chunk *ret_chunk) {
    if (bytes.len != sizeof *ret_chunk) return false;
    memcpy(ret_chunk, bytes.ptr, bytes.len);
    return (uint64_t)le32toh(ret_chunk->offset) + le32toh(ret_chunk->stored_bytes) <= PACK_BYTES_MAX &&
           le32toh(ret_chunk->bytes) <= PACK_BYTES_MAX && ret_chunk->stored_bytes;
}
