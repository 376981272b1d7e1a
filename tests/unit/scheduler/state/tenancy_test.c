#include "tests/unit/scheduler/state/world.h"

static const Tenant *tenant(void) { return state_get(&state, KIND_TENANT, "acme"); }

static void set_quota(Bothy__V1__Quota quota) {
    quota.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&bothy__v1__quota__descriptor);
    tenancy_set_quota(&state, tenant(), &quota);
}

static void assert_events(const char *expected) {
    scoped(buf_free) struct buf types = { 0 };
    MAP_FOREACH(entry, &state.events) buf_printf(&types, "%s%s", types.len ? " " : "", ((Event *)entry->value)->type);
    assert_string_equal(buf_cstr(&types), expected);
    map_clear(&state.events, message_free);
}

static void a_tenant_is_found_again_by_its_name_or_external_id(void **unused) {
    const Tenant *made = add_tenant("", "customer 1");
    assert_non_null(made);
    assert_string_equal(made->name, "spare");
    assert_ptr_equal(add_tenant("", "customer 1"), made);
    assert_ptr_equal(add_tenant("spare", ""), made);
    assert_null(add_tenant("other", "customer 1"));
    assert_err(&err, ERR_ALREADY_EXISTS, "has that external id");
    assert_null(add_tenant("acme", "customer 2"));
    assert_err(&err, ERR_ALREADY_EXISTS, "another external id");
    assert_null(add_tenant("", ""));
}

