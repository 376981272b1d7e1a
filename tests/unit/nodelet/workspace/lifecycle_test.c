#include "nodelet/workspace/lifecycle.h"
#include "tests/unit/unit.h"

#define NOW 1000000

static struct lifecycle begin(struct lifecycle life, enum lifecycle_action expected, uint64_t now_ms) {
    assert_int_equal(lifecycle_decide(life, now_ms), expected);
    life = lifecycle_begin(life, expected, now_ms);
    assert_int_equal(lifecycle_decide(life, now_ms), ACTION_NONE);
    return life;
}

static struct lifecycle step(struct lifecycle life, enum lifecycle_action expected, enum lifecycle_event event,
                             uint64_t now_ms) {
    return lifecycle_after(begin(life, expected, now_ms), event, now_ms);
}

static enum lifecycle_event success_of(enum lifecycle_action action) {
    return action == ACTION_KILL ? EVENT_ENDED : EVENT_DONE;
}

/* Exactly these actions come next, and each succeeds. */
#define TAKE(life, ...) take(life, (const enum lifecycle_action[]){ __VA_ARGS__, ACTION_NONE })
static struct lifecycle take(struct lifecycle life, const enum lifecycle_action *actions) {
    for (; *actions; actions++) life = step(life, *actions, success_of(*actions), NOW);
    return life;
}

static struct lifecycle started(struct lifecycle life, uint64_t now_ms) {
    return step(step(life, ACTION_START, EVENT_DONE, now_ms), ACTION_BOOT, EVENT_DONE, now_ms);
}

static struct lifecycle running(void) {
    return started(TAKE(lifecycle_order((struct lifecycle){ 0 }, GOAL_RUN), ACTION_RECORD), NOW);
}

#define STOP_ACTIONS ACTION_NOTE, ACTION_SHUT_DOWN, ACTION_KILL, ACTION_REMOVE_CONTAINER, ACTION_FLUSH, ACTION_NOTE

static struct lifecycle stopped(void) { return TAKE(lifecycle_stop(running()), STOP_ACTIONS); }

static void assert_rests_in(struct lifecycle life, WorkspaceState state) {
    assert_int_equal(lifecycle_decide(life, NOW), ACTION_NONE);
    assert_int_equal(lifecycle_state(life), state);
    assert_true(lifecycle_is_settled(life));
}

static void workspace_runs_only_after_its_record_is_durable(void **state) {
    struct lifecycle life = begin(lifecycle_order((struct lifecycle){ 0 }, GOAL_RUN), ACTION_RECORD, NOW);
    assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(STARTING));
    life = begin(lifecycle_after(life, EVENT_DONE, NOW), ACTION_START, NOW);
    assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(STARTING));
    life = begin(lifecycle_after(life, EVENT_DONE, NOW), ACTION_BOOT, NOW);
    assert_int_equal(lifecycle_offers(life, NEED_AWAKE), 0);
    life = lifecycle_after(life, EVENT_DONE, NOW);
    assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(RUNNING));
    assert_int_equal(lifecycle_decide(lifecycle_want(life, GOAL_RUN), NOW), ACTION_NONE);
}

static void failed_start_is_cleared_away_and_stays_failed_until_one_succeeds(void **state) {
    struct lifecycle life =
        step((struct lifecycle){ .goal = GOAL_RUN, .disk = LIFE_DISK_RECORDED }, ACTION_START, EVENT_FAILED, NOW);
    life = lifecycle_want(step(life, ACTION_REMOVE_CONTAINER, EVENT_DONE, NOW), GOAL_RUN);
    assert_int_equal(lifecycle_decide(life, NOW + LIFE_RETRY_FIRST_MS - 1), ACTION_NONE);
    assert_int_equal(lifecycle_due_ms(life, NOW), NOW + LIFE_RETRY_FIRST_MS);
    life = step(life, ACTION_START, EVENT_DONE, NOW + LIFE_RETRY_FIRST_MS);
    life = begin(life, ACTION_BOOT, NOW + LIFE_RETRY_FIRST_MS);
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
        life = started(life, now_ms);
        expected_ms = expected_ms * 2 < LIFE_RETRY_MAX_MS ? expected_ms * 2 : LIFE_RETRY_MAX_MS;
    }
    now_ms += LIFE_STEADY_MS;
    assert_int_equal(lifecycle_after(life, EVENT_ENDED, now_ms - 1).retry_at_ms, now_ms - 1 + LIFE_RETRY_MAX_MS);
    assert_int_equal(lifecycle_after(life, EVENT_ENDED, now_ms).retry_at_ms, now_ms + LIFE_RETRY_FIRST_MS);
}

