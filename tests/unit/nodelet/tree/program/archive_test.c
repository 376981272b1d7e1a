#include "common/base/fs.h"
#include "nodelet/tree/program/archive/entry.h"
#include "nodelet/tree/program/archive/format.h"
#include "nodelet/tree/program/archive/pack.h"
#include "nodelet/tree/program/archive/unpack.h"
#include "tests/unit/nodelet/tree/program/layers.h"

#include <sys/xattr.h>

#define IMAGE "etc/ etc/gone=1 etc/kept=1 hid/ hid/old=1 .wh.x=1"
#define DISK "etc/ -etc/gone hid/! hid/new=2 link>etc -.wh.x x=3"
#define BLOCK_BYTES 4096

static const struct tree_image identity = { "name", "sha256:0" };

static int read_once(void *rest, struct slice *ret_bytes, struct err *err) {
    struct slice *bytes = rest;
    return bytes->len > 0 && slice_take(bytes, bytes->len, ret_bytes);
}

static int unpack_into(int disk_fd, const struct stack *image, struct slice archive, struct err *err) {
    const struct unpack_options options = { disk_fd, image, &identity, GIB };
    return unpack_disk(&options, (struct source){ read_once, &archive }, err);
}

/* An archive of it must give the same files back, or be refused. */
static bool is_accepted(int disk_fd, const struct stack *image, struct slice archive) {
    struct err err;
    scoped(drop_fd) int copy_fd = layer_of("");
    if (unpack_into(copy_fd, image, archive, &err) < 0) return false;
    assert_diff(disk_fd, copy_fd, image, "");
    return true;
}

static void no_cut_and_no_flipped_bit_changes_what_arrives(void **state) {
    struct err err;
    scoped(stack_close) struct stack image = { 0 };
    stack_add_image_layer(&image, layer_of(IMAGE));
    scoped(drop_fd) int disk_fd = layer_of(DISK);
    scoped(buf_free) struct buf archive = { 0 };
    assert_ok(pack_disk(disk_fd, &identity, sink_into(&archive), &err), &err);
    assert_true(is_accepted(disk_fd, &image, buf_slice(&archive)));
    for (size_t i = 0; i < archive.len; i++) {
        assert_false(is_accepted(disk_fd, &image, slice_of(archive.ptr, i)));
        archive.ptr[i] ^= 1 << i % 8;
        (void)is_accepted(disk_fd, &image, buf_slice(&archive));
        archive.ptr[i] ^= 1 << i % 8;
    }
}

static void imported_directory_of_the_image_needs_no_write_to_be_entered(void **state) {
    struct err err;
    scoped(stack_close) struct stack image = { 0 };
    stack_add_image_layer(&image, layer_of(IMAGE));
    scoped(drop_fd) int disk_fd = layer_of(DISK), copy_fd = layer_of("");
    scoped(buf_free) struct buf archive = { 0 };
    assert_ok(pack_disk(disk_fd, &identity, sink_into(&archive), &err), &err);
    assert_ok(unpack_into(copy_fd, &image, buf_slice(&archive), &err), &err);
    scoped(drop_fd) int etc_fd = openat(copy_fd, "etc", O_RDONLY | O_CLOEXEC);
    assert_int_equal(fgetxattr(etc_fd, "trusted.overlay.origin", NULL, 0), 0);
}

static void export_that_fails_leaves_no_whole_archive(void **state) {
    struct err err;
    scoped(drop_fd) int disk_fd = layer_of("a=1"), copy_fd = layer_of("");
    scoped(buf_free) struct buf path = { 0 }, archive = { 0 };
    for (int depth = 0; depth < 257; depth++) buf_printf(&path, "d/");
    assert_ok(fs_make_dirs(disk_fd, buf_cstr(&path), 0755, &err), &err);
    assert_int_equal(pack_disk(disk_fd, &identity, sink_into(&archive), &err), -1);
    assert_err(&err, ERR_TOO_BIG, "over 256 levels");
    assert_int_equal(unpack_into(copy_fd, &(struct stack){ 0 }, buf_slice(&archive), &err), -1);
}

static void file_with_too_many_holes_keeps_its_bytes_and_its_large_holes(void **state) {
    const off_t far = (off_t)1 << 50;
    scoped(drop_fd) int disk_fd = layer_of("holes="), fd = openat(disk_fd, "holes", O_RDWR | O_CLOEXEC);
    for (off_t i = 0; i <= ENTRY_STRETCHES_MAX; i++) assert_int_equal(pwrite(fd, &i, sizeof i, i * 2 * BLOCK_BYTES), 8);
    assert_int_equal(pwrite(fd, "end", 3, far), 3);
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    scoped(drop_entry) struct archive_entry *entry = entry_new("holes", &status);
    archive_entry_set_size(entry, status.st_size);
    assert_int_equal(entry_add_stretches(entry, fd), 0);
    la_int64_t start, len;
    assert_int_equal(archive_entry_sparse_reset(entry), 2);
    (void)archive_entry_sparse_next(entry, &start, &len);
    assert_true(start == 0 && len == (2 * ENTRY_STRETCHES_MAX + 1) * BLOCK_BYTES);
    (void)archive_entry_sparse_next(entry, &start, &len);
    assert_true(start == far && len == 3);
}

static void names_that_look_like_marks_survive(void **state) {
    static const char *const paths[] = { "/a", "/.wh.a", "/.wh..wh..opq", "/.wh.d/.wh..wh..name.wh.a", "/.wh." };
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        for (enum format_kind kind = FORMAT_FILE, read_kind; kind <= FORMAT_OPAQUE_MARK; kind++) {
            struct err err;
            scoped(drop_mem) char *name = format_entry_name(paths[i], kind),
                                  *path = format_entry_path(name, &read_kind, &err);
            assert_non_null(path);
            assert_string_equal(path, paths[i]);
            assert_int_equal(read_kind, kind);
        }
    static const char *const senseless[] = { "",
                                             ".",
                                             "rooted/a",
                                             "root/.wh.",
                                             "root/.wh..",
                                             "root/.wh.a/b",
                                             "root/.wh..wh..plnk",
                                             "root/.wh..wh..namea",
                                             "root/a/.wh..wh..opq/b" };
    for (size_t i = 0; i < COUNT_OF(senseless); i++) {
        struct err err;
        enum format_kind kind;
        assert_null(format_entry_path(senseless[i], &kind, &err));
        assert_err(&err, ERR_BAD_ARCHIVE, senseless[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_cut_and_no_flipped_bit_changes_what_arrives),
        cmocka_unit_test(imported_directory_of_the_image_needs_no_write_to_be_entered),
        cmocka_unit_test(export_that_fails_leaves_no_whole_archive),
        cmocka_unit_test(file_with_too_many_holes_keeps_its_bytes_and_its_large_holes),
        cmocka_unit_test(names_that_look_like_marks_survive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
