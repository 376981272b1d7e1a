#include "tests/unit/proto/tree/scratch.h"

#include "common/base/fs.h"

#include <dirent.h>
#include <ftw.h>
#include <sys/fsuid.h>

#define NOBODY 65534

int scratch_enter(void **state) {
    (void)umask(022);
    (void)setfsuid(NOBODY);
    char *path = *state = mem_strdup("/tmp/bothy-tree-test-XXXXXX");
    return mkdtemp(path) ? chdir(path) : -1;
}

static int unlock(const char *path, const struct stat *status, int kind, struct FTW *position) {
    return S_ISDIR(status->st_mode) ? chmod(path, 0700) : 0;
}

int scratch_leave(void **state) {
    scoped(drop_mem) char *path = *state;
    struct err err;
    (void)setfsuid(getuid());
    return chdir("/") < 0 || nftw(path, unlock, 16, FTW_PHYS) < 0 ? -1 : fs_remove_tree(path, &err);
}

void make_file(const char *path, const char *content, mode_t mode) {
    scoped(drop_fd) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_true(fd >= 0);
    assert_int_equal(fs_write_all(fd, slice_str(content)), 0);
    assert_int_equal(fchmod(fd, mode), 0);
}

void make_dir(const char *path) {
    struct err err;
    assert_ok(fs_make_dirs(AT_FDCWD, path, 0755, &err), &err);
}

void assert_file(const char *path, const char *content) {
    struct err err;
    scoped(buf_free) struct buf found = { 0 };
    assert_ok(fs_read(AT_FDCWD, path, 16 * MIB, &found, &err), &err);
    assert_string_equal(buf_cstr(&found), content);
}

struct stat status_of(const char *path) {
    struct stat status;
    if (lstat(path, &status) < 0) fail_msg("%s is missing", path);
    return status;
}

mode_t mode_of(const char *path) { return status_of(path).st_mode & ALLPERMS; }

size_t entries_in(const char *path) {
    DIR *dir = opendir(path);
    assert_non_null(dir);
    size_t count = 0;
    while (readdir(dir)) count++;
    (void)closedir(dir);
    return count - 2;
}

int copy_tree(const char *source, enum tree_placement placement, const char *destination, struct err *err) {
    struct tree_reader *reader;
    if (tree_reader_open(AT_FDCWD, source, NULL, &reader, err) < 0) return -1;
    scoped(drop_mem) char *root = tree_root_name(source);
    struct tree_writer *writer = tree_writer_new(
        AT_FDCWD, &(struct tree_writer_options){ .placement = placement, .destination = destination, .root = root });
    const Bothy__V1__File *file;
    int rc;
    while ((rc = tree_reader_next(reader, &file, err)) > 0 && (rc = tree_writer_add(writer, file, err)) == 0) continue;
    if (rc == 0) rc = tree_writer_finish(writer, err);
    tree_reader_free(reader);
    tree_writer_free(writer);
    return rc;
}
