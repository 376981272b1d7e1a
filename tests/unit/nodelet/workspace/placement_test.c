#include "common/base/mem.h"
#include "nodelet/workspace/placement.h"
#include "tests/unit/unit.h"

static Placement example(void) {
    static Bothy__V1__Resources resources = BOTHY__V1__RESOURCES__INIT;
    resources.memory_bytes = 64 * MIB;
    Placement placement = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    placement.id = "abc123";
    placement.resources = &resources;
    return placement;
}

static void record_is_read_back_only_whole_and_in_a_known_format(void **state) {
    Placement placement = example();
    scoped(buf_free) struct buf record = { 0 };
    placement_record_pack(&placement, &record);
    struct err err;
    scoped(drop_message) Placement *read = placement_record_unpack(buf_slice(&record), &err);
    assert_non_null(read);
    assert_string_equal(read->id, "abc123");
    assert_int_equal(read->resources->memory_bytes, 64 * MIB);
    for (size_t len = 0; len < record.len; len++) {
        assert_null(placement_record_unpack(slice_of(record.ptr, len), &err));
        assert_int_equal(err.reason, ERR_MALFORMED);
    }
    record.ptr[0] = 2;
    assert_null(placement_record_unpack(buf_slice(&record), &err));
    assert_err(&err, ERR_UNSUPPORTED_VERSION, "format 2");
}

static void id_cannot_name_another_file(void **state) {
    struct err err;
    char longest[65] = { 0 };
    memset(longest, 'a', 63);
    assert_ok(placement_check_id(longest, &err), &err);
    longest[63] = 'a';
    const char *bad[] = { "", ".", "..", "a/b", "A", "a\n", longest };
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_int_equal(placement_check_id(bad[i], &err), -1);
}

static void placement_must_have_limits_and_be_of_the_expected_kind(void **state) {
    Placement placement = example();
    struct err err;
    assert_ok(placement_check(&placement, false, &err), &err);
    assert_int_equal(placement_check(&placement, true, &err), -1);
    placement.resources = NULL;
    assert_int_equal(placement_check(&placement, false, &err), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(record_is_read_back_only_whole_and_in_a_known_format),
        cmocka_unit_test(id_cannot_name_another_file),
        cmocka_unit_test(placement_must_have_limits_and_be_of_the_expected_kind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