static void failed_deletion_is_tried_again_and_never_reported_gone(void **state) {
    struct lifecycle life =
        step(lifecycle_want((struct lifecycle){ 0 }, GOAL_DELETE), ACTION_DELETE_DISK, EVENT_FAILED, NOW);
    assert_int_equal(lifecycle_decide(lifecycle_want(life, GOAL_DELETE), NOW), ACTION_NONE);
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

static void an_ordered_stop_keeps_the_disk(void **state) {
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
    assert_int_equal(lifecycle_decide(life, NOW), ACTION_NONE);
    life = step(life, ACTION_RECORD, EVENT_DONE, life.retry_at_ms);
    assert_true(lifecycle_is_settled(life));

    life = step(lifecycle_order(life, GOAL_RUN), ACTION_RECORD, EVENT_DONE, NOW);
    assert_false(lifecycle_is_settled(life));
    assert_true(lifecycle_is_settled(started(life, NOW)));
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

static void sleep_and_wake_take_no_action_and_so_wait_for_none(void **state) {
    struct lifecycle life = lifecycle_sleep(running());
    assert_rests_in(life, WORKSPACE_STATE(ASLEEP));
    assert_true(lifecycle_wants_frozen(life));
    life = lifecycle_wake(begin(lifecycle_order(life, GOAL_RUN), ACTION_RECORD, NOW));
    assert_false(lifecycle_wants_frozen(life));
    assert_int_equal(lifecycle_offers(life, NEED_AWAKE), 1);
    assert_rests_in(lifecycle_after(life, EVENT_DONE, NOW), WORKSPACE_STATE(RUNNING));
}

static void a_look_thaws_a_sleeper_which_still_shows_as_asleep(void **state) {
    struct lifecycle life = lifecycle_look(lifecycle_sleep(running()), true, NOW);
    assert_false(lifecycle_wants_frozen(life));
    assert_int_equal(lifecycle_offers(life, NEED_INIT), 1);
    assert_rests_in(life, WORKSPACE_STATE(ASLEEP));
    assert_true(lifecycle_wants_frozen(lifecycle_look(life, false, NOW)));
}

static void a_stop_is_noted_first_and_shows_only_once_the_processes_have_ended(void **state) {
    struct lifecycle life = TAKE(lifecycle_stop(lifecycle_sleep(running())), ACTION_NOTE);
    assert_false(lifecycle_wants_frozen(life));
    assert_int_equal(lifecycle_offers(life, NEED_SAME), 1);
    assert_int_equal(lifecycle_offers(life, NEED_NOTHING), -1);
    assert_int_equal(lifecycle_offers(life, NEED_INIT), 0);
    life = TAKE(life, ACTION_SHUT_DOWN);
    assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(ASLEEP));
    life = TAKE(life, ACTION_KILL);
    assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(STOPPED));
    assert_rests_in(TAKE(life, ACTION_REMOVE_CONTAINER, ACTION_FLUSH, ACTION_NOTE), WORKSPACE_STATE(STOPPED));
}

static void a_wake_during_a_stop_lets_it_finish_and_then_starts(void **state) {
    struct lifecycle life = lifecycle_wake(lifecycle_stop(running()));
    assert_int_equal(lifecycle_offers(life, NEED_AWAKE), 0);
    assert_rests_in(TAKE(life, STOP_ACTIONS, ACTION_START, ACTION_BOOT), WORKSPACE_STATE(RUNNING));
}

static void a_stop_finishes_though_every_step_that_can_fail_does(void **state) {
    struct lifecycle life = step(lifecycle_stop(running()), ACTION_NOTE, EVENT_FAILED, NOW);
    life = TAKE(step(life, ACTION_SHUT_DOWN, EVENT_FAILED, NOW), ACTION_KILL, ACTION_REMOVE_CONTAINER);
    life = step(step(life, ACTION_FLUSH, EVENT_FAILED, NOW), ACTION_NOTE, EVENT_FAILED, NOW);
    assert_rests_in(life, WORKSPACE_STATE(STOPPED));
}

