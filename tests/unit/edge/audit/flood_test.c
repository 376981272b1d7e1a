#include "common/base/text.h"
#include "edge/audit/flood.h"
#include "tests/unit/unit.h"

#include <stdio.h>

static struct flood flood;
static struct map stored; /* By id, as billing would have them. */
static struct entry last;
static size_t write_count;
static bool is_full;

static bool write_entry(void *ctx, const struct entry *entry) {
    if (is_full) return false;
    free(map_put(&stored, entry->id, mem_copy(entry, sizeof *entry)));
    last = *entry;
    write_count++;
    return true;
}

static int set_up(void **state) {
    flood = (struct flood){ .write = write_entry };
    write_count = 0;
    is_full = false;
    return 0;
}

static int tear_down(void **state) {
    flood_free(&flood);
    map_clear(&stored, free);
    return 0;
}

static void refuse(size_t tenant, size_t address, const char *result) {
    static int64_t now_us;
    struct entry entry = entry_begin(&(struct audit_call){ 0 }, ++now_us);
    (void)snprintf(entry.texts[ENTRY_TENANT], sizeof *entry.texts, "t%zu", tenant);
    (void)snprintf(entry.texts[ENTRY_ADDRESS], sizeof *entry.texts, "a%zu", address);
    entry_end(&entry, result, now_us);
    flood_add(&flood, &entry);
}

static size_t stored_calls(void) {
    size_t count = 0;
    MAP_FOREACH(member, &stored) count += ((struct entry *)member->value)->count;
    return count;
}

static void the_first_is_written_at_once_and_its_like_once_for_each_flush(void **state) {
    for (int i = 0; i < 1000; i++) refuse(1, 1, "RATE_LIMITED");
    assert_int_equal(write_count, 1);
    flood_flush(&flood);
    flood_flush(&flood);
    assert_int_equal(write_count, 2);
    assert_int_equal(stored.count, 1);
    assert_int_equal(last.count, 1000);
    assert_int_equal(last.end_time_us - last.time_us, 999);
    flood_end_window(&flood);
    refuse(1, 1, "RATE_LIMITED");
    assert_int_equal(stored.count, 2);
}

static void a_varied_flood_blurs_only_its_own_group(void **state) {
    for (size_t i = 0; i < 1000; i++) refuse(1, i, "RATE_LIMITED");
    flood_flush(&flood);
    assert_int_equal(stored.count, FLOOD_GROUP_ENTRIES_MAX + 1);
    assert_int_equal(last.count, 1000 - FLOOD_GROUP_ENTRIES_MAX);
    assert_string_equal(last.texts[ENTRY_ADDRESS], "");
    assert_string_equal(last.texts[ENTRY_TENANT], "t1");
    for (size_t i = 0; i < 2; i++) {
        refuse(1, i, "PERMISSION_DENIED");
        refuse(2, i, "RATE_LIMITED");
    }
    assert_int_equal(stored.count, FLOOD_GROUP_ENTRIES_MAX + 1 + 4);
}

static void any_number_of_groups_is_bounded_and_counted(void **state) {
    for (size_t i = 0; i < 3 * FLOOD_ENTRIES_MAX; i++) refuse(i, 1, "RATE_LIMITED");
    flood_flush(&flood);
    assert_int_equal(stored.count, 2 * FLOOD_ENTRIES_MAX + 1);
    assert_int_equal(stored_calls(), 3 * FLOOD_ENTRIES_MAX);
}

static void what_could_not_be_written_outlasts_its_window(void **state) {
    is_full = true;
    for (int i = 0; i < 3; i++) {
        refuse(1, 1, "RATE_LIMITED");
        flood_flush(&flood);
        flood_end_window(&flood);
    }
    is_full = false;
    flood_flush(&flood);
    assert_int_equal(stored_calls(), 3);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_first_is_written_at_once_and_its_like_once_for_each_flush),
        TEST(a_varied_flood_blurs_only_its_own_group),
        TEST(any_number_of_groups_is_bounded_and_counted),
        TEST(what_could_not_be_written_outlasts_its_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
