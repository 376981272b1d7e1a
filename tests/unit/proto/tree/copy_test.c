/* The reader feeding the writer. */
#include "common/base/buf.h"
#include "proto/tree/path.h"
#include "proto/tree/twins.h"
#include "tests/unit/proto/tree/scratch.h"

#include <fcntl.h>
#include <stdio.h>

static void set_time(const char *path, time_t seconds) {
    const struct timespec times[2] = { { seconds, 123456789 }, { seconds, 123456789 } };
    assert_int_equal(utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW), 0);
}

static void modes_times_links_and_odd_names_are_kept(void **state) {
    make_dir("from/empty");
    make_dir("from/locked");
    make_file("from/locked/tool", "#!/bin/sh\n", 0751);
    make_file("from/caf\xe9 \n", "", 0600);
    assert_int_equal(symlink("../no\xffwhere", "from/link"), 0);
    assert_int_equal(mkfifo("from/pipe", 0600), 0);
    assert_int_equal(chmod("from/locked", 0555) | chmod("from", 0750), 0);
    const char *names[] = { "locked/tool", "locked", "empty", "link", "caf\xe9 \n", "." };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        scoped(drop_mem) char *path = tree_path_join("from", names[i]);
        set_time(path, 1000000 + (time_t)i);
    }

    struct err err;
    assert_ok(copy_tree("from", TREE_EXACT, "new/to", &err), &err);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        scoped(drop_mem) char *from = tree_path_join("from", names[i]), *to = tree_path_join("new/to", names[i]);
        assert_int_equal(status_of(to).st_mode, status_of(from).st_mode);
        assert_int_equal(status_of(to).st_mtim.tv_sec, 1000000 + i);
        assert_int_equal(status_of(to).st_mtim.tv_nsec, status_of(from).st_mtim.tv_nsec);
    }
    assert_file("new/to/locked/tool", "#!/bin/sh\n");
    char target[32] = "";
    assert_true(readlink("new/to/link", target, sizeof target - 1) > 0);
    assert_string_equal(target, "../no\xffwhere");
    assert_int_equal(entries_in("new/to"), 4);
}

static void files_of_any_size_around_a_part_arrive_whole(void **state) {
    const size_t sizes[] = { TREE_PART_BYTES - 1, TREE_PART_BYTES, TREE_PART_BYTES + 1, 3 * TREE_PART_BYTES };
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        scoped(drop_mem) char *content = mem_alloc(sizes[i] + 1, 1);
        for (size_t at = 0; at < sizes[i]; at++) content[at] = (char)('a' + at % 23);
        make_file("from", content, 0644);
        struct err err;
        assert_ok(copy_tree("from", TREE_EXACT, "to", &err), &err);
        assert_file("to", content);
    }
    assert_int_equal(entries_in("."), 2);
}

