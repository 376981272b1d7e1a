#include "common/base/mem.h"
#include "nodelet/keep/ration.h"
#include "tests/unit/unit.h"

#define HOUR_MS UINT64_C(3600000)

static struct err err;

static void sixteen_disks_pass_at_once_and_then_four_an_hour(void **state) {
    struct ration ration = ration_spend((struct ration){ 0 }, 159 * GIB, 10 * GIB, HOUR_MS);
    assert_ok(ration_check(ration, HOUR_MS, &err), &err);
    ration = ration_spend(ration, 41 * GIB, 10 * GIB, HOUR_MS);
    assert_int_equal(ration_check(ration, 2 * HOUR_MS - 10000, &err), -1);
    assert_err(&err, ERR_QUOTA_EXCEEDED, "4 times its disk an hour");
    assert_ok(ration_check(ration, 2 * HOUR_MS + 10000, &err), &err);
}

static void a_small_disk_counts_as_4_gib_and_rest_saves_up_nothing_more(void **state) {
    uint64_t now_ms = 1000 * HOUR_MS;
    assert_ok(ration_check(ration_spend((struct ration){ 0 }, 63 * GIB, MIB, now_ms), now_ms, &err), &err);
    assert_int_equal(ration_check(ration_spend((struct ration){ 0 }, 65 * GIB, MIB, now_ms), now_ms, &err), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sixteen_disks_pass_at_once_and_then_four_an_hour),
        cmocka_unit_test(a_small_disk_counts_as_4_gib_and_rest_saves_up_nothing_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
