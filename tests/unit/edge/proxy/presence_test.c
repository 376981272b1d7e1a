#include "edge/proxy/presence.h"
#include "tests/unit/unit.h"

#define NOW 1000000

static const char *said(struct presence *presence, enum presence_event event, uint64_t now_ms) {
    struct presence_word word = presence_after(presence, event, now_ms);
    if (!word.tell) return "";
    return word.wakes ? (word.in_flight ? "wake, in flight" : "wake") : word.in_flight ? "in flight" : "used";
}

#define EXPECT(event, after_ms, words) assert_string_equal(said(presence, PRESENCE_##event, NOW + (after_ms)), words)

static void quick_request(struct presence *presence, uint64_t after_ms, const char *words) {
    EXPECT(REQUEST, after_ms, words);
    EXPECT(END, after_ms, "");
}

static void many_requests_make_few_messages(void **state) {
    struct presence *presence = &(struct presence){ 0 };
    quick_request(presence, 0, "wake");
    quick_request(presence, PRESENCE_QUIET_MS - 1, "");
    quick_request(presence, PRESENCE_QUIET_MS, "wake");
    EXPECT(TICK, 5000, "");
}

static void the_first_request_after_a_sleep_is_told_at_once(void **state) {
    struct presence *presence = &(struct presence){ 0 };
    quick_request(presence, 0, "wake");
    EXPECT(ASLEEP, 1, "");
    EXPECT(CUT_OFF, 1, "");
    EXPECT(TICK, 1, "");
    quick_request(presence, 2, "wake");
}

static void a_request_that_crosses_the_news_of_a_sleep_wakes_it(void **state) {
    struct presence *presence = &(struct presence){ 0 };
    quick_request(presence, 0, "wake");
    EXPECT(REQUEST, 1, "");
    EXPECT(ASLEEP, 2, "wake");
    EXPECT(FROM_APP, 3, "");
    EXPECT(ASLEEP, 4, "wake"); /* With half of its answer sent. */
}

static void a_slow_request_is_in_flight_until_it_ends(void **state) {
    struct presence *presence = &(struct presence){ 0 };
    EXPECT(REQUEST, 0, "wake");
    EXPECT(TICK, 250, "wake, in flight");
    EXPECT(TICK, 500, "wake, in flight");
    EXPECT(END, 501, "used");
    EXPECT(TICK, 750, "");
}

static void in_a_tunnel_only_a_clients_bytes_wake(void **state) {
    struct presence *presence = &(struct presence){ 0 };
    EXPECT(FROM_CLIENT, 0, "wake");
    EXPECT(FROM_APP, 1, "");
    EXPECT(ASLEEP, 2, "");
    EXPECT(FROM_APP, 3, "used");
    EXPECT(FROM_CLIENT, 4, "wake");
    EXPECT(ASLEEP, 5, "wake");
    EXPECT(ASLEEP, 4 + PRESENCE_DOUBT_MS, "");
}

static void a_wake_is_repeated_for_as_long_as_the_node_is_away(void **state) {
    struct presence *presence = &(struct presence){ 0 };
    EXPECT(FROM_CLIENT, 0, "wake");
    for (uint64_t ms = 0; ms < 10 * PRESENCE_DOUBT_MS; ms += 250) {
        EXPECT(CUT_OFF, ms + 1, "");
        EXPECT(TICK, ms + 250, "wake");
    }
    EXPECT(TICK, 11 * PRESENCE_DOUBT_MS, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_requests_make_few_messages),
        cmocka_unit_test(the_first_request_after_a_sleep_is_told_at_once),
        cmocka_unit_test(a_request_that_crosses_the_news_of_a_sleep_wakes_it),
        cmocka_unit_test(a_slow_request_is_in_flight_until_it_ends),
        cmocka_unit_test(in_a_tunnel_only_a_clients_bytes_wake),
        cmocka_unit_test(a_wake_is_repeated_for_as_long_as_the_node_is_away),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