static void a_look_at_a_stopped_workspace_never_boots_it_and_its_container_lingers(void **state) {
    struct lifecycle life = TAKE(lifecycle_look(stopped(), true, NOW), ACTION_START);
    assert_rests_in(life, WORKSPACE_STATE(STOPPED));
    assert_int_equal(lifecycle_offers(life, NEED_INIT), 1);
    life = lifecycle_look(life, false, NOW);
    assert_int_equal(lifecycle_due_ms(life, NOW), NOW + LIFE_LOOK_LINGER_MS);
    assert_int_equal(lifecycle_decide(life, NOW + LIFE_LOOK_LINGER_MS - 1), ACTION_NONE);
    assert_int_equal(lifecycle_decide(life, NOW + LIFE_LOOK_LINGER_MS), ACTION_KILL);
    assert_rests_in(TAKE(lifecycle_wake(life), ACTION_NOTE, ACTION_BOOT), WORKSPACE_STATE(RUNNING));
}

static void a_look_that_fails_is_refused_and_leaves_the_workspace_stopped(void **state) {
    struct lifecycle life = step(lifecycle_look(stopped(), true, NOW), ACTION_START, EVENT_FAILED, NOW);
    assert_int_equal(lifecycle_offers(life, NEED_INIT), -1);
    life = lifecycle_look(TAKE(life, ACTION_REMOVE_CONTAINER), false, NOW);
    assert_rests_in(life, WORKSPACE_STATE(STOPPED));
    assert_int_equal(lifecycle_decide(lifecycle_look(life, true, NOW), NOW), ACTION_START);
}

static void a_failed_boot_is_killed_and_tried_again(void **state) {
    struct lifecycle life = TAKE(lifecycle_wake(stopped()), ACTION_NOTE, ACTION_START);
    life = TAKE(step(life, ACTION_BOOT, EVENT_FAILED, NOW), ACTION_KILL, ACTION_REMOVE_CONTAINER);
    assert_rests_in(life, WORKSPACE_STATE(FAILED));
    assert_int_equal(lifecycle_state(started(life, NOW + LIFE_RETRY_FIRST_MS)), WORKSPACE_STATE(RUNNING));
}

static void a_sleeper_whose_processes_end_is_stopped_and_not_started(void **state) {
    struct lifecycle life = lifecycle_after(lifecycle_sleep(running()), EVENT_ENDED, NOW);
    life = TAKE(life, ACTION_REMOVE_CONTAINER, ACTION_NOTE, ACTION_FLUSH, ACTION_NOTE);
    assert_rests_in(life, WORKSPACE_STATE(STOPPED));
}

static void a_restore_starts_it_again_unless_it_was_stopped(void **state) {
    struct lifecycle life = lifecycle_restore(lifecycle_sleep(running()));
    assert_int_equal(lifecycle_offers(life, NEED_AWAKE), 0);
    life = TAKE(life, ACTION_KILL, ACTION_REMOVE_CONTAINER, ACTION_RESTORE, ACTION_START, ACTION_BOOT);
    assert_rests_in(life, WORKSPACE_STATE(RUNNING));
    assert_rests_in(TAKE(lifecycle_restore(stopped()), ACTION_RESTORE), WORKSPACE_STATE(STOPPED));
}

static void a_halt_tells_the_processes_and_is_no_stop(void **state) {
    struct lifecycle life = lifecycle_want(running(), GOAL_HALT);
    assert_false(lifecycle_wants_frozen(lifecycle_want(lifecycle_sleep(running()), GOAL_HALT)));
    life = TAKE(life, ACTION_SHUT_DOWN, ACTION_KILL, ACTION_REMOVE_CONTAINER);
    assert_int_equal(lifecycle_decide(life, NOW), ACTION_NONE);
    assert_int_equal(life.mode, MODE_AWAKE);
}

static struct lifecycle recovered(bool found, enum lifecycle_mode noted, bool stopping, bool frozen) {
    struct lifecycle life = { .disk = LIFE_DISK_RECORDED,
                              .container = found ? LIFE_CONTAINER_BOOTED : LIFE_NO_CONTAINER };
    return lifecycle_want(lifecycle_recover(life, noted, stopping, frozen), GOAL_RUN);
}

