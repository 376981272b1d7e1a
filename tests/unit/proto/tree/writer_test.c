/* The writer, given what no reader would send. */
#include "proto/tree/backlog.h"
#include "proto/wire/message.h"
#include "tests/unit/proto/tree/scratch.h"

#include <fcntl.h>
#include <stdio.h>

static Bothy__V1__File regular(const char *path, const char *content) {
    Bothy__V1__File file = BOTHY__V1__FILE__INIT;
    file.path = (char *)path;
    file.content = bytes_of_slice(slice_str(content));
    return file;
}

static Bothy__V1__File directory(const char *path, uint32_t mode) {
    Bothy__V1__File file = regular(path, "");
    file.type = BOTHY__V1__FILE_TYPE__FILE_TYPE_DIRECTORY;
    file.mode = mode;
    return file;
}

static Bothy__V1__File link_to(const char *path, const char *target) {
    Bothy__V1__File file = regular(path, "");
    file.type = BOTHY__V1__FILE_TYPE__FILE_TYPE_SYMLINK;
    file.link_target = (char *)target;
    return file;
}

static Bothy__V1__File hard_link_to(const char *path, const char *target) {
    Bothy__V1__File file = link_to(path, target);
    file.type = FILE_TYPE(HARD_LINK);
    return file;
}

static int write_array(struct tree_writer_options options, const Bothy__V1__File *files, size_t count,
                       struct err *err) {
    struct tree_writer *writer = tree_writer_new(AT_FDCWD, &options);
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++) rc = tree_writer_add(writer, &files[i], err);
    if (rc == 0) rc = tree_writer_finish(writer, err);
    tree_writer_free(writer);
    return rc;
}

#define FILES(...) ((Bothy__V1__File[]){ __VA_ARGS__ })
#define write_files(options, err, ...) write_array(options, FILES(__VA_ARGS__), COUNT_OF(FILES(__VA_ARGS__)), err)

static const struct tree_writer_options own_paths = { .placement = TREE_OWN_PATHS, .keep_setid = true };
static const struct tree_writer_options confined[] = {
    { .placement = TREE_EXACT, .destination = "box/t", .root = "t" },
    { .placement = TREE_EXACT, .destination = "box/t" },
    { .placement = TREE_LIKE_CP, .destination = "box/", .root = "t" },
    { .placement = TREE_LIKE_CP, .destination = "box/" },
};

static void no_path_leads_out_of_the_destination(void **state) {
    scoped(drop_mem) char *absolute = mem_printf("%s/out", (char *)*state);
    const char *paths[] = { absolute, "../out", "t/../../out", "t/a/../../../out", "t/.." };
    for (size_t i = 0; i < COUNT_OF(confined); i++) {
        for (size_t p = 0; p < COUNT_OF(paths); p++) {
            struct err err;
            assert_int_equal(write_files(confined[i], &err, directory("t", 0), regular(paths[p], "x")), -1);
            assert_err(&err, ERR_INVALID_ARGUMENT, "refusing");
            assert_int_equal(entries_in("."), 1);
        }
    }
}

static void nothing_is_written_through_a_link(void **state) {
    make_dir("out");
    make_file("out/f", "mine", 0600);
    const Bothy__V1__File through[] = { regular("t/l/f", "x"), directory("t/l", 0777), directory("t/l/d", 0),
                                        link_to("t/l/f", "x"), regular("t/l/new/f", "x") };
    for (size_t i = 0; i < COUNT_OF(confined); i++) {
        struct err err;
        for (size_t f = 0; f < COUNT_OF(through); f++) {
            assert_int_equal(write_files(confined[i], &err, directory("t", 0), link_to("t/l", "../../out"), through[f]),
                             -1);
            assert_err(&err, ERR_FAILED_PRECONDITION, "through a symbolic link to box/t/l");
        }
        assert_ok(write_files(confined[i], &err, directory("t", 0), link_to("t/f", "../../out/f"), regular("t/f", "x")),
                  &err);
        assert_file("box/t/f", "x");
    }
    assert_file("out/f", "mine");
    assert_int_equal(entries_in("out"), 1);
    assert_int_equal(mode_of("out"), 0755);
}

static void sender_cannot_choose_the_root(void **state) {
    struct err err;
    assert_int_equal(write_files(confined[2], &err, regular(".profile", "x")), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, ".profile, which is not part of the tree t");
    assert_int_equal(write_files(confined[0], &err, link_to("t", "..")), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "root must be a file or a directory");
    assert_int_equal(entries_in("box"), 0);
}

static void root_may_be_any_declared_path(void **state) {
    struct err err;
    struct tree_writer_options options = { .placement = TREE_EXACT, .destination = "to", .root = "/a/../b/" };
    assert_ok(write_files(options, &err, directory("/a/../b/", 0), regular("/a/../b/f", "x")), &err);
    assert_file("to/f", "x");
}

static void setid_bits_are_kept_only_on_request(void **state) {
    struct err err;
    Bothy__V1__File file = regular("t", "");
    file.mode = 04755;
    assert_ok(write_files(own_paths, &err, file), &err);
    assert_int_equal(mode_of("t"), 04755);
    file.mode = 06755;
    assert_ok(write_files(confined[0], &err, file), &err);
    assert_int_equal(mode_of("box/t"), 0755);
}

static void unfinished_file_leaves_the_old_one_and_no_trace(void **state) {
    make_file("f", "old", 0644);
    Bothy__V1__File first = regular("f", "ne");
    first.more = true;
    struct err err;
    assert_int_equal(write_files(own_paths, &err, first), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "f was not written");
    assert_file("f", "old");
    assert_int_equal(entries_in("."), 1);
    assert_ok(write_files(own_paths, &err, first, regular("ignored", "w")), &err);
    assert_file("f", "new");
}

