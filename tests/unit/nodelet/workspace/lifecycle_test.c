#include "nodelet/workspace/lifecycle.h"
#include "tests/unit/unit.h"

#define NOW 1000000

static struct lifecycle begin(struct lifecycle life, enum lifecycle_action expected, uint64_t now_ms) {
    assert_int_equal(lifecycle_decide(life, now_ms), expected);
    life = lifecycle_begin(life, expected);
    assert_int_equal(lifecycle_decide(life, now_ms), ACTION_NONE);
    return life;
}

static struct lifecycle step(struct lifecycle life, enum lifecycle_action expected, enum lifecycle_event event,
                             uint64_t now_ms) {
    return lifecycle_after(begin(life, expected, now_ms), event, now_ms);
}

static struct lifecycle running(void) {
    struct lifecycle life = step(lifecycle_order((struct lifecycle){ 0 }, GOAL_RUN), ACTION_RECORD, EVENT_DONE, NOW);
    return step(life, ACTION_START, EVENT_DONE, NOW);
}

static void workspace_runs_only_after_its_record_is_durable(void **state) {
    struct lifecycle life = begin(lifecycle_order((struct lifecycle){ 0 }, GOAL_RUN), ACTION_RECORD, NOW);
    assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(STARTING));
    life = begin(lifecycle_after(life, EVENT_DONE, NOW), ACTION_START, NOW);
    assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(STARTING));
    life = lifecycle_after(life, EVENT_DONE, NOW);
    assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(RUNNING));
    assert_int_equal(lifecycle_decide(lifecycle_want(life, GOAL_RUN), NOW), ACTION_NONE);
}

static void failed_start_is_cleared_away_and_stays_failed_until_one_succeeds(void **state) {
    struct lifecycle life =
        step((struct lifecycle){ .goal = GOAL_RUN, .disk = LIFE_DISK_RECORDED }, ACTION_START, EVENT_FAILED, NOW);
    life = lifecycle_want(step(life, ACTION_REMOVE_CONTAINER, EVENT_DONE, NOW), GOAL_RUN);
    assert_int_equal(lifecycle_decide(life, NOW + LIFE_RETRY_FIRST_MS - 1), ACTION_WAIT);
    life = begin(life, ACTION_START, NOW + LIFE_RETRY_FIRST_MS);
    assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(FAILED));
    assert_int_equal(lifecycle_state(lifecycle_after(life, EVENT_DONE, NOW + LIFE_RETRY_FIRST_MS)),
                     WORKSPACE_STATE(RUNNING));
}

static void dying_init_backs_off_up_to_a_limit_and_is_forgiven_after_a_steady_run(void **state) {
    struct lifecycle life = running();
    uint64_t now_ms = NOW, expected_ms = LIFE_RETRY_FIRST_MS;
    for (int i = 0; i < 100; i++) {
        life = step(lifecycle_after(life, EVENT_ENDED, now_ms), ACTION_REMOVE_CONTAINER, EVENT_DONE, now_ms);
        assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(STARTING));
        assert_int_equal(life.retry_at_ms - now_ms, expected_ms);
        now_ms = life.retry_at_ms;
        life = step(life, ACTION_START, EVENT_DONE, now_ms);
        expected_ms = expected_ms * 2 < LIFE_RETRY_MAX_MS ? expected_ms * 2 : LIFE_RETRY_MAX_MS;
    }
    now_ms += LIFE_STEADY_MS;
    assert_int_equal(lifecycle_after(life, EVENT_ENDED, now_ms - 1).retry_at_ms, now_ms - 1 + LIFE_RETRY_MAX_MS);
    assert_int_equal(lifecycle_after(life, EVENT_ENDED, now_ms).retry_at_ms, now_ms + LIFE_RETRY_FIRST_MS);
}

static void failed_deletion_is_tried_again_and_never_reported_gone(void **state) {
    struct lifecycle life =
        step(lifecycle_want((struct lifecycle){ 0 }, GOAL_DELETE), ACTION_DELETE_DISK, EVENT_FAILED, NOW);
    assert_int_equal(lifecycle_decide(lifecycle_want(life, GOAL_DELETE), NOW), ACTION_WAIT);
    life = step(life, ACTION_DELETE_DISK, EVENT_DONE, life.retry_at_ms);
    assert_int_equal(lifecycle_decide(life, life.retry_at_ms), ACTION_FORGET);
}

