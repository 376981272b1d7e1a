#include "billing/price/rating.h"
#include "common/base/mem.h"
#include "tests/unit/billing/usage/fixture.h"

static struct plan *plan;
static struct stretch stretch;

static int set_up(void **state) {
    struct err err;
    plan =
        plan_parse("{name: p, version: 1, effective: 2026-01, currency: USD, minimum: 20, credit: 5, prices: {creates: "
                   "{price: 0.333, allowance: 10, tiers: [{above: 100, price: 0.2}, {above: 200, price: 0.1}]}}}",
                   &err);
    stretch = (struct stretch){ plan, true, .time = { 0, 100 }, .whole_month = { 0, 100 } };
    return plan ? 0 : -1;
}

static int tear_down(void **state) {
    free(plan);
    return 0;
}

static struct quantities creates(uint64_t count) { return (struct quantities){ .raw[METER_CREATES] = count }; }

/* Each line's amount, and the total. */
static void assert_bill(uint64_t count, const char *expected) {
    scoped(bill_free) struct bill bill = { "USD" };
    scoped(buf_free) struct buf found = { 0 };
    struct quantities quantities = creates(count);
    bill_rate(&bill, &stretch, &quantities);
    for (size_t i = 0; i < bill.line_count; i++) buf_printf(&found, "%s ", bill.lines[i]->amount);
    buf_printf(&found, "= %s", money_text(bill.total, "USD").text);
    assert_string_equal(buf_cstr(&found), expected);
}

static void the_allowance_tiers_credit_and_minimum_count_in_that_order(void **state) {
    assert_bill(250, "83.25 -3.33 -13.30 -11.65 -5.00 = 49.97");
    assert_bill(50, "16.65 -3.33 -5.00 11.68 = 20.00");
    assert_bill(15, "5.00 -3.33 -1.67 20.00 = 20.00");
}

static void half_a_month_has_half_of_each(void **state) {
    stretch.time.end = 50;
    assert_bill(125, "41.63 -1.67 -6.65 -5.83 -2.50 = 24.98");
    assert_bill(0, "10.00 = 10.00");
}

static void an_unused_default_plan_charges_no_minimum(void **state) {
    stretch.is_assigned = false;
    assert_bill(0, "= 0.00");
}

static void a_month_with_its_corrections_costs_what_it_would_have_on_time(void **state) {
    for (int i = 0; i < 2000; i++) {
        scoped(bill_free) struct bill on_time = { "USD" }, in_pieces = { "USD" };
        struct quantities all = creates(random_below(150));
        bill_rate(&in_pieces, &stretch, &all);
        for (int k = 0; k < 3; k++) {
            struct quantities late = creates(random_below(80));
            bill_correct(&in_pieces, &stretch, &all, &late);
            all.raw[METER_CREATES] += late.raw[METER_CREATES];
        }
        bill_rate(&on_time, &stretch, &all);
        assert_true(in_pieces.total == on_time.total);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_allowance_tiers_credit_and_minimum_count_in_that_order),
        TEST(half_a_month_has_half_of_each),
        TEST(an_unused_default_plan_charges_no_minimum),
        TEST(a_month_with_its_corrections_costs_what_it_would_have_on_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
