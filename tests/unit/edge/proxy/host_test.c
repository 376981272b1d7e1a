#include "common/base/mem.h"
#include "edge/proxy/host.h"
#include "tests/unit/unit.h"

#define ID "abcdefghij0123456789"

static void only_names_under_the_domain_are_beneath_it(void **state) {
    struct slice label;
    const char *beneath[] = { "x.apps.test:8443", "x.apps.test", "x.apps.test.:1" };
    for (size_t i = 0; i < COUNT_OF(beneath); i++) {
        assert_true(host_is_beneath(beneath[i], "Apps.test:8443", &label));
        assert_true(slice_equal(label, slice_str("x")));
    }
    const char *others[] = { "", "apps.test:8443", "xapps.test", "x.apps.test.other", "[::1]:8443", "localhost" };
    for (size_t i = 0; i < COUNT_OF(others); i++) assert_false(host_is_beneath(others[i], "apps.test:8443", &label));
}

static void label_is_a_port_and_an_id_and_nothing_else(void **state) {
    struct route_name name;
    assert_true(host_parse_label(slice_str("65535-" ID), &name));
    assert_int_equal(name.port, 65535);
    assert_string_equal(name.workspace_id, ID);
    const char *bad[] = { "",          ID,           "-" ID, "0-" ID,    "080-" ID,
                          "65536-" ID, "80-" ID "x", "80-a", "x.80-" ID, "80-" ID ".x" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_false(host_parse_label(slice_str(bad[i]), &name));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_names_under_the_domain_are_beneath_it),
        cmocka_unit_test(label_is_a_port_and_an_id_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
