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
    send_whole_life(sender, start_us, length_us);
    assert_ok(await_stored(sender), &failure);
}

static const char *export_as(const char *caller) { return export_read(export_open(caller, &request)); }

static size_t count_rows(const char *rows) {
    size_t count = 0;
    for (; *rows; rows++) count += *rows == ';';
    return count;
}

static void rows_are_in_order_of_tenant_hour_creation_and_time(void **state) {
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
    assert_null(export_as("a:web"));
    assert_err(&failure, ERR_TENANT_NOT_FOUND, "name");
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

static void rollups_hold_together_across_pages(void **state) {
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
    const Bothy__V1__UsageServiceExportResponse *first;
    assert_true(await(call, &first) == CALL_MESSAGE);
    for (int i = 0; i < 500; i++) ask_redis("DBSIZE");
    size_t waiting_bytes = 0;
    struct slice message;
    while (call_receive_bytes(call, &message, &failure) == CALL_MESSAGE) waiting_bytes += message.len;
    assert_in_range(waiting_bytes, 0, 2 * CALL_QUEUE_BYTES);
    assert_in_range(count_rows(export_read(call)), 38 * SECONDS_PER_HOUR, 40 * SECONDS_PER_HOUR);
}

static void stalled_exports_hold_up_only_their_own_tenant_and_only_until_cancelled(void **state) {
    live("a", "web", "x", 0, 4 * HOUR);
    struct call *stalled[16];
    for (size_t i = 0; i < COUNT_OF(stalled); i++) stalled[i] = export_open("a", NULL);
    assert_null(export_as("a"));
    assert_err(&failure, ERR_RESOURCE_EXHAUSTED, "16 of your exports");
    assert_string_equal(export_as("b"), "");
    for (size_t i = 0; i < COUNT_OF(stalled); i++) call_close(stalled[i], NULL);
    while (!LIST_EMPTY(&billing->jobs)) ask_redis("DBSIZE");
    assert_int_equal(count_rows(export_as("a")), 4 * SECONDS_PER_HOUR);
}

/* More than a sheet has room for, so that the hour is read in several passes. */
static void a_crowded_hour_has_each_row_once_and_in_order(void **state) {
    scoped(buf_free) struct buf expected = { 0 };
    for (int i = 0; i < 25; i++) {
        char id[] = { (char)('z' - i), '\0' };
        live("a", id, id, i * 1000L, HOUR - i * 1000L);
        for (int second = 0; second < SECONDS_PER_HOUR; second++)
            buf_printf(&expected, "%s 12:%02d:%02dZ", id, second / 60, second % 60);
    }
    for (int round = 0; round < 2; round++) {
        scoped(buf_free) struct buf found = { 0 };
        for (const char *row = export_all(); *row; row = strchr(row, ';') + 1)
            buf_append(&found, slice_of(row, strlen("z 12:00:00Z")));
        assert_true(slice_equal(buf_slice(&found), buf_slice(&expected)));
        rig_archive(HOUR);
    }
}

static void a_formula_stays_text_in_every_cell_that_a_user_names(void **state) {
    Bothy__Internal__V1__Placement__LabelsEntry label = BOTHY__INTERNAL__V1__PLACEMENT__LABELS_ENTRY__INIT,
                                                *list = &label;
    label.key = "team";
    label.value = " =cmd|\"x\",1";
    described.placement.labels = &list;
    described.placement.n_labels = 1;
    described.placement.project = "@shop";
    live("a", "web", "x", 0, S);
    scoped(drop_mem) char *rows = export_text(&request);
    assert_contains(rows, ",a,'@shop,web,");
    request.group_by = (char *[]){ "label:team" };
    request.n_group_by = 1;
    scoped(drop_mem) char *groups = export_text(&request);
    assert_contains(groups, ",a,\"' =cmd|\"\"x\"\",1\",");
    request.format = BOTHY__V1__USAGE_FORMAT__USAGE_FORMAT_JSONL;
    scoped(drop_mem) char *lines = export_text(&request);
    assert_contains(lines, "\"label:team\":\" =cmd|\\\"x\\\",1\",");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, rig_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(rows_are_in_order_of_tenant_hour_creation_and_time),
        TEST(a_name_finds_every_workspace_of_the_tenant_that_had_it),
        TEST(a_limited_token_gets_only_its_project_or_workspace),
        TEST(the_second_of_a_resize_has_the_mean_of_the_limits),
        TEST(rollups_hold_together_across_pages),
        TEST(an_export_waits_for_its_reader),
        TEST(stalled_exports_hold_up_only_their_own_tenant_and_only_until_cancelled),
        TEST(a_crowded_hour_has_each_row_once_and_in_order),
        TEST(a_formula_stays_text_in_every_cell_that_a_user_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
