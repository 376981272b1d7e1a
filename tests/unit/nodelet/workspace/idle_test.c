#include "common/base/mem.h"
#include "nodelet/workspace/idle.h"
#include "tests/unit/unit.h"

#define NOW 1000000

static const struct lifecycle awake = { .goal = GOAL_RUN, .container = LIFE_CONTAINER_BOOTED };
static const struct idle_policy all_steps = { .sleep_ms = 10, .stop_ms = 20, .expire_ms = 30 };

static void expect_plan(struct idle_policy policy, struct lifecycle life, uint64_t idle_ms, IdleStep step,
                        uint64_t after_ms) {
    struct idle_plan plan = idle_plan(policy, life, idle_ms);
    assert_int_equal(plan.step, step);
    assert_int_equal(plan.after_ms, after_ms);
}

static void it_sleeps_then_stops_then_expires(void **state) {
    expect_plan(all_steps, awake, 0, IDLE_STEP(SLEEP), 10);
    expect_plan(all_steps, lifecycle_sleep(awake), 10, IDLE_STEP(STOP), 20);
    expect_plan(all_steps, lifecycle_stop(awake), 20, IDLE_STEP(EXPIRE), 30);
}

static void a_step_that_is_off_is_passed_over(void **state) {
    expect_plan((struct idle_policy){ 0, 20, 30 }, awake, 0, IDLE_STEP(STOP), 20);
    expect_plan((struct idle_policy){ 10, 0, 30 }, lifecycle_sleep(awake), 0, IDLE_STEP(EXPIRE), 30);
    expect_plan((struct idle_policy){ 10, 20, 0 }, lifecycle_stop(awake), 99, IDLE_STEP(UNSPECIFIED), 0);
    expect_plan(idle_policy_read(NULL), awake, 99, IDLE_STEP(UNSPECIFIED), 0);
}

static void the_earliest_step_is_next_and_of_those_due_the_furthest(void **state) {
    expect_plan((struct idle_policy){ 20, 30, 10 }, awake, 0, IDLE_STEP(EXPIRE), 10);
    expect_plan((struct idle_policy){ 10, 10, 0 }, awake, 0, IDLE_STEP(STOP), 10);
    expect_plan(all_steps, awake, 19, IDLE_STEP(SLEEP), 10);
    expect_plan(all_steps, awake, 20, IDLE_STEP(STOP), 20);
    expect_plan(all_steps, awake, 30, IDLE_STEP(EXPIRE), 30);
}

static void one_that_cannot_start_still_stops_and_a_suspended_one_never_expires(void **state) {
    expect_plan(all_steps, (struct lifecycle){ .goal = GOAL_RUN, .failed = true }, 0, IDLE_STEP(STOP), 20);
    expect_plan(all_steps, lifecycle_want(awake, GOAL_STOP), 99, IDLE_STEP(UNSPECIFIED), 0);
}

/* The verdict after these seconds, each with so many milliseconds of CPU. */
#define JUDGE(limit, ...) judge(limit, (const uint64_t[]){ __VA_ARGS__ }, COUNT_OF(((const uint64_t[]){ __VA_ARGS__ })))
static enum cpu_verdict judge(uint32_t limit_millicores, const uint64_t *seconds, size_t count) {
    struct cpu_watch watch = { 0 };
    uint64_t used_us = 77000000; /* What it used before the first look does not count. */
    enum cpu_verdict verdict = idle_judge_cpu(&watch, NOW, used_us, limit_millicores);
    for (size_t i = 0; i < count; i++)
        verdict = idle_judge_cpu(&watch, NOW + (i + 1) * 1000, used_us += seconds[i] * 1000, limit_millicores);
    return verdict;
}

static void cpu_use_is_activity_only_when_it_is_steady(void **state) {
    assert_int_equal(JUDGE(1000, 50, 50, 50), CPU_STEADY);
    assert_int_equal(JUDGE(1000, 49, 49, 49), CPU_QUIET);
    assert_int_equal(JUDGE(1000, 0, 1000, 1000), CPU_UNDECIDED);
    assert_int_equal(JUDGE(1000, 1000, 1000, 0, 1000, 1000), CPU_UNDECIDED);
    assert_int_equal(JUDGE(1000, 1000, 1000, 1000, 0), CPU_QUIET);
}

static void a_workspace_with_a_small_limit_can_be_busy_too(void **state) {
    assert_int_equal(JUDGE(20, 5, 5, 5), CPU_STEADY);
    assert_int_equal(JUDGE(20, 4, 4, 4), CPU_QUIET);
    assert_int_equal(JUDGE(1, 0, 0, 0), CPU_QUIET);
}

static void a_look_soon_after_another_changes_no_verdict(void **state) {
    struct cpu_watch watch = { 0 };
    assert_int_equal(idle_judge_cpu(&watch, NOW, 0, 1000), CPU_UNDECIDED);
    assert_int_equal(idle_judge_cpu(&watch, NOW + 3000, 3000000, 1000), CPU_STEADY);
    assert_int_equal(idle_judge_cpu(&watch, NOW + 3000 + IDLE_WINDOW_MS_MIN - 1, 3000000, 1000), CPU_STEADY);
    assert_int_equal(idle_judge_cpu(&watch, NOW + 3000 + IDLE_WINDOW_MS_MIN, 3000000, 1000), CPU_QUIET);
}

static void reclaim_goes_on_while_it_gains_and_gives_up_after_some_misses(void **state) {
    struct reclaim_progress progress = { .lowest_bytes = 64 * MIB };
    assert_int_equal(idle_judge_reclaim(&progress, 64 * MIB), RECLAIM_PAUSE);
    assert_int_equal(idle_judge_reclaim(&progress, 56 * MIB), RECLAIM_GO_ON);
    for (int i = 1; i < IDLE_RECLAIM_MISSES_MAX; i++)
        assert_int_equal(idle_judge_reclaim(&progress, 56 * MIB - 1), RECLAIM_PAUSE);
    assert_int_equal(idle_judge_reclaim(&progress, 56 * MIB), RECLAIM_DONE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_sleeps_then_stops_then_expires),
        cmocka_unit_test(a_step_that_is_off_is_passed_over),
        cmocka_unit_test(the_earliest_step_is_next_and_of_those_due_the_furthest),
        cmocka_unit_test(one_that_cannot_start_still_stops_and_a_suspended_one_never_expires),
        cmocka_unit_test(cpu_use_is_activity_only_when_it_is_steady),
        cmocka_unit_test(a_workspace_with_a_small_limit_can_be_busy_too),
        cmocka_unit_test(a_look_soon_after_another_changes_no_verdict),
        cmocka_unit_test(reclaim_goes_on_while_it_gains_and_gives_up_after_some_misses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
