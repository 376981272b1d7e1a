#include "billing/price/terms.h"
#include "billing/price/zone.h"
#include "tests/unit/billing/usage/fixture.h"

#define MARCH (2026 * MONTHS_PER_YEAR + 2)

static Bothy__V1__Account account;
static StoredAccount stored = { .account = &account };
static struct terms terms = { &stored };

static struct short_text text_of(uint64_t second) { return clock_format((int64_t)second * US_PER_S); }

static void a_month_follows_the_tenants_clocks(void **state) {
    account.time_zone = "Europe/Berlin";
    assert_string_equal(text_of(terms_month(&terms, MARCH).start).text, "2026-02-28T23:00:00Z");
    assert_string_equal(text_of(terms_month(&terms, MARCH).end).text, "2026-03-31T22:00:00Z");
    struct interval day = terms_day_at(&terms, NOON_S + 28L * SECONDS_PER_DAY);
    assert_int_equal(day.end - day.start, 23 * SECONDS_PER_HOUR);
    account.time_zone = "Asia/Kathmandu";
    assert_string_equal(text_of(terms_month(&terms, MARCH).start).text, "2026-02-28T18:15:00Z");
}

/* Some of these skip midnight or repeat it, and one has skipped a whole day. */
static void days_and_months_tile_time_even_across_a_change_of_zone(void **state) {
    char *zones[] = { "America/Havana",     "America/Asuncion", "Pacific/Apia", "Australia/Lord_Howe",
                      "Pacific/Kiritimati", "Etc/GMT+12",       "UTC" };
    Bothy__Internal__V1__PastZone past = { .last_month = 2011 * MONTHS_PER_YEAR + 5 };
    stored.past_zones = (Bothy__Internal__V1__PastZone *[]){ &past };
    stored.n_past_zones = 1;
    for (size_t i = 0; i < COUNT_OF(zones); i++) {
        past.time_zone = zones[i];
        account.time_zone = zones[(i + 1) % COUNT_OF(zones)];
        uint64_t second = terms_month(&terms, past.last_month - 5).start;
        for (uint32_t month = past.last_month - 5; month < past.last_month + 8; month++) {
            assert_int_equal(terms_month(&terms, month).start, second);
            while (second < terms_month(&terms, month).end) {
                struct interval day = terms_day_at(&terms, second);
                assert_true(day.start == second && day.end > second);
                assert_int_equal(terms_day_at(&terms, day.end - 1).start, second);
                assert_int_equal(terms_month_at(&terms, day.end - 1), month);
                second = day.end;
            }
        }
    }
    stored.n_past_zones = 0;
}

static void a_zone_is_a_place_in_the_database(void **state) {
    const char *wrong[] = { "EST", "Europe/Atlantis", "../../etc/passwd", "Europe/../UTC", "right/UTC", "Europe/", "" };
    struct err err;
    assert_ok(zone_check("America/Argentina/Buenos_Aires", &err), &err);
    for (size_t i = 0; i < COUNT_OF(wrong); i++) assert_int_equal(zone_check(wrong[i], &err), -1);
}

int main(void) {
    zones_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_month_follows_the_tenants_clocks),
        cmocka_unit_test(days_and_months_tile_time_even_across_a_change_of_zone),
        cmocka_unit_test(a_zone_is_a_place_in_the_database),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
