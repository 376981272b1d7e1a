#include "nodelet/calls/warden.h"
#include "tests/unit/unit.h"

static const struct warden_state fresh = { .allowance = { .wall_ms = 1000, .cpu_ms = 500, .grace_ms = 200 } };

static enum warden_action look(struct warden_state *warden, uint64_t wall_ms, bool others_run, bool client_reads) {
    return warden_decide(warden, (struct warden_sight){ { wall_ms, 0 }, others_run, client_reads });
}

static void command_is_stopped_once_and_its_container_killed_if_it_stays(void **state) {
    struct warden_state warden = fresh;
    assert_int_equal(look(&warden, 999, true, false), WARDEN_WAIT);
    assert_int_equal(look(&warden, 1000, true, false), WARDEN_STOP);
    assert_int_equal(look(&warden, 1200 + WARDEN_SLACK_MS - 1, true, false), WARDEN_WAIT);
    assert_int_equal(look(&warden, 1200 + WARDEN_SLACK_MS, true, false), WARDEN_KILL);
    assert_int_equal(warden.overrun.reason, ERR_DEADLINE_EXCEEDED);
}

static void first_limit_to_pass_is_the_reason(void **state) {
    struct warden_state warden = fresh;
    assert_int_equal(look(&warden, 1000, true, true), WARDEN_STOP);
    assert_int_equal(warden_decide(&warden, (struct warden_sight){ { 1100, 600 }, true, true }), WARDEN_WAIT);
    assert_int_equal(warden.overrun.reason, ERR_DEADLINE_EXCEEDED);
}

static void slow_reader_does_not_turn_a_finished_command_into_a_late_one(void **state) {
    struct warden_state warden = fresh;
    for (uint64_t ms = 1000; ms < 60000; ms += WARDEN_LOOK_MS)
        assert_int_equal(look(&warden, ms, false, false), WARDEN_WAIT);
    assert_int_equal(warden.overrun.reason, ERR_NONE);
}

static void init_that_withholds_the_end_is_killed(void **state) {
    struct warden_state warden = fresh;
    for (uint64_t ms = WARDEN_LOOK_MS; ms < WARDEN_SLACK_MS; ms += WARDEN_LOOK_MS)
        assert_int_equal(look(&warden, 1000 + ms, false, true), WARDEN_WAIT);
    assert_int_equal(look(&warden, 1000 + WARDEN_SLACK_MS, false, true), WARDEN_KILL);
    assert_int_equal(warden.overrun.reason, ERR_DEADLINE_EXCEEDED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(command_is_stopped_once_and_its_container_killed_if_it_stays),
        cmocka_unit_test(first_limit_to_pass_is_the_reason),
        cmocka_unit_test(slow_reader_does_not_turn_a_finished_command_into_a_late_one),
        cmocka_unit_test(init_that_withholds_the_end_is_killed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