static void leaving_keeps_a_workspace_running_and_deletes_a_sandbox(void **state) {
    struct lifecycle life = lifecycle_want(running(), GOAL_LEAVE);
    assert_int_equal(lifecycle_decide(life, NOW), ACTION_NONE);
    life = step(lifecycle_after(life, EVENT_ENDED, NOW), ACTION_REMOVE_CONTAINER, EVENT_DONE, NOW);
    assert_int_equal(lifecycle_decide(life, NOW + LIFE_RETRY_MAX_MS), ACTION_NONE);

    struct lifecycle sandbox =
        step((struct lifecycle){ .goal = GOAL_RUN, .sandbox = true }, ACTION_START, EVENT_DONE, NOW);
    assert_int_equal(lifecycle_decide(lifecycle_want(sandbox, GOAL_LEAVE), NOW), ACTION_KILL);
}

static void stopping_keeps_the_disk(void **state) {
    struct lifecycle life = step(lifecycle_want(running(), GOAL_STOP), ACTION_KILL, EVENT_ENDED, NOW);
    life = step(life, ACTION_REMOVE_CONTAINER, EVENT_DONE, NOW);
    assert_int_equal(lifecycle_decide(life, NOW), ACTION_NONE);
    assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(STOPPED));
    assert_int_equal(lifecycle_decide(lifecycle_want(life, GOAL_RUN), NOW), ACTION_START);
}

static void an_ordered_stop_kills_before_it_records_and_settles_last(void **state) {
    struct lifecycle life = step(lifecycle_order(running(), GOAL_STOP), ACTION_KILL, EVENT_ENDED, NOW);
    life = step(step(life, ACTION_REMOVE_CONTAINER, EVENT_DONE, NOW), ACTION_RECORD, EVENT_FAILED, NOW);
    assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(STOPPED));
    assert_false(lifecycle_is_settled(life));
    assert_int_equal(lifecycle_decide(life, NOW), ACTION_WAIT);
    life = step(life, ACTION_RECORD, EVENT_DONE, life.retry_at_ms);
    assert_true(lifecycle_is_settled(life));

    life = step(lifecycle_order(life, GOAL_RUN), ACTION_RECORD, EVENT_DONE, NOW);
    assert_false(lifecycle_is_settled(life));
    assert_true(lifecycle_is_settled(step(life, ACTION_START, EVENT_DONE, NOW)));
}

static void a_workspace_that_is_made_stopped_gets_a_disk_and_no_container(void **state) {
    struct lifecycle life = step(lifecycle_order((struct lifecycle){ 0 }, GOAL_STOP), ACTION_RECORD, EVENT_DONE, NOW);
    assert_int_equal(lifecycle_decide(life, NOW), ACTION_NONE);
    assert_true(lifecycle_is_settled(life));
}

static void a_resize_interrupts_nothing_and_one_that_comes_meanwhile_follows(void **state) {
    struct lifecycle life = begin(lifecycle_order(running(), GOAL_RUN), ACTION_RECORD, NOW);
    assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(RUNNING));
    life = lifecycle_after(lifecycle_order(life, GOAL_RUN), EVENT_DONE, NOW);
    assert_false(lifecycle_is_settled(life));
    assert_true(lifecycle_is_settled(step(life, ACTION_RECORD, EVENT_DONE, NOW)));
}

static void a_container_that_ends_during_a_resize_is_removed_only_after_it(void **state) {
    struct lifecycle life = begin(lifecycle_order(running(), GOAL_RUN), ACTION_RECORD, NOW);
    life = lifecycle_after(life, EVENT_ENDED, NOW);
    assert_int_equal(lifecycle_decide(life, NOW), ACTION_NONE);
    assert_int_equal(lifecycle_decide(lifecycle_after(life, EVENT_DONE, NOW), NOW), ACTION_REMOVE_CONTAINER);
}

static void sandbox_never_starts_twice(void **state) {
    struct lifecycle fresh = { .goal = GOAL_RUN, .sandbox = true };
    struct lifecycle ends[] = { step(fresh, ACTION_START, EVENT_FAILED, NOW),
                                lifecycle_after(step(fresh, ACTION_START, EVENT_DONE, NOW), EVENT_ENDED, NOW) };
    for (int i = 0; i < 2; i++) {
        struct lifecycle life = step(lifecycle_want(ends[i], GOAL_RUN), ACTION_REMOVE_CONTAINER, EVENT_DONE, NOW);
        assert_int_equal(lifecycle_decide(life, NOW), ACTION_FORGET);
    }
}

