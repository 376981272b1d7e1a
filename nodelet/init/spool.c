#include "nodelet/init/spool.h"

#include <assert.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <sys/param.h>

struct spool_block {
    struct spool_stream *owner; /* NULL while it is spare. */
    uint32_t older, newer;      /* Unless it is the oldest or the newest. */
    uint32_t checksum;          /* Of what its owner keeps in it. */
    bool doubted;
};

static size_t count_of(const struct buf *numbers) { return numbers->len / sizeof(uint32_t); }

static uint32_t number_at(const struct buf *numbers, size_t index) {
    uint32_t number;
    memcpy(&number, numbers->ptr + index * sizeof number, sizeof number);
    return number;
}

static size_t blocks_made(const struct spool *spool) { return spool->blocks.len / sizeof(struct spool_block); }

static struct spool_block *block_at(const struct spool *spool, uint32_t number) {
    return (struct spool_block *)spool->blocks.ptr + number;
}

static off_t start_of(uint64_t number) { return (off_t)(SPOOL_FRONT_BYTES + number * SPOOL_BLOCK_BYTES); }

/* A stream's blocks begin at multiples of the block size in its own offsets. */
static uint32_t number_of(const struct spool_stream *stream, uint64_t offset) {
    return number_at(&stream->blocks, offset / SPOOL_BLOCK_BYTES - stream->begin / SPOOL_BLOCK_BYTES);
}

static off_t place_of(const struct spool_stream *stream, uint64_t offset) {
    return start_of(number_of(stream, offset)) + (off_t)(offset % SPOOL_BLOCK_BYTES);
}

static size_t left_in_block(uint64_t offset) { return SPOOL_BLOCK_BYTES - offset % SPOOL_BLOCK_BYTES; }

static void make_blocks(struct spool *spool, size_t count) {
    while (blocks_made(spool) < count)
        buf_append(&spool->blocks, slice_of(&(struct spool_block){ 0 }, sizeof(struct spool_block)));
}

static void give_block(struct spool *spool, struct spool_stream *stream, uint32_t number) {
    *block_at(spool, number) = (struct spool_block){ .owner = stream, .older = spool->newest };
    *(spool->used_count++ ? &block_at(spool, spool->newest)->newer : &spool->oldest) = number;
    spool->newest = number;
    spool->pinned_count += stream->pinned;
    buf_append(&stream->blocks, slice_of(&number, sizeof number));
}

static void drop_first_block(struct spool *spool, struct spool_stream *stream) {
    uint32_t number = number_at(&stream->blocks, 0);
    struct spool_block *block = block_at(spool, number);
    bool is_oldest = number == spool->oldest, is_newest = number == spool->newest;
    *(is_oldest ? &spool->oldest : &block_at(spool, block->older)->newer) = block->newer;
    *(is_newest ? &spool->newest : &block_at(spool, block->newer)->older) = block->older;
    block->owner = NULL;
    spool->used_count--;
    spool->pinned_count -= stream->pinned;
    buf_append(&spool->spare, slice_of(&number, sizeof number));
    buf_consume(&stream->blocks, sizeof number);
    if (stream->blocks.len == 0) buf_free(&stream->blocks);
    stream->begin += MIN(left_in_block(stream->begin), stream->end - stream->begin);
}

static void drop_oldest(struct spool *spool) {
    const struct spool_block *block = block_at(spool, spool->oldest);
    if (2 * spool->pinned_count <= spool->used_count)
        while (block->owner->pinned) block = block_at(spool, block->newer);
    drop_first_block(spool, block->owner);
}

static void punch_spare_blocks(const struct spool *spool) {
    for (uint32_t first = 0, end; first < blocks_made(spool); first = end + 1) {
        for (end = first; end < blocks_made(spool) && !block_at(spool, end)->owner;) end++;
        if (end > first)
            (void)fallocate(spool->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start_of(first),
                            start_of(end) - start_of(first));
    }
}

void spool_set_limit(struct spool *spool, uint64_t bytes) {
    size_t blocks_max = spool->fd < 0 ? 0 : MIN(bytes / SPOOL_BLOCK_BYTES, SPOOL_BLOCKS_MAX);
    if (blocks_max == spool->blocks_max) return;
    spool->blocks_max = blocks_max;
    while (spool->used_count > blocks_max) drop_oldest(spool);
    if (blocks_made(spool) > blocks_max) punch_spare_blocks(spool);
}

void spool_pin(struct spool *spool, struct spool_stream *stream, bool pinned) {
    if (stream->pinned) spool->pinned_count -= count_of(&stream->blocks);
    if (pinned) spool->pinned_count += count_of(&stream->blocks);
    stream->pinned = pinned;
}

static bool add_block(struct spool *spool, struct spool_stream *stream) {
    if (spool->blocks_max == 0) return false;
    while (stream->limit_bytes && stream->end - stream->begin >= stream->limit_bytes + left_in_block(stream->begin))
        drop_first_block(spool, stream);
    if (spool->used_count >= spool->blocks_max) drop_oldest(spool);
    /* The last to be spared comes first, so a punched one is filled only when no other takes up space. */
    uint32_t number = (uint32_t)blocks_made(spool);
    if (spool->spare.len) {
        number = number_at(&spool->spare, count_of(&spool->spare) - 1);
        spool->spare.len -= sizeof number;
    }
    make_blocks(spool, (size_t)number + 1);
    give_block(spool, stream, number);
    return true;
}

