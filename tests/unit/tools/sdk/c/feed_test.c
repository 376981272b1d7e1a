#include "tests/unit/unit.h"
#include "tools/sdk/c/calls/feed.h"

/* Each byte is its offset modulo a prime, so that one from the wrong place shows. */
static void append_counting(struct rewind *rewind, size_t count) {
    scoped(drop_mem) uint8_t *bytes = mem_alloc(count, 1);
    for (size_t i = 0; i < count; i++) bytes[i] = (uint8_t)((rewind->end + i) % 251);
    rewind_append(rewind, slice_of(bytes, count));
}

static void the_last_bytes_are_read_back_across_the_rings_seam(void **state) {
    scoped(rewind_free) struct rewind rewind = { 0 };
    assert_int_equal(rewind_at(&rewind, 0, KIB).len, 0);
    append_counting(&rewind, REWIND_BYTES - 5);
    assert_int_equal(rewind_start(&rewind), 0);
    append_counting(&rewind, 15);
    assert_int_equal(rewind_start(&rewind), 10);
    uint64_t offset = 10;
    for (struct slice part; (part = rewind_at(&rewind, offset, 1000)).len; offset += part.len) {
        assert_true(part.len <= 1000);
        assert_int_equal(part.ptr[0], offset % 251);
        assert_int_equal(part.ptr[part.len - 1], (offset + part.len - 1) % 251);
    }
    assert_int_equal(offset, REWIND_BYTES + 10);
}

static int resume(struct feed *feed, uint64_t stdin_bytes, bool stdin_open, bool first, struct err *err) {
    Bothy__V1__Process process = BOTHY__V1__PROCESS__INIT;
    process.stdin_bytes = stdin_bytes;
    process.stdin_open = stdin_open;
    return feed_resume(feed, &process, first, err);
}

static void stdin_goes_on_after_what_the_command_has_had_from_this_feed(void **state) {
    struct feed feed = { .closed = true };
    struct err err;
    assert_ok(resume(&feed, 100, true, true, &err), &err);
    append_counting(&feed.sent, 50);
    assert_ok(resume(&feed, 120, true, false, &err), &err);
    assert_true(feed.offset == 20 && !feed.closed);
    assert_ok(resume(&feed, 1000, true, false, &err), &err);
    assert_int_equal(feed.offset, 50);
    rewind_free(&feed.sent);
}

static void stdin_that_is_no_longer_kept_is_a_failure_unless_it_is_not_wanted(void **state) {
    struct feed feed = { 0 };
    struct err err;
    append_counting(&feed.sent, REWIND_BYTES + 2);
    assert_ok(resume(&feed, 2, true, false, &err), &err);
    assert_int_equal(resume(&feed, 1, true, false, &err), -1);
    assert_err(&err, ERR_DATA_LOSS, "stdin");
    assert_ok(resume(&feed, 1, false, false, &err), &err);
    assert_true(feed.closed);
    rewind_free(&feed.sent);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_bytes_are_read_back_across_the_rings_seam),
        cmocka_unit_test(stdin_goes_on_after_what_the_command_has_had_from_this_feed),
        cmocka_unit_test(stdin_that_is_no_longer_kept_is_a_failure_unless_it_is_not_wanted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
