#include "nodelet/tree/program/stock/stock.h"

#include "bothy/internal/v1/tree.pb-c.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "nodelet/tree/program/archive/pack.h"
#include "nodelet/tree/program/stock/cut.h"
#include "proto/tree/path.h"
#include "proto/wire/message.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <openssl/sha.h>
#include <sys/random.h>
#include <zstd.h>

#define ZSTD_LEVEL 1

struct storing {
    const struct tree_job *job;
    struct memo *memo;
    const struct depot *depot;
    ZSTD_CCtx *zstd;
    struct pack_id pack_id;
    struct buf pack;
    struct map packs; /* The id of each that the tree needs, by its hex. */
    uint64_t total_bytes;
    struct buf uncut;           /* Of the listing. */
    struct buf listing, record; /* Its chunks so far; and scratch for the memo. */
    struct buf content;
};

static int send_pack(struct storing *storing, struct err *err) {
    const struct depot *depot = storing->depot;
    int rc = storing->pack.len ? depot->put(depot->ctx, &storing->pack_id, buf_slice(&storing->pack), err) : 0;
    buf_consume(&storing->pack, storing->pack.len);
    return rc;
}

static int make_room(struct storing *storing, size_t len, struct err *err) {
    if (storing->pack.len + len > PACK_BYTES && send_pack(storing, err) < 0) return -1;
    if (storing->pack.len) return 0;
    storing->pack_id = storing->job->pack_prefix;
    if (getrandom(storing->pack_id.bytes + PACK_ID_BYTES / 2, PACK_ID_BYTES / 2, 0) == PACK_ID_BYTES / 2) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot name a pack");
}

static int add_chunk(struct storing *storing, struct slice bytes, bool may_compress, struct chunk *ret_chunk,
                     struct err *err) {
    struct chunk chunk = { .bytes = htole32((uint32_t)bytes.len) };
    const struct chunk *known = memo_find_chunk(storing->memo, SHA256(bytes.ptr, bytes.len, chunk.sha256));
    if (known && (may_compress || known->bytes == known->stored_bytes)) {
        *ret_chunk = *known;
        return 0;
    }
    if (make_room(storing, bytes.len, err) < 0) return -1;
    uint8_t *room = buf_reserve(&storing->pack, bytes.len);
    size_t len =
        may_compress ? ZSTD_compressCCtx(storing->zstd, room, bytes.len - 1, bytes.ptr, bytes.len, ZSTD_LEVEL) : 0;
    if (!len || ZSTD_isError(len)) memcpy(room, bytes.ptr, len = bytes.len);
    chunk.pack = storing->pack_id;
    chunk.offset = htole32((uint32_t)storing->pack.len);
    chunk.stored_bytes = htole32((uint32_t)len);
    storing->pack.len += len;
    memo_add_chunk(storing->memo, &chunk);
    *ret_chunk = chunk;
    return 0;
}

/* Takes chunks from the front of `bytes`, and appends their steps. Unless `is_all`, it leaves what may yet grow. */
static int cut(struct storing *storing, struct buf *bytes, enum cut_rarity rarity, bool is_all, uint64_t *hole_bytes,
               struct buf *steps, struct err *err) {
    while (bytes->len >= (is_all ? 1 : CUT_BYTES_MAX)) {
        struct chunk chunk;
        size_t len = cut_length(buf_slice(bytes), rarity);
        if (add_chunk(storing, slice_of(bytes->ptr, len), true, &chunk, err) < 0) return -1;
        buf_append(steps, slice_of(&(struct step){ htole64(*hole_bytes), chunk }, sizeof(struct step)));
        buf_consume(bytes, len);
        *hole_bytes = 0;
    }
    return 0;
}

static int read_file(struct storing *storing, int fd, off_t size, const char *path, struct buf *recipe,
                     struct err *err) {
    struct buf *content = &storing->content;
    off_t at = 0;
    for (off_t start; at < size && ((start = lseek(fd, at, SEEK_DATA)) >= 0 || errno != ENXIO);) {
        off_t end = start < 0 ? -1 : lseek(fd, start, SEEK_HOLE);
        if (end < 0) return tree_path_fail(err, errno, "read", path);
        uint64_t hole_bytes = (uint64_t)(start - at);
        for (at = start; at < end;) {
            ssize_t got = pread(fd, buf_reserve(content, MIB), (size_t)MIN(end - at, (off_t)MIB), at);
            if (got <= 0) return tree_path_fail(err, got < 0 ? errno : EIO, "read", path);
            content->len += (size_t)got;
            at += got;
            if (cut(storing, content, CUT_CONTENT, at == end, &hole_bytes, recipe, err) < 0) return -1;
        }
    }
    if (at < size) buf_append(recipe, slice_of(&(struct step){ htole64((uint64_t)(size - at)) }, sizeof(struct step)));
    return 0;
}

