/* A memo is what one run leaves for the next: the recipe of each file of a tree. With it a file that is as it was is
 * not read, and a chunk that the store has is not sent. Memos can be joined end to end, or cut short. No I/O. */
#pragma once

#include "common/base/buf.h"
#include "common/base/map.h"
#include "common/base/mem.h"
#include "common/crypto.h"
#include "proto/tree/chunk.h"

#include <sys/stat.h>

/* A file's recipe is these, one after the other. A hole at its end has a chunk of zeros. */
struct __attribute__((packed)) step {
    uint64_t hole_bytes; /* Before the chunk. Little-endian. */
    struct chunk chunk;
};

/* The most that one run sends again so that packs of which little is in use can be collected. */
#define MEMO_RETIRED_BYTES_MAX MIB

/* A zeroed memo is empty. Fill `bytes`, and then call memo_index. */
struct memo {
    struct buf bytes;
    struct map files, chunks; /* They borrow from `bytes`. */
    struct map added;
};
void memo_index(struct memo *memo);
void memo_free(struct memo *memo); /* Fits scoped(). */

bool memo_find_file(const struct memo *memo, const struct stat *status, struct slice *ret_recipe);
const struct chunk *memo_find_chunk(const struct memo *memo, const uint8_t sha256[SHA256_BYTES]); /* Or NULL. */
void memo_add_chunk(struct memo *memo, const struct chunk *chunk);

/* Appends a record to a new memo. With a NULL status only the chunks will be found. */
void memo_write(struct buf *out, const struct stat *status, struct slice recipe);
