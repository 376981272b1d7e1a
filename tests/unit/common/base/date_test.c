#include "common/base/clock.h"
#include "common/base/date.h"
#include "common/base/mem.h"
#include "tests/unit/unit.h"

static struct err err;

static void dates_are_taken_as_people_type_them(void **state) {
    const char *cases[][2] = {
        { "2026-12", "2026-12" },        { "2026/2", "2026-02" },
        { "dec 2026", "2026-12" },       { "2026-12-01", "2026-12-01" },
        { "2028/2/29", "2028-02-29" },   { "1 December 2026", "2026-12-01" },
        { "Dec 3, 2026", "2026-12-03" }, { "2026-12-01T00:30:00+01:00", "2026-11-30T23:30:00Z" }
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct when when;
        assert_ok(when_parse(cases[i][0], &when, &err), &err);
        assert_string_equal((when.is_date ? date_text(when.date) : clock_format(when.wall_us)).text, cases[i][1]);
    }
}

static void what_could_mean_two_things_or_none_is_refused_with_the_reason(void **state) {
    const char *cases[][2] = { { "01/02/2026", "order of day, month and year" },
                               { "1.2.26", "order of day" },
                               { "2026-12-01T09:00:00", "no offset" },
                               { "2026-12-01 09:00", "no offset" },
                               { "20261201", "could be a year" },
                               { "2026-02-29", "no such day" },
                               { "2026-13", "not a date" },
                               { "2026-12-32", "not a date" },
                               { "Dec 26", "not a date" },
                               { "", "not a date" } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(when_parse(cases[i][0], &(struct when){ 0 }, &err), -1);
        assert_err(&err, ERR_INVALID_ARGUMENT, cases[i][1]);
    }
    assert_int_equal(month_parse("2026-12-01", &(uint32_t){ 0 }, &err), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "not a whole month");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dates_are_taken_as_people_type_them),
        cmocka_unit_test(what_could_mean_two_things_or_none_is_refused_with_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
