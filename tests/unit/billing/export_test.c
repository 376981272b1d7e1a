#include "tests/unit/billing/rig.h"

#define S 1000000LL
#define HOUR (SECONDS_PER_HOUR * S)

static struct sender *sender;
static ExportRequest request;

static int set_up(void **state) {
    rig_set_up(state);
    sender = sender_open("n1", "j1");
    bothy__v1__usage_service_export_request__init(&request);
    return 0;
}

/* It uses a microsecond of CPU in each second. */
static void live(char *tenant, char *name, char *id, int64_t start_us, int64_t length_us) {
    described.placement.tenant = tenant;
    described.placement.name = name;
    described.placement.id = id;
    described.placement.create_time_us = start_us;
    send_life(sender, start_us, false);
    send_reading(sender, start_us + length_us, (uint64_t)(length_us / S), true);
    assert_ok(await_stored(sender), &failure);
}

static const char *export_as(const char *caller) { return export_read(export_open(caller, &request)); }

static size_t count_rows(const char *rows) {
    size_t count = 0;
    for (; *rows; rows++) count += *rows == ';';
    return count;
}

static void rows_are_in_order_of_tenant_day_creation_and_time(void **state) {
    live("b", "web", "x", 0, S);
    live("a", "db", "y", 12 * HOUR - S, 2 * S);
    live("a", "web", "z", 12 * HOUR - 2 * S, 3 * S);
    assert_string_equal(export_all(), "z 23:59:58Z 1000000 1;z 23:59:59Z 1000000 1;y 23:59:59Z 1000000 1;"
                                      "z 2026-03-02T00:00:00Z 1000000 1;y 2026-03-02T00:00:00Z 1000000 1;"
                                      "x 12:00:00Z 1000000 1;");
}

static void a_name_finds_every_workspace_of_the_tenant_that_had_it(void **state) {
    live("a", "web", "x", 0, S);
    live("a", "web", "y", S, S);
    live("a", "web2", "z", 0, S);
    live("a2", "web", "w", 0, S);
    request.workspace = "web";
    assert_string_equal(export_as("a"), "x 12:00:00Z 1000000 1;y 12:00:01Z 1000000 1;");
    assert_int_equal(count_rows(export_as("")), 3);
    request.workspace = "w";
    assert_string_equal(export_as("a2"), "w 12:00:00Z 1000000 1;");
    assert_string_equal(export_as("a"), "");
    request.workspace = "";
    assert_string_equal(export_as("a:web"), "");
}

static void a_limited_token_gets_only_its_project_or_workspace(void **state) {
    described.placement.project = "p";
    live("a", "web", "x", 0, S);
    described.placement.project = "q";
    live("a", "web", "y", S, S);
    live("a", "y", "z", 2 * S, S); /* Its name is the other's id. */
    limits.only_project = "p";
    assert_string_equal(export_as("a"), "x 12:00:00Z 1000000 1;");
    request.project = "q";
    assert_string_equal(export_as("a"), "");
    request.project = limits.only_project = "";
    limits.only_workspace_id = "y";
    assert_string_equal(export_as("a"), "y 12:00:01Z 1000000 1;");
    request.workspace = "web";
    assert_string_equal(export_as("a"), "y 12:00:01Z 1000000 1;");
    request.workspace = "x";
    assert_string_equal(export_as("a"), "");
}

static void the_second_of_a_resize_has_the_mean_of_the_limits(void **state) {
    described.placement.resources->cpu_millicores = 1000;
    send_life(sender, 0, false);
    send_reading(sender, S + S / 4, 0, false);
    described.placement.resources->cpu_millicores = 3000;
    send_life(sender, 0, false);
    send_reading(sender, 3 * S, 0, true);
    assert_ok(await_stored(sender), &failure);
    struct call *call = export_open("", NULL);
    const Bothy__V1__UsageServiceExportResponse *response;
    assert_true(await(call, &response) == CALL_MESSAGE);
    scoped(drop_mem) char *text = mem_copy(response->data.data, response->data.len);
    call_close(call, NULL);
    const char *rest = text, *rows[] = { ",1000000,0,1000,", ",1000000,0,2500,", ",1000000,0,3000," };
    for (size_t i = 0; i < COUNT_OF(rows); i++) assert_non_null(rest = strstr(rest, rows[i]));
}

