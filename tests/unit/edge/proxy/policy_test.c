#include "edge/proxy/policy.h"
#include "tests/unit/edge/listings.h"
#include "tests/unit/unit.h"

static bool app_sees(const char *authorization, bool public) {
    scoped(catalog_clear) struct catalog catalog = { 0 };
    list_token(&catalog, "chosen-by-the-operator", token_of("", SCOPE_OPERATE));
    struct http_head request = { .authority = "h", .fields = HTTP_FIELDS({ "authorization", authorization }) };
    struct passed_head passed;
    policy_request_head(&request, "::1", public, &catalog, &passed);
    return http_field(passed.head.fields, "authorization");
}

static void app_gets_its_own_credentials_but_never_ours(void **state) {
    assert_true(app_sees("Bearer apps-own", true));
    assert_true(app_sees("Basic dXNlcjpwdw==", true));
    assert_false(app_sees("bearer bothy_not_yet_listed", true));
    assert_false(app_sees("Token bothy_under_a_wrong_scheme", true));
    assert_false(app_sees("Bearer chosen-by-the-operator", true));
    assert_false(app_sees("Bearer anything", false));
}

static void clients_word_on_its_origin_is_replaced(void **state) {
    struct http_head request = {
        .authority = "app.test:8443",
        .fields = HTTP_FIELDS({ "x-forwarded-for", "a" }, { "x_forwarded_for", "b" }, { "x-forwarded-ssl", "off" },
                              { "forwarded", "for=c" }, { "x-real-ip", "d" }, { "cookie", "k=v" }),
    };
    struct passed_head passed;
    policy_request_head(&request, "::1", true, &(struct catalog){ 0 }, &passed);
    assert_int_equal(passed.head.fields.count, 1 + FORWARDING_FIELDS);
    assert_string_equal(http_field(passed.head.fields, "cookie"), "k=v");
    assert_string_equal(http_field(passed.head.fields, "x-forwarded-for"), "::1");
    assert_string_equal(http_field(passed.head.fields, "forwarded"),
                        "for=\"[::1]\";proto=https;host=\"app.test:8443\"");
    request.authority = "app.test:\";for=x";
    policy_request_head(&request, "127.0.0.1", true, &(struct catalog){ 0 }, &passed);
    assert_string_equal(http_field(passed.head.fields, "forwarded"), "for=127.0.0.1;proto=https");
}

static void app_cannot_pose_as_the_edge_or_switch_protocols_unasked(void **state) {
    struct http_head request = { 0 }, response = { .status = 404, .fields = HTTP_FIELDS({ "bothy-reason", "X" }) };
    struct passed_head passed;
    struct err err;
    assert_ok(policy_response_head(&request, &response, &passed, &err), &err);
    assert_int_equal(passed.head.fields.count, 0);
    response = (struct http_head){ .status = 101, .upgrade = "websocket" };
    assert_int_equal(policy_response_head(&request, &response, &passed, &err), -1);
    request.upgrade = "websocket";
    assert_ok(policy_response_head(&request, &response, &passed, &err), &err);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(app_gets_its_own_credentials_but_never_ours),
        cmocka_unit_test(clients_word_on_its_origin_is_replaced),
        cmocka_unit_test(app_cannot_pose_as_the_edge_or_switch_protocols_unasked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
