#include "tests/unit/scheduler/state/world.h"

static void work_goes_where_the_scarcer_resource_is_freest(void **unused) {
    attach("n1", 8, 8 * GIB);
    attach("n2", 8, 8 * GIB);
    assert_string_equal(create("a", 1, 6 * GIB), "n1");
    assert_string_equal(create("b", 2, GIB), "n2");
    assert_string_equal(create("c", 2, GIB), "n2");
    assert_string_equal(create("d", 4, GIB), "n1");
    assert_string_equal(create("e", 4, 6 * GIB), "n2"); /* An exact fit. */
    assert_null(create("f", 1, 2 * GIB));
    assert_err(&err, ERR_NO_CAPACITY, "1 CPU and 2 GiB of memory free");
}

static void overcommit_admits_more_but_nothing_larger(void **unused) {
    state.cpu_overcommit_permille = 1500;
    attach("n1", 2, 8 * GIB);
    assert_null(create("big", 3, GIB));
    assert_err(&err, ERR_NO_CAPACITY, "no node is large enough");
    assert_non_null(create("a", 2, GIB));
    assert_non_null(create("b", 1, GIB));
    assert_null(create("c", 1, GIB));
}

static void a_refusal_names_the_nearest_miss(void **unused) {
    state_node(&state, "n0");
    assert_null(create("a", 1, GIB));
    assert_err(&err, ERR_UNAVAILABLE, "no node is ready");
    attach("n1", 2, 8 * GIB);
    Placement draft = draft_of("a", 1, GIB);
    draft.image = "ubuntu";
    assert_null(place(&state, &draft, NULL, NULL, &err));
    assert_err(&err, ERR_IMAGE_NOT_FOUND, "no image \"ubuntu\"; use one of: default");
}

static void a_grant_holds_its_room_until_it_expires_or_its_sandbox_ends(void **unused) {
    struct node *node = attach("n1", 2, 8 * GIB);
    Placement unused_grant = draft_of("s1", 1, GIB), used_grant = draft_of("s2", 1, GIB);
    place_hold_sandbox(&state, node, &unused_grant, 100);
    place_hold_sandbox(&state, node, &used_grant, 100);
    assert_ok(report(node, "s2", RUNNING, NULL), &err);
    place_expire_grants(&state, 99);
    assert_null(create("a", 1, GIB));
    place_expire_grants(&state, 100);
    assert_int_equal(node->sandbox_load.cpu_millicores, 1000);
    assert_ok(report(node, "s2", 0, NULL), &err);
    assert_non_null(create("a", 2, GIB));
}

static void an_order_waits_for_redis_and_is_given_once_for_each_attachment(void **unused) {
    attach("n1", 2, 8 * GIB);
    create("a", 1, GIB);
    assert_int_equal(lifecycle_take_order(&state, state_workspace(&state, "a")), ORDER_NONE);
    assert_int_equal(order_once_saved("a"), ORDER_RUN);
    assert_int_equal(order_once_saved("a"), ORDER_NONE);
    attach("n1", 2, 8 * GIB);
    assert_int_equal(order_once_saved("a"), ORDER_RUN);
}

static void a_workspace_missing_from_its_node_is_neither_deleted_nor_made_afresh(void **unused) {
    struct node *node = attach("n1", 2, 8 * GIB);
    create("a", 1, GIB);
    assert_ok(report(node, "a", RUNNING, NULL), &err);
    lifecycle_detach(node);
    assert_string_equal(lifecycle_standing(state_workspace(&state, "a")).reason, "NODE_UNREACHABLE");
    attach("n1", 2, 8 * GIB);
    assert_int_equal(order_once_saved("a"), ORDER_NONE);
    assert_string_equal(lifecycle_standing(state_workspace(&state, "a")).reason, "DATA_LOSS");
}

static void only_a_failed_create_is_cleared_away(void **unused) {
    struct node *node = attach("n1", 2, 8 * GIB);
    create("ran", 1, GIB);
    create("never", 1, GIB);
    assert_ok(report(node, "ran", RUNNING, NULL), &err);
    assert_ok(report(node, "ran", FAILED, NULL), &err);
    assert_ok(report(node, "never", FAILED, NULL), &err);
    assert_int_equal(order_once_saved("ran"), ORDER_NONE);
    assert_int_equal(order_once_saved("never"), ORDER_DELETE);
    assert_null(state_find_workspace(&state, &acme, "never", &err));
    assert_ok(report(node, "never", 0, NULL), &err);
    assert_int_equal(state.tables[KIND_WORKSPACE].count, 1);
    assert_int_equal(node->workspace_load.memory_bytes, GIB);
}

static void a_deletion_outlasts_the_nodes_absence(void **unused) {
    struct node *node = attach("n1", 2, 8 * GIB);
    create("a", 1, GIB);
    struct workspace *workspace = state_workspace(&state, "a");
    scoped(drop_message) Placement *on_disk = message_clone(workspace->stored->placement);
    lifecycle_detach(node);
    lifecycle_delete(&state, workspace);
    assert_int_equal(order_once_saved("a"), ORDER_NONE);
    attach("n1", 2, 8 * GIB);
    assert_ok(report(node, "a", RUNNING, on_disk), &err);
    assert_int_equal(order_once_saved("a"), ORDER_DELETE);
}

static void what_redis_forgot_is_taken_back_from_its_own_node_only(void **unused) {
    struct node *n1 = attach("n1", 2, 8 * GIB), *n2 = attach("n2", 2, 8 * GIB);
    create("web", 1, GIB);
    Placement forgotten = draft_of("old", 1, GIB);
    forgotten.name = "web";
    forgotten.node = "n2";
    assert_int_equal(report(n1, "old", RUNNING, &forgotten), -1);
    assert_int_equal(report(n2, "web", FAILED, NULL), -1);
    assert_ok(report(n2, "old", RUNNING, &forgotten), &err);
    assert_string_equal(state_find_workspace(&state, &acme, "web", &err)->stored->placement->id, "web");
    assert_string_equal(state_find_workspace(&state, &acme, "old", &err)->stored->placement->name, "old");
    acme.tenant = "other";
    assert_null(state_find_workspace(&state, &acme, "old", &err));
}

static void names_cannot_hold_separators_or_formulas(void **unused) {
    char longest[NAME_CHARS_MAX + 2] = { 0 };
    memset(longest, 'a', NAME_CHARS_MAX);
    assert_ok(name_check("a name", longest, &err), &err);
    assert_ok(name_check("a name", "My_app-2.0", &err), &err);
    longest[NAME_CHARS_MAX] = 'a';
    const char *bad[] = { longest, "", "a/b", "a:b", "a b", "..", "-a", "=1", "caf\xC3\xA9", "a\n" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_int_equal(name_check("a name", bad[i], &err), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test(work_goes_where_the_scarcer_resource_is_freest),
        test(overcommit_admits_more_but_nothing_larger),
        test(a_refusal_names_the_nearest_miss),
        test(a_grant_holds_its_room_until_it_expires_or_its_sandbox_ends),
        test(an_order_waits_for_redis_and_is_given_once_for_each_attachment),
        test(a_workspace_missing_from_its_node_is_neither_deleted_nor_made_afresh),
        test(only_a_failed_create_is_cleared_away),
        test(a_deletion_outlasts_the_nodes_absence),
        test(what_redis_forgot_is_taken_back_from_its_own_node_only),
        test(names_cannot_hold_separators_or_formulas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
