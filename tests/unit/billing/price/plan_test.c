#include "billing/price/plan.h"
#include "common/base/mem.h"
#include "tests/unit/unit.h"

#define HEAD "name: p\nversion: 1\neffective: 2026-01\ncurrency: USD\n"

static struct err err;

static void a_plan_is_the_same_however_it_is_saved(void **state) {
    const char *forms[] = {
        "\xef\xbb\xbfname: p\r\nversion: 1\r\neffective: 2026-01-01\r\ncurrency: USD\r\nprices:\r\n  cpu_used: .50\r\n",
        "---\n" HEAD "prices:   # per hour\n  cpu_used: {price: \"0.5\", per: Hour, tiers: []}",
        "{\"name\": \"p\", \"version\": 1, \"effective\": \"Jan 2026\", \"currency\": \"USD\", \"prices\": "
        "{\"cpu_used\": 0.5}}",
    };
    scoped(drop_mem) struct plan *plain = plan_parse(HEAD "prices:\n  cpu_used: 0.5\n", &err);
    scoped(drop_mem) struct plan *dearer = plan_parse(HEAD "prices:\n  cpu_used: 0.500000001\n", &err);
    assert_false(plan_equal(plain, dearer));
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        scoped(drop_mem) struct plan *plan = plan_parse(forms[i], &err);
        assert_ok(plan ? 0 : -1, &err);
        assert_true(plan_equal(plan, plain));
    }
}

static void a_mistake_is_refused_with_its_line_and_its_cause(void **state) {
    const char *cases[][2] = {
        { "", "plan:1: it is empty" },
        { HEAD, "`prices`: add this key" },
        { HEAD "prices:\n  cpu: 1", "plan:6: `cpu`: there is no such key; use one of cpu_used, " },
        { HEAD "prices:\n  disk: 1\n  disk: 2", "plan:7: `disk`: it is there twice" },
        { HEAD "prices:\n  disk: 0,10", "plan:6: `disk`: \"0,10\" is ambiguous" },
        { HEAD "prices:\n  disk:", "plan:6: `disk`: give it a single value" },
        { HEAD "prices:\n  egress: {price: 1, per: hour}", "no time in it" },
        { HEAD "prices:\n  disk: {price: 1, tiers: [{above: 5, price: 1}, {above: 5, price: 0}]}", "the tier before" },
        { HEAD "minimum: 1.005\nprices: {}", "plan:5: `minimum`" },
        { "name: p\nversion: 1\neffective: 01/02/2026\ncurrency: USD\nprices: {}",
          "plan:3: `effective`: \"01/02/2026\" is ambiguous" },
        { "name: p\nversion: 1\neffective: 2026-01\ncurrency: $\nprices: {}", "plan:4: `currency`" },
        { "name: ../p\nversion: 1\neffective: 2026-01\ncurrency: USD\nprices: {}", "plan:1: `name`" },
        { HEAD "prices:\n\tdisk: 1", "plan:6" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(plan_parse(cases[i][0], &err));
        assert_contains(err.text, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_is_the_same_however_it_is_saved),
        cmocka_unit_test(a_mistake_is_refused_with_its_line_and_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
