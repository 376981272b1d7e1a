/* An import: nothing may land outside the disk, and whatever is accepted must be exported and imported unchanged.
 * Input: a line, then what it names: the "entries" that follow a good manifest, a "manifest", or a "zstd" stream. */
#include "common/base/fs.h"
#include "nodelet/tree/program/archive/format.h"
#include "nodelet/tree/program/archive/pack.h"
#include "nodelet/tree/program/archive/squeeze.h"
#include "nodelet/tree/program/archive/unpack.h"
#include "nodelet/tree/program/diff/diff.h"
#include "tests/fuzz/support/box.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/fuzz/support/tar.h"

#define SIZE_AT 124

static const struct tree_image identity = { "name", "digest" };

static int append(void *out, struct slice bytes, struct err *err) {
    buf_append(out, bytes);
    return 0;
}

static int next_piece(void *ctx, struct slice *ret_bytes, struct err *err) {
    struct slice *rest = ctx;
    if (rest->len == 0) return 0;
    *ret_bytes = take_piece(rest, false);
    return 1;
}

static void make_archive(struct slice entries, struct buf *out) {
    scoped(buf_free) struct buf manifest = { 0 }, tar = { 0 };
    uint8_t head[2 * BLOCK_BYTES] = FORMAT_MANIFEST;
    format_write_manifest(&identity, &manifest);
    (void)snprintf((char *)head + SIZE_AT, 12, "%011zo", manifest.len);
    memcpy(head + MAGIC_AT, "ustar  ", 8);
    memcpy(head + BLOCK_BYTES, manifest.ptr, manifest.len);
    buf_append(&tar, slice_of(head, sizeof head));
    buf_append(&tar, entries);
    mend_checksums(tar.ptr, tar.len);
    struct err err;
    struct squeezer *squeezer = squeezer_new((struct sink){ append, out });
    require(squeezer_write(squeezer, buf_slice(&tar), &err) == 0 && squeezer_finish(squeezer, &err) == 0);
    squeezer_free(squeezer);
}

static int make_directory(int box_fd, const char *path) {
    require(mkdirat(box_fd, path, 0755) == 0);
    int fd = openat(box_fd, path, O_RDONLY | O_CLOEXEC);
    require(fd >= 0);
    return fd;
}

static bool unpack(int disk_fd, const struct stack *image, struct slice archive) {
    struct err err;
    const struct unpack_options options = { disk_fd, image, &identity, 4 * MIB };
    return succeeded(unpack_disk(&options, (struct source){ next_piece, &archive }, &err), &err);
}

static void try_archive(int box_fd, struct slice archive) {
    scoped(drop_fd) int disks_fd = make_directory(box_fd, "home/disks"), first_fd = make_directory(disks_fd, "first"),
                        second_fd = make_directory(disks_fd, "second");
    scoped(stack_close) struct stack image = { 0 };
    stack_add_image_layer(&image, openat(box_fd, "home/to", O_RDONLY | O_CLOEXEC));
    if (!unpack(first_fd, &image, archive)) return;
    struct err err;
    scoped(buf_free) struct buf again = { 0 }, changes = { 0 };
    require(pack_disk(first_fd, &identity, (struct sink){ append, &again }, &err) == 0);
    require(unpack(second_fd, &image, buf_slice(&again)));
    const DiffRequest request = BOTHY__V1__SNAPSHOT_SERVICE_DIFF_REQUEST__INIT;
    require(diff_disks(first_fd, second_fd, &image, &request, (struct sink){ append, &changes }, &err) == 0);
    require(changes.len == 0);
}

void fuzz(struct slice input) {
    struct err err;
    scoped(drop_mem) char *kind = take_line(&input);
    if (text_equal(kind, "manifest")) {
        (void)succeeded(format_read_manifest(input, &(struct tree_image){ 0 }, &err), &err);
        return;
    }
    scoped(buf_free) struct buf archive = { 0 };
    text_equal(kind, "zstd") ? buf_append(&archive, input) : make_archive(input, &archive);
    int box_fd = box_open(true);
    try_archive(box_fd, buf_slice(&archive));
    scoped(drop_mem) char *disks = mem_printf("/proc/self/fd/%d/home/disks", box_fd);
    require(fs_remove_tree(disks, &err) == 0);
    box_check();
}
