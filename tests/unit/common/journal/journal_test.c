#include "common/base/fs.h"
#include "common/journal/segment.h"
#include "tests/unit/unit.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* Each record is its own number in 12 digits, so a segment holds 4 and the journal 16. */
#define RECORD_BYTES (SEGMENT_HEAD_BYTES + 12)

static char dir[64], id[ID_CHARS + 1];
static const struct journal_options options = { dir, 4 * RECORD_BYTES, 16 * RECORD_BYTES };
static struct loop *loop;
static struct journal *journal;
static struct err err;
static int sync_count;

static void count_sync(void *ctx) { sync_count++; }

static void close_journal(void) { journal_free(take_ptr(&journal)); }

static void reopen(void) {
    close_journal();
    journal = journal_open(loop, &options, &err);
    assert_ok(journal ? 0 : -1, &err);
    journal_watch(journal, count_sync, NULL);
}

static int set_up(void **state) {
    (void)snprintf(dir, sizeof dir, "/tmp/bothy-journal-XXXXXX");
    assert_non_null(mkdtemp(dir));
    loop = loop_new(&err);
    reopen();
    memcpy(id, journal_id(journal), sizeof id);
    sync_count = 0;
    return 0;
}

static int tear_down(void **state) {
    close_journal();
    loop_free(loop);
    return fs_remove_tree(dir, &err);
}

static int try_append(void) {
    scoped(drop_mem) char *text = mem_printf("%012ju", (uintmax_t)journal_last(journal) + 1);
    return journal_append(journal, slice_str(text), &err);
}

static void append(int count) {
    while (count--) assert_ok(try_append(), &err);
}

static void await_sync(void) {
    for (int before = sync_count; sync_count == before;) loop_turn(loop);
}

static void assert_reads(const char *expected) {
    scoped(buf_free) struct buf numbers = { 0 };
    struct journal_record record;
    int found;
    while ((found = journal_read(journal, &record, &err)) > 0) {
        scoped(drop_mem) char *text = mem_printf("%012ju", (uintmax_t)record.sequence);
        assert_true(slice_equal(record.bytes, slice_str(text)));
        buf_printf(&numbers, "%s%ju", numbers.len ? " " : "", (uintmax_t)record.sequence);
    }
    assert_ok(found, &err);
    assert_string_equal(buf_cstr(&numbers), expected);
}

static int open_file(const char *name) {
    scoped(drop_mem) char *path = mem_printf("%s/%s", dir, name);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_true(fd >= 0);
    return fd;
}

static void records_are_read_only_once_synced_and_share_a_sync(void **state) {
    append(6);
    assert_reads("");
    await_sync();
    append(1);
    assert_reads("1 2 3 4 5 6");
    await_sync();
    assert_reads("7");
    assert_int_equal(sync_count, 2);
}

static void a_reader_can_start_after_any_record(void **state) {
    append(9);
    await_sync();
    const char *all = "1 2 3 4 5 6 7 8 9";
    for (size_t after = 0; after <= 9; after++) {
        journal_seek(journal, after);
        assert_reads(after < 9 ? all + 2 * after : "");
    }
}

static void the_id_and_the_numbering_outlast_the_release_of_everything(void **state) {
    append(8);
    await_sync();
    journal_release(journal, 8);
    reopen();
    assert_string_equal(journal_id(journal), id);
    assert_int_equal(journal_last(journal), 8);
}

static void an_emptied_directory_is_a_new_journal(void **state) {
    close_journal();
    assert_ok(fs_remove_tree(dir, &err), &err);
    reopen();
    assert_string_not_equal(journal_id(journal), id);
}

