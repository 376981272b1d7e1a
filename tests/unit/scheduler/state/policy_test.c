#include "scheduler/state/policy.h"
#include "tests/unit/scheduler/state/world.h"

#define ABSENT (-1)
#define DAY_S 86400

static Placement draft;

static int apply(int64_t sleep_s, int64_t stop_s) {
    static struct policies rooms[2];
    static size_t turn;
    Google__Protobuf__Duration sleep = duration_from_ms((uint64_t)sleep_s * 1000),
                               stop = duration_from_ms((uint64_t)stop_s * 1000);
    Bothy__V1__IdlePolicy idle = BOTHY__V1__IDLE_POLICY__INIT;
    idle.sleep_after = sleep_s == ABSENT ? NULL : &sleep;
    idle.stop_after = stop_s == ABSENT ? NULL : &stop;
    return policy_apply(&draft, &idle, NULL, &rooms[turn++ % 2], &err);
}

static void assert_idle(int64_t sleep_s, int64_t stop_s) {
    assert_int_equal(draft.idle->sleep_after->seconds, sleep_s);
    assert_int_equal(draft.idle->stop_after->seconds, stop_s);
    assert_int_equal(draft.idle->expire_after->seconds, 0);
}

static void a_stop_that_was_not_asked_for_never_comes_before_sleep(void **unused) {
    const int64_t rows[][4] = {
        { ABSENT, ABSENT, 900, DAY_S },
        { 0, ABSENT, 0, 0 },
        { 0, 60, 0, 60 },
        { 2 * DAY_S, ABSENT, 2 * DAY_S, 2 * DAY_S },
        { ABSENT, 0, 900, 0 },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        draft = draft_of("a", 1, GIB);
        assert_ok(apply(rows[i][0], rows[i][1]), &err);
        assert_idle(rows[i][2], rows[i][3]);
    }
}

static void an_update_keeps_the_times_that_it_does_not_give(void **unused) {
    draft = draft_of("a", 1, GIB);
    assert_ok(apply(0, 60), &err);
    assert_ok(apply(ABSENT, ABSENT), &err);
    assert_idle(0, 60);
    assert_ok(apply(5, ABSENT), &err);
    assert_idle(5, 60);
    assert_int_equal(apply(3651LL * DAY_S, ABSENT), -1);
    assert_non_null(strstr(err.text, "sleep_after"));
}

static void an_expired_workspace_is_deleted(void **unused) {
    struct node *node = attach("n1", 100, 100 * GIB);
    create("a", 1, GIB);
    assert_ok(report(node, "a", WORKSPACE_STATE(ASLEEP), NULL), &err);
    assert_true(state_workspace(&state, "a")->stored->acknowledged);
    PlacementStatus status = BOTHY__INTERNAL__V1__PLACEMENT_STATUS__INIT;
    status.id = "a";
    status.state = WORKSPACE_STATE(STOPPED);
    status.expired = true;
    assert_ok(lifecycle_report(&state, node, &status, &err), &err);
    assert_int_equal(order_once_saved("a"), ORDER_DELETE);
}

static void add_fork(struct node *node, char *id, char *batch_id) {
    Bothy__Internal__V1__Origin origin = BOTHY__INTERNAL__V1__ORIGIN__INIT;
    origin.batch_id = batch_id;
    Placement fork = draft_of(id, 1, GIB);
    fork.origin = &origin;
    assert_non_null(place(&state, &fork, node, NULL, &err));
    lifecycle_create(&state, &fork);
}

static void one_fork_that_fails_takes_its_batch_along_and_no_other(void **unused) {
    struct node *node = attach("n1", 100, 100 * GIB);
    add_fork(node, "a", "first");
    add_fork(node, "b", "first");
    add_fork(node, "c", "second");
    add_fork(node, "d", "first");
    assert_ok(report(node, "a", RUNNING, NULL), &err);
    assert_ok(report(node, "b", FAILED, NULL), &err);
    assert_int_equal(state.names.count, 1);
    assert_false(state_workspace(&state, "c")->stored->deleting);
}

static void forks_are_admitted_together_and_all_count_against_the_rate(void **unused) {
    struct node *node = attach("n1", 10, 100 * GIB);
    Bothy__V1__Quota quota = BOTHY__V1__QUOTA__INIT;
    quota.workspaces = 8;
    quota.creates_per_second = 2;
    tenancy_set_quota(&state, state_get(&state, KIND_TENANT, "acme"), &quota);
    draft = draft_of("a", 1, GIB);
    assert_ok(place_forks(&state, &draft, node, 10, &err), &err);
    assert_int_equal(place_forks(&state, &draft, node, 11, &err), -1);
    assert_int_equal(tenancy_admit(&state, &draft, 9, 0, now_us, &err), -1);
    assert_ok(tenancy_admit(&state, &draft, 8, 0, now_us, &err), &err);
    assert_int_equal(tenancy_admit(&state, &draft, 1, 0, now_us, &err), -1);
    assert_int_equal(err.retry_after_ms, 3500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test(a_stop_that_was_not_asked_for_never_comes_before_sleep),
        test(an_update_keeps_the_times_that_it_does_not_give),
        test(an_expired_workspace_is_deleted),
        test(one_fork_that_fails_takes_its_batch_along_and_no_other),
        test(forks_are_admitted_together_and_all_count_against_the_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
