#include "nodelet/tree/program/stock/stock.h"

#include "bothy/internal/v1/tree.pb-c.h"
#include "common/base/fs.h"
#include "common/base/text.h"
#include "proto/seal.h"
#include "proto/tree/path.h"
#include "proto/wire/message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <linux/fs.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <zstd.h>

/* Parts of packs that are kept, since a chunk's neighbours are mostly wanted next. */
#define WINDOW_COUNT 24
#define WINDOW_BYTES (512 * KIB)
#define CLONE_BYTES_MIN (4 * KIB) /* A smaller file lies in its inode. */

struct window {
    struct pack_id pack;
    uint32_t offset;
    struct buf bytes;
    uint64_t last_use;
};

struct fetching {
    const struct tree_job *job;
    const struct depot *depot;
    int disk_fd;
    ZSTD_DCtx *zstd;
    struct window windows[WINDOW_COUNT];
    uint64_t use_count, total_bytes;
    struct slice listing; /* The chunks that are still to come. */
    struct buf listed, content;
    struct map paths; /* The first file with each recipe, by its checksum. */
    /* The last file, which has its final times only once the next has begun. */
    int last_fd;
    struct buf last_recipe;
};

static int refuse(struct err *err) {
    return err_set(err, ERR_DATA_LOSS, 0, "the store holds a tree that makes no sense");
}

static int read_stored(struct fetching *fetching, const struct chunk *chunk, struct slice *ret_bytes, struct err *err) {
    uint32_t offset = le32toh(chunk->offset), len = le32toh(chunk->stored_bytes);
    struct window *window = NULL, *oldest = fetching->windows;
    for (struct window *each = fetching->windows; !window && each < fetching->windows + WINDOW_COUNT; each++) {
        if (each->last_use < oldest->last_use) oldest = each;
        if (memcmp(&each->pack, &chunk->pack, PACK_ID_BYTES) == 0 && each->offset <= offset &&
            offset + len <= each->offset + each->bytes.len)
            window = each;
    }
    if (!window) {
        struct slice got;
        uint32_t wanted = MAX(len, (uint32_t)(offset ? WINDOW_BYTES : PACK_BYTES));
        if (fetching->depot->get(fetching->depot->ctx, &chunk->pack, offset, wanted, &got, err) < 0) return -1;
        window = oldest;
        buf_free(&window->bytes);
        *window = (struct window){ chunk->pack, offset };
        buf_append(&window->bytes, got);
    }
    window->last_use = ++fetching->use_count;
    *ret_bytes = slice_of(window->bytes.ptr + (offset - window->offset), MIN(len, window->bytes.len));
    return 0;
}

/* In place of what `out` held. */
static int read_chunk(struct fetching *fetching, struct slice place, struct buf *out, struct err *err) {
    struct chunk chunk;
    struct slice stored;
    if (!chunk_parse(place, &chunk)) return refuse(err);
    if (read_stored(fetching, &chunk, &stored, err) < 0) return -1;
    buf_consume(out, out->len);
    if (chunk.bytes == chunk.stored_bytes) {
        buf_append(out, stored);
    } else {
        size_t room = le32toh(chunk.bytes),
               len = ZSTD_decompressDCtx(fetching->zstd, buf_reserve(out, room), room, stored.ptr, stored.len);
        out->len = ZSTD_isError(len) ? 0 : len;
    }
    return seal_check_chunk(&chunk, buf_slice(out), err);
}

static int remember(struct fetching *fetching, const struct stat *status, struct slice steps, struct err *err) {
    scoped(buf_free) struct buf record = { 0 };
    memo_write(&record, status, steps);
    return fetching->depot->memo.write(fetching->depot->memo.ctx, buf_slice(&record), err);
}

static int remember_chunk(struct fetching *fetching, const struct chunk *chunk, struct err *err) {
    return remember(fetching, NULL, slice_of(&(struct step){ 0, *chunk }, sizeof(struct step)), err);
}

static int remember_last_file(struct fetching *fetching, struct err *err) {
    scoped(drop_fd) int fd = take_fd(&fetching->last_fd);
    struct stat status;
    int rc =
        remember(fetching, fd >= 0 && fstat(fd, &status) == 0 ? &status : NULL, buf_slice(&fetching->last_recipe), err);
    buf_consume(&fetching->last_recipe, fetching->last_recipe.len);
    return rc;
}

