#include "common/base/clock.h"
#include "nodelet/snapshot/rules.h"
#include "tests/unit/unit.h"

#define ROWS_MAX 8
#define SECONDS(count) ((int64_t)(count) * US_PER_S)

struct row {
    char *name;
    int64_t made_s;
    bool keep;
    char *disk, *disk_origin; /* A snapshot's own UUID is its name. */
};

struct shelf {
    size_t count;
    Google__Protobuf__Timestamp times[ROWS_MAX];
    Snapshot snapshots[ROWS_MAX];
    SnapshotRecord storage[ROWS_MAX];
    const SnapshotRecord *records[ROWS_MAX];
};

static const struct shelf *shelf_of(const struct row *rows) {
    static struct shelf shelf;
    for (shelf.count = 0; rows->name; rows++) {
        size_t i = shelf.count++;
        shelf.times[i] = timestamp_from_us(SECONDS(rows->made_s));
        shelf.snapshots[i] = (Snapshot){ .name = rows->name, .keep = rows->keep, .create_time = &shelf.times[i] };
        shelf.storage[i] = (SnapshotRecord){ .snapshot = &shelf.snapshots[i],
                                             .uuid = rows->name,
                                             .disk_uuid = rows->disk,
                                             .disk_origin_uuid = rows->disk_origin };
        shelf.records[i] = &shelf.storage[i];
    }
    return &shelf;
}
#define SHELF(...) shelf_of((const struct row[]){ __VA_ARGS__, { 0 } })

/* `verdicts` has an x for each that is doomed, and a dot for each other. */
static int64_t expect(const struct shelf *shelf, struct retention retention, int64_t now_us, const char *verdicts) {
    bool doomed[ROWS_MAX];
    char found[ROWS_MAX + 1] = "";
    int64_t next_us = rules_retain(retention, shelf->records, shelf->count, now_us, doomed);
    for (size_t i = 0; i < shelf->count; i++) found[i] = doomed[i] ? 'x' : '.';
    assert_string_equal(found, verdicts);
    return next_us;
}

static void without_a_policy_nothing_ever_goes(void **state) {
    const struct shelf *shelf = SHELF({ "a", 0 }, { "b", 1 });
    assert_int_equal(expect(shelf, (struct retention){ 0 }, SECONDS(CLOCK_SECONDS_MAX), ".."), RETENTION_NEVER);
}

static void count_keeps_the_newest_and_kept_ones_do_not_count(void **state) {
    const struct shelf *shelf = SHELF({ "a", 1, true }, { "b", 2 }, { "c", 3 }, { "d", 4, true }, { "e", 5 });
    expect(shelf, (struct retention){ .max_count = 3 }, SECONDS(9), ".....");
    expect(shelf, (struct retention){ .max_count = 2 }, SECONDS(9), ".x...");
    expect(shelf, (struct retention){ .max_count = 1 }, SECONDS(9), ".xx..");
}

static void count_goes_by_order_when_the_clock_has_gone_back(void **state) {
    expect(SHELF({ "a", 100 }, { "b", 50 }), (struct retention){ .max_count = 1 }, SECONDS(60), "x.");
}

static void age_dooms_at_the_expiry_and_names_the_next(void **state) {
    const struct shelf *shelf = SHELF({ "a", 0, true }, { "b", 10 }, { "c", 20 });
    struct retention minute = { .max_age_ms = 60000 };
    assert_int_equal(expect(shelf, minute, SECONDS(70) - 1, "..."), SECONDS(70));
    assert_int_equal(expect(shelf, minute, SECONDS(70), ".x."), SECONDS(80));
    assert_int_equal(expect(shelf, minute, SECONDS(80), ".xx"), RETENTION_NEVER);
    assert_int_equal(rules_expiry_us(minute, shelf->records[0]), RETENTION_NEVER);
}

static void either_bound_is_enough(void **state) {
    const struct shelf *shelf = SHELF({ "a", 10 }, { "b", 20 }, { "c", 30 });
    struct retention both = { .max_count = 2, .max_age_ms = 60000 };
    assert_int_equal(expect(shelf, both, SECONDS(30), "x.."), SECONDS(80));
    expect(shelf, both, SECONDS(85), "xx.");
}

static void an_age_past_the_calendar_is_never(void **state) {
    const SnapshotRecord *record = SHELF({ "a", 10 })->records[0];
    assert_int_equal(rules_expiry_us((struct retention){ .max_age_ms = UINT64_MAX }, record), RETENTION_NEVER);
    struct retention longest = { .max_age_ms = (CLOCK_SECONDS_MAX - 11) * 1000 };
    assert_int_equal(rules_expiry_us(longest, record), SECONDS(CLOCK_SECONDS_MAX - 1));
}

static void a_replaced_snapshot_goes_even_if_kept_and_frees_its_place(void **state) {
    expect(SHELF({ "a", 1, true }, { "b", 2 }, { "a", 3 }), (struct retention){ 0 }, SECONDS(3), "x..");
    expect(SHELF({ "a", 1 }, { "b", 2 }, { "b", 3 }), (struct retention){ .max_count = 2 }, SECONDS(3), ".x.");
}

static void the_base_is_an_ancestor_and_never_another_branch(void **state) {
    const struct shelf *shelf =
        SHELF({ "a", .disk = "first", .disk_origin = "none" }, { "b", .disk = "first", .disk_origin = "none" },
              { "c", .disk = "restored", .disk_origin = "a" }, { "imported", .disk = "draft", .disk_origin = "none" },
              { "d", .disk = "restored", .disk_origin = "a" }, { "e", .disk = "again", .disk_origin = "deleted" });
    const SnapshotRecord *const *records = shelf->records;
    const SnapshotRecord *bases[] = { NULL, records[0], records[0], NULL, records[2], NULL };
    for (size_t i = 0; i < COUNT_OF(bases); i++) assert_ptr_equal(rules_base(records, i), bases[i]);
}

static void a_full_disks_snapshot_fits_and_a_larger_one_does_not(void **state) {
    struct err err;
    assert_int_equal(rules_check_fit(GIB + SNAPSHOT_OVERSHOOT_BYTES, GIB, &err), 0);
    assert_int_equal(rules_check_fit(GIB + SNAPSHOT_OVERSHOOT_BYTES + 1, GIB, &err), -1);
    assert_err(&err, ERR_FAILED_PRECONDITION, "limited to 1 GiB");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_a_policy_nothing_ever_goes),
        cmocka_unit_test(count_keeps_the_newest_and_kept_ones_do_not_count),
        cmocka_unit_test(count_goes_by_order_when_the_clock_has_gone_back),
        cmocka_unit_test(age_dooms_at_the_expiry_and_names_the_next),
        cmocka_unit_test(either_bound_is_enough),
        cmocka_unit_test(an_age_past_the_calendar_is_never),
        cmocka_unit_test(a_replaced_snapshot_goes_even_if_kept_and_frees_its_place),
        cmocka_unit_test(the_base_is_an_ancestor_and_never_another_branch),
        cmocka_unit_test(a_full_disks_snapshot_fits_and_a_larger_one_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