static void each_quota_admits_up_to_its_limit_and_says_when_to_retry(void **unused) {
    attach("n1", 100, 100 * GIB);
    const struct {
        Bothy__V1__Quota quota;
        const char *words;
    } cases[] = {
        { { .workspaces = 2 }, "quota of workspaces is 2, of which 2" },
        { { .cpu_millicores = 2000 }, "quota of CPU is 2, of which 2" },
        { { .memory_bytes = 2 * GIB }, "quota of memory is 2 GiB" },
        { { .disk_bytes = 8 * GIB }, "quota of disk is 8 GiB" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        set_quota(cases[i].quota);
        assert_non_null(create("a", 1, GIB));
        assert_non_null(create("b", 1, GIB));
        assert_null(create("c", 1, GIB));
        assert_err(&err, ERR_QUOTA_EXCEEDED, cases[i].words);
        assert_true(err.retry_after_ms > 0);
        lifecycle_delete(&state, state_workspace(&state, "a"));
        lifecycle_delete(&state, state_workspace(&state, "b"));
    }
}

static void sandboxes_count_against_the_quota_while_they_run(void **unused) {
    struct node *node = attach("n1", 100, 100 * GIB);
    set_quota((Bothy__V1__Quota){ .memory_bytes = GIB });
    Placement sandbox = draft_of("s", 1, GIB);
    place_hold_sandbox(&state, node, &sandbox, 0);
    assert_null(create("a", 1, GIB));
    assert_ok(report(node, "s", 0, NULL), &err);
    assert_non_null(create("a", 1, GIB));
}

static void creates_come_at_their_rate_after_one_seconds_worth(void **unused) {
    attach("n1", 100, 100 * GIB);
    set_quota((Bothy__V1__Quota){ .creates_per_second = 2 });
    assert_non_null(create("a", 1, GIB));
    assert_non_null(create("b", 1, GIB));
    now_us += 499000;
    assert_null(create("c", 1, GIB));
    assert_int_equal(err.reason, ERR_RATE_LIMITED);
    assert_int_equal(err.retry_after_ms, 1);
    now_us += 1000;
    assert_non_null(create("c", 1, GIB));
}

static void a_workspace_above_a_lowered_quota_may_shrink_but_not_grow(void **unused) {
    attach("n1", 100, 100 * GIB);
    create("a", 1, 4 * GIB);
    set_quota((Bothy__V1__Quota){ .memory_bytes = GIB });
    const Placement *placement = state_workspace(&state, "a")->stored->placement;
    Bothy__V1__Resources wanted = BOTHY__V1__RESOURCES__INIT, resized;
    wanted.memory_bytes = 3 * GIB;
    assert_ok(spec_resize(placement->resources, &wanted, &resized, &err), &err);
    assert_int_equal(resized.shm_bytes, 1536 * MIB);
    assert_ok(tenancy_admit_resize(&state, placement, &resized, &err), &err);
    resized.memory_bytes = 4 * GIB + 1;
    assert_int_equal(tenancy_admit_resize(&state, placement, &resized, &err), -1);
}

static void a_resize_that_the_node_refuses_is_taken_back(void **unused) {
    struct node *node = attach("n1", 100, 100 * GIB);
    create("a", 1, 4 * GIB);
    assert_ok(report(node, "a", RUNNING, NULL), &err);
    struct workspace *workspace = state_workspace(&state, "a");
    Bothy__V1__Resources old = *workspace->stored->placement->resources, smaller = old;
    smaller.memory_bytes = GIB;
    resize(workspace, &smaller);
    assert_int_equal(order_once_saved("a"), ORDER_RUN);

    Bothy__Internal__V1__CallResult refusal = call_result_from_err(&(struct err){ ERR_FAILED_PRECONDITION, "in use" });
    PlacementStatus status = *workspace->status;
    status.revision = 2;
    status.refusal = &refusal;
    status.resources = &old;
    scoped(drop_message) PlacementStatus *reported = message_clone(&status);
    assert_ok(lifecycle_report(&state, node, reported, &err), &err);
    assert_int_equal(tenancy_used(&state, "acme").memory_bytes, 4 * GIB);
    assert_int_equal(order_once_saved("a"), ORDER_NONE);
    assert_events("tenant.created workspace.created workspace.running");
}

static void what_a_resize_gives_back_is_free_only_once_the_node_has_taken_it(void **unused) {
    struct node *node = attach("n1", 100, 100 * GIB);
    set_quota((Bothy__V1__Quota){ .memory_bytes = 4 * GIB });
    create("a", 1, 4 * GIB);
    assert_ok(report(node, "a", RUNNING, NULL), &err);
    struct workspace *workspace = state_workspace(&state, "a");
    Bothy__V1__Resources smaller = *workspace->stored->placement->resources;
    smaller.memory_bytes = GIB;
    resize(workspace, &smaller);
    assert_null(create("b", 1, 3 * GIB));
    assert_int_equal(err.reason, ERR_QUOTA_EXCEEDED);
    assert_ok(report(node, "a", RUNNING, NULL), &err);
    assert_non_null(create("b", 1, 3 * GIB));
    assert_int_equal(node->workspace_load.memory_bytes, 4 * GIB);
}

static void suspension_stops_workspaces_and_refuses_new_ones(void **unused) {
    struct node *node = attach("n1", 100, 100 * GIB);
    create("a", 1, GIB);
    assert_ok(report(node, "a", RUNNING, NULL), &err);
    tenancy_suspend(&state, tenant(), "unpaid", false);
    assert_int_equal(order_once_saved("a"), ORDER_RUN);
    assert_contains(state_workspace(&state, "a")->stored->placement->stop_message, "unpaid");
    assert_ok(report(node, "a", WORKSPACE_STATE(STOPPED), NULL), &err);
    assert_null(create("b", 1, GIB));
    assert_int_equal(err.reason, ERR_TENANT_SUSPENDED);
    tenancy_resume(&state, tenant());
    assert_int_equal(order_once_saved("a"), ORDER_RUN);
    assert_string_equal(state_workspace(&state, "a")->stored->placement->stop_reason, "");
    assert_events(
        "tenant.created workspace.created workspace.running tenant.suspended workspace.stopped tenant.resumed");
}

static void deletion_leaves_only_the_name_and_reaches_a_forgotten_workspace(void **unused) {
    struct node *node = attach("n1", 100, 100 * GIB);
    create("a", 1, GIB);
    tenancy_delete(&state, tenant());
    assert_int_equal(order_once_saved("a"), ORDER_DELETE);
    assert_int_equal(state.tables[KIND_PROJECT].count + state.tables[KIND_PRINCIPAL].count + state.names.count, 0);
    assert_null(add_tenant("acme", ""));
    assert_err(&err, ERR_ALREADY_EXISTS, "never used again");
    Placement forgotten = draft_of("old", 1, GIB);
    forgotten.node = "n1";
    assert_ok(report(node, "old", RUNNING, &forgotten), &err);
    assert_int_equal(order_once_saved("old"), ORDER_DELETE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test(a_tenant_is_found_again_by_its_name_or_external_id),
        test(each_quota_admits_up_to_its_limit_and_says_when_to_retry),
        test(sandboxes_count_against_the_quota_while_they_run),
        test(creates_come_at_their_rate_after_one_seconds_worth),
        test(a_workspace_above_a_lowered_quota_may_shrink_but_not_grow),
        test(a_resize_that_the_node_refuses_is_taken_back),
        test(what_a_resize_gives_back_is_free_only_once_the_node_has_taken_it),
        test(suspension_stops_workspaces_and_refuses_new_ones),
        test(deletion_leaves_only_the_name_and_reaches_a_forgotten_workspace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