static void an_export_reads_only_the_chunks_that_it_asks_for(void **state) {
    live("a", "web", "x", 0, 2 * HOUR);
    live("a", "db", "y", 0, S);
    live("b", "web", "z", 0, S);
    assert_int_equal(ask_redis("DEL", "billing:usage:x:00492325:0", "billing:usage:z:00492324:0"), 2);
    Google__Protobuf__Timestamp end = timestamp_from_us(NOON_S * S + HOUR);
    request.end_time = &end;
    assert_int_equal(count_rows(export_as("a")), SECONDS_PER_HOUR + 1);
    request.workspace = "db";
    assert_int_equal(count_rows(export_as("")), 1);
    assert_null(export_all());
    assert_err(&failure, ERR_DATA_LOSS, "billing:usage:x:00492325:0");
}

static void rollups_hold_together_across_pages_of_the_index(void **state) {
    live("a", "web", "x", 0, 50 * HOUR);
    request.period = BOTHY__V1__USAGE_PERIOD__USAGE_PERIOD_DAY;
    assert_string_equal(export_as("a"), "x 00:00:00Z 43200000000 43200;x 2026-03-02T00:00:00Z 86400000000 86400;"
                                        "x 2026-03-03T00:00:00Z 50400000000 50400;");
    request.period = BOTHY__V1__USAGE_PERIOD__USAGE_PERIOD_MINUTE;
    assert_int_equal(count_rows(export_as("a")), 50 * 60);
}

static void an_export_waits_for_its_reader(void **state) {
    live("a", "web", "x", 0, 40 * HOUR);
    struct call *call = export_open("a", NULL);
    for (int i = 0; i < 50; i++) ask_redis("DBSIZE");
    size_t waiting_bytes = 0;
    struct slice message;
    while (call_receive_bytes(call, &message, &failure) == CALL_MESSAGE) waiting_bytes += message.len;
    assert_in_range(waiting_bytes, 1, 2 * CALL_QUEUE_BYTES);
    assert_in_range(count_rows(export_read(call)), 39 * SECONDS_PER_HOUR, 40 * SECONDS_PER_HOUR);
}

static void stalled_exports_hold_up_only_their_own_tenant_and_only_until_cancelled(void **state) {
    live("a", "web", "x", 0, 2 * HOUR);
    struct call *stalled[16];
    for (size_t i = 0; i < COUNT_OF(stalled); i++) stalled[i] = export_open("a", NULL);
    assert_null(export_as("a"));
    assert_err(&failure, ERR_RESOURCE_EXHAUSTED, "16 of your exports");
    assert_string_equal(export_as("b"), "");
    for (size_t i = 0; i < COUNT_OF(stalled); i++) call_close(stalled[i], NULL);
    while (!LIST_EMPTY(&billing.exports)) ask_redis("DBSIZE");
    assert_int_equal(count_rows(export_as("a")), 2 * SECONDS_PER_HOUR);
}

static void the_index_of_a_sandbox_is_small(void **state) {
    char id[] = "abcdefghij0123456789";
    described.placement.generation = 1000ULL << 32 | 1;
    live("a", id, id, 0, S);
    assert_in_range(ask_redis("MEMORY", "USAGE", "billing:index:a:abcdefghij0123456789"), 1, 256);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, rig_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(rows_are_in_order_of_tenant_day_creation_and_time),
        TEST(a_name_finds_every_workspace_of_the_tenant_that_had_it),
        TEST(a_limited_token_gets_only_its_project_or_workspace),
        TEST(the_second_of_a_resize_has_the_mean_of_the_limits),
        TEST(an_export_reads_only_the_chunks_that_it_asks_for),
        TEST(rollups_hold_together_across_pages_of_the_index),
        TEST(an_export_waits_for_its_reader),
        TEST(stalled_exports_hold_up_only_their_own_tenant_and_only_until_cancelled),
        TEST(the_index_of_a_sandbox_is_small),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
