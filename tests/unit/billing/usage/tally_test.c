#include "billing/usage/tally.h"
#include "common/base/mem.h"
#include "tests/unit/billing/usage/fixture.h"

#define MS 1000LL
#define S 1000000LL
#define BOOT_US (NOON_S * S - 777 * S - 123)

static struct tally tally;
static int64_t clock_step_us;
static struct sample seconds[16]; /* The first ones emitted, with runs taken apart. */
static struct seen {
    uint64_t samples, seconds, next_second, duration_us, totals[TOTAL_COUNT], partial_seconds;
} seen;

static void collect(void *ctx, const struct sample *run) {
    assert_true(run->second >= seen.next_second);
    assert_int_equal(run->second / SECONDS_PER_HOUR, (run->second + run->seconds - 1) / SECONDS_PER_HOUR);
    assert_true(run->duration_us <= S);
    seen.samples++;
    seen.next_second = run->second + run->seconds;
    for (uint64_t i = 0; i < run->seconds; i++, seen.seconds++) {
        struct sample one = sample_cut(run, run->second + i, run->second + i + 1);
        if (seen.seconds < COUNT_OF(seconds)) seconds[seen.seconds] = one;
        seen.duration_us += one.duration_us;
        seen.partial_seconds += one.duration_us < S;
        for (int total = 0; total < TOTAL_COUNT; total++) seen.totals[total] += one.totals[total];
    }
}

/* Times are true time since noon. */
static struct tally_time at(int64_t us) {
    return (struct tally_time){ NOON_S * S + us + clock_step_us, NOON_S * S + us - BOOT_US };
}

static void start(int64_t us) {
    clock_step_us = 0;
    seen = (struct seen){ 0 };
    tally = tally_start(at(us));
}

static void read_at(int64_t us, uint64_t cpu_total_us) {
    tally_advance(&tally, &(struct tally_reading){ .time = at(us), .cpu_total_us = cpu_total_us }, collect, NULL);
}

static void end(void) { tally_end(&tally, collect, NULL); }

#define assert_second(index, since_noon, expected_duration_us, expected_cpu_us) \
    do { \
        assert_int_equal(seconds[index].second, NOON_S + (since_noon)); \
        assert_int_equal(seconds[index].duration_us, expected_duration_us); \
        assert_int_equal(seconds[index].totals[TOTAL_CPU_US], expected_cpu_us); \
    } while (0)

static void a_sandbox_of_5_ms_gets_its_exact_cpu(void **state) {
    start(400 * MS);
    read_at(405 * MS, 3217);
    end();
    assert_int_equal(seen.seconds, 1);
    assert_second(0, 0, 5 * MS, 3217);
}

static void a_sandbox_across_a_boundary_is_in_both_seconds(void **state) {
    start(999 * MS);
    read_at(1004 * MS, 3000);
    end();
    assert_int_equal(seen.seconds, 2);
    assert_second(0, 0, 1 * MS, 600);
    assert_second(1, 1, 4 * MS, 2400);
}

static void jitter_moves_neither_time_nor_a_steady_load(void **state) {
    start(0);
    const int64_t times[] = { 1002 * MS, 2090 * MS, 2999 * MS, 3001 * MS, 4300 * MS };
    for (size_t i = 0; i < COUNT_OF(times); i++) read_at(times[i], (uint64_t)times[i] / 2);
    assert_int_equal(seen.seconds, 4);
    for (int i = 0; i < 4; i++) {
        assert_second(i, i, S, S / 2);
        assert_false(seconds[i].estimated);
    }
}

static void a_life_that_ends_on_a_boundary_has_no_empty_second(void **state) {
    start(0);
    read_at(S, 10);
    read_at(S, 10);
    end();
    assert_int_equal(seen.seconds, 1);
}

static void cpu_used_in_no_time_is_still_counted(void **state) {
    start(S);
    read_at(S, 7);
    end();
    assert_second(0, 1, 0, 7);
}

static void a_gap_is_spread_and_marked_estimated(void **state) {
    start(0);
    read_at(S, 100);
    read_at(4 * S, 110);
    read_at(5 * S, 111);
    const uint64_t cpu_us[] = { 100, 3, 4, 3, 1 };
    for (int i = 0; i < 5; i++) {
        assert_second(i, i, S, cpu_us[i]);
        assert_int_equal(seconds[i].estimated, i >= 1 && i <= 3);
    }
}

static void a_gap_of_a_day_is_one_sample_for_each_hour(void **state) {
    start(0);
    read_at(SECONDS_PER_DAY * S, 123456789);
    assert_int_equal(seen.samples, 24);
    assert_int_equal(seen.seconds, SECONDS_PER_DAY);
    assert_int_equal(seen.totals[TOTAL_CPU_US], 123456789);
}

static void a_step_back_repeats_no_second(void **state) {
    start(0);
    read_at(S, 10);
    clock_step_us = -30 * S;
    read_at(2 * S, 30);
    read_at(3 * S, 60);
    for (int i = 0; i < 3; i++) assert_second(i, i, S, 10 * (i + 1));
}

