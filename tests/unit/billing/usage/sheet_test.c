#include "billing/usage/sheet.h"
#include "common/base/mem.h"
#include "tests/unit/billing/usage/fixture.h"

#define CSV BOTHY__V1__USAGE_FORMAT__USAGE_FORMAT_CSV
#define JSONL BOTHY__V1__USAGE_FORMAT__USAGE_FORMAT_JSONL
#define WEB "acme,shop,web,id1,running,"

static struct test_life test;
static struct query query;
static struct buf chunk, out;
static struct err err;

static int set_up(void **state) {
    test_life_init(&test);
    static Bothy__Internal__V1__CallHeader caller = BOTHY__INTERNAL__V1__CALL_HEADER__INIT;
    caller.by_operator = true;
    query = (struct query){ "", "", "", &caller, .end_second = UINT64_MAX, .period_seconds = 1, .format = CSV };
    return 0;
}

static int tear_down(void **state) {
    buf_free(&chunk);
    buf_free(&out);
    return 0;
}

/* Each in a life of its own. */
static void put(struct sample sample) {
    struct chunk_context context;
    chunk_put_heading(&chunk, &context, NOON_HOUR, &test.life);
    chunk_put_sample(&chunk, &context, &sample);
}

static const char *rows(void) {
    struct sheet *sheet = sheet_new(&query);
    assert_ok(sheet_add(sheet, NOON_HOUR, buf_slice(&chunk), &err), &err);
    buf_free(&out);
    while (!sheet_drain(sheet, &out, out.len + 1)) {
    }
    sheet_free(sheet);
    return buf_cstr(&out);
}

static void the_csv_header_is_fixed(void **state) {
    row_put_header(&out, JSONL);
    row_put_header(&out, CSV);
    assert_string_equal(buf_cstr(&out), "time,tenant,project,workspace,workspace_id,state,duration_us,cpu_used_us,"
                                        "cpu_reserved_millicores,memory_used_bytes,memory_reserved_bytes,disk_bytes,"
                                        "ingress_bytes,egress_bytes\n");
}

static void a_period_has_a_row_for_each_state(void **state) {
    put((struct sample){ NOON_S + 5, 1, 1000, { 1 } });
    test.life.state = BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_ASLEEP;
    put((struct sample){ NOON_S + 5, 1, 2000 });
    put((struct sample){ NOON_S + 6, 1, 4000 });
    query.period_seconds = 60;
    assert_string_equal(rows(), "2026-03-01T12:00:00Z," WEB "1000,1,500,0,4096,0,0,0\n"
                                "2026-03-01T12:00:00Z,acme,shop,web,id1,asleep,6000,0,500,0,4096,0,0,0\n");
}

static void both_formats_have_every_column(void **state) {
    put((struct sample){ NOON_S + 5, 1, 1000, { 1, 2, UINT64_MAX }, 4, 5, false });
    assert_string_equal(rows(), "2026-03-01T12:00:05Z," WEB "1000,1,500,4,4096,5,2,18446744073709551615\n");
    query.format = JSONL;
    assert_string_equal(rows(), "{\"time\":\"2026-03-01T12:00:05Z\",\"tenant\":\"acme\",\"project\":\"shop\","
                                "\"workspace\":\"web\",\"workspace_id\":\"id1\",\"state\":\"running\","
                                "\"duration_us\":1000,\"cpu_used_us\":1,\"cpu_reserved_millicores\":500,"
                                "\"memory_used_bytes\":4,\"memory_reserved_bytes\":4096,\"disk_bytes\":5,"
                                "\"ingress_bytes\":2,\"egress_bytes\":18446744073709551615}\n");
}

static void two_lives_in_one_second_are_one_row_with_means_by_duration(void **state) {
    put((struct sample){ NOON_S, 1, 100000, { 10, 1, 2 }, 1000, 8, false });
    test.resources.cpu_millicores = 2500;
    put((struct sample){ NOON_S, 1, 300000, { 20, 3, 4 }, 2000, 8, false });
    assert_string_equal(rows(), "2026-03-01T12:00:00Z," WEB "400000,30,2000,1750,4096,8,4,6\n");
}

