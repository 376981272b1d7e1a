#include "nodelet/init/service/policy.h"
#include "tests/unit/unit.h"

static const struct policy always = { true, true, .backoff_ms = 100, .max_backoff_ms = 1000 };
static const struct run_outcome crash = { .was_ready = true }, success = { .succeeded = true, .was_ready = true };

static void wait_doubles_up_to_the_most(void **state) {
    uint32_t streak = 0;
    const uint64_t waits_ms[] = { 100, 200, 400, 800, 1000, 1000 };
    for (size_t i = 0; i < sizeof waits_ms / sizeof *waits_ms; i++) {
        struct sequel sequel = policy_decide(always, streak, crash);
        assert_int_equal(sequel.action, SEQUEL_RESTART);
        assert_int_equal(sequel.wait_ms, waits_ms[i]);
        streak = sequel.streak;
    }
}

static void years_of_crashing_never_wrap_to_a_short_wait(void **state) {
    const uint32_t streaks[] = { 31, 32, 62, 63, 64, 65, UINT32_MAX };
    for (size_t i = 0; i < sizeof streaks / sizeof *streaks; i++) {
        struct sequel sequel = policy_decide(always, streaks[i], crash);
        assert_int_equal(sequel.wait_ms, always.max_backoff_ms);
        assert_true(sequel.streak >= streaks[i]);
    }
}

static void minute_of_running_resets_it_but_only_if_the_run_was_ready(void **state) {
    struct run_outcome outcome = { .was_ready = true, .ran_ms = POLICY_RESET_AFTER_MS - 1 };
    assert_int_equal(policy_decide(always, 3, outcome).wait_ms, 800);
    outcome.ran_ms++;
    assert_int_equal(policy_decide(always, 3, outcome).wait_ms, 100);
    outcome.was_ready = false;
    assert_int_equal(policy_decide(always, 3, outcome).wait_ms, 800);
}

static void each_policy_restarts_only_what_it_names(void **state) {
    struct policy policy = always;
    assert_int_equal(policy_decide(policy, 0, success).action, SEQUEL_RESTART);
    policy.restarts_after_success = false;
    assert_int_equal(policy_decide(policy, 0, success).action, SEQUEL_FINISH);
    assert_int_equal(policy_decide(policy, 0, crash).action, SEQUEL_RESTART);
    policy.restarts_after_failure = false;
    assert_int_equal(policy_decide(policy, 0, crash).action, SEQUEL_FAIL);
}

static void it_gives_up_after_exactly_so_many_restarts_without_a_reset(void **state) {
    struct policy policy = always;
    policy.max_restarts = 2;
    assert_int_equal(policy_decide(policy, 1, crash).action, SEQUEL_RESTART);
    assert_int_equal(policy_decide(policy, 2, crash).action, SEQUEL_GIVE_UP);
    struct run_outcome long_run = { .was_ready = true, .ran_ms = POLICY_RESET_AFTER_MS };
    assert_int_equal(policy_decide(policy, 2, long_run).action, SEQUEL_RESTART);
    policy.restarts_after_success = false;
    assert_int_equal(policy_decide(policy, 2, success).action, SEQUEL_FINISH);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wait_doubles_up_to_the_most),
        cmocka_unit_test(years_of_crashing_never_wrap_to_a_short_wait),
        cmocka_unit_test(minute_of_running_resets_it_but_only_if_the_run_was_ready),
        cmocka_unit_test(each_policy_restarts_only_what_it_names),
        cmocka_unit_test(it_gives_up_after_exactly_so_many_restarts_without_a_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
