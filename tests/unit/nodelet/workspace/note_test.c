#include "nodelet/workspace/note.h"
#include "tests/unit/unit.h"

static const struct note example = { MODE_STOPPED, true, REST_UNTIL_STARTED, { 1767225600123456, CAUSE_CPU, "busy" } };

static void a_note_is_read_back_only_whole(void **state) {
    uint8_t bytes[NOTE_BYTES];
    note_pack(&example, bytes);
    struct note read;
    struct err err;
    assert_ok(note_unpack(slice_of(bytes, NOTE_BYTES), &read, &err), &err);
    assert_true(read.mode == MODE_STOPPED && read.stopping && read.reason == REST_UNTIL_STARTED);
    assert_true(read.activity.time_us == example.activity.time_us && read.activity.cause == CAUSE_CPU);
    assert_string_equal(read.activity.detail, "busy");
    for (size_t len = 0; len < NOTE_BYTES; len++) {
        assert_int_equal(note_unpack(slice_of(bytes, len), &read, &err), -1);
        assert_int_equal(err.reason, ERR_MALFORMED);
    }
}

/* Zeros would otherwise say that it was last active in 1970, and it would expire. */
static void a_blank_or_damaged_note_says_nothing(void **state) {
    uint8_t bytes[NOTE_BYTES] = { 0 };
    struct note read;
    struct err err;
    assert_int_equal(note_unpack(slice_of(bytes, NOTE_BYTES), &read, &err), -1);
    const size_t checked[] = { 1, 3, 4, 15, NOTE_BYTES - 1 };
    for (size_t i = 0; i < sizeof checked / sizeof *checked; i++) {
        note_pack(&example, bytes);
        bytes[checked[i]] = 0xff;
        assert_int_equal(note_unpack(slice_of(bytes, NOTE_BYTES), &read, &err), -1);
        assert_int_equal(err.reason, ERR_MALFORMED);
    }
}

static void a_note_of_a_later_release_is_refused_as_such(void **state) {
    struct note read;
    struct err err;
    assert_int_equal(note_unpack(slice_str("\2 of any length"), &read, &err), -1);
    assert_err(&err, ERR_UNSUPPORTED_VERSION, "format 2");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_note_is_read_back_only_whole),
        cmocka_unit_test(a_blank_or_damaged_note_says_nothing),
        cmocka_unit_test(a_note_of_a_later_release_is_refused_as_such),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