static enum lifecycle_event success_of(enum lifecycle_action action) {
    return action == ACTION_KILL ? EVENT_ENDED : EVENT_DONE;
}

static void assert_deletion_finishes_at_once(struct lifecycle life, uint64_t now_ms) {
    life = lifecycle_want(lifecycle_want(life, GOAL_DELETE), GOAL_RUN);
    if (life.busy) life = lifecycle_after(life, success_of(life.busy), now_ms);
    enum lifecycle_action action;
    for (int steps = 0; (action = lifecycle_decide(life, now_ms)) != ACTION_FORGET; steps++) {
        assert_true(steps < 3);
        assert_true(action == ACTION_KILL || action == ACTION_REMOVE_CONTAINER || action == ACTION_DELETE_DISK);
        if (action == ACTION_DELETE_DISK) assert_int_equal(life.container, LIFE_NO_CONTAINER);
        life = step(life, action, success_of(action), now_ms);
    }
    assert_int_equal(life.container, LIFE_NO_CONTAINER);
    assert_true(life.sandbox || life.disk == LIFE_DISK_DELETED);
}

/* Follows every order of goals and outcomes, to a depth. */
static void explore(struct lifecycle life, uint64_t now_ms, int depth) {
    assert_deletion_finishes_at_once(life, now_ms);
    if (lifecycle_state(life) == WORKSPACE_STATE(RUNNING)) assert_true(life.sandbox || life.disk == LIFE_DISK_RECORDED);
    enum lifecycle_action action = lifecycle_decide(life, now_ms);
    if (life.goal != GOAL_DELETE) assert_true(action != ACTION_DELETE_DISK && action != ACTION_FORGET);
    if (depth-- == 0 || action == ACTION_FORGET) return;
    for (enum lifecycle_goal goal = GOAL_STOP; goal < GOAL_DELETE; goal++)
        if (goal != life.goal) explore(lifecycle_want(life, goal), now_ms, depth);
    if (!life.ordered && !life.sandbox)
        explore(lifecycle_order(life, life.goal == GOAL_STOP ? GOAL_RUN : GOAL_STOP), now_ms, depth);
    if (life.busy == ACTION_RECORD && life.container == LIFE_CONTAINER_UP)
        explore(lifecycle_after(life, EVENT_ENDED, now_ms), now_ms, depth);
    if (life.busy == ACTION_RECORD || life.busy == ACTION_START)
        explore(lifecycle_after(life, EVENT_FAILED, now_ms), now_ms, depth);
    if (life.busy)
        explore(lifecycle_after(life, success_of(life.busy), now_ms), now_ms, depth);
    else if (action == ACTION_WAIT)
        explore(life, life.retry_at_ms, depth);
    else if (action != ACTION_NONE)
        explore(begin(life, action, now_ms), now_ms, depth);
    else if (life.container == LIFE_CONTAINER_UP)
        explore(lifecycle_after(life, EVENT_ENDED, now_ms), now_ms, depth);
}

static void deletion_works_from_every_state_and_only_when_ordered(void **state) {
    explore(lifecycle_order((struct lifecycle){ 0 }, GOAL_RUN), NOW, 10);
    explore((struct lifecycle){ .goal = GOAL_RUN, .sandbox = true }, NOW, 8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workspace_runs_only_after_its_record_is_durable),
        cmocka_unit_test(failed_start_is_cleared_away_and_stays_failed_until_one_succeeds),
        cmocka_unit_test(dying_init_backs_off_up_to_a_limit_and_is_forgiven_after_a_steady_run),
        cmocka_unit_test(failed_deletion_is_tried_again_and_never_reported_gone),
        cmocka_unit_test(leaving_keeps_a_workspace_running_and_deletes_a_sandbox),
        cmocka_unit_test(stopping_keeps_the_disk),
        cmocka_unit_test(an_ordered_stop_kills_before_it_records_and_settles_last),
        cmocka_unit_test(a_workspace_that_is_made_stopped_gets_a_disk_and_no_container),
        cmocka_unit_test(a_resize_interrupts_nothing_and_one_that_comes_meanwhile_follows),
        cmocka_unit_test(a_container_that_ends_during_a_resize_is_removed_only_after_it),
        cmocka_unit_test(sandbox_never_starts_twice),
        cmocka_unit_test(deletion_works_from_every_state_and_only_when_ordered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
