#include "common/base/mem.h"
#include "nodelet/tree/turns.h"
#include "tests/unit/unit.h"

static const char *const tenants[] = { "a", "b", "c", "d", "e", "f", "g", "h", "i" };

static void count_begun(void *count) { ++*(int *)count; }

static int join(struct turns *turns, struct turn *turn, size_t tenant, int *begun, struct err *err) {
    *turn = (struct turn){ .tenant = tenants[tenant], .begun = count_begun, .ctx = begun };
    return turns_join(turns, turn, err);
}

static void tenant_past_its_share_waits_in_order_and_holds_up_no_other(void **state) {
    struct turns turns = { 0 };
    struct turn own[TURNS_RUNNING_PER_TENANT_MAX + 2], other, *waiting = own + TURNS_RUNNING_PER_TENANT_MAX;
    struct err err;
    int begun = 0;
    for (size_t i = 0; i < COUNT_OF(own); i++) assert_ok(join(&turns, &own[i], 0, &begun, &err), &err);
    assert_int_equal(begun, TURNS_RUNNING_PER_TENANT_MAX);
    assert_ok(join(&turns, &other, 1, &begun, &err), &err);
    assert_true(other.running);
    turns_leave(&turns, &other);
    assert_false(waiting[0].running);
    turns_leave(&turns, &own[1]);
    turns_leave(&turns, &own[1]);
    assert_true(waiting[0].running && !waiting[1].running);
    assert_int_equal(begun, TURNS_RUNNING_PER_TENANT_MAX + 2);
}

static void full_tenant_and_full_node_are_refused_until_one_leaves(void **state) {
    struct turns turns = { 0 };
    struct turn all[TURNS_MAX], extra;
    struct err err;
    int begun = 0;
    for (size_t i = 0; i < TURNS_MAX; i++) {
        assert_ok(join(&turns, &all[i], i / TURNS_PER_TENANT_MAX, &begun, &err), &err);
        if (i + 1 != TURNS_PER_TENANT_MAX) continue;
        assert_int_equal(join(&turns, &extra, 0, &begun, &err), -1);
        assert_err(&err, ERR_RESOURCE_EXHAUSTED, "the tenant has 32");
    }
    assert_int_equal(begun, TURNS_RUNNING_MAX);
    assert_int_equal(join(&turns, &extra, COUNT_OF(tenants) - 1, &begun, &err), -1);
    assert_err(&err, ERR_RESOURCE_EXHAUSTED, "the node has 256");
    assert_int_equal(err.retry_after_ms, TURNS_RETRY_MS);
    turns_leave(&turns, &all[TURNS_MAX - 1]);
    assert_ok(join(&turns, &extra, COUNT_OF(tenants) - 1, &begun, &err), &err);
    assert_false(extra.running);
}

/* Four tenants with long queues must not keep a fifth out for as long as those last. */
static void freed_place_goes_to_the_tenant_that_has_fewest(void **state) {
    struct turns turns = { 0 };
    struct turn busy[TURNS_RUNNING_MAX * 2], late;
    struct err err;
    int begun = 0;
    for (size_t i = 0; i < COUNT_OF(busy); i++) assert_ok(join(&turns, &busy[i], i % 4, &begun, &err), &err);
    assert_ok(join(&turns, &late, 4, &begun, &err), &err);
    assert_false(late.running);
    turns_leave(&turns, &busy[0]);
    assert_true(late.running);
    assert_int_equal(begun, TURNS_RUNNING_MAX + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tenant_past_its_share_waits_in_order_and_holds_up_no_other),
        cmocka_unit_test(full_tenant_and_full_node_are_refused_until_one_leaves),
        cmocka_unit_test(freed_place_goes_to_the_tenant_that_has_fewest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
