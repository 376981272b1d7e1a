#include "edge/proxy/policy.h"
#include "tests/unit/edge/listings.h"
#include "tests/unit/unit.h"

#define HOST "app.test:8443"
#define REQUEST(verb, where, ...) \
    ((struct http_head){ .method = verb, .authority = HOST, .path = where, .fields = HTTP_FIELDS(__VA_ARGS__) })

static struct passed_head passed;

static struct http_fields pass(struct http_head request, struct passage passage) {
    scoped(catalog_clear) struct catalog catalog = { 0 };
    list_token(&catalog, "chosen-by-the-operator", token_of("", SCOPE_OPERATE));
    char token[CREDENTIAL_BYTES_MAX + 1];
    passage.source = credential_find(&request, token);
    passage.client_address = passage.client_address ?: "::1";
    passed_head_free(&passed);
    policy_request_head(&request, &passage, &catalog, &passed);
    return passed.head.fields;
}

static bool app_sees(const char *authorization, bool public) {
    return http_field(
        pass(REQUEST("GET", "/", { "authorization", authorization }), (struct passage){ .public = public }),
        "authorization");
}

static void app_gets_its_own_credentials_but_never_ours(void **state) {
    assert_true(app_sees("Bearer apps-own", true));
    assert_true(app_sees("Basic dXNlcjpwdw==", true));
    assert_false(app_sees("bearer bothy_not_yet_listed", true));
    assert_false(app_sees("Token bothy_under_a_wrong_scheme", true));
    assert_false(app_sees("Bearer chosen-by-the-operator", true));
    assert_false(app_sees("Bearer anything", false));

    struct http_fields seen = pass(REQUEST("GET", "/a?x=1&bothy_share=s&y", { "authorization", "Bearer apps-own" },
                                           { "bothy-token", "t" }, { "cookie", "a=1; __Host-bothy=c; b=2" }),
                                   (struct passage){ 0 });
    assert_string_equal(http_field(seen, "authorization"), "Bearer apps-own");
    assert_string_equal(http_field(seen, "cookie"), "a=1; b=2");
    assert_null(http_field(seen, "bothy-token"));
    assert_string_equal(passed.head.path, "/a?x=1&y");
}

static void clients_word_on_its_origin_is_replaced(void **state) {
    struct http_head request =
        REQUEST("GET", "/", { "x-forwarded-for", "a" }, { "x_forwarded_for", "b" }, { "x-forwarded-ssl", "off" },
                { "forwarded", "for=c" }, { "x-real-ip", "d" }, { "cookie", "k=v" });
    struct http_fields seen = pass(request, (struct passage){ 0 });
    assert_int_equal(seen.count, 5);
    assert_string_equal(http_field(seen, "cookie"), "k=v");
    assert_string_equal(http_field(seen, "x-forwarded-for"), "::1");
    assert_string_equal(http_field(seen, "forwarded"), "for=\"[::1]\";proto=https;host=\"" HOST "\"");
    request.authority = "app.test:\";for=x";
    seen = pass(request, (struct passage){ .client_address = "127.0.0.1" });
    assert_string_equal(http_field(seen, "forwarded"), "for=127.0.0.1;proto=https");
}

static bool origin_passes(const char *method, const char *path, const char *origin, bool keeps_host) {
    struct http_fields seen =
        pass(REQUEST(method, path, { "origin", origin }), (struct passage){ .port = 5173, .keeps_host = keeps_host });
    assert_string_equal(passed.head.authority, keeps_host ? HOST : "localhost:5173");
    assert_string_equal(http_field(seen, "x-forwarded-host"), HOST);
    return http_field(seen, "origin");
}