static void destination_is_read_as_cp_reads_it(void **state) {
    make_dir("from");
    make_dir("there");
    make_file("from/f", "x", 0644);
    assert_int_equal(symlink("from", "alias") | symlink("there", "door"), 0);
    const char *cases[][3] = {
        { "from", "new", "new/f" },       { "from", "there", "there/from/f" },  { "from", "made/", "made/from/f" },
        { "from/.", "there", "there/f" }, { "from/f", "a/b", "a/b" },           { "from/f", "c/", "c/f" },
        { "from/f", ".", "f" },           { "alias", "door", "there/alias/f" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        assert_ok(copy_tree(cases[i][0], TREE_LIKE_CP, cases[i][1], &err), &err);
        assert_file(cases[i][2], "x");
    }
}

static void exact_placement_merges_and_leaves_the_directory_its_mode(void **state) {
    make_dir("from");
    make_file("from/f", "new", 0644);
    assert_int_equal(mkdir("to", 0700), 0);
    make_file("to/f", "old", 0444);
    make_file("to/other", "kept", 0644);
    struct err err;
    assert_ok(copy_tree("from", TREE_EXACT, "to", &err), &err);
    assert_file("to/f", "new");
    assert_file("to/other", "kept");
    assert_int_equal(mode_of("to"), 0700);

    assert_int_equal(copy_tree("from/f", TREE_EXACT, "to", &err), -1);
    assert_err(&err, ERR_IS_A_DIRECTORY, "cannot write to: Is a directory");
    assert_int_equal(entries_in("."), 2);
}

static void more_read_only_directories_than_the_writer_remembers(void **state) {
    enum { COUNT = 600 }; /* Pairs. */
    char path[64];
    for (int i = 0; i < COUNT; i++) {
        (void)snprintf(path, sizeof path, "from/%d/in", i);
        make_dir(path);
        (void)snprintf(path, sizeof path, "from/%d", i);
        assert_int_equal(chmod(path, 0555), 0);
    }
    assert_int_equal(chmod("from", 0555), 0);
    struct err err;
    assert_ok(copy_tree("from", TREE_EXACT, "to", &err), &err);
    assert_int_equal(mode_of("to"), 0555);
    for (int i = 0; i < COUNT; i++) {
        (void)snprintf(path, sizeof path, "to/%d", i);
        assert_int_equal(mode_of(path), 0555);
        assert_int_equal(entries_in(path), 1);
    }
}

static void deepest_tree_is_copied_and_a_deeper_one_refused(void **state) {
    scoped(buf_free) struct buf path = { 0 };
    buf_printf(&path, "from");
    for (int i = 0; i < TREE_DEPTH_MAX; i++) buf_printf(&path, "/d");
    make_dir(buf_cstr(&path));
    struct err err;
    assert_ok(copy_tree("from", TREE_EXACT, "to", &err), &err);
    buf_printf(&path, "/d");
    make_dir(buf_cstr(&path));
    assert_int_equal(copy_tree("from", TREE_EXACT, "to", &err), -1);
    assert_err(&err, ERR_TOO_BIG, "from is over 256 levels deep");
}

static void failures_name_the_path_and_the_cause(void **state) {
    struct err err;
    assert_int_equal(copy_tree("absent", TREE_EXACT, "to", &err), -1);
    assert_err(&err, ERR_FILE_NOT_FOUND, "cannot read absent: No such file");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_int_equal(copy_tree("pipe", TREE_EXACT, "to", &err), -1);
    assert_err(&err, ERR_FAILED_PRECONDITION, "cannot read pipe: it is a socket, pipe or device");

    make_dir("from");
    make_file("from/secret", "", 0200);
    assert_int_equal(copy_tree("from", TREE_EXACT, "to", &err), -1);
    assert_err(&err, ERR_FILE_ACCESS_DENIED, "cannot read from/secret: Permission denied");
    assert_int_equal(chmod("from/secret", 0600) | chmod("to", 0555), 0);
    assert_int_equal(copy_tree("from", TREE_EXACT, "to", &err), -1);
    assert_err(&err, ERR_FILE_ACCESS_DENIED, "cannot write to/secret: Permission denied");
}

static void growing_file_ends_at_the_size_it_had(void **state) {
    make_file("log", "", 0644);
    assert_int_equal(truncate("log", TREE_PART_BYTES + 1), 0);
    struct err err;
    struct tree_reader *reader = NULL;
    const Bothy__V1__File *file = NULL;
    assert_ok(tree_reader_open(AT_FDCWD, "log", "/any/name", &reader, &err), &err);
    assert_true(tree_reader_next(reader, &file, &err) == 1);
    assert_string_equal(file->path, "/any/name");
    assert_true(file->more);
    assert_int_equal(truncate("log", 4 * TREE_PART_BYTES), 0);
    assert_true(tree_reader_next(reader, &file, &err) == 1);
    assert_int_equal(file->content.len, 1);
    assert_false(file->more);
    assert_int_equal(tree_reader_next(reader, &file, &err), 0);
    tree_reader_free(reader);
}

static void file_without_a_size_is_read_to_its_end(void **state) {
    struct err err;
    assert_ok(copy_tree("/proc/sys/kernel/ostype", TREE_EXACT, "to", &err), &err);
    assert_file("to", "Linux\n");
}

static void hard_links_stay_links_and_are_measured_once(void **state) {
    make_dir("from/sub");
    make_file("from/a\xff", "12345", 0640);
    make_file("from/alone", "67", 0644);
    assert_int_equal(link("from/a\xff", "from/b") | link("from/b", "from/sub/c") | link("from/alone", "outside"), 0);
    struct err err;
    struct tree_totals totals = { 0 };
    assert_ok(tree_measure(AT_FDCWD, "from", &totals, &err), &err);
    assert_int_equal(totals.file_count, 6);
    assert_int_equal(totals.content_bytes, 7);
    for (int round = 0; round < 2; round++) {
        assert_ok(copy_tree("from", TREE_EXACT, "to", &err), &err);
        assert_int_equal(status_of("to/sub/c").st_ino, status_of("to/a\xff").st_ino);
        assert_int_equal(status_of("to/b").st_nlink, 3);
        assert_int_equal(status_of("to/alone").st_nlink, 1);
        assert_int_equal(mode_of("to/b"), 0640);
        assert_file("to/sub/c", "12345");
    }
}

static void names_kept_for_hard_links_are_bounded(void **state) {
    scoped(twins_free) struct twins twins = { 0 };
    char path[1000] = "";
    memset(path, 'p', sizeof path - 1);
    ino_t count = TWINS_BYTES_MAX / sizeof path;
    for (ino_t i = 1; i <= count; i++)
        assert_null(twins_meet(&twins, &(struct stat){ .st_ino = i, .st_nlink = 2 }, path));
    assert_null(twins_meet(&twins, &(struct stat){ .st_ino = count, .st_nlink = 2 }, path));
    size_t kept = twins.waiting.count;
    scoped(drop_mem) char *first = twins_meet(&twins, &(struct stat){ .st_ino = 1, .st_nlink = 2 }, "second");
    assert_string_equal(first, path);
    assert_int_equal(twins.waiting.count, kept - 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(modes_times_links_and_odd_names_are_kept),
        scratch_test(files_of_any_size_around_a_part_arrive_whole),
        scratch_test(destination_is_read_as_cp_reads_it),
        scratch_test(exact_placement_merges_and_leaves_the_directory_its_mode),
        scratch_test(more_read_only_directories_than_the_writer_remembers),
        scratch_test(deepest_tree_is_copied_and_a_deeper_one_refused),
        scratch_test(failures_name_the_path_and_the_cause),
        scratch_test(growing_file_ends_at_the_size_it_had),
        scratch_test(hard_links_stay_links_and_are_measured_once),
        scratch_test(names_kept_for_hard_links_are_bounded),
        scratch_test(file_without_a_size_is_read_to_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
