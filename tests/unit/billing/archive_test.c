#include "tests/unit/billing/rig.h"

#include <fcntl.h>
#include <stdio.h>

#define S 1000000LL
#define HOUR (SECONDS_PER_HOUR * S)
/* The format, the seal and the node's hash. */
#define LASTING_KEYS 4

static struct sender *sender;

static int set_up(void **state) {
    rig_set_up(state);
    sender = sender_open("n1", "j1");
    return 0;
}

/* Varying readings across one o'clock, so that its chunks are long. */
static void send_busy_life(char *id) {
    described.placement.id = id;
    int64_t us = HOUR - (int64_t)random_below(200 * S);
    send_life(sender, us, false);
    for (uint64_t left = 300, cpu_us = 0; left; left--) {
        levels.memory_bytes = random_below(GIB);
        levels.egress_bytes = random_below(1000);
        send_reading(sender, us += (int64_t)random_below(2 * S), cpu_us += random_below(S), left == 1);
    }
    assert_ok(await_stored(sender), &failure);
}

static void send_stopped_disk(char *id, int minutes) {
    described.placement.id = described.life.span_id = id;
    levels.disk_bytes = 5 * GIB;
    send_life(sender, 0, false);
    for (int i = 1; i <= minutes; i++) send_reading(sender, 60 * S * i, 0, i == minutes);
    described.life.span_id = "";
    assert_ok(await_stored(sender), &failure);
}

static char *export_every_way(void) {
    scoped(buf_free) struct buf all = { 0 };
    ExportRequest request = BOTHY__V1__USAGE_SERVICE_EXPORT_REQUEST__INIT;
    Google__Protobuf__Timestamp start = timestamp_from_us(NOON_US + HOUR - 77 * S);
    request.start_time = &start;
    for (request.format = 1; request.format <= BOTHY__V1__USAGE_FORMAT__USAGE_FORMAT_FOCUS; request.format++)
        for (request.period = 1; request.period <= BOTHY__V1__USAGE_PERIOD__USAGE_PERIOD_MONTH; request.period++) {
            scoped(drop_mem) char *text = export_text(&request);
            buf_append(&all, slice_str(text));
        }
    return mem_strdup(buf_cstr(&all));
}

static void archived_hours_export_the_same_bytes_and_leave_nothing_in_redis(void **state) {
    send_busy_life("x");
    send_busy_life("y");
    send_stopped_disk("z", 90);
    scoped(drop_mem) char *before = export_every_way();
    for (int hours = 1; hours <= 2; hours++) {
        assert_true(ask_redis("DBSIZE") > LASTING_KEYS);
        rig_archive(hours * HOUR);
        rig_restart();
        scoped(drop_mem) char *after = export_every_way();
        assert_true(text_equal(after, before));
    }
    assert_int_equal(ask_redis("DBSIZE"), LASTING_KEYS);
}

static void a_span_takes_no_room_for_its_seconds(void **state) {
    send_stopped_disk("z", 60);
    assert_int_equal(ask_redis("EVAL", "return #redis.call('KEYS', 'billing:chunk:*')", "0"), 0);
    assert_int_equal(ask_redis("ZCARD", "billing:parts:acme:00492324:0000000000"), 1);
    assert_contains(export_all(), "z 12:59:58Z 1000000 0;z 12:59:59Z 1000000 0;");
}

static void an_export_follows_a_page_that_moves_under_it(void **state) {
    char ids[200][8];
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        (void)snprintf(ids[i], sizeof ids[i], "w%zu", i);
        send_busy_life(ids[i]);
    }
    scoped(drop_mem) char *before = mem_strdup(export_all());
    struct call *call = export_open("", NULL);
    rig_archive(2 * HOUR);
    assert_true(text_equal(export_read(call), before));
}

static void usage_for_an_archived_hour_joins_it(void **state) {
    send_life(sender, 0, false);
    send_reading(sender, 3 * S / 2, 30, false);
    assert_ok(await_stored(sender), &failure);
    rig_archive(HOUR);
    send_reading(sender, 2 * S, 37, true);
    assert_ok(await_stored(sender), &failure);
    for (int round = 0; round < 2; round++) {
        assert_string_equal(export_all(), "id1 12:00:00Z 1000000 20;id1 12:00:01Z 1000000 17;");
        rig_archive(HOUR);
    }
    assert_int_equal(ask_redis("DBSIZE"), LASTING_KEYS);
}

static void records_replayed_after_redis_has_lost_all_add_only_what_the_store_lacks(void **state) {
    for (int round = 0; round < 2; round++) {
        send_whole_life(sender, HOUR - S, 2 * S);
        assert_ok(await_stored(sender), &failure);
        assert_string_equal(export_all(), "id1 12:59:59Z 1000000 1;id1 13:00:00Z 1000000 1;");
        rig_archive(HOUR);
        ask_redis("FLUSHALL");
        sender = sender_open("n1", "j1");
    }
}

static void damage_in_the_store_is_an_error_that_names_the_file(void **state) {
    send_busy_life("x");
    rig_archive(2 * HOUR);
    scoped(drop_mem) char *path = mem_printf("%s/usage/acme/2026-03/00492325-0-0", settings.store.address);
    scoped(drop_fd) int fd = open(path, O_RDWR | O_CLOEXEC);
    assert_true(fd >= 0);
    const off_t in_table = 30, in_chunk = lseek(fd, -3, SEEK_END), places[] = { in_table, in_chunk };
    for (size_t i = 0; i < 2 * COUNT_OF(places); i++) {
        uint8_t byte;
        assert_int_equal(pread(fd, &byte, 1, places[i / 2]), 1);
        byte ^= 1;
        assert_int_equal(pwrite(fd, &byte, 1, places[i / 2]), 1);
        assert_true((export_all() != NULL) == i % 2);
        assert_err(&failure, ERR_DATA_LOSS, "usage/acme/2026-03/00492325-0-0");
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, rig_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(archived_hours_export_the_same_bytes_and_leave_nothing_in_redis),
        TEST(a_span_takes_no_room_for_its_seconds),
        TEST(an_export_follows_a_page_that_moves_under_it),
        TEST(usage_for_an_archived_hour_joins_it),
        TEST(records_replayed_after_redis_has_lost_all_add_only_what_the_store_lacks),
        TEST(damage_in_the_store_is_an_error_that_names_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
