#include "common/base/mem.h"
#include "tests/unit/unit.h"
#include "tools/sdk/c/core/options.h"
#include "tools/sdk/c/core/profile.h"
#include "tools/sdk/c/core/settings.h"

static void spellings_of_one_address_have_one_authority(void **state) {
    static const char *const cases[][3] = {
        { "https://localhost:8443", "localhost", "localhost:8443" },
        { "HTTPS://API.Example.test:443/", "api.example.test", "api.example.test" },
        { "https://api.example.test", "api.example.test", "api.example.test" },
        { "https://[::1]:65535", "::1", "[::1]:65535" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct url url;
        struct err err;
        assert_ok(url_parse(cases[i][0], &url, &err), &err);
        assert_string_equal(url.host, cases[i][1]);
        assert_string_equal(url.authority, cases[i][2]);
    }
}

static void a_bad_url_is_refused_with_its_fault(void **state) {
    static const char *const cases[][2] = {
        { "http://localhost", "does not start with https://" },
        { "localhost:8443", "does not start with https://" },
        { "https://", "no valid host" },
        { "https://a b", "no valid host" },
        { "https://[::1", "no valid host" },
        { "https://a:0", "no valid port" },
        { "https://a:65536", "no valid port" },
        { "https://a/api", "has a path" },
        { "https://a?x", "has a path" },
        { "https://me:secret@a", "user's name" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        assert_int_equal(url_parse(cases[i][0], &(struct url){ 0 }, &err), -1);
        assert_err(&err, ERR_INVALID_ARGUMENT, cases[i][1]);
        assert_null(strstr(err.text, "secret"));
    }
}

static struct bothy_settings with_profile(struct bothy_settings settings) {
    settings_fill_from_profile(
        &settings,
        &(struct bothy_settings){ .url = "https://a:1", .token = "t", .admin_token = "op", .ca_file = "/ca" });
    return settings;
}

static void the_profile_serves_only_its_own_cluster(void **state) {
    assert_string_equal(with_profile((struct bothy_settings){ 0 }).token, "t");
    assert_string_equal(with_profile((struct bothy_settings){ .url = "https://A:1/" }).admin_token, "op");
    assert_string_equal(with_profile((struct bothy_settings){ .token = "mine" }).token, "mine");
    static const char *const others[] = { "https://a:2", "https://b:1", "https://a", "nonsense" };
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        struct bothy_settings settings = with_profile((struct bothy_settings){ .url = others[i] });
        assert_true(!settings.token && !settings.admin_token && !settings.ca_file);
    }
}

static void a_profile_from_a_windows_editor_is_read(void **state) {
    struct err err;
    const struct bothy_settings *profile = profile_parse(
        slice_str("\xef\xbb\xbf{\r\n\"version\":1,\"url\":\"https://a\",\"token\":\"t\",\"ca_file\":\"ca.pem\"}\r\n"),
        "/home/p.json", &err);
    assert_non_null(profile);
    assert_string_equal(profile->token, "t");
    assert_string_equal(profile->admin_token, "");
    assert_string_equal(profile->ca_file, "/home/ca.pem");
    bothy_free(profile);
}

static void a_bad_profile_is_refused_without_quoting_it(void **state) {
    static const char *const cases[][2] = {
        { "", "is not JSON" },
        { "{\"token\": secret}", "is not JSON" },
        { "{\"token\":\"secret\",\"token\":\"secret\"}", "repeats a key" },
        { "[]", "no \"version\"" },
        { "{\"version\":2,\"url\":\"https://a\"}", "has version 2" },
        { "{\"version\":1,\"token\":\"secret\"}", "no \"url\"" },
        { "{\"version\":1,\"url\":\"https://a\",\"token\":7}", "not a string" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        assert_null(profile_parse(slice_str(cases[i][0]), "p.json", &err));
        assert_contains(err.text, cases[i][1]);
        assert_null(strstr(err.text, "secret"));
    }
}

static void options_from_an_older_program_end_in_zeros(void **state) {
    struct bothy_settings old = { .size = offsetof(struct bothy_settings, token), .url = "u", .token = "beyond" }, read;
    struct err err;
    assert_ok(options_read(&read, &old, &err), &err);
    assert_string_equal(read.url, "u");
    assert_null(read.token);
    old.size = 0;
    assert_int_equal(options_read(&read, &old, &err), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "BOTHY_OPTIONS");
}

static void options_from_a_newer_program_pass_unless_it_sets_a_new_field(void **state) {
    struct {
        struct bothy_settings known;
        uint64_t added;
    } newer = { .known.size = sizeof newer };
    struct bothy_settings read;
    struct err err;
    assert_ok(options_read(&read, &newer.known, &err), &err);
    newer.added = 1;
    assert_int_equal(options_read(&read, &newer.known, &err), -1);
    assert_err(&err, ERR_UNSUPPORTED_VERSION, "newer libbothy");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_of_one_address_have_one_authority),
        cmocka_unit_test(a_bad_url_is_refused_with_its_fault),
        cmocka_unit_test(the_profile_serves_only_its_own_cluster),
        cmocka_unit_test(a_profile_from_a_windows_editor_is_read),
        cmocka_unit_test(a_bad_profile_is_refused_without_quoting_it),
        cmocka_unit_test(options_from_an_older_program_end_in_zeros),
        cmocka_unit_test(options_from_a_newer_program_pass_unless_it_sets_a_new_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
