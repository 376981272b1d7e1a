#include "tests/unit/billing/rig.h"

#define S 1000000LL

static void assert_stored(struct sender *sender) { assert_ok(await_stored(sender), &failure); }

/* Its session and one cursor aside. */
static long long fields_of_n1(void) { return ask_redis("HLEN", "billing:node:n1") - 2; }

/* Leaves it half way through its second second. */
static struct sender *start_a_life(void) {
    struct sender *sender = sender_open("n1", "j1");
    send_life(sender, 0, false);
    send_reading(sender, 3 * S / 2, 30, false);
    assert_stored(sender);
    return sender;
}

#define FIRST_SECOND "id1 12:00:00Z 1000000 20;"

static void a_new_stream_goes_on_from_the_stored_cursor_and_progress(void **state) {
    start_a_life();
    assert_string_equal(export_all(), FIRST_SECOND);
    struct sender *sender = sender_open("n1", "j1");
    assert_int_equal(sender->sequence, 2);
    send_reading(sender, 2 * S, 37, true);
    assert_stored(sender);
    assert_string_equal(export_all(), FIRST_SECOND "id1 12:00:01Z 1000000 17;");
    assert_int_equal(fields_of_n1(), 0);
}

static void records_that_come_again_count_once(void **state) {
    struct sender *sender = sender_open("n1", "j1");
    for (int round = 0; round < 3; round++) {
        sender->sequence = 0;
        send_life(sender, 0, false);
        send_reading(sender, 5000, 3217, true);
    }
    send_census(sender, NULL);
    assert_stored(sender);
    assert_string_equal(export_all(), "id1 12:00:00Z 5000 3217;");
}

static void a_cursor_belongs_to_one_node_and_one_journal(void **state) {
    start_a_life();
    assert_int_equal(sender_open("n2", "j1")->sequence, 0);
    assert_int_equal(sender_open("n1", "j2")->sequence, 0);
    assert_int_equal(sender_open("n1", "j1")->sequence, 2);
}

static void a_commit_that_runs_after_a_newer_stream_has_opened_does_nothing(void **state) {
    struct sender *old = start_a_life(), *newer = sender_open("n1", "j1");
    send_reading(old, 2 * S, 37, true);
    assert_int_equal(await_stored(old), -1);
    assert_string_equal(export_all(), FIRST_SECOND);
    send_reading(newer, 2 * S, 37, true);
    assert_stored(newer);
    assert_string_equal(export_all(), FIRST_SECOND "id1 12:00:01Z 1000000 17;");
}

static void a_commit_on_a_cursor_that_redis_has_lost_does_nothing(void **state) {
    struct sender *sender = start_a_life();
    ask_redis("HSET", "billing:node:n1", "cursor:j1", "1");
    send_reading(sender, 2 * S, 37, true);
    assert_int_equal(await_stored(sender), -1);
    assert_string_equal(export_all(), FIRST_SECOND);
}

static void an_adopted_life_goes_on_even_in_a_new_journal(void **state) {
    start_a_life();
    struct sender *sender = sender_open("n1", "j2");
    send_life(sender, 0, true);
    send_reading(sender, 3 * S, 60, true);
    assert_stored(sender);
    assert_string_equal(export_all(), FIRST_SECOND "id1 12:00:01Z 1000000 20;id1 12:00:02Z 1000000 20;");
}

static void a_life_that_is_adopted_after_its_end_is_not_billed_again(void **state) {
    struct sender *sender = sender_open("n1", "j1");
    send_life(sender, 0, false);
    send_reading(sender, S, 20, true);
    send_life(sender, 0, true);
    send_reading(sender, 9 * S, 20, true);
    assert_stored(sender);
    assert_string_equal(export_all(), FIRST_SECOND);
}

static void a_census_ends_the_lives_that_it_lacks_and_leaves_nothing_of_them(void **state) {
    struct sender *sender = start_a_life();
    send_census(sender, "id1");
    assert_stored(sender);
    assert_int_equal(fields_of_n1(), 2);
    send_census(sender, "other");
    assert_stored(sender);
    assert_int_equal(fields_of_n1(), 0);
    assert_string_equal(export_all(), FIRST_SECOND "id1 12:00:01Z 500000 10;");
}

static void the_time_between_two_lives_is_not_billed(void **state) {
    struct sender *sender = start_a_life();
    send_life(sender, 60 * S, false);
    send_reading(sender, 61 * S, 5, false);
    assert_stored(sender);
    assert_string_equal(export_all(), FIRST_SECOND "id1 12:00:01Z 500000 10;id1 12:01:00Z 1000000 5;");
}

static void two_generations_on_two_nodes_share_a_row(void **state) {
    struct sender *first = start_a_life(), *second = sender_open("n2", "j2");
    described.placement.generation++;
    send_life(second, 7 * S / 4, false);
    send_reading(second, 2 * S, 4, true);
    assert_stored(second);
    send_census(first, NULL);
    assert_stored(first);
    assert_string_equal(export_all(), FIRST_SECOND "id1 12:00:01Z 750000 14;");
}

static void a_record_that_makes_no_sense_is_passed_over(void **state) {
    struct sender *sender = start_a_life();
    send_bytes(sender, slice_str("\xff"));
    send_reading(sender, -2 * NOON_S * S, 99, false);
    described.placement.tenant = "";
    send_life(sender, 9 * S, false);
    send_reading(sender, 2 * S, 37, true);
    assert_stored(sender);
    assert_string_equal(export_all(), FIRST_SECOND "id1 12:00:01Z 1000000 17;");
}

static void a_record_of_an_unknown_kind_stays_with_its_sender(void **state) {
    struct sender *sender = start_a_life();
    send_reading(sender, 2 * S, 37, true);
    send_bytes(sender, slice_of("\xfa\x07\x00", 3)); /* Field 127, empty. */
    assert_int_equal(await_stored(sender), -1);
    assert_err(&failure, ERR_UNSUPPORTED_VERSION, "record 4");
    assert_int_equal(sender_open("n1", "j1")->sequence, 3);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_new_stream_goes_on_from_the_stored_cursor_and_progress),
        TEST(records_that_come_again_count_once),
        TEST(a_cursor_belongs_to_one_node_and_one_journal),
        TEST(a_commit_that_runs_after_a_newer_stream_has_opened_does_nothing),
        TEST(a_commit_on_a_cursor_that_redis_has_lost_does_nothing),
        TEST(an_adopted_life_goes_on_even_in_a_new_journal),
        TEST(a_life_that_is_adopted_after_its_end_is_not_billed_again),
        TEST(a_census_ends_the_lives_that_it_lacks_and_leaves_nothing_of_them),
        TEST(the_time_between_two_lives_is_not_billed),
        TEST(two_generations_on_two_nodes_share_a_row),
        TEST(a_record_that_makes_no_sense_is_passed_over),
        TEST(a_record_of_an_unknown_kind_stays_with_its_sender),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
