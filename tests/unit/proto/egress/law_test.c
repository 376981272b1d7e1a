#include "bothy/v1/egress.pb-c.h"
#include "bothy/v1/types.pb-c.h"
#include "common/base/mem.h"
#include "proto/egress/law.h"
#include "tests/unit/unit.h"

static struct law *law_of(char *allow, char *open) {
    Bothy__V1__EgressPolicy policy = BOTHY__V1__EGRESS_POLICY__INIT;
    policy.n_allow = 1;
    policy.allow = &allow;
    policy.connections = 9;
    Bothy__V1__EgressBound bound = BOTHY__V1__EGRESS_BOUND__INIT;
    bound.level = BOTHY__V1__EGRESS_LEVEL__EGRESS_LEVEL_OPERATOR;
    bound.n_allow = 1;
    bound.allow = (char *[]){ "public" };
    bound.n_open = open != NULL;
    bound.open = &open;
    bound.connections = 7;
    Terms terms = BOTHY__INTERNAL__V1__TERMS__INIT;
    terms.policy = &policy;
    terms.n_bounds = 1;
    terms.bounds = (Bothy__V1__EgressBound *[]){ &bound };
    return law_new(&terms);
}

static enum outcome judge(char *allow, char *open, const char *text) {
    struct borders borders = { 0 };
    struct err err;
    struct address address;
    assert_ok(rules_parse((char *[]){ "10.0.0.5", "203.0.113.5" }, 2, RULE_RANGE, &borders.cluster, &err), &err);
    assert_true(address_parse(text, &address));
    struct law *law = law_of(allow, open);
    enum outcome outcome = law_judge(law, &borders, (struct target){ "", &address, 80 }).outcome;
    law_free(law);
    rules_free(&borders.cluster);
    return outcome;
}

static void no_rule_of_a_tenants_opens_a_closed_address(void **state) {
    static char *const closed[] = { "169.254.169.254", "::ffff:169.254.169.254",
                                    "127.0.0.1",       "::1",
                                    "10.1.1.1",        "fe80::1",
                                    "203.0.113.5",     "64:ff9b::203.0.113.5" };
    for (size_t i = 0; i < COUNT_OF(closed); i++) {
        assert_int_equal(judge("public", NULL, closed[i]), OUTCOME_CLOSED_ADDRESS);
        assert_int_equal(judge("::/0", NULL, closed[i]), OUTCOME_CLOSED_ADDRESS);
        assert_int_equal(judge(closed[i], NULL, closed[i]), OUTCOME_CLOSED_ADDRESS);
        assert_int_equal(judge(closed[i], closed[i], closed[i]), OUTCOME_ALLOWED);
    }
}

static void a_wide_opening_leaves_what_is_closed_more_narrowly(void **state) {
    assert_int_equal(judge("public", "10.0.0.0/8", "10.0.0.6"), OUTCOME_ALLOWED);
    assert_int_equal(judge("public", "10.0.0.0/8", "10.0.0.5"), OUTCOME_CLOSED_ADDRESS);
    assert_int_equal(judge("public", "0.0.0.0/0", "10.0.0.6"), OUTCOME_CLOSED_ADDRESS);
    assert_int_equal(judge("public", "169.254.0.0/16", "169.254.169.254"), OUTCOME_CLOSED_ADDRESS);
    assert_int_equal(judge("pypi", "10.0.0.0/8", "10.0.0.6"), OUTCOME_NOT_ALLOWED);
}

static void terms_that_are_missing_or_unreadable_allow_nothing(void **state) {
    assert_int_equal(judge("public", "a rule from a later release", "203.0.113.6"), OUTCOME_UNAVAILABLE);
    struct law *law = law_new(NULL);
    assert_int_equal(law_judge(law, &(struct borders){ 0 }, (struct target){ "a.test" }).outcome, OUTCOME_UNAVAILABLE);
    law_free(law);
}

static void the_tightest_limit_counts(void **state) {
    struct law *law = law_of("public", NULL);
    assert_int_equal(law_connections(law), 7);
    assert_int_equal(law_bytes_per_second(law), 0);
    law_free(law);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_rule_of_a_tenants_opens_a_closed_address),
        cmocka_unit_test(a_wide_opening_leaves_what_is_closed_more_narrowly),
        cmocka_unit_test(terms_that_are_missing_or_unreadable_allow_nothing),
        cmocka_unit_test(the_tightest_limit_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
