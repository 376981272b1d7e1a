#include "tests/unit/unit.h"
#include "tools/sdk/c/core/status.h"

static void only_status_zero_is_success(void **state) {
    struct bothy_error exact;
    struct err err;
    assert_ok(status_read(HTTP_FIELDS({ "grpc-status", "0" }), &exact, &err), &err);
    assert_int_equal(status_read(HTTP_NO_FIELDS, &exact, &err), -1);
    assert_err(&err, ERR_UNAVAILABLE, "without a gRPC status");
    assert_int_equal(status_read(HTTP_FIELDS({ "grpc-status", "4294967296" }), &exact, &err), -1);
}

static void the_sentence_is_decoded_and_made_printable(void **state) {
    struct bothy_error exact;
    struct err err;
    status_read(HTTP_FIELDS({ "grpc-status", "5" }, { "bothy-reason", "IMAGE_NOT_FOUND" },
                            { "grpc-message", "caf%C3%A9 %1b[2J%00 100%" }),
                &exact, &err);
    assert_int_equal(exact.code, CODE_NOT_FOUND);
    assert_string_equal(exact.reason, "IMAGE_NOT_FOUND");
    assert_string_equal(exact.message, "caf\xc3\xa9 ?[2J? 100%");
}

static void a_newer_reason_is_kept_and_a_garbled_one_is_not(void **state) {
    struct bothy_error exact;
    struct err err;
    status_read(HTTP_FIELDS({ "grpc-status", "8" }, { "bothy-reason", "MOON_FULL" }), &exact, &err);
    assert_string_equal(exact.reason, "MOON_FULL");
    assert_int_equal(err.reason, ERR_RESOURCE_EXHAUSTED);
    status_read(HTTP_FIELDS({ "grpc-status", "8" }, { "bothy-reason", "MOON full" }), &exact, &err);
    assert_string_equal(exact.reason, "RESOURCE_EXHAUSTED");
}

static uint64_t retry_ms(struct http_field first, struct http_field second) {
    struct bothy_error exact;
    struct err err;
    status_read(HTTP_FIELDS({ "grpc-status", "8" }, first, second), &exact, &err);
    assert_int_equal(exact.retry_after_ms, err.retry_after_ms);
    return exact.retry_after_ms;
}

static void the_time_to_retry_comes_from_the_finer_field(void **state) {
    const struct http_field seconds = { "retry-after", "2" }, other = { "server", "x" };
    assert_int_equal(retry_ms(seconds, (struct http_field){ "grpc-retry-pushback-ms", "1250" }), 1250);
    assert_int_equal(retry_ms(seconds, other), 2000);
    assert_int_equal(retry_ms(other, other), 0);
    assert_int_equal(retry_ms(seconds, (struct http_field){ "grpc-retry-pushback-ms", "-1" }), 0);
    assert_int_equal(retry_ms(other, (struct http_field){ "retry-after", "18446744073709552" }), UINT32_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_status_zero_is_success),
        cmocka_unit_test(the_sentence_is_decoded_and_made_printable),
        cmocka_unit_test(a_newer_reason_is_kept_and_a_garbled_one_is_not),
        cmocka_unit_test(the_time_to_retry_comes_from_the_finer_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