static void records_survive_a_kill_before_their_sync(void **state) {
    close_journal();
    pid_t child = fork();
    if (child == 0) {
        loop = loop_new(&err);
        reopen();
        append(5);
        (void)raise(SIGKILL);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    reopen();
    assert_reads("1 2 3 4 5");
}

static void a_tail_torn_at_any_byte_costs_only_its_record(void **state) {
    for (int kept = 1; kept < RECORD_BYTES; kept++) {
        append(3);
        close_journal();
        scoped(drop_fd) int fd = open_file(segment_name(id, 1).text);
        assert_int_equal(ftruncate(fd, 2 * RECORD_BYTES + kept), 0);
        reopen();
        append(1);
        reopen();
        assert_reads(kept <= SEGMENT_HEAD_BYTES ? "1 2 4" : "1 2 5");
        assert_int_equal(tear_down(state) | set_up(state), 0);
    }
}

static void damage_to_any_byte_is_noticed_and_no_number_is_used_again(void **state) {
    for (int offset = RECORD_BYTES; offset < 2 * RECORD_BYTES; offset++) {
        append(4);
        close_journal();
        scoped(drop_fd) int fd = open_file(segment_name(id, 1).text);
        uint8_t byte;
        assert_int_equal(pread(fd, &byte, 1, offset), 1);
        assert_int_equal(pwrite(fd, &(uint8_t){ byte ^ 0x10 }, 1, offset), 1);
        reopen();
        append(1);
        reopen();
        assert_reads("1 7");
        assert_int_equal(tear_down(state) | set_up(state), 0);
    }
}

static void only_segments_that_are_wholly_released_go(void **state) {
    append(10);
    await_sync();
    journal_release(journal, 7);
    assert_int_equal(journal_bytes(journal), 6 * RECORD_BYTES);
    assert_reads("5 6 7 8 9 10");
    journal_release(journal, 8);
    assert_reads("");
    reopen();
    assert_reads("9 10");
}

static void at_the_bound_new_records_are_refused_and_old_ones_kept(void **state) {
    append(16);
    assert_int_equal(try_append(), -1);
    assert_err(&err, ERR_DISK_FULL, "reached its bound");
    await_sync();
    journal_release(journal, 4);
    append(1);
    await_sync();
    assert_reads("5 6 7 8 9 10 11 12 13 14 15 16 17");
}

static void a_write_that_is_cut_short_leaves_no_trace(void **state) {
    append(1);
    struct rlimit old;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &old), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ RECORD_BYTES + 5, old.rlim_max }), 0);
    int result = try_append();
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &old), 0);
    assert_int_equal(result, -1);
    assert_err(&err, ERR_DISK_FULL, "cannot write the journal");
    reopen();
    append(1);
    await_sync();
    assert_reads("1 2");
}

static void skipped_numbers_stay_skipped(void **state) {
    append(1);
    assert_ok(journal_skip(journal, 40, &err), &err);
    reopen();
    append(1);
    await_sync();
    assert_reads("1 41");
}

static void a_second_user_is_refused(void **state) {
    assert_null(journal_open(loop, &options, &err));
    assert_err(&err, ERR_FAILED_PRECONDITION, "another program");
}

static void another_version_is_refused(void **state) {
    close_journal();
    (void)close(open_file("v2-anything.journal"));
    assert_null(journal_open(loop, &options, &err));
    assert_err(&err, ERR_UNSUPPORTED_VERSION, "v2-anything.journal");
}

static void two_journals_in_one_directory_are_refused(void **state) {
    close_journal();
    (void)close(open_file(segment_name("abcdefghijklmnopqrst", 1).text));
    assert_null(journal_open(loop, &options, &err));
    assert_err(&err, ERR_FAILED_PRECONDITION, "two journals");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(records_are_read_only_once_synced_and_share_a_sync),
        TEST(a_reader_can_start_after_any_record),
        TEST(the_id_and_the_numbering_outlast_the_release_of_everything),
        TEST(an_emptied_directory_is_a_new_journal),
        TEST(records_survive_a_kill_before_their_sync),
        TEST(a_tail_torn_at_any_byte_costs_only_its_record),
        TEST(damage_to_any_byte_is_noticed_and_no_number_is_used_again),
        TEST(only_segments_that_are_wholly_released_go),
        TEST(at_the_bound_new_records_are_refused_and_old_ones_kept),
        TEST(a_write_that_is_cut_short_leaves_no_trace),
        TEST(skipped_numbers_stay_skipped),
        TEST(a_second_user_is_refused),
        TEST(another_version_is_refused),
        TEST(two_journals_in_one_directory_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
