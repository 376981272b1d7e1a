#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/journal/journal.h"
#include "nodelet/meter/meter.h"
#include "tests/unit/unit.h"

#include <stdio.h>

typedef Bothy__Internal__V1__Record Record;

static char dir[64];
static struct loop *loop;
static struct meter *meter;
static Bothy__Internal__V1__Placement placement;
static Record *records[16], *census;
static size_t record_count;
static unsigned read_count, reads_that_work;
static struct err err;

static int read_counters(void *ctx, struct meter_reading *ret_reading, struct err *read_err) {
    if (++read_count > reads_that_work) return err_set(read_err, ERR_INTERNAL, 0, "the cgroup has gone");
    *ret_reading = (struct meter_reading){ .cpu_total_us = 100 * read_count, .memory_bytes = 7, .disk_bytes = 9 };
    return 0;
}

static int set_up(void **state) {
    (void)snprintf(dir, sizeof dir, "/tmp/bothy-meter-XXXXXX");
    assert_non_null(mkdtemp(dir));
    loop = loop_new(&err);
    meter = meter_new(loop, dir, NULL, &err);
    assert_non_null(meter);
    bothy__internal__v1__placement__init(&placement);
    placement.id = "id1";
    read_count = 0;
    reads_that_work = 100;
    return 0;
}

static int tear_down(void **state) {
    while (record_count) message_free(records[--record_count]);
    message_free(take_ptr(&census));
    loop_free(loop);
    return fs_remove_tree(dir, &err);
}

static struct meter_entry *begin(int64_t start_time_us) {
    return meter_begin(meter, &(struct meter_subject){ &placement, start_time_us, read_counters, NULL });
}

static void await_tick(void) {
    for (unsigned before = read_count; read_count == before;) loop_turn(loop);
}

/* Stops the meter, and fills `records` and `census` from its journal. */
static void read_journal(void) {
    meter_free(meter);
    struct journal *journal = journal_open(loop, &(struct journal_options){ dir, MIB, GIB }, &err);
    assert_non_null(journal);
    struct journal_record found;
    while (record_count < COUNT_OF(records) && journal_read(journal, &found, &err) > 0) {
        Record *record = message_unpack(&bothy__internal__v1__record__descriptor, found.bytes, &err);
        if (record->kind_case == BOTHY__INTERNAL__V1__RECORD__KIND_READINGS && !record->readings->n_readings) {
            message_free(record); /* A heartbeat, which comes with the clock's minutes. */
            continue;
        }
        *(record->kind_case == BOTHY__INTERNAL__V1__RECORD__KIND_CENSUS ? &census : &records[record_count++]) = record;
    }
    journal_free(journal);
}

static void expect_records(size_t count) {
    read_journal();
    assert_int_equal(record_count, count);
}

static const Bothy__Internal__V1__Reading *reading_of(size_t index) {
    assert_int_equal(records[index]->kind_case, BOTHY__INTERNAL__V1__RECORD__KIND_READINGS);
    return records[index]->readings->readings[0];
}

static void a_life_is_described_once_with_its_labels_but_not_its_environment(void **state) {
    Bothy__Internal__V1__Placement__EnvEntry secret = BOTHY__INTERNAL__V1__PLACEMENT__ENV_ENTRY__INIT;
    Bothy__Internal__V1__Placement__LabelsEntry label = BOTHY__INTERNAL__V1__PLACEMENT__LABELS_ENTRY__INIT;
    secret.key = "PASSWORD";
    label.key = "team";
    placement.n_env = placement.n_labels = 1;
    placement.env = (Bothy__Internal__V1__Placement__EnvEntry *[]){ &secret };
    placement.labels = (Bothy__Internal__V1__Placement__LabelsEntry *[]){ &label };
    placement.generation = 3;
    placement.api_key = "token";
    meter_end(begin(clock_wall_us()));
    expect_records(2);
    const Bothy__Internal__V1__Placement *kept = records[0]->life->placement;
    assert_int_equal(kept->n_env, 0);
    assert_string_equal(kept->labels[0]->key, "team");
    assert_int_equal(kept->generation, 3);
    assert_string_equal(kept->api_key, "token");
    assert_false(records[0]->life->resumed);
    assert_true(reading_of(1)->last);
    assert_int_equal(reading_of(1)->cpu_total_us, 100);
}