static void only_a_pages_own_origin_is_ever_left_out(void **state) {
    assert_false(origin_passes("GET", "/", "https://" HOST, false));
    assert_false(origin_passes("POST", "/__nextjs_original-stack-frames", "https://" HOST, false));
    assert_true(origin_passes("POST", "/", "https://" HOST, false));
    assert_true(origin_passes("GET", "/", "https://" HOST, true));
    assert_true(origin_passes("GET", "/", "https://other.test:8443", false));
    assert_true(origin_passes("GET", "/", "http://" HOST, false));
    assert_true(origin_passes("GET", "/", "null", false));
}

static void app_cannot_pose_as_the_edge_or_switch_protocols_unasked(void **state) {
    struct http_head request = { 0 };
    struct http_head response = { .status = 404,
                                  .fields = HTTP_FIELDS({ "bothy-reason", "X" }, { "set-cookie", "__Host-bothy=x" }) };
    struct err err;
    assert_ok(policy_response_head(&request, 11, &response, &passed, &err), &err);
    assert_int_equal(passed.head.fields.count, 0);
    response = (struct http_head){ .status = 101, .upgrade = "websocket" };
    assert_int_equal(policy_response_head(&request, 11, &response, &passed, &err), -1);
    request.upgrade = "websocket";
    assert_ok(policy_response_head(&request, 11, &response, &passed, &err), &err);
    /* To an HTTP/2 client, this would say that the WebSocket is open. */
    assert_int_equal(policy_response_head(&request, 20, &(struct http_head){ .status = 200 }, &passed, &err), -1);
}

static enum err_reason after_waiting(struct http_head request, enum awaited awaited, uint64_t ms) {
    struct err err;
    const struct patience patience = { .client_ms = 10, .app_ms = 20, .stream_ms = 30 };
    return policy_check_wait(&patience, &request, 80, awaited, ms, &err) < 0 ? err.reason : ERR_NONE;
}

static void every_wait_has_its_own_bound(void **state) {
    struct http_head program = REQUEST("GET", "/", { "accept", "*/*" }),
                     browser = REQUEST("GET", "/", { "accept", "text/html" }),
                     form = REQUEST("POST", "/", { "accept", "text/html" }),
                     hasty = REQUEST("GET", "/", { WAIT_FIELD, "1" }),
                     endless = REQUEST("GET", "/", { WAIT_FIELD, "18446744073709551615" });
    const struct {
        struct http_head request;
        uint64_t ms;
        enum awaited awaited;
        enum err_reason reason;
    } bounds[] = {
        { program, DIAL_WAIT_MS, AWAITS_CONNECTION, ERR_WORKSPACE_WAKING },
        { browser, WAKING_PAGE_MS, AWAITS_CONNECTION, ERR_WORKSPACE_WAKING },
        { form, DIAL_WAIT_MS, AWAITS_CONNECTION, ERR_WORKSPACE_WAKING },
        { hasty, 1000, AWAITS_CONNECTION, ERR_WORKSPACE_WAKING },
        { endless, DIAL_WAIT_MS, AWAITS_CONNECTION, ERR_WORKSPACE_WAKING },
        { program, 10, AWAITS_CLIENT_BODY, ERR_CLIENT_TOO_SLOW },
        { program, 10, AWAITS_CLIENT_READING, ERR_CLIENT_TOO_SLOW },
        { program, 20, AWAITS_APP, ERR_DEADLINE_EXCEEDED },
        { program, 30, AWAITS_EITHER, ERR_DEADLINE_EXCEEDED },
    };
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        assert_int_equal(after_waiting(bounds[i].request, bounds[i].awaited, bounds[i].ms - 1), ERR_NONE);
        assert_int_equal(after_waiting(bounds[i].request, bounds[i].awaited, bounds[i].ms), bounds[i].reason);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(app_gets_its_own_credentials_but_never_ours),
        cmocka_unit_test(clients_word_on_its_origin_is_replaced),
        cmocka_unit_test(only_a_pages_own_origin_is_ever_left_out),
        cmocka_unit_test(app_cannot_pose_as_the_edge_or_switch_protocols_unasked),
        cmocka_unit_test(every_wait_has_its_own_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