static void a_step_forward_bills_none_of_the_seconds_that_it_skips(void **state) {
    start(0);
    read_at(S, 10);
    clock_step_us = 3600 * S;
    read_at(2 * S, 30);
    read_at(3 * S, 60);
    assert_int_equal(seen.seconds, 3);
    assert_second(1, 1, S, 20);
    assert_second(2, 3602, S, 30);
}

static void a_counter_that_falls_is_not_counted_again(void **state) {
    start(0);
    read_at(S, 50);
    read_at(2 * S, 0);
    read_at(3 * S, 60);
    assert_second(1, 1, S, 0);
    assert_second(2, 2, S, 10);
}

static void a_tally_that_has_not_started_counts_from_its_first_reading(void **state) {
    start(0);
    tally = (struct tally){ 0 };
    read_at(100 * S, 5000);
    read_at(101 * S, 5007);
    assert_int_equal(seen.seconds, 1);
    assert_second(0, 100, S, 7);
}

static void a_create_is_counted_once_and_in_the_first_second(void **state) {
    start(0);
    tally.owes_create = true;
    read_at(5 * S, 0);
    read_at(6 * S, 0);
    assert_int_equal(seconds[0].totals[TOTAL_CREATES], 1);
    assert_int_equal(seen.totals[TOTAL_CREATES], 1);
}

static void only_times_that_can_be_written_are_valid(void **state) {
    assert_true(tally_time_is_valid((struct tally_time){ 0, -S }));
    assert_false(tally_time_is_valid((struct tally_time){ -1, 0 }));
    assert_false(tally_time_is_valid((struct tally_time){ INT64_MAX, 0 }));
    assert_false(tally_time_is_valid((struct tally_time){ 0, INT64_MIN }));
}

static int64_t random_interval_us(void) {
    static const uint64_t scales[] = { 1, 5 * MS, 2 * S, 2 * S, 2 * S, 2 * S, 20 * S, 5000 * S };
    return (int64_t)random_below(scales[random_below(COUNT_OF(scales))]);
}

/* `collect` checks that no second comes twice. */
static void check_random_life(bool has_steps) {
    int64_t start_us = (int64_t)random_below(7200 * S), now_us = start_us;
    struct tally_reading reading = { 0 };
    uint64_t ingress_bytes = 0, egress_bytes = 0;
    start(start_us);
    for (uint64_t left = 1 + random_below(30); left; left--) {
        int64_t interval_us = random_interval_us();
        now_us += interval_us;
        if (has_steps && random_below(4) == 0) clock_step_us += random_interval_us() * (random_below(2) ? 1 : -1);
        reading.time = at(now_us);
        reading.cpu_total_us += random_below(64 * (uint64_t)interval_us + 2);
        ingress_bytes += reading.ingress_bytes = random_below(1ULL << random_below(58));
        egress_bytes += reading.egress_bytes = random_below(3);
        tally_advance(&tally, &reading, collect, NULL);
    }
    end();
    assert_int_equal(seen.totals[TOTAL_CPU_US], reading.cpu_total_us);
    assert_int_equal(seen.totals[TOTAL_INGRESS_BYTES], ingress_bytes);
    assert_int_equal(seen.totals[TOTAL_EGRESS_BYTES], egress_bytes);
    assert_int_equal(seen.duration_us, now_us - start_us);
    if (has_steps || !seen.seconds) return;
    assert_int_equal(seconds[0].second, NOON_S + start_us / S);
    assert_int_equal(seen.next_second - seconds[0].second, seen.seconds);
    assert_true(seen.partial_seconds <= 2);
}

static void any_life_adds_up_with_every_second_once(void **state) {
    for (long seed = 0; seed < 500; seed++) {
        srand48(seed);
        check_random_life(false);
    }
}

static void any_life_adds_up_under_a_clock_that_steps(void **state) {
    for (long seed = 0; seed < 500; seed++) {
        srand48(seed);
        check_random_life(true);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sandbox_of_5_ms_gets_its_exact_cpu),
        cmocka_unit_test(a_sandbox_across_a_boundary_is_in_both_seconds),
        cmocka_unit_test(jitter_moves_neither_time_nor_a_steady_load),
        cmocka_unit_test(a_life_that_ends_on_a_boundary_has_no_empty_second),
        cmocka_unit_test(cpu_used_in_no_time_is_still_counted),
        cmocka_unit_test(a_gap_is_spread_and_marked_estimated),
        cmocka_unit_test(a_gap_of_a_day_is_one_sample_for_each_hour),
        cmocka_unit_test(a_step_back_repeats_no_second),
        cmocka_unit_test(a_step_forward_bills_none_of_the_seconds_that_it_skips),
        cmocka_unit_test(a_counter_that_falls_is_not_counted_again),
        cmocka_unit_test(a_tally_that_has_not_started_counts_from_its_first_reading),
        cmocka_unit_test(a_create_is_counted_once_and_in_the_first_second),
        cmocka_unit_test(only_times_that_can_be_written_are_valid),
        cmocka_unit_test(any_life_adds_up_with_every_second_once),
        cmocka_unit_test(any_life_adds_up_under_a_clock_that_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
