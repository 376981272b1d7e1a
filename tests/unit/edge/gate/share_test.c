#include "edge/gate/share.h"
#include "tests/unit/unit.h"

#define NOW_US 5000000
#define TOTAL_BYTES GIB
#define TENANT_BYTES (256 * MIB)

static struct shares shares;
static struct seat seats[8];
static struct err err;

static int set_up(void **state) {
    shares =
        (struct shares){ .open_max = { [SHARE_CALLS] = 2, [SHARE_ROUTE_REQUESTS] = 2 }, .held_bytes_max = TOTAL_BYTES };
    memset(seats, 0, sizeof seats);
    return 0;
}

/* Whatever a test did, nothing is left once its seats are. */
static int tear_down(void **state) {
    for (size_t i = 0; i < COUNT_OF(seats); i++) share_leave_seat(&shares, &seats[i]);
    shares_sweep(&shares, UINT64_MAX);
    return shares.by_tenant.count || shares.held_bytes;
}

static int take(size_t seat, const char *tenant) {
    return share_take_seat(&shares, &seats[seat], tenant, 0, NOW_US, &err);
}

static int pass_through(enum share_kind kind, const char *tenant, uint64_t now_us) {
    struct seat seat = { .kind = kind };
    int rc = share_take_seat(&shares, &seat, tenant, 2, now_us, &err);
    share_leave_seat(&shares, &seat);
    return rc;
}

static void open_calls_are_bounded_for_each_tenant_and_kind(void **state) {
    assert_ok(take(0, "alice") | take(1, "alice") | take(1, "alice"), &err);
    assert_int_equal(take(2, "alice"), -1);
    assert_err(&err, ERR_RESOURCE_EXHAUSTED, "2 API calls");
    assert_int_equal(err.retry_after_ms, SHARE_RETRY_MS);
    seats[3].kind = SHARE_ROUTE_REQUESTS;
    assert_ok(take(3, "alice") | take(4, "bob") | take(5, "") | take(6, "") | take(7, ""), &err);
    share_leave_seat(&shares, &seats[0]);
    assert_ok(take(2, "alice"), &err);
}

static void rate_refuses_until_the_time_that_it_gives(void **state) {
    for (int i = 0; i < 2; i++) assert_ok(pass_through(SHARE_CALLS, "alice", NOW_US), &err);
    shares_sweep(&shares, NOW_US); /* Which must not grant a new second. */
    assert_int_equal(pass_through(SHARE_CALLS, "alice", NOW_US), -1);
    assert_err(&err, ERR_RATE_LIMITED, "2 a second");
    assert_int_equal(err.retry_after_ms, 500);
    assert_ok(pass_through(SHARE_ROUTE_REQUESTS, "alice", NOW_US) | pass_through(SHARE_CALLS, "bob", NOW_US), &err);
    assert_int_equal(pass_through(SHARE_CALLS, "alice", NOW_US + 499999), -1);
    assert_ok(pass_through(SHARE_CALLS, "alice", NOW_US + 500000), &err);
}

static void full_tenant_can_still_send_small_messages_and_shrink(void **state) {
    assert_ok(take(0, "alice") | take(1, "alice") | take(2, "bob"), &err);
    assert_ok(share_hold(&shares, &seats[0], TENANT_BYTES, &err), &err);
    assert_ok(share_hold(&shares, &seats[1], SHARE_SMALL_BYTES, &err), &err);
    assert_int_equal(share_hold(&shares, &seats[1], SHARE_SMALL_BYTES + 1, &err), -1);
    assert_err(&err, ERR_RESOURCE_EXHAUSTED, "the tenant's calls");
    assert_ok(share_hold(&shares, &seats[2], TENANT_BYTES, &err), &err);
    assert_ok(share_hold(&shares, &seats[0], TENANT_BYTES - MIB, &err), &err);
    assert_ok(share_hold(&shares, &seats[1], MIB, &err), &err);
}

static void total_bounds_everyone_and_bytes_move_with_their_seat(void **state) {
    assert_ok(take(0, "") | take(1, "bob"), &err);
    assert_ok(share_hold(&shares, &seats[0], TOTAL_BYTES, &err), &err);
    assert_int_equal(share_hold(&shares, &seats[1], MIB, &err), -1);
    assert_err(&err, ERR_RESOURCE_EXHAUSTED, "all calls together");
    assert_int_equal(take(0, "alice"), -1);
    assert_err(&err, ERR_RESOURCE_EXHAUSTED, "the tenant's calls");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(open_calls_are_bounded_for_each_tenant_and_kind),
        TEST(rate_refuses_until_the_time_that_it_gives),
        TEST(full_tenant_can_still_send_small_messages_and_shrink),
        TEST(total_bounds_everyone_and_bytes_move_with_their_seat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