static void a_life_older_than_the_meter_is_resumed_and_is_not_ended_with_it(void **state) {
    begin(clock_wall_us() - 3600LL * US_PER_S);
    expect_records(1);
    assert_true(records[0]->life->resumed);
}

static bool read_size(void *ctx, uint64_t *ret_bytes) {
    *ret_bytes = 77;
    return true;
}

static void a_span_has_its_own_id_and_ends_when_the_node_halts(void **state) {
    meter_begin_span(meter, &(struct meter_span){ &placement, LIFE_KIND(SNAPSHOTS), read_size });
    meter_halt(meter);
    expect_records(2);
    assert_string_equal(records[0]->life->span_id, "id1/1");
    assert_int_equal(strlen(records[0]->life->boot_id), 36);
    assert_string_equal(reading_of(1)->workspace_id, "id1/1");
    assert_true(reading_of(1)->disk_bytes == 77 && reading_of(1)->last);
}

static void traffic_is_recorded_once_even_if_the_meter_stops(void **state) {
    struct meter_entry *entry = begin(clock_wall_us());
    meter_count_traffic(entry, 1, 20);
    meter_count_traffic(entry, 2, 30);
    await_tick();
    meter_count_traffic(entry, 4, 0);
    expect_records(3);
    assert_int_equal(reading_of(1)->ingress_bytes, 3);
    assert_int_equal(reading_of(1)->egress_bytes, 50);
    assert_int_equal(reading_of(2)->ingress_bytes, 4);
    assert_int_equal(reading_of(2)->egress_bytes, 0);
    assert_false(reading_of(2)->last);
}

static void a_life_whose_last_reading_fails_ends_with_the_one_before(void **state) {
    reads_that_work = 1;
    struct meter_entry *entry = begin(clock_wall_us());
    await_tick();
    meter_end(entry);
    expect_records(3);
    assert_true(reading_of(2)->last);
    assert_int_equal(reading_of(2)->cpu_total_us, 100);
}

static void a_new_meter_soon_lists_the_lives_that_it_has(void **state) {
    meter_end(begin(clock_wall_us()));
    placement.id = "id2";
    begin(clock_wall_us());
    for (int i = 0; i < 4; i++) await_tick();
    read_journal();
    assert_non_null(census);
    assert_int_equal(census->census->n_workspace_ids, 1);
    assert_string_equal(census->census->workspace_ids[0], "id2");
}

static void a_sleep_is_described_after_a_reading_that_ends_the_time_awake(void **state) {
    struct meter_entry *entry = begin(clock_wall_us());
    meter_set_asleep(entry, false);
    meter_set_asleep(entry, true);
    expect_records(3);
    assert_int_equal(records[0]->life->state, BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_RUNNING);
    assert_false(reading_of(1)->last);
    assert_int_equal(records[2]->life->state, BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_ASLEEP);
    assert_int_equal(records[2]->life->start_time_us, records[0]->life->start_time_us);
}

static void a_life_that_is_billed_from_now_begins_with_a_reading(void **state) {
    meter_begin(meter, &(struct meter_subject){ &placement, clock_wall_us(), read_counters, .from_now = true });
    expect_records(2);
    assert_true(records[0]->life->resumed);
    assert_int_equal(reading_of(1)->cpu_total_us, 100);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_life_is_described_once_with_its_labels_but_not_its_environment),
        TEST(a_life_older_than_the_meter_is_resumed_and_is_not_ended_with_it),
        TEST(traffic_is_recorded_once_even_if_the_meter_stops),
        TEST(a_span_has_its_own_id_and_ends_when_the_node_halts),
        TEST(a_life_whose_last_reading_fails_ends_with_the_one_before),
        TEST(a_new_meter_soon_lists_the_lives_that_it_has),
        TEST(a_sleep_is_described_after_a_reading_that_ends_the_time_awake),
        TEST(a_life_that_is_billed_from_now_begins_with_a_reading),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