/* Notes the packs that those steps need, and passes them on to the next memo. */
static int account_for(struct storing *storing, const struct stat *status, struct slice steps, struct err *err) {
    for (const struct step *step = (const struct step *)steps.ptr; (const uint8_t *)step < steps.ptr + steps.len;
         step++) {
        char hex[2 * PACK_ID_BYTES + 1];
        text_hex(slice_of(&step->chunk.pack, PACK_ID_BYTES), hex);
        if (step->chunk.stored_bytes && !map_get(&storing->packs, hex))
            map_put(&storing->packs, hex, mem_copy(&step->chunk.pack, PACK_ID_BYTES));
    }
    buf_consume(&storing->record, storing->record.len);
    memo_write(&storing->record, status, steps);
    return storing->depot->memo.write(storing->depot->memo.ctx, buf_slice(&storing->record), err);
}

static int describe_file(void *ctx, int fd, const struct stat *status, const char *path, struct buf *recipe,
                         struct err *err) {
    struct storing *storing = ctx;
    struct slice known;
    if (status->st_size == 0) return 0;
    if ((storing->total_bytes += (uint64_t)MIN(status->st_blocks * 512, status->st_size)) >
        TREE_EXPANSION_MAX * storing->job->disk_bytes)
        return err_set(err, ERR_TOO_BIG, 0,
                       "its files share so many blocks that they hold over %d times its disk; remove some copies, or "
                       "raise the disk",
                       TREE_EXPANSION_MAX);
    bool is_known = memo_find_file(storing->memo, status, &known);
    if (is_known) buf_append(recipe, known);
    if (!is_known && read_file(storing, fd, status->st_size, path, recipe, err) < 0) return -1;
    bool is_settled = is_known || status->st_ctim.tv_sec + STOCK_RACY_S < storing->job->moment_us / US_PER_S;
    return account_for(storing, is_settled ? status : NULL, buf_slice(recipe), err);
}

static int take_listing(void *ctx, struct slice bytes, struct err *err) {
    struct storing *storing = ctx;
    buf_append(&storing->uncut, bytes);
    return cut(storing, &storing->uncut, CUT_LISTING, false, &(uint64_t){ 0 }, &storing->listing, err);
}

static int add_manifest(struct storing *storing, struct chunk *ret_tree, struct err *err) {
    scoped(buf_free) struct buf chunks = { 0 }, packs = { 0 }, packed = { 0 };
    for (size_t at = 0; at < storing->listing.len; at += sizeof(struct step))
        buf_append(&chunks, chunk_slice(&((const struct step *)(storing->listing.ptr + at))->chunk));
    MAP_FOREACH(entry, &storing->packs) buf_append(&packs, slice_of(entry->value, PACK_ID_BYTES));
    Bothy__Internal__V1__TreeManifest manifest = BOTHY__INTERNAL__V1__TREE_MANIFEST__INIT;
    manifest.version = TREE_FORMAT;
    manifest.listing = bytes_of_slice(buf_slice(&chunks));
    manifest.packs = bytes_of_slice(buf_slice(&packs));
    message_pack(&manifest, &packed);
    if (packed.len > PACK_BYTES_MAX) return err_set(err, ERR_TOO_BIG, 0, "it has too many files to store; remove some");
    if (add_chunk(storing, buf_slice(&packed), false, ret_tree, err) < 0) return -1;
    return account_for(storing, NULL, slice_of(&(struct step){ 0, *ret_tree }, sizeof(struct step)), err);
}

int stock_store(const struct tree_job *job, int disk_fd, struct memo *memo, const struct depot *depot,
                struct chunk *ret_tree, struct err *err) {
    struct storing storing = { .job = job, .memo = memo, .depot = depot, .zstd = ZSTD_createCCtx() };
    if (!storing.zstd) abort();
    bool failed = pack_listing(disk_fd, &(struct pack_listing){ job->bare, describe_file, &storing },
                               (struct sink){ take_listing, &storing }, err) < 0 ||
                  cut(&storing, &storing.uncut, CUT_LISTING, true, &(uint64_t){ 0 }, &storing.listing, err) < 0 ||
                  account_for(&storing, NULL, buf_slice(&storing.listing), err) < 0 ||
                  add_manifest(&storing, ret_tree, err) < 0 || send_pack(&storing, err) < 0;
    (void)ZSTD_freeCCtx(storing.zstd);
    map_clear(&storing.packs, free);
    struct buf *const bufs[] = { &storing.pack, &storing.uncut, &storing.listing, &storing.record, &storing.content };
    for (size_t i = 0; i < COUNT_OF(bufs); i++) buf_free(bufs[i]);
    return failed ? -1 : 0;
}
