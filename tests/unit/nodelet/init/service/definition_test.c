#include "nodelet/init/service/definition.h"
#include "tests/unit/unit.h"

#define SECONDS(count) ((Google__Protobuf__Duration[]){ duration_from_ms((uint64_t)(count) * 1000) })

static ServiceSpec plain(void) {
    ServiceSpec spec = BOTHY__V1__SERVICE_SPEC__INIT;
    spec.shell = "serve";
    return spec;
}

static ServiceSpec *complete(ServiceSpec given) {
    struct err err;
    ServiceSpec *spec = definition_complete(&given, &err);
    assert_ok(spec ? 0 : -1, &err);
    return spec;
}

static void two_that_mean_the_same_are_equal(void **state) {
    Bothy__V1__ServiceSpec__EnvEntry a = BOTHY__V1__SERVICE_SPEC__ENV_ENTRY__INIT, b = a, *up[] = { &a, &b },
                                     *down[] = { &b, &a };
    a.key = "A";
    b.key = "B";
    ServiceSpec brief = plain(), wordy = plain();
    brief.n_env = wordy.n_env = 2;
    brief.env = up;
    wordy.env = down;
    wordy.restart = BOTHY__V1__RESTART_POLICY__RESTART_POLICY_ALWAYS;
    wordy.max_backoff = SECONDS(30);
    wordy.readiness = &(Readiness)BOTHY__V1__READINESS__INIT;
    scoped(drop_message) ServiceSpec *first = complete(brief), *second = complete(wordy);
    assert_true(message_equal(first, second));
    wordy.max_restarts = 1;
    scoped(drop_message) ServiceSpec *other = complete(wordy);
    assert_false(message_equal(first, other));
}

static void default_backoff_gives_way_to_a_figure_that_was_given(void **state) {
    ServiceSpec given = plain();
    given.backoff = SECONDS(120);
    scoped(drop_message) ServiceSpec *slow = complete(given);
    assert_int_equal(definition_policy(slow).max_backoff_ms, 120000);
    Google__Protobuf__Duration brief = duration_from_ms(10);
    given.backoff = NULL;
    given.max_backoff = &brief;
    scoped(drop_message) ServiceSpec *quick = complete(given);
    assert_int_equal(definition_policy(quick).backoff_ms, 10);
}

#define assert_refused(cause, ...) \
    do { \
        ServiceSpec spec = plain(); \
        Readiness readiness = BOTHY__V1__READINESS__INIT; \
        spec.readiness = &readiness; \
        __VA_ARGS__; \
        struct err err; \
        assert_null(definition_complete(&spec, &err)); \
        assert_err(&err, ERR_INVALID_ARGUMENT, cause); \
    } while (0)

static void bad_spec_is_refused_by_its_field(void **state) {
    assert_refused("names no program", spec.shell = "");
    assert_refused("both", spec.n_argv = 1, spec.argv = (char *[]){ "a" });
    assert_refused("`restart`", spec.restart = 9);
    assert_refused("`backoff` is longer", spec.backoff = SECONDS(2), spec.max_backoff = SECONDS(1));
    assert_refused("24 hours", spec.max_backoff = SECONDS(24 * 3600 + 1));
    assert_refused("`grace_period`", spec.grace_period = SECONDS(61));
    assert_refused("`log_bytes`", spec.log_bytes = SERVICE_LOG_BYTES_MIN - 1);
    assert_refused("`readiness.port`", readiness.port = 65536);
    assert_refused("needs a `port`", readiness.http_path = "/");
    assert_refused("must start with /", readiness.port = 80, readiness.http_path = "health");
    assert_refused("percent-encode", readiness.port = 80, readiness.http_path = "/a\r\nHost: b");
    assert_refused("an hour", readiness.timeout = SECONDS(3601));
}

static void name_cannot_leave_its_directory(void **state) {
    char longest[SERVICE_NAME_CHARS_MAX + 2] = { 0 };
    memset(longest, 'a', SERVICE_NAME_CHARS_MAX + 1);
    struct err err;
    assert_ok(definition_check_name("Web_2.a-b", &err), &err);
    assert_ok(definition_check_name(longest + 1, &err), &err);
    const char *bad[] = { "", "..", "a/b", "-a", "a b", longest };
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_int_equal(definition_check_name(bad[i], &err), -1);
}

static void file_is_read_back_only_if_it_is_whole(void **state) {
    scoped(drop_message) ServiceSpec *spec = complete(plain());
    for (int wanted = 0; wanted < 2; wanted++) {
        scoped(buf_free) struct buf file = { 0 };
        definition_encode(spec, wanted, &file);
        bool enabled;
        struct err err;
        scoped(drop_message) ServiceSpec *read = definition_decode(buf_slice(&file), &enabled, &err);
        assert_true(read && message_equal(read, spec) && enabled == wanted);
        buf_append(&file, slice_str("\n"));
        for (size_t len = 0; len <= file.len; len++) {
            if (len == file.len - 1) continue;
            assert_null(definition_decode(slice_of(file.ptr, len), &enabled, &err));
            assert_int_equal(err.reason, ERR_DATA_LOSS);
        }
    }
}

/* Workspaces hold files like this one for good. */
static void first_format_stays_readable_and_a_later_one_is_told_apart(void **state) {
    bool enabled;
    struct err err;
    scoped(drop_message) ServiceSpec *spec =
        definition_decode(slice_str("bothy-service 1 stopped 6\n\x0a\x04true"), &enabled, &err);
    assert_non_null(spec);
    assert_string_equal(spec->argv[0], "true");
    assert_false(enabled);
    assert_null(definition_decode(slice_str("bothy-service 2 anything\n"), &enabled, &err));
    assert_err(&err, ERR_UNSUPPORTED_VERSION, "format 2");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_that_mean_the_same_are_equal),
        cmocka_unit_test(default_backoff_gives_way_to_a_figure_that_was_given),
        cmocka_unit_test(bad_spec_is_refused_by_its_field),
        cmocka_unit_test(name_cannot_leave_its_directory),
        cmocka_unit_test(file_is_read_back_only_if_it_is_whole),
        cmocka_unit_test(first_format_stays_readable_and_a_later_one_is_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
