#include "common/base/mem.h"
#include "proto/egress/rule.h"
#include "tests/unit/unit.h"

static struct address address_of(const char *text) {
    struct address address;
    assert_true(address_parse(text, &address));
    return address;
}

static struct rule rule_of(const char *text) {
    struct rule rule;
    struct err err;
    assert_ok(rule_parse(text, RULE_ANY, &rule, &err), &err);
    return rule;
}

static bool allows(const char *text, const char *name, uint16_t port) {
    struct rule rule = rule_of(text);
    return rule_allows(&rule, (struct target){ name, NULL, port });
}

static void loopback_private_link_local_and_metadata_addresses_are_closed_in_every_form(void **state) {
    static const char *const v4[] = { "0.0.0.0",         "127.0.0.1",      "127.255.255.255", "10.0.0.0",
                                      "10.255.255.255",  "172.16.0.0",     "172.31.255.255",  "192.168.1.1",
                                      "169.254.169.254", "100.64.0.0",     "100.127.255.255", "100.100.100.200",
                                      "168.63.129.16",   "192.0.0.192",    "198.18.0.1",      "198.19.255.255",
                                      "224.0.0.1",       "255.255.255.255" };
    static const char *const forms[] = { "", "::ffff:", "64:ff9b::", "::", "::ffff:0:", "64:ff9b:1::" };
    for (size_t i = 0; i < COUNT_OF(v4); i++) {
        for (size_t j = 0; j < COUNT_OF(forms); j++) {
            scoped(drop_mem) char *text = mem_printf("%s%s", forms[j], v4[i]);
            if (address_closed_by(address_of(text)) < 0) fail_msg("%s is open", text);
        }
    }
    static const char *const v6[] = { "::",      "::1",     "fc00::1", "fd00:ec2::254", "fe80::1",
                                      "febf::1", "fec0::1", "ff02::1", "2002:a00:1::1", "2001:0:a00:1::1" };
    for (size_t i = 0; i < COUNT_OF(v6); i++)
        if (address_closed_by(address_of(v6[i])) < 0) fail_msg("%s is open", v6[i]);
}

static void their_neighbours_are_public(void **state) {
    static const char *const open[] = { "1.0.0.0",     "9.255.255.255",   "11.0.0.0",           "126.255.255.255",
                                        "128.0.0.0",   "172.15.255.255",  "172.32.0.0",         "169.253.255.255",
                                        "169.255.0.0", "100.63.255.255",  "100.128.0.0",        "198.17.255.255",
                                        "198.20.0.0",  "223.255.255.255", "::ffff:203.0.113.1", "64:ff9b::203.0.113.1",
                                        "2001:200::1", "2003::1" };
    for (size_t i = 0; i < COUNT_OF(open); i++)
        if (address_closed_by(address_of(open[i])) >= 0) fail_msg("%s is closed", open[i]);
}

static void a_wildcard_covers_whole_labels_beneath_its_name(void **state) {
    assert_true(allows("*.Example.com", "a.b.example.com", 1));
    assert_false(allows("*.example.com", "example.com", 1));
    assert_false(allows("*.example.com", "badexample.com", 1));
    assert_false(allows("example.com", "a.example.com", 1));
    assert_false(allows("example.com", "example.com.evil.test", 1));
    assert_true(allows("apt", "de.archive.ubuntu.com", 80));
    assert_false(allows("public", "db.bothy.internal", 1));
    assert_true(allows("project:5432", "db.bothy.internal", 5432));
}

static void a_lookup_is_allowed_by_any_port_and_denied_only_by_all(void **state) {
    struct rule some = rule_of("a.test:80-81"), all = rule_of("a.test");
    struct target lookup = { "a.test" };
    assert_true(rule_allows(&some, lookup));
    assert_false(rule_denies(&some, lookup));
    assert_true(rule_denies(&all, lookup));
    for (uint16_t port = 79; port <= 82; port++)
        assert_int_equal(allows("a.test:80-81", "a.test", port), port / 2 == 40);
}

static void a_range_denies_a_name_that_leads_into_it_but_allows_none(void **state) {
    struct rule rule = rule_of("203.0.113.0/25");
    struct address inside = address_of("64:ff9b::203.0.113.127"), outside = address_of("203.0.113.128");
    assert_true(rule_denies(&rule, (struct target){ "a.test", &inside, 1 }));
    assert_false(rule_allows(&rule, (struct target){ "a.test", &inside, 1 }));
    assert_true(rule_allows(&rule, (struct target){ "", &inside, 1 }));
    assert_false(rule_allows(&rule, (struct target){ "", &outside, 1 }));
}

static void what_is_no_rule_is_refused(void **state) {
    static const char *const bad[] = { "",           ".",           "*",          "*.",       "localhost",
                                       "a..test",    "-a.test",     "a b.test",   "a.*.test", "1.2.3",
                                       "0x7f.1",     "2130706433",  "1.2.3.4/33", "::/129",   "[a.test]:1",
                                       "[::1",       "[::1]x",      "a.test:",    "a.test:0", "a.test:65536",
                                       "a.test:2-1", "a.test/path", "é.test",     "a.test\n" };
    struct rule rule;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (rule_parse(bad[i], RULE_ANY, &rule, &err) == 0) fail_msg("\"%s\" passed", bad[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loopback_private_link_local_and_metadata_addresses_are_closed_in_every_form),
        cmocka_unit_test(their_neighbours_are_public),
        cmocka_unit_test(a_wildcard_covers_whole_labels_beneath_its_name),
        cmocka_unit_test(a_lookup_is_allowed_by_any_port_and_denied_only_by_all),
        cmocka_unit_test(a_range_denies_a_name_that_leads_into_it_but_allows_none),
        cmocka_unit_test(what_is_no_rule_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
