#include "common/base/mem.h"
#include "common/crypto.h"
#include "scheduler/oidc/claims.h"
#include "tests/unit/unit.h"

/* Why a good token with these claims changed is refused, or "". */
static const char *fault_with(const char *changes) {
    static struct err err;
    json_auto_t *claims =
        json_pack("{ss ss ss ss si}", "iss", "https://id", "sub", "1", "aud", "us", "nonce", "n", "exp", 1000);
    assert_int_equal(json_object_update_new(claims, json_loads(changes, JSON_ALLOW_NUL, NULL)), 0);
    scoped(drop_mem) char *text = json_dumps(claims, 0);
    scoped(buf_free) struct buf token = { 0 };
    buf_printf(&token, "head.");
    base64_encode(slice_str(text), &token);
    buf_printf(&token, ".signature");
    json_auto_t *taken = claims_of_id_token(buf_cstr(&token), &(struct expected){ "https://id", "us", "n", 900 }, &err);
    return taken ? "" : err.text;
}

static void an_id_token_is_for_this_client_and_this_sign_in(void **state) {
    assert_string_equal(fault_with("{}"), "");
    assert_string_equal(fault_with("{\"aud\": [\"them\", \"us\"], \"azp\": \"us\"}"), "");
    static const char *const cases[][2] = {
        { "{\"iss\": \"https://id/\"}", "another issuer" },
        { "{\"aud\": \"them\"}", "another client" },
        { "{\"aud\": [\"them\", \"us\"]}", "another client" },
        { "{\"azp\": \"them\"}", "another client" },
        { "{\"exp\": 800}", "has expired" },
        { "{\"exp\": null}", "has expired" },
        { "{\"nonce\": \"m\"}", "another sign-in" },
        { "{\"sub\": 1}", "cannot be read" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_contains(fault_with(cases[i][0]), cases[i][1]);
}

static void an_address_counts_only_if_it_is_verified_and_whole(void **state) {
    static const char *const refused[] = {
        "{\"email\": \"a@b\"}",
        "{\"email\": \"a@b\", \"email_verified\": \"false\"}",
        "{\"email\": \"admin\", \"email_verified\": true}",
        "{\"email\": \"a@b\\u0000.evil\", \"email_verified\": true}",
    };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        json_auto_t *claims = json_loads(refused[i], JSON_ALLOW_NUL, NULL);
        assert_true(claims && !claims_email(claims, &err));
    }
    json_auto_t *good = json_pack("{ss ss}", "email", "a@b", "email_verified", "true");
    assert_string_equal(claims_email(good, &err), "a@b");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_id_token_is_for_this_client_and_this_sign_in),
        cmocka_unit_test(an_address_counts_only_if_it_is_verified_and_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
