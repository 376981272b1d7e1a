#include "billing/budget/gauge.h"
#include "billing/invoice/drafting.h"
#include "tests/unit/billing/rig.h"

#define S 1000000LL
#define MARCH (2026 * MONTHS_PER_YEAR + 2)

static struct sender *sender;
static Cap caps[2];
static Selection selections[2];

static int set_up(void **state) {
    rig_set_up(state);
    const char *source = "{name: p, version: 1, effective: 2026-01, currency: USD, prices: {"
                         "cpu_reserved: {price: 2, per: second}, asleep_cpu_reserved: {price: 2, per: second}}}";
    assert_non_null(books_add_plan(billing->books, plan_parse(source, &failure), &failure));
    sender = sender_open("n1", "j1");
    return 0;
}

/* It costs 1.00 a second. */
static void live(char *name, int64_t start_s, int64_t seconds) {
    described.placement.id = described.placement.name = name;
    send_whole_life(sender, start_s * S, seconds * S);
    assert_ok(await_stored(sender), &failure);
}

static void set_cap(size_t index, char *workspace, char *amount, int64_t start_s, int64_t end_s) {
    bothy__internal__v1__selection__init(&selections[index]);
    selections[index].workspace = workspace;
    caps[index] = (Cap){ .selection = &selections[index],
                         .amount = amount,
                         .period = BUDGET_PERIOD(MONTH),
                         .start_second = NOON_S + start_s,
                         .end_second = end_s ? NOON_S + end_s : 0 };
}

static struct decimal total_under(size_t cap_count) {
    static atomic_bool cancelled;
    struct ledger *ledger = ledger_new(&settings.redis, billing->store, &cancelled);
    scoped(terms_free) struct terms terms = books_terms(billing->books, "acme");
    terms.only_plan = "p";
    struct drafting drafting = { ledger, &terms, MARCH, (Cap *[]){ &caps[0], &caps[1] }, cap_count };
    scoped(bills_free) struct bills bills = { 0 };
    assert_ok(drafting_run(&drafting, &bills, &failure), &failure);
    ledger_free(ledger);
    return money_text(bills_get(&bills, "USD")->total, "USD");
}

static void nobody_pays_more_than_a_cap_for_what_runs_however_late_the_hold(void **state) {
    live("x", 0, 10000);
    set_cap(0, "", "4321.25", 0, 0);
    assert_string_equal(total_under(0).text, "10000.00");
    assert_string_equal(total_under(1).text, "4321.25");
    set_cap(0, "", "10000.00", 0, 0);
    assert_string_equal(total_under(1).text, "10000.00");
}

static void a_cap_set_below_what_was_spent_credits_only_what_follows(void **state) {
    live("x", 0, 100);
    set_cap(0, "", "1.00", 90, 0);
    assert_string_equal(total_under(1).text, "90.00");
}

static void what_runs_after_a_cap_is_raised_is_paid_for(void **state) {
    live("x", 0, 100);
    set_cap(0, "", "10.00", 0, 13);
    set_cap(1, "", "500.00", 13, 0);
    assert_string_equal(total_under(2).text, "97.00");
}

static void usage_under_two_caps_is_credited_once_and_other_usage_not_at_all(void **state) {
    live("x", 0, 100);
    live("y", 0, 100);
    set_cap(0, "x", "10.00", 0, 0);
    set_cap(1, "x", "20.00", 0, 0);
    assert_string_equal(total_under(2).text, "110.00");
}

static void sleep_under_a_hold_is_still_charged(void **state) {
    live("x", 0, 12);
    described.life.state = LIFE_STATE(ASLEEP);
    live("x", 12, 5);
    set_cap(0, "", "10.00", 0, 0);
    assert_string_equal(total_under(1).text, "15.00");
}

static void a_daily_cap_starts_again_at_midnight(void **state) {
    live("x", 12L * SECONDS_PER_HOUR - 50, 100);
    set_cap(0, "", "10.00", 0, 0);
    caps[0].period = BUDGET_PERIOD(DAY);
    assert_string_equal(total_under(1).text, "20.00");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, rig_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(nobody_pays_more_than_a_cap_for_what_runs_however_late_the_hold),
        TEST(a_cap_set_below_what_was_spent_credits_only_what_follows),
        TEST(what_runs_after_a_cap_is_raised_is_paid_for),
        TEST(usage_under_two_caps_is_credited_once_and_other_usage_not_at_all),
        TEST(sleep_under_a_hold_is_still_charged),
        TEST(a_daily_cap_starts_again_at_midnight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