/* Copies shared their blocks on the node that stored them, and might not fit the disk otherwise. */
static bool clone_earlier(struct fetching *fetching, int fd, struct slice recipe, const char *path) {
    if (recipe.len == sizeof(struct step) && le32toh(((const struct step *)recipe.ptr)->chunk.bytes) < CLONE_BYTES_MIN)
        return false;
    struct sha256_hex sum = crypto_sha256_hex(recipe);
    const char *earlier = map_get(&fetching->paths, sum.text);
    if (!earlier) return map_put(&fetching->paths, sum.text, mem_printf(".%s", path));
    struct open_how how = { .flags = O_RDONLY | O_CLOEXEC, .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
    scoped(drop_fd) int earlier_fd = (int)syscall(SYS_openat2, fetching->disk_fd, earlier, &how, sizeof how);
    return earlier_fd >= 0 && ioctl(fd, FICLONE, earlier_fd) == 0;
}

static int take_step(struct fetching *fetching, int fd, const struct step *step, const char *path, struct err *err) {
    off_t end = step->hole_bytes ? lseek(fd, (off_t)(le64toh(step->hole_bytes) & INT64_MAX), SEEK_CUR) : 0;
    if (end < 0 || (!step->chunk.stored_bytes && ftruncate(fd, end) < 0))
        return tree_path_fail(err, errno, "write", path);
    if (!step->chunk.stored_bytes) return 0;
    if (read_chunk(fetching, chunk_slice(&step->chunk), &fetching->content, err) < 0) return -1;
    if ((fetching->total_bytes += fetching->content.len) > TREE_EXPANSION_MAX * fetching->job->disk_bytes)
        return err_set(err, ERR_TOO_BIG, 0, "its files are too large for a disk of %s; raise that",
                       text_size(fetching->job->disk_bytes).text);
    return fs_write_all(fd, buf_slice(&fetching->content)) < 0 ? tree_path_fail(err, errno, "write", path) : 0;
}

static int fill_file(void *ctx, int fd, struct slice recipe, const char *path, struct err *err) {
    struct fetching *fetching = ctx;
    if (recipe.len % sizeof(struct step)) return refuse(err);
    if (!recipe.len) return 0;
    if (remember_last_file(fetching, err) < 0) return -1;
    fetching->last_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    buf_append(&fetching->last_recipe, recipe);
    if (clone_earlier(fetching, fd, recipe, path)) return 0;
    for (struct slice step; slice_take(&recipe, sizeof(struct step), &step);)
        if (take_step(fetching, fd, (const struct step *)step.ptr, path, err) < 0) return -1;
    return 0;
}

static int read_listing(void *ctx, struct slice *ret_bytes, struct err *err) {
    struct fetching *fetching = ctx;
    struct slice place;
    if (!slice_take(&fetching->listing, sizeof(struct chunk), &place)) return 0;
    if (read_chunk(fetching, place, &fetching->listed, err) < 0 ||
        remember_chunk(fetching, (const struct chunk *)place.ptr, err) < 0)
        return -1;
    *ret_bytes = buf_slice(&fetching->listed);
    return 1;
}

static int fetch(struct fetching *fetching, const struct stack *image, const struct chunk *tree, struct err *err) {
    if (read_chunk(fetching, chunk_slice(tree), &fetching->content, err) < 0) return -1;
    scoped(drop_message) Bothy__Internal__V1__TreeManifest *manifest =
        seal_open_chunk(tree, buf_slice(&fetching->content), &bothy__internal__v1__tree_manifest__descriptor, err);
    if (!manifest) return -1;
    fetching->listing = slice_of_bytes(manifest->listing);
    const struct unpack_options options = {
        .disk_fd = fetching->disk_fd, .image = image, .fill = fill_file, .ctx = fetching, .bare = fetching->job->bare
    };
    if (unpack_disk(&options, (struct source){ read_listing, fetching }, err) < 0) return -1;
    return remember_last_file(fetching, err) < 0 ? -1 : remember_chunk(fetching, tree, err);
}

int stock_fetch(const struct tree_job *job, int disk_fd, const struct stack *image, const struct chunk *tree,
                const struct depot *depot, struct err *err) {
    struct fetching fetching = {
        .job = job, .depot = depot, .disk_fd = disk_fd, .zstd = ZSTD_createDCtx(), .last_fd = -1
    };
    if (!fetching.zstd) abort();
    int rc = fetch(&fetching, image, tree, err);
    (void)ZSTD_freeDCtx(fetching.zstd);
    drop_fd(&fetching.last_fd);
    map_clear(&fetching.paths, free);
    for (size_t i = 0; i < WINDOW_COUNT; i++) buf_free(&fetching.windows[i].bytes);
    buf_free(&fetching.listed);
    buf_free(&fetching.content);
    buf_free(&fetching.last_recipe);
    return rc;
}
