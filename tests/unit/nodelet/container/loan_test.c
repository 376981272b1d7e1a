#include "nodelet/container/loan.h"
#include "tests/unit/unit.h"

#define DISK_BYTES (100 * MIB + 12345)

static void a_loan_leaves_room_above_what_is_used_and_is_repaid_exactly(void **state) {
    for (uint64_t used_bytes = DISK_BYTES - MIB; used_bytes < DISK_BYTES + 9 * MIB; used_bytes += 300 * KIB) {
        uint64_t lent_bytes = loan_quota_lent(DISK_BYTES, DISK_BYTES, used_bytes);
        assert_in_range(lent_bytes, used_bytes + 2 * MIB, used_bytes + 4 * MIB + 1);
        assert_int_equal(loan_quota_repaid(DISK_BYTES, lent_bytes), DISK_BYTES);
    }
}

static void a_writer_that_takes_every_loan_meets_a_bound(void **state) {
    uint64_t quota_bytes = DISK_BYTES;
    for (int i = 0; i < 100; i++) quota_bytes = loan_quota_lent(DISK_BYTES, quota_bytes, quota_bytes);
    assert_int_equal(quota_bytes, DISK_BYTES + LOAN_BYTES_MAX + 1);
    assert_int_equal(loan_quota_repaid(DISK_BYTES, quota_bytes), DISK_BYTES);
}

static void a_second_loan_takes_nothing_from_the_first(void **state) {
    uint64_t first_bytes = loan_quota_lent(DISK_BYTES, DISK_BYTES, DISK_BYTES + 5 * MIB);
    assert_int_equal(loan_quota_lent(DISK_BYTES, first_bytes, 0), first_bytes);
}

static void the_quota_of_a_resize_is_left_alone(void **state) {
    const uint64_t resized[] = { DISK_BYTES - MIB, DISK_BYTES + 2 * MIB, DISK_BYTES + GIB + 1 };
    for (size_t i = 0; i < COUNT_OF(resized); i++) {
        assert_int_equal(loan_quota_lent(DISK_BYTES, resized[i], DISK_BYTES), resized[i]);
        assert_int_equal(loan_quota_repaid(DISK_BYTES, resized[i]), resized[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loan_leaves_room_above_what_is_used_and_is_repaid_exactly),
        cmocka_unit_test(a_writer_that_takes_every_loan_meets_a_bound),
        cmocka_unit_test(a_second_loan_takes_nothing_from_the_first),
        cmocka_unit_test(the_quota_of_a_resize_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