static void own_paths_follow_links_and_come_in_any_order(void **state) {
    struct err err;
    assert_ok(write_files(own_paths, &err, directory("a", 0555), regular("b/c/f", "1"), link_to("l", "b"),
                          regular("l/../a/f", "2"), directory("d", 0)),
              &err);
    assert_file("a/f", "2");
    assert_int_equal(mode_of("a"), 0555);
    assert_int_equal(mode_of("b/c/f"), 0644);
    assert_int_equal(mode_of("d"), 0755);
}

static void pipe_named_as_the_destination_is_written_not_replaced(void **state) {
    assert_int_equal(mkfifo("pipe", 0600), 0);
    scoped(drop_fd) int fd = open("pipe", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct err err;
    struct tree_writer_options options = { .placement = TREE_LIKE_CP, .destination = "pipe" };
    assert_ok(write_files(options, &err, regular("f", "abc")), &err);
    char found[8] = "";
    assert_int_equal(read(fd, found, sizeof found - 1), 3);
    assert_int_equal(status_of("pipe").st_mode, S_IFIFO | 0600);
}

static void senseless_files_are_refused(void **state) {
    Bothy__V1__File files[] = { regular("", ""),   regular("a/", ""), link_to("l", ""),
                                directory("d", 0), regular("f", ""),  directory("d", 010000) };
    files[3].more = true;
    files[4].type = 9;
    const char *complaints[] = { "no `path`", "end in a name", "`link_target`", "no `content`", "`type`", "`mode`" };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct err err;
        assert_int_equal(write_files(own_paths, &err, files[i]), -1);
        assert_err(&err, ERR_INVALID_ARGUMENT, complaints[i]);
    }
    assert_int_equal(entries_in("."), 0);
}

static void hard_link_reaches_nothing_outside(void **state) {
    make_dir("box");
    make_file("box/secret", "kept", 0600);
    const char *targets[] = {
        "t/../secret", "/etc/passwd", "secret", "t/l/secret", "t/missing", "t/gone/f", "t/d", "t"
    };
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        struct err err;
        assert_int_equal(write_files(confined[0], &err, directory("t", 0), directory("t/d", 0), link_to("t/l", ".."),
                                     hard_link_to("t/h", targets[i])),
                         -1);
        assert_err(&err, ERR_INVALID_ARGUMENT, "refusing");
        assert_int_equal(entries_in("box/t"), 2);
    }
    assert_int_equal(status_of("box/secret").st_nlink, 1);
}

static const struct tree_writer_options durable = { .placement = TREE_INSIDE,
                                                    .destination = "d",
                                                    .flush.durable = true };

static void replacements_wait_for_a_commit_and_keep_their_order(void **state) {
    make_dir("d");
    make_file("d/f", "old", 0644);
    make_file("d/h", "old", 0644);
    struct err err;
    scoped(drop_tree_writer) struct tree_writer *writer = tree_writer_new(AT_FDCWD, &durable);
    Bothy__V1__File files[] = { regular("f", "1"), regular("f", "2"), hard_link_to("g", "f"), hard_link_to("h", "g"),
                                hard_link_to("h", "f") };
    for (size_t i = 0; i < COUNT_OF(files); i++) assert_ok(tree_writer_add(writer, &files[i], &err), &err);
    assert_file("d/f", "old");
    assert_ok(tree_writer_finish(writer, &err), &err);
    assert_file("d/f", "2");
    assert_int_equal(status_of("d/h").st_nlink, 3);
    assert_int_equal(entries_in("d"), 3);
}

static void complete_replacements_outlast_a_failure(void **state) {
    static Bothy__V1__File files[BACKLOG_FILES_MAX + 3];
    static char paths[COUNT_OF(files)][16];
    make_dir("d");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        (void)snprintf(paths[i], sizeof paths[i], "d/%zu", i);
        make_file(paths[i], "old", 0644);
        files[i] = regular(paths[i] + 2, "new");
    }
    files[COUNT_OF(files) - 1].more = true;
    struct err err;
    assert_int_equal(write_array(durable, files, COUNT_OF(files), &err), -1);
    for (size_t i = 0; i < COUNT_OF(files); i++) assert_file(paths[i], files[i].more ? "old" : "new");
    assert_int_equal(entries_in("d"), COUNT_OF(files));
}

static void directory_may_come_after_what_it_holds(void **state) {
    struct err err;
    assert_ok(write_files(durable, &err, regular("a/b/f", ""), directory("a/b", 0500), directory(".", 0750)), &err);
    assert_int_equal(mode_of("d/a/b"), 0500);
    assert_int_equal(mode_of("d/a"), 0755);
    assert_int_equal(mode_of("d"), 0750);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(no_path_leads_out_of_the_destination),
        scratch_test(nothing_is_written_through_a_link),
        scratch_test(sender_cannot_choose_the_root),
        scratch_test(root_may_be_any_declared_path),
        scratch_test(setid_bits_are_kept_only_on_request),
        scratch_test(unfinished_file_leaves_the_old_one_and_no_trace),
        scratch_test(own_paths_follow_links_and_come_in_any_order),
        scratch_test(pipe_named_as_the_destination_is_written_not_replaced),
        scratch_test(hard_link_reaches_nothing_outside),
        scratch_test(replacements_wait_for_a_commit_and_keep_their_order),
        scratch_test(complete_replacements_outlast_a_failure),
        scratch_test(directory_may_come_after_what_it_holds),
        scratch_test(senseless_files_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
