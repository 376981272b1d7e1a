#include "common/base/mem.h"
#include "edge/proxy/host.h"
#include "tests/unit/edge/listings.h"
#include "tests/unit/unit.h"

#define ID "abcdefghij0123456789"
#define DOMAIN "Apps.test:8443"

static struct catalog no_routes;

static void only_names_under_the_domain_are_beneath_it(void **state) {
    struct route_host host;
    const char *beneath[] = { "x.apps.test:8443", "x.apps.test", "x.apps.test.:1" };
    for (size_t i = 0; i < COUNT_OF(beneath); i++) {
        assert_true(host_read(beneath[i], DOMAIN, &no_routes, &host));
        assert_string_equal(host.label, "x");
    }
    const char *others[] = { "", "apps.test:8443", "xapps.test", "x.apps.test.other", "[::1]:8443", "localhost" };
    for (size_t i = 0; i < COUNT_OF(others); i++) assert_false(host_read(others[i], DOMAIN, &no_routes, &host));
}

static void automatic_label_is_a_port_and_an_id_and_nothing_else(void **state) {
    struct route_host host;
    assert_true(host_read("65535-" ID ".apps.test", DOMAIN, &no_routes, &host));
    assert_int_equal(host.target.port, 65535);
    assert_string_equal(host.target.workspace_id, ID);
    const char *bad[] = {
        ID, "-" ID, "0-" ID, "080-" ID, "65536-" ID, "80-" ID "x", "80-a", "x.80-" ID, "80-" ID ".x"
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        scoped(drop_mem) char *authority = mem_printf("%s.apps.test", bad[i]);
        assert_true(host_read(authority, DOMAIN, &no_routes, &host));
        assert_int_equal(host.target.port, 0);
    }
}

static void a_name_and_a_domain_cannot_be_reached_as_each_other(void **state) {
    scoped(catalog_clear) struct catalog catalog = { 0 };
    list_name(&catalog, "localhost");
    list_name(&catalog, "shop.example");
    struct route_host host;
    assert_true(host_read("shop.example.:443", DOMAIN, &catalog, &host));
    assert_string_equal(host.label, "shop.example");
    assert_false(host_read("localhost:8443", DOMAIN, &catalog, &host));
    assert_true(host_read("shop.example.apps.test", DOMAIN, &catalog, &host));
    assert_string_equal(host.label, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_names_under_the_domain_are_beneath_it),
        cmocka_unit_test(automatic_label_is_a_port_and_an_id_and_nothing_else),
        cmocka_unit_test(a_name_and_a_domain_cannot_be_reached_as_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
