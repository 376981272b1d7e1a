#include "common/base/clock.h"
#include "common/base/mem.h"
#include "tests/unit/unit.h"

static void sizes_are_read_as_people_write_them(void **state) {
    const struct {
        const char *text;
        uint64_t bytes;
    } good[] = { { "4096", 4096 },         { "512M", 512 * MIB }, { "512mb", 512 * MIB },
                 { "1.5GiB", 1536 * MIB }, { "2 G", 2 * GIB },    { ".5K", 512 } };
    struct err err;
    uint64_t bytes;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_ok(text_parse_size(good[i].text, &bytes, &err), &err);
        assert_int_equal(bytes, good[i].bytes);
    }
    const char *bad[] = { "", "M", "-1", "1,5G", "1.G", "12X", "99999999999T", "18446744073709551616", "1G2" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(text_parse_size(bad[i], &bytes, &err), -1);
        assert_err(&err, ERR_INVALID_ARGUMENT, "like 512M");
    }
    assert_string_equal(text_size(1536 * MIB).text, "1.5 GiB");
    assert_string_equal(text_size(1023).text, "1023 bytes");
}

static void a_bare_number_is_seconds_only_when_alone(void **state) {
    struct err err;
    uint64_t ms;
    assert_ok(text_parse_duration("30", &ms, &err), &err);
    assert_int_equal(ms, 30000);
    assert_ok(text_parse_duration("1h30m", &ms, &err), &err);
    assert_int_equal(ms, 5400000);
    assert_int_equal(text_parse_duration("1h30", &ms, &err), -1);
    assert_int_equal(text_parse_duration("", &ms, &err), -1);
}

static void a_tiny_quantity_does_not_become_the_default(void **state) {
    struct err err;
    uint64_t ms;
    uint32_t millicores;
    assert_ok(text_parse_duration("0.000000001s", &ms, &err), &err);
    assert_int_equal(ms, 1);
    assert_ok(text_parse_cores("0.0001", &millicores, &err), &err);
    assert_int_equal(millicores, 1);
}

static void any_file_name_survives_the_trip_through_utf8(void **state) {
    const char *names[] = { "plain", "caf\xC3\xA9", "caf\xE9", "\xEE\xBE\x80", "\xC0\xAF", "\xED\xA0\x80", "\xF0\x9F" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        scoped(drop_mem) char *text = text_from_os(names[i]);
        scoped(drop_mem) char *back = text_to_os(text);
        assert_true(text_is_utf8(slice_str(text)));
        assert_string_equal(back, names[i]);
        assert_int_equal(text_equal(text, names[i]), i < 2);
    }
}

static void an_error_is_one_printable_line_however_it_was_made(void **state) {
    struct err err;
    assert_int_equal(err_set(&err, ERR_NOT_FOUND, 2, "no %s", "a\nb\x1b[0m\xff\xC2\x9B"), -1);
    assert_string_equal(err.text, "no a?b?[0m???: No such file or directory");
    char long_text[2000] = "";
    for (size_t i = 0; i + 2 < sizeof long_text; i += 2) memcpy(long_text + i, "\xC3\xA9", 3);
    err_set(&err, ERR_NOT_FOUND, 0, "%s", long_text);
    err_wrap(&err, "context%d", 1);
    assert_err(&err, ERR_NOT_FOUND, "context1: \xC3\xA9");
    assert_true(text_is_utf8(slice_str(err.text)));
}

static void a_newer_peers_reason_keeps_its_code(void **state) {
    assert_int_equal(err_reason_from_wire("DISK_FULL", CODE_RESOURCE_EXHAUSTED), ERR_DISK_FULL);
    assert_int_equal(err_reason_from_wire("SOMETHING_NEW", CODE_NOT_FOUND), ERR_NOT_FOUND);
    assert_int_equal(err_reason_from_wire("", CODE_OK), ERR_INTERNAL);
}

static void times_are_rfc_3339_with_any_offset(void **state) {
    struct err err;
    int64_t us;
    assert_ok(clock_parse("2024-02-29T13:30:00.25+01:30", &us, &err), &err);
    assert_int_equal(us, 1709208000250000);
    assert_string_equal(clock_format(us).text, "2024-02-29T12:00:00.250Z");
    assert_string_equal(clock_format(0).text, "1970-01-01T00:00:00Z");
    assert_ok(clock_parse("1969-12-31T23:00:00-01:00", &us, &err), &err);
    assert_int_equal(us, 0);
    const char *bad[] = { "2023-02-29T00:00:00Z",      "2024-01-01T00:00:00",       "2024-01-01T24:00:00Z",
                          "2024-1-1T00:00:00Z",        "2024-01-01T00:00:00Zx",     "2024-01-01",
                          "1970-01-01T00:00:00+00:01", "9999-12-31T23:00:00-01:00", "" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_int_equal(clock_parse(bad[i], &us, &err), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_write_them),
        cmocka_unit_test(a_bare_number_is_seconds_only_when_alone),
        cmocka_unit_test(a_tiny_quantity_does_not_become_the_default),
        cmocka_unit_test(any_file_name_survives_the_trip_through_utf8),
        cmocka_unit_test(an_error_is_one_printable_line_however_it_was_made),
        cmocka_unit_test(a_newer_peers_reason_keeps_its_code),
        cmocka_unit_test(times_are_rfc_3339_with_any_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
