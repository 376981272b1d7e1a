#include "billing/usage/query.h"
#include "proto/wire/message.h"
#include "tests/unit/billing/usage/fixture.h"

#define NOON_US (NOON_S * US_PER_S)

static Bothy__V1__UsageServiceExportRequest request;
static struct query query;
static struct err err;

static int set_up(void **state) {
    bothy__v1__usage_service_export_request__init(&request);
    return 0;
}

static int ask(const char *caller) {
    static Bothy__Internal__V1__CallHeader header = BOTHY__INTERNAL__V1__CALL_HEADER__INIT;
    header.tenant = (char *)caller;
    return query_from_request(&request, &header, NOON_US + 1, &query, &err);
}

static void by_default_it_is_every_second_that_has_begun(void **state) {
    assert_ok(ask(""), &err);
    assert_int_equal(query.start_second, 0);
    assert_int_equal(query.end_second, NOON_S + 1);
    assert_int_equal(query.period_seconds, 1);
}

static void a_second_is_chosen_by_its_start(void **state) {
    Google__Protobuf__Timestamp start = timestamp_from_us(NOON_US + 1), end = timestamp_from_us(NOON_US + 2 * US_PER_S);
    request.start_time = &start;
    request.end_time = &end;
    assert_ok(ask(""), &err);
    assert_int_equal(query.start_second, NOON_S + 1);
    assert_int_equal(query.end_second, NOON_S + 2);
    request.start_time = &end;
    request.end_time = &start;
    assert_int_equal(ask(""), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "is after the end");
}

static void the_tenant_is_the_headers_whatever_the_request_says(void **state) {
    request.tenant = "other";
    assert_ok(ask("acme"), &err);
    assert_string_equal(query.tenant, "acme");
}

static void an_unknown_period_or_format_is_refused(void **state) {
    request.period = BOTHY__V1__USAGE_PERIOD__USAGE_PERIOD_DAY + 1;
    assert_int_equal(ask(""), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "period 5");
    request.period = BOTHY__V1__USAGE_PERIOD__USAGE_PERIOD_DAY;
    request.format = BOTHY__V1__USAGE_FORMAT__USAGE_FORMAT_JSONL + 1;
    assert_int_equal(ask(""), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "format 3");
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(by_default_it_is_every_second_that_has_begun),
        TEST(a_second_is_chosen_by_its_start),
        TEST(the_tenant_is_the_headers_whatever_the_request_says),
        TEST(an_unknown_period_or_format_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
