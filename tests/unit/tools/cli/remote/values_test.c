#include "common/base/clock.h"
#include "common/base/mem.h"
#include "tests/unit/unit.h"
#include "tools/cli/remote/container.h"
#include "tools/cli/remote/transfer.h"

#define MARCH_1_US (INT64_C(1772323200) * US_PER_S)
#define MINUTE_US (INT64_C(60) * US_PER_S)

static int64_t moment(const char *text) {
    int64_t us = -1;
    struct err err;
    assert_ok(moment_parse(text, MARCH_1_US, &us, &err), &err);
    return us;
}

static void a_moment_is_a_time_a_date_or_an_age(void **state) {
    assert_int_equal(moment("2026-03-01T01:01:00+01:00"), MARCH_1_US + MINUTE_US);
    assert_int_equal(moment("2026-03-01"), MARCH_1_US);
    assert_int_equal(moment("now"), MARCH_1_US);
    assert_int_equal(moment("10m"), MARCH_1_US - 10 * MINUTE_US);
    assert_int_equal(moment("30000d"), 0);
}

static void an_ambiguous_moment_is_refused(void **state) {
    static const char *const cases[] = { "2026", "1772323200", "01/02/2026", "2026-02-30", "2026-03-01T12:00:00", "" };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        assert_int_equal(moment_parse(cases[i], MARCH_1_US, &(int64_t){ 0 }, &err), -1);
        assert_err(&err, ERR_INVALID_ARGUMENT, "or an age like 10m");
    }
}

static void only_the_local_half_of_a_transfer_holds_colons(void **state) {
    char in[] = "12:00.log:/in", out[] = "/out:12:00.log", alone[] = "a.txt";
    struct bothy_transfer input = transfer_parse(in, true), output = transfer_parse(out, false);
    assert_string_equal(input.local, "12:00.log");
    assert_string_equal(input.remote, "/in");
    assert_string_equal(output.local, "12:00.log");
    assert_string_equal(output.remote, "/out");
    assert_null(transfer_parse(alone, true).remote);
}

static void a_slash_before_the_colon_makes_a_path_local(void **state) {
    assert_string_equal(remote_path("dev:a/b:c"), "a/b:c");
    assert_string_equal(remote_path("dev:"), "");
    assert_null(remote_path("./dev:a"));
    assert_null(remote_path(":a"));
    assert_null(remote_path("dev"));
}

static void a_signal_is_a_name_or_a_number(void **state) {
    static const char *const good[] = { "KILL", "sigkill", "9" }, *const bad[] = {
        "0", "65", "-9", "9x", "SIG", "KIL"
    };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        int signal = 0;
        assert_ok(signal_parse(good[i], &signal, &err), &err);
        assert_int_equal(signal, 9);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_int_equal(signal_parse(bad[i], &(int){ 0 }, &err), -1);
}

static void amounts_are_shown_briefly(void **state) {
    assert_string_equal(cores_text(500).text, "0.5");
    assert_string_equal(cores_text(2000).text, "2");
    assert_string_equal(age_text(0, 2 * MINUTE_US - 1).text, "119s");
    assert_string_equal(age_text(0, 2 * MINUTE_US).text, "2m");
    assert_string_equal(age_text(MINUTE_US, 0).text, "0s");
    assert_string_equal(expiry_text(3 * MINUTE_US, MINUTE_US).text, "2m");
    assert_string_equal(expiry_text(MINUTE_US, MINUTE_US).text, "expired");
    assert_string_equal(expiry_text(0, MINUTE_US).text, "never");
}

static void a_duration_is_shown_as_it_can_be_typed(void **state) {
    const char *texts[] = { "1ms", "15m", "1h30m", "2d", "1d1h1m1s1ms" };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        uint64_t ms = 0;
        struct err err;
        assert_ok(text_parse_duration(texts[i], &ms, &err), &err);
        assert_string_equal(duration_text(ms).text, texts[i]);
    }
    assert_string_equal(duration_text(BOTHY_NEVER).text, "never");
    assert_string_equal(duration_text(BOTHY_NEVER - 1).text, "213503982334d14h25m51s614ms");
}

static void a_mode_is_shown_as_ls_does(void **state) {
    assert_string_equal(mode_text("regular", 04751).text, "-rwsr-x--x");
    assert_string_equal(mode_text("directory", 03766).text, "drwxrwSrwT");
}

static void a_terminals_size_has_two_halves_that_fit_the_kernels(void **state) {
    struct bothy_terminal size = { 0 };
    struct err err;
    assert_ok(tty_size_parse("65535x1", &size, &err), &err);
    assert_true(size.columns == 65535 && size.rows == 1);
    const char *bad[] = { "80", "80x", "x24", "0x24", "80x65536", "80x24x1" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_int_equal(tty_size_parse(bad[i], &size, &err), -1);
}

static void only_a_known_suffix_is_taken_off_a_mounts_path(void **state) {
    struct err err;
    scoped(drop_mem) struct bothy_mount *volume = mount_parse("data:/a:b:ro", false, &err);
    assert_true(volume && volume->read_only && !volume->cache);
    assert_string_equal(volume->volume, "data");
    assert_string_equal(volume->path, "/a:b");
    scoped(drop_mem) struct bothy_mount *cache = mount_parse("pip:/a:b", true, &err);
    assert_true(cache && !cache->read_only && !cache->volume);
    assert_string_equal(cache->path, "/a:b");
    const char *bad[] = { "data", "data:rel", "./here:/a", ":/a" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_null(mount_parse(bad[i], false, &err));
}

static void progress_claims_only_what_is_known(void **state) {
    scoped(drop_mem) char *known = transfer_progress_text(3 * MIB, 4 * MIB, 500);
    assert_string_equal(known, "3 MiB of 4 MiB (75%), 6 MiB/s");
    scoped(drop_mem) char *outgrown = transfer_progress_text(3 * MIB, MIB, 0);
    assert_string_equal(outgrown, "3 MiB");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_moment_is_a_time_a_date_or_an_age),
        cmocka_unit_test(an_ambiguous_moment_is_refused),
        cmocka_unit_test(only_the_local_half_of_a_transfer_holds_colons),
        cmocka_unit_test(a_slash_before_the_colon_makes_a_path_local),
        cmocka_unit_test(a_signal_is_a_name_or_a_number),
        cmocka_unit_test(amounts_are_shown_briefly),
        cmocka_unit_test(a_duration_is_shown_as_it_can_be_typed),
        cmocka_unit_test(a_mode_is_shown_as_ls_does),
        cmocka_unit_test(a_terminals_size_has_two_halves_that_fit_the_kernels),
        cmocka_unit_test(only_a_known_suffix_is_taken_off_a_mounts_path),
        cmocka_unit_test(progress_claims_only_what_is_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