static void the_start_is_inclusive_and_the_end_is_not(void **state) {
    put((struct sample){ NOON_S, 4, US_PER_S, { 40 }, 0, 0, true });
    query.start_second = NOON_S + 1;
    query.end_second = NOON_S + 3;
    assert_string_equal(rows(), "2026-03-01T12:00:01Z," WEB "1000000,10,500,0,4096,0,0,0\n"
                                "2026-03-01T12:00:02Z," WEB "1000000,10,500,0,4096,0,0,0\n");
}

static void a_rollup_is_named_after_its_period_and_holds_only_the_chosen_seconds(void **state) {
    put((struct sample){ NOON_S + 50, 20, US_PER_S, { 200 }, 1ULL << 50, 0, true });
    query.start_second = NOON_S + 55;
    query.period_seconds = 60;
    assert_string_equal(rows(), "2026-03-01T12:00:00Z," WEB "5000000,50,500,1125899906842624,4096,0,0,0\n"
                                "2026-03-01T12:01:00Z," WEB "10000000,100,500,1125899906842624,4096,0,0,0\n");
    query.period_seconds = SECONDS_PER_DAY;
    assert_string_equal(rows(), "2026-03-01T00:00:00Z," WEB "15000000,150,500,1125899906842624,4096,0,0,0\n");
}

static void another_project_is_left_out(void **state) {
    put((struct sample){ .second = NOON_S, .seconds = 1 });
    query.project = "sho";
    assert_string_equal(rows(), "");
    query.project = "shop";
    assert_contains(rows(), WEB);
}

static void a_sheet_holds_one_workspace_and_one_window(void **state) {
    put((struct sample){ .second = NOON_S, .seconds = 1 });
    for (int by_day = 0; by_day < 2; by_day++) {
        query.period_seconds = by_day ? SECONDS_PER_DAY : 60;
        struct sheet *sheet = sheet_new(&query);
        assert_ok(sheet_add(sheet, NOON_HOUR, buf_slice(&chunk), &err), &err);
        assert_true(sheet_takes(sheet, "id1", NOON_HOUR));
        assert_false(sheet_takes(sheet, "id2", NOON_HOUR));
        assert_int_equal(sheet_takes(sheet, "id1", NOON_HOUR + 11), by_day);
        assert_false(sheet_takes(sheet, "id1", NOON_HOUR + 12));
        sheet_free(sheet);
    }
}

static void names_stay_text(void **state) {
    static const struct {
        char *name, *csv, *json;
    } cases[] = {
        { "=1+1", ",'=1+1,", ":\"=1+1\"," },
        { "-2", ",'-2,", ":\"-2\"," },
        { "@a,\"b\"", ",\"'@a,\"\"b\"\"\",", ":\"@a,\\\"b\\\"\"," },
        { "a\nb", ",\"a\nb\",", ":\"a\\nb\"," },
        { "a;=b", ",\"a;=b\",", ":\"a;=b\"," },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buf_free(&chunk);
        test.placement.name = cases[i].name;
        put((struct sample){ .second = NOON_S, .seconds = 1 });
        query.format = CSV;
        assert_contains(rows(), cases[i].csv);
        query.format = JSONL;
        assert_contains(rows(), cases[i].json);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_csv_header_is_fixed),
        TEST(both_formats_have_every_column),
        TEST(a_period_has_a_row_for_each_state),
        TEST(two_lives_in_one_second_are_one_row_with_means_by_duration),
        TEST(the_start_is_inclusive_and_the_end_is_not),
        TEST(a_rollup_is_named_after_its_period_and_holds_only_the_chosen_seconds),
        TEST(another_project_is_left_out),
        TEST(a_sheet_holds_one_workspace_and_one_window),
        TEST(names_stay_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