/* Bytes whose blocks follow each other in the file, and so take one write. */
struct run {
    struct slice bytes;
    off_t place;
};

static bool write_run(const struct spool *spool, struct run run) {
    return !run.bytes.len || pwrite(spool->fd, run.bytes.ptr, run.bytes.len, run.place) == (ssize_t)run.bytes.len;
}

static bool add_part(struct spool *spool, struct spool_stream *stream, struct slice part, struct run *run) {
    bool has_room = (stream->blocks.len > 0 && stream->end % SPOOL_BLOCK_BYTES != 0) || add_block(spool, stream);
    if (!has_room) return false;
    struct spool_block *block = block_at(spool, number_of(stream, stream->end));
    block->checksum = libdeflate_crc32(block->checksum, part.ptr, part.len);
    off_t place = place_of(stream, stream->end);
    if (run->bytes.len && place == run->place + (off_t)run->bytes.len) {
        run->bytes.len += part.len;
        return true;
    }
    struct run earlier = *run;
    *run = (struct run){ part, place };
    return write_run(spool, earlier);
}

void spool_append(struct spool *spool, struct spool_stream *stream, struct slice bytes) {
    uint64_t end = stream->end + bytes.len;
    struct run run = { 0 };
    bool is_kept = true;
    for (struct slice part; is_kept && bytes.len > 0; stream->end += part.len) {
        slice_take(&bytes, MIN(bytes.len, left_in_block(stream->end)), &part);
        is_kept = add_part(spool, stream, part, &run);
    }
    stream->end = end;
    if (!is_kept || !write_run(spool, run)) spool_forget(spool, stream);
}

static bool is_sound(const struct spool *spool, const struct spool_stream *stream, uint64_t offset) {
    struct spool_block *block = block_at(spool, number_of(stream, offset));
    if (!block->doubted) return true;
    uint8_t bytes[SPOOL_BLOCK_BYTES];
    uint64_t from = MAX(stream->begin, offset - offset % SPOOL_BLOCK_BYTES);
    size_t len = MIN(left_in_block(from), stream->end - from);
    block->doubted = pread(spool->fd, bytes, len, place_of(stream, from)) != (ssize_t)len ||
                     libdeflate_crc32(0, bytes, len) != block->checksum;
    return !block->doubted;
}

bool spool_read(struct spool *spool, struct spool_stream *stream, uint64_t from, uint64_t to, struct buf *out) {
    assert(stream->begin <= from && to <= stream->end);
    size_t len_before = out->len;
    for (size_t len; from < to; from += len, out->len += len) {
        len = MIN(to - from, left_in_block(from));
        if (is_sound(spool, stream, from) &&
            pread(spool->fd, buf_reserve(out, len), len, place_of(stream, from)) == (ssize_t)len)
            continue;
        while (stream->begin <= from) drop_first_block(spool, stream);
        out->len = len_before;
        return false;
    }
    return true;
}

void spool_forget(struct spool *spool, struct spool_stream *stream) {
    while (stream->blocks.len > 0) drop_first_block(spool, stream);
    stream->begin = stream->end;
}

void spool_free(struct spool *spool) {
    buf_free(&spool->blocks);
    buf_free(&spool->spare);
}

void spool_list(const struct spool *spool, struct buf *entries) {
    uint32_t number = spool->oldest;
    for (size_t i = 0; i < spool->used_count; i++, number = block_at(spool, number)->newer) {
        struct spool_entry entry = { block_at(spool, number)->owner, number, block_at(spool, number)->checksum };
        buf_append(entries, slice_of(&entry, sizeof entry));
    }
}

static uint64_t blocks_needed(const struct spool_stream *stream) {
    return stream->begin >= stream->end ? 0
                                        : (stream->end - 1) / SPOOL_BLOCK_BYTES - stream->begin / SPOOL_BLOCK_BYTES + 1;
}

void spool_restore(struct spool *spool, const struct spool_entry *entries, size_t count,
                   struct spool_stream *const *streams, size_t stream_count) {
    for (const struct spool_entry *entry = entries; entry < entries + count; entry++) {
        if (entry->number >= SPOOL_BLOCKS_MAX) continue;
        make_blocks(spool, (size_t)entry->number + 1);
        if (block_at(spool, entry->number)->owner) continue;
        give_block(spool, entry->stream, entry->number);
        block_at(spool, entry->number)->checksum = entry->checksum;
        block_at(spool, entry->number)->doubted = true;
    }
    for (uint32_t number = 0; number < blocks_made(spool); number++)
        if (!block_at(spool, number)->owner) buf_append(&spool->spare, slice_of(&number, sizeof number));
    for (size_t i = 0; i < stream_count; i++)
        if (streams[i]->begin > streams[i]->end || count_of(&streams[i]->blocks) != blocks_needed(streams[i]))
            spool_forget(spool, streams[i]);
    spool->blocks_max = spool->used_count;
    /* Blocks that were made after the list would take up space for nobody. */
    off_t size = start_of(blocks_made(spool));
    if (lseek(spool->fd, 0, SEEK_END) > size) (void)!ftruncate(spool->fd, size);
}
