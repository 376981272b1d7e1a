#include "billing/price/plan.h"
#include "tests/unit/billing/usage/fixture.h"

static struct err err;

static void a_half_goes_away_from_zero_in_each_currencys_smallest_unit(void **state) {
    const char *cases[][3] = { { "0.005", "USD", "0.01" },   { "0.004999999999999999", "USD", "0.00" },
                               { "-0.005", "USD", "-0.01" }, { "-0.004", "USD", "0.00" },
                               { "2.675", "EUR", "2.68" },   { "12.5", "JPY", "13" },
                               { "1.0005", "KWD", "1.001" }, { "999999999999999.995", "USD", "1000000000000000.00" } };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(money_text(money_round(money_read(cases[i][0]), cases[i][1]), cases[i][1]).text,
                            cases[i][2]);
}

static void any_amount_is_read_as_it_was_written(void **state) {
    for (int i = 0; i < 100000; i++) {
        money amount = (money)random_below(1ULL << random_below(60)) * mrand48() * (money)random_below(1 << 20);
        assert_true(money_read(money_text(amount, "USD").text) == amount);
    }
}

static void an_amount_that_could_mean_two_things_is_refused(void **state) {
    const char *cases[][2] = { { "1,000", "ambiguous" }, { "1.000", "more decimals than USD" },
                               { "-1", "negative" },     { "1e3", "plain number" },
                               { "$5", "plain number" }, { "", "plain number" },
                               { "5.", "plain number" }, { "1234567890123", "12 digits" } };
    money amount;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(money_parse(cases[i][0], "USD", &amount, &err), -1);
        assert_err(&err, ERR_INVALID_ARGUMENT, cases[i][1]);
    }
}

static void pieces_add_up_to_the_quantity_of_their_sum(void **state) {
    for (enum meter meter = 0; meter < METER_COUNT; meter++) {
        struct unit unit = unit_of(meter, (uint64_t)HOURS_PER_MONTH * SECONDS_PER_HOUR, "Months");
        wide sum = 0, carry = 0;
        nano count = 0;
        for (int i = 0; i < 10000; i++) {
            wide raw = (wide)random_below(1ULL << random_below(50)) * random_below(US_PER_S);
            sum += raw;
            count += unit_count(&unit, raw, &carry);
        }
        assert_true(count == unit_count(&unit, sum, &(wide){ 0 }));
    }
}

static void a_product_too_large_stops_rather_than_wraps(void **state) {
    assert_string_equal(money_text(money_times((nano)1 << 100, (nano)1 << 60), "JPY").text, "10000000000000000");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_half_goes_away_from_zero_in_each_currencys_smallest_unit),
        cmocka_unit_test(any_amount_is_read_as_it_was_written),
        cmocka_unit_test(an_amount_that_could_mean_two_things_is_refused),
        cmocka_unit_test(pieces_add_up_to_the_quantity_of_their_sum),
        cmocka_unit_test(a_product_too_large_stops_rather_than_wraps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