static void the_next_nodelet_believes_the_freezer_about_sleep_and_the_note_about_stops(void **state) {
    assert_rests_in(recovered(true, MODE_AWAKE, false, true), WORKSPACE_STATE(ASLEEP));
    assert_rests_in(recovered(true, MODE_ASLEEP, false, false), WORKSPACE_STATE(RUNNING));
    assert_rests_in(recovered(false, MODE_ASLEEP, false, false), WORKSPACE_STATE(STOPPED));
    assert_rests_in(recovered(false, MODE_STOPPED, false, false), WORKSPACE_STATE(STOPPED));
    assert_int_equal(lifecycle_decide(recovered(false, MODE_AWAKE, false, false), NOW), ACTION_START);
    assert_rests_in(recovered(true, MODE_STOPPED, false, false), WORKSPACE_STATE(RUNNING));
    assert_int_equal(lifecycle_decide(recovered(true, MODE_STOPPED, true, false), NOW), ACTION_SHUT_DOWN);
    assert_int_equal(lifecycle_decide(recovered(true, MODE_AWAKE, true, false), NOW), ACTION_SHUT_DOWN);
}

static void an_action_that_does_not_end_fails_the_workspace_until_it_does(void **state) {
    struct lifecycle life = begin(TAKE(lifecycle_stop(running()), ACTION_NOTE, ACTION_SHUT_DOWN), ACTION_KILL, NOW);
    uint64_t due_ms = lifecycle_due_ms(life, NOW);
    assert_int_equal(due_ms, NOW + LIFE_ACTION_MS_MAX);
    assert_int_equal(lifecycle_state(lifecycle_begin(life, ACTION_NONE, due_ms - 1)), WORKSPACE_STATE(RUNNING));
    life = lifecycle_begin(life, ACTION_NONE, due_ms);
    assert_int_equal(lifecycle_state(life), WORKSPACE_STATE(FAILED));
    assert_int_equal(lifecycle_offers(life, NEED_INIT), -1);
    assert_int_equal(lifecycle_state(lifecycle_after(life, EVENT_ENDED, due_ms)), WORKSPACE_STATE(STOPPED));
}

static void a_deletion_does_not_wait_for_a_grace_period(void **state) {
    struct lifecycle life = begin(TAKE(lifecycle_stop(running()), ACTION_NOTE), ACTION_SHUT_DOWN, NOW);
    assert_false(lifecycle_is_impatient(life));
    assert_true(lifecycle_is_impatient(lifecycle_want(life, GOAL_DELETE)));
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

/* Left alone, with every action succeeding, it reaches the state that its mode asks for. */
static void assert_comes_to_rest(struct lifecycle life, uint64_t now_ms) {
    life = lifecycle_look(lifecycle_want(life, GOAL_RUN), false, now_ms);
    for (int steps = 0;; steps++) {
        assert_true(steps < 32);
        if (life.busy) life = lifecycle_after(life, success_of(life.busy), now_ms);
        life = lifecycle_begin(life, lifecycle_decide(life, now_ms), now_ms);
        if (!life.busy && !(now_ms = lifecycle_due_ms(life, now_ms))) break;
    }
    static const WorkspaceState states[] = { WORKSPACE_STATE(RUNNING), WORKSPACE_STATE(ASLEEP),
                                             WORKSPACE_STATE(STOPPED) };
    assert_int_equal(lifecycle_state(life), states[life.mode]);
    assert_int_equal(life.container, life.mode == MODE_STOPPED ? LIFE_NO_CONTAINER : LIFE_CONTAINER_BOOTED);
    assert_false(life.stopping || life.restoring || life.unnoted);
}

static void assert_is_safe(struct lifecycle life, enum lifecycle_action action) {
    if (lifecycle_state(life) == WORKSPACE_STATE(RUNNING)) assert_true(life.sandbox || life.disk == LIFE_DISK_RECORDED);
    if (life.goal != GOAL_DELETE) assert_true(action != ACTION_DELETE_DISK && action != ACTION_FORGET);
    if (action == ACTION_RESTORE || action == ACTION_START) assert_int_equal(life.container, LIFE_NO_CONTAINER);
    if (action == ACTION_BOOT) assert_true(life.mode == MODE_AWAKE && !life.unnoted && !life.stopping);
    if (lifecycle_offers(life, NEED_AWAKE) > 0) assert_false(lifecycle_wants_frozen(life));
}

static uint64_t pick(uint64_t *seed, uint64_t count) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed >> 33) % count;
}

