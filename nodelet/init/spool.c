#include "nodelet/init/spool.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>

static size_t blocks_in_use(const struct spool *spool) { return spool->owners.len / sizeof(struct spool_stream *); }

static uint32_t block_at(const struct buf *blocks, size_t index) {
    uint32_t block;
    memcpy(&block, blocks->ptr + index * sizeof block, sizeof block);
    return block;
}

/* A stream's blocks begin at multiples of the block size in its own offsets. */
static off_t place_of(const struct spool_stream *stream, uint64_t offset) {
    uint32_t block = block_at(&stream->blocks, offset / SPOOL_BLOCK_BYTES - stream->begin / SPOOL_BLOCK_BYTES);
    return (off_t)((uint64_t)block * SPOOL_BLOCK_BYTES + offset % SPOOL_BLOCK_BYTES);
}

static size_t left_in_block(uint64_t offset) { return SPOOL_BLOCK_BYTES - offset % SPOOL_BLOCK_BYTES; }

static void drop_oldest(struct spool *spool) {
    struct spool_stream *owner = *(struct spool_stream **)spool->owners.ptr;
    buf_consume(&spool->owners, sizeof(struct spool_stream *));
    buf_append(&spool->spare, slice_of(owner->blocks.ptr, sizeof(uint32_t)));
    buf_consume(&owner->blocks, sizeof(uint32_t));
    if (owner->blocks.len == 0) buf_free(&owner->blocks);
    owner->begin = MIN(owner->begin + left_in_block(owner->begin), owner->end);
}

static void punch_spare_blocks(const struct spool *spool) {
    size_t count = spool->spare.len / sizeof(uint32_t);
    for (size_t first = 0, run; first < count; first += run) {
        uint64_t block = block_at(&spool->spare, first);
        for (run = 1; first + run < count && block_at(&spool->spare, first + run) == block + run;) run++;
        (void)fallocate(spool->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(block * SPOOL_BLOCK_BYTES),
                        (off_t)(run * SPOOL_BLOCK_BYTES));
    }
}

void spool_set_limit(struct spool *spool, uint64_t bytes) {
    bool lower = bytes / SPOOL_BLOCK_BYTES < spool->blocks_max;
    spool->blocks_max = bytes / SPOOL_BLOCK_BYTES;
    while (blocks_in_use(spool) > spool->blocks_max) drop_oldest(spool);
    if (lower) punch_spare_blocks(spool);
}

static bool add_block(struct spool *spool, struct spool_stream *stream) {
    if (spool->blocks_max == 0) return false;
    if (blocks_in_use(spool) == spool->blocks_max) drop_oldest(spool);
    /* The last to be spared comes first, so a punched one is filled only when no other takes up space. */
    uint32_t block =
        spool->spare.len ? block_at(&spool->spare, spool->spare.len / sizeof block - 1) : spool->blocks_made++;
    if (spool->spare.len) spool->spare.len -= sizeof block;
    buf_append(&stream->blocks, slice_of(&block, sizeof block));
    buf_append(&spool->owners, slice_of((const void *)&stream, sizeof(struct spool_stream *)));
    return true;
}

void spool_append(struct spool *spool, struct spool_stream *stream, struct slice bytes) {
    uint64_t end = stream->end + bytes.len;
    for (struct slice part; bytes.len > 0; stream->end += part.len) {
        slice_take(&bytes, MIN(bytes.len, left_in_block(stream->end)), &part);
        bool has_room = (stream->blocks.len > 0 && stream->end % SPOOL_BLOCK_BYTES != 0) || add_block(spool, stream);
        if (has_room && pwrite(spool->fd, part.ptr, part.len, place_of(stream, stream->end)) == (ssize_t)part.len)
            continue;
        stream->end = end;
        return spool_forget(spool, stream);
    }
}

int spool_read(const struct spool *spool, const struct spool_stream *stream, uint64_t from, uint64_t to,
               struct buf *out) {
    assert(stream->begin <= from && to <= stream->end);
    for (size_t len; from < to; from += len, out->len += len) {
        len = MIN(to - from, left_in_block(from));
        errno = EIO; /* For a short read. */
        if (pread(spool->fd, buf_reserve(out, len), len, place_of(stream, from)) != (ssize_t)len) return -1;
    }
    return 0;
}

void spool_forget(struct spool *spool, struct spool_stream *stream) {
    stream->begin = stream->end;
    if (stream->blocks.len == 0) return;
    struct spool_stream **owners = (struct spool_stream **)spool->owners.ptr;
    size_t kept = 0;
    for (size_t i = 0; i < blocks_in_use(spool); i++)
        if (owners[i] != stream) owners[kept++] = owners[i];
    spool->owners.len = kept * sizeof(struct spool_stream *);
    buf_append(&spool->spare, buf_slice(&stream->blocks));
    buf_free(&stream->blocks);
}
