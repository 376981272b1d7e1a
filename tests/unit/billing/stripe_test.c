#include "billing/stripe/event.h"
#include "tests/unit/billing/usage/fixture.h"

static void an_identifier_is_fixed_and_fits_whatever_the_tenant(void **state) {
    assert_string_equal(event_identifier("acme", (struct page){ NOON_HOUR, 7 }, METER_CPU_USED).text,
                        "bothy-822b33ad87c148a0a20a5ba7-492324-7-cpu_used");
    assert_true(
        strlen(event_identifier("a", (struct page){ UINT32_MAX, UINT64_MAX }, METER_ASLEEP_MEMORY_RESERVED).text) <=
        100);
}

static void an_event_in_doubt_is_not_sent_once_stripe_may_have_forgotten_it(void **state) {
    Google__Protobuf__Timestamp noon = timestamp_of_second(NOON_S);
    MeterEvent event = { .time = &noon, .answer_time = &noon, .state = EVENT_STATE(PENDING) };
    StoredMeterEvent stored = { .event = &event };
    assert_int_equal(event_next_state(&stored, NOON_S + AGE_S_MAX), EVENT_STATE(PENDING));
    assert_int_equal(event_next_state(&stored, NOON_S + AGE_S_MAX + 1), EVENT_STATE(EXPIRED));
    stored.doubt_second = NOON_S;
    assert_int_equal(event_next_state(&stored, NOON_S + REPEAT_S_MAX), EVENT_STATE(PENDING));
    assert_int_equal(event_next_state(&stored, NOON_S + REPEAT_S_MAX + 1), EVENT_STATE(UNCERTAIN));
    event.state = EVENT_STATE(REJECTED);
    assert_int_equal(event_next_state(&stored, NOON_S + REJECTED_AGAIN_S - 1), EVENT_STATE(REJECTED));
    assert_int_equal(event_next_state(&stored, NOON_S + REJECTED_AGAIN_S), EVENT_STATE(PENDING));
    event.state = EVENT_STATE(SENT);
    assert_int_equal(event_next_state(&stored, NOON_S + 2 * AGE_S_MAX), EVENT_STATE(SENT));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_identifier_is_fixed_and_fits_whatever_the_tenant),
        cmocka_unit_test(an_event_in_doubt_is_not_sent_once_stripe_may_have_forgotten_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