static struct lifecycle disturb(struct lifecycle life, uint64_t *seed, uint64_t now_ms) {
    bool alive = life.container != LIFE_NO_CONTAINER && life.container != LIFE_CONTAINER_SPENT;
    switch (pick(seed, life.sandbox ? 2 : 8)) {
    case 0: return alive && life.busy != ACTION_REMOVE_CONTAINER ? lifecycle_after(life, EVENT_ENDED, now_ms) : life;
    case 1: return lifecycle_want(life, pick(seed, 2) ? GOAL_RUN : (enum lifecycle_goal)pick(seed, GOAL_DELETE));
    case 2: return lifecycle_order(life, pick(seed, 4) ? GOAL_RUN : GOAL_STOP);
    case 3: return lifecycle_wake(life);
    case 4: return lifecycle_is_awake(life) ? lifecycle_sleep(life) : life;
    case 5: return lifecycle_stop(life);
    case 6: return life.restoring ? life : lifecycle_restore(life);
    default: return lifecycle_look(life, !life.looked_at, now_ms);
    }
}

static void wander(struct lifecycle life, uint64_t seed) {
    uint64_t now_ms = NOW;
    for (int i = 0; i < 200; i++, now_ms += pick(&seed, 500)) {
        if (pick(&seed, 4) == 0) life = disturb(life, &seed, now_ms);
        assert_deletion_finishes_at_once(life, now_ms);
        if (!life.sandbox) assert_comes_to_rest(life, now_ms);
        enum lifecycle_action action = lifecycle_decide(life, now_ms), busy = life.busy;
        assert_is_safe(life, action);
        if (action == ACTION_FORGET) return;
        bool fails = busy != ACTION_KILL && busy != ACTION_REMOVE_CONTAINER && pick(&seed, 6) == 0;
        life = busy ? lifecycle_after(life, fails ? EVENT_FAILED : success_of(busy), now_ms)
                    : lifecycle_begin(life, action, now_ms);
    }
}

static void from_every_state_it_comes_to_rest_and_can_be_deleted(void **state) {
    for (uint64_t seed = 1; seed <= 2000; seed++) {
        wander(lifecycle_order((struct lifecycle){ 0 }, GOAL_RUN), seed);
        wander((struct lifecycle){ .goal = GOAL_RUN, .sandbox = true }, seed);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workspace_runs_only_after_its_record_is_durable),
        cmocka_unit_test(failed_start_is_cleared_away_and_stays_failed_until_one_succeeds),
        cmocka_unit_test(dying_init_backs_off_up_to_a_limit_and_is_forgiven_after_a_steady_run),
        cmocka_unit_test(failed_deletion_is_tried_again_and_never_reported_gone),
        cmocka_unit_test(leaving_keeps_a_workspace_running_and_deletes_a_sandbox),
        cmocka_unit_test(an_ordered_stop_keeps_the_disk),
        cmocka_unit_test(an_ordered_stop_kills_before_it_records_and_settles_last),
        cmocka_unit_test(a_workspace_that_is_made_stopped_gets_a_disk_and_no_container),
        cmocka_unit_test(a_resize_interrupts_nothing_and_one_that_comes_meanwhile_follows),
        cmocka_unit_test(a_container_that_ends_during_a_resize_is_removed_only_after_it),
        cmocka_unit_test(sandbox_never_starts_twice),
        cmocka_unit_test(sleep_and_wake_take_no_action_and_so_wait_for_none),
        cmocka_unit_test(a_look_thaws_a_sleeper_which_still_shows_as_asleep),
        cmocka_unit_test(a_stop_is_noted_first_and_shows_only_once_the_processes_have_ended),
        cmocka_unit_test(a_wake_during_a_stop_lets_it_finish_and_then_starts),
        cmocka_unit_test(a_stop_finishes_though_every_step_that_can_fail_does),
        cmocka_unit_test(a_look_at_a_stopped_workspace_never_boots_it_and_its_container_lingers),
        cmocka_unit_test(a_look_that_fails_is_refused_and_leaves_the_workspace_stopped),
        cmocka_unit_test(a_failed_boot_is_killed_and_tried_again),
        cmocka_unit_test(a_sleeper_whose_processes_end_is_stopped_and_not_started),
        cmocka_unit_test(a_restore_starts_it_again_unless_it_was_stopped),
        cmocka_unit_test(a_halt_tells_the_processes_and_is_no_stop),
        cmocka_unit_test(the_next_nodelet_believes_the_freezer_about_sleep_and_the_note_about_stops),
        cmocka_unit_test(an_action_that_does_not_end_fails_the_workspace_until_it_does),
        cmocka_unit_test(a_deletion_does_not_wait_for_a_grace_period),
        cmocka_unit_test(from_every_state_it_comes_to_rest_and_can_be_deleted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
