#include "common/base/mem.h"
#include "edge/proxy/credential.h"
#include "tests/unit/unit.h"

#define REQUEST(verb, where, ...) \
    (&(struct http_head){ .method = verb, .authority = "a.test", .path = where, .fields = HTTP_FIELDS(__VA_ARGS__) })

static void assert_found(const struct http_head *request, enum credential_source source, const char *expected) {
    char token[CREDENTIAL_BYTES_MAX + 1];
    assert_int_equal(credential_find(request, token), source);
    assert_string_equal(token, expected);
}

static void the_most_deliberate_credential_wins(void **state) {
    struct http_field own = { "bothy-token", "f" }, ours = { "authorization", "Bearer bothy_b" },
                      apps = { "authorization", "Bearer apps" }, cookie = { "cookie", "a=1;  __Host-bothy=c; b" };
    assert_found(REQUEST("GET", "/?bothy_share=l", own, ours, cookie), FROM_FIELD, "f");
    assert_found(REQUEST("GET", "/?a&bothy_share=l&b", ours, cookie), FROM_LINK, "l");
    assert_found(REQUEST("GET", "/", ours, cookie), FROM_AUTHORIZATION, "bothy_b");
    assert_found(REQUEST("GET", "/", apps, cookie), FROM_COOKIE, "c");
    assert_found(REQUEST("GET", "/bothy_share=l?xbothy_share=l", { "cookie", "x__Host-bothy=c; __host-bothy=c" }),
                 FROM_NOWHERE, "");
}

static void an_app_cannot_set_our_cookie_however_it_spells_it(void **state) {
    const char *ours[] = { "__Host-bothy=x", " __Host-bothy =x", "=__Host-bothy=x", "= __Host-bothy=x; Path=/" };
    for (size_t i = 0; i < COUNT_OF(ours); i++) assert_true(credential_is_set_by(ours[i]));
    assert_false(credential_is_set_by("__Host-bothy2=x"));
    assert_false(credential_is_set_by("a=__Host-bothy=x"));
}

static void a_cookie_counts_only_for_the_routes_own_page_or_the_person(void **state) {
    struct http_field sibling = { "sec-fetch-site", "same-site" }, document = { "sec-fetch-dest", "document" },
                      click = { "sec-fetch-user", "?1" };
    const struct {
        const struct http_head *request;
        enum cookie_use use;
    } cases[] = {
        { REQUEST("POST", "/", { "sec-fetch-site", "same-origin" }), COOKIE_COUNTS },
        { REQUEST("GET", "/", { "sec-fetch-site", "none" }), COOKIE_COUNTS },
        { REQUEST("GET", "/", { "origin", "https://a.test" }), COOKIE_COUNTS },
        { REQUEST("GET", "/", sibling, document, click), COOKIE_COUNTS },
        { REQUEST("GET", "/", sibling, document), COOKIE_NEEDS_A_CLICK },
        { REQUEST("POST", "/", sibling, document, click), COOKIE_IS_FOREIGN },
        { REQUEST("GET", "/", sibling, { "sec-fetch-dest", "iframe" }, click), COOKIE_IS_FOREIGN },
        { REQUEST("GET", "/", sibling, { "sec-fetch-dest", "script" }), COOKIE_IS_FOREIGN },
        { REQUEST("GET", "/", { "origin", "https://b.test" }), COOKIE_IS_FOREIGN },
        { REQUEST("GET", "/", { "origin", "null" }), COOKIE_IS_FOREIGN },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(credential_judge_cookie(cases[i].request), cases[i].use);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_most_deliberate_credential_wins),
        cmocka_unit_test(an_app_cannot_set_our_cookie_however_it_spells_it),
        cmocka_unit_test(a_cookie_counts_only_for_the_routes_own_page_or_the_person),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
