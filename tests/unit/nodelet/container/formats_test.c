#include "common/base/mem.h"
#include "nodelet/container/host/stamp.h"
#include "nodelet/container/internal.h"
#include "tests/unit/unit.h"

/* What a running container's entry holds today must be readable by every later nodelet. */
static const char stored_entry[] = "sandbox acme sandboxes/x1 1879113728 1772366405000001\n\0two\nlines";

static void an_entry_reads_back_with_any_bytes_in_its_record(void **state) {
    const struct slice stored = slice_of(stored_entry, sizeof stored_entry - 1);
    struct entry entry = { 0 };
    assert_true(registry_decode(stored, &entry));
    assert_true(entry.sandbox);
    assert_string_equal(entry.tenant, "acme");
    assert_string_equal(entry.disk, "sandboxes/x1");
    assert_int_equal(entry.first_uid, REGISTRY_UID_FIRST);
    assert_int_equal(entry.start_time_us, 1772366405000001);
    assert_true(slice_equal(buf_slice(&entry.record), slice_of("\0two\nlines", 10)));
    scoped(buf_free) struct buf again = { 0 };
    registry_encode(&entry, &again);
    assert_true(slice_equal(buf_slice(&again), stored));
    buf_free(&entry.record);
}

static void one_that_was_made_ahead_is_blank_or_has_an_id_of_its_own(void **state) {
    struct entry blank = { 0 }, taken = { 0 };
    assert_true(registry_decode(slice_str("blank acme sandboxes/x1 1879113728 1\n"), &blank));
    assert_true(registry_decode(slice_str("sandbox acme sandboxes/x1 1879113728 2 abc 7\n"), &taken));
    assert_true(blank.blank && blank.sandbox && !blank.id[0] && !taken.blank && taken.earlier_cpu_us == 7);
    assert_string_equal(taken.id, "abc");
    buf_free(&blank.record);
    buf_free(&taken.record);
}

static void an_entry_cut_short_is_refused(void **state) {
    for (size_t length = 0; length < strlen(stored_entry); length++)
        assert_false(registry_decode(slice_of(stored_entry, length), &(struct entry){ 0 }));
}

static int take_stamp(const char *text, const char *expected_rest, struct err *err) {
    scoped(buf_free) struct buf file = { 0 };
    buf_append(&file, slice_str(text));
    int result = stamp_take(&file, "bothy-disk", err);
    if (result == 0) assert_string_equal(buf_cstr(&file), expected_rest);
    return result;
}

static void only_our_own_format_is_read(void **state) {
    struct err err;
    assert_ok(take_stamp("bothy-disk 1\nrest\n", "rest\n", &err), &err);
    assert_int_equal(take_stamp("bothy-disk 12\nrest", "", &err), -1);
    assert_err(&err, ERR_UNSUPPORTED_VERSION, "format 12");
    const char *const damaged[] = { "", "bothy-disk", "bothy-disk 1", "bothy-disks 1\n", "bothy-pool 1\n" };
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        assert_int_equal(take_stamp(damaged[i], "", &err), -1);
        assert_err(&err, ERR_MALFORMED, "damaged");
    }
}

static int describe(const char *id, const char *tenant, const char *hostname, size_t layer_count, struct err *err) {
    scoped(life_free) struct life life;
    const struct container_spec spec = { .id = id, .tenant = tenant, .hostname = hostname, .layer_count = layer_count };
    return life_describe(&life, &spec, err);
}

static void no_name_can_leave_its_path_or_its_line(void **state) {
    struct err err;
    char longest[CONTAINER_ID_MAX + 2] = "";
    memset(longest, 'a', CONTAINER_ID_MAX);
    assert_ok(describe(longest, longest, longest, 1, &err), &err);
    longest[CONTAINER_ID_MAX] = 'a';
    const char *const bad[] = { "", "..", "a/b", "a b", "a\n", longest };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(describe(bad[i], "t", "h", 1, &err), -1);
        assert_int_equal(describe("i", bad[i], "h", 1, &err), -1);
    }
    assert_int_equal(describe("i", "t", "h\n10.0.0.1 bank", 1, &err), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "host name");
}

static void layers_are_bounded(void **state) {
    struct err err;
    assert_ok(describe("i", "t", "h", CONTAINER_LAYERS_MAX, &err), &err);
    assert_int_equal(describe("i", "t", "h", CONTAINER_LAYERS_MAX + 1, &err), -1);
    assert_err(&err, ERR_TOO_BIG, "65 layers");
}

static void kernel_releases_compare_as_numbers(void **state) {
    assert_true(probe_release_will_do("6.1.0-37-amd64"));
    assert_true(probe_release_will_do("6.12.9"));
    assert_true(probe_release_will_do("10.0"));
    assert_false(probe_release_will_do("6.0.19"));
    assert_false(probe_release_will_do("5.15.0-generic"));
    assert_false(probe_release_will_do(""));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_entry_reads_back_with_any_bytes_in_its_record),
        cmocka_unit_test(one_that_was_made_ahead_is_blank_or_has_an_id_of_its_own),
        cmocka_unit_test(an_entry_cut_short_is_refused),
        cmocka_unit_test(only_our_own_format_is_read),
        cmocka_unit_test(no_name_can_leave_its_path_or_its_line),
        cmocka_unit_test(layers_are_bounded),
        cmocka_unit_test(kernel_releases_compare_as_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
