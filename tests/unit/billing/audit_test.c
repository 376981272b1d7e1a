#include "billing/audit/store.h"
#include "common/crypto.h"
#include "tests/unit/billing/rig.h"

#include <stdio.h>

#define CLASS(name) BOTHY__INTERNAL__V1__AUDIT_CLASS__AUDIT_CLASS_##name

static struct sender *edge;
static Bothy__V1__AuditItem item; /* What `note` sends. */
static Bothy__Internal__V1__Audit audit;
static Bothy__V1__AuditServiceListRequest request;
static int64_t start_us;
static struct buf listed;
static char next_token[256];

static int set_up(void **state) {
    rig_set_up(state);
    edge = sender_open_as((struct bus_peer){ ROLE_EDGE, "e1" }, "j1");
    bothy__v1__audit_item__init(&item);
    item.token_id = "t";
    bothy__internal__v1__audit__init(&audit);
    audit.item = &item;
    audit.audit_class = CLASS(CHANGE);
    bothy__v1__audit_service_list_request__init(&request);
    start_us = clock_wall_us() - (int64_t)SECONDS_PER_DAY * US_PER_S;
    return 0;
}

static int tear_down(void **state) {
    buf_free(&listed);
    return rig_tear_down(state);
}

/* An entry is known by its second, counted from a day ago. */
static void note(struct sender *sender, char *tenant, int second) {
    static char id[ID_CHARS + 1];
    static Google__Protobuf__Timestamp time;
    (void)snprintf(id, sizeof id, "%0*d", ID_CHARS, second);
    time = timestamp_from_us(start_us + (int64_t)second * US_PER_S);
    item.id = id;
    item.time = &time;
    item.tenant = tenant;
    Record record = BOTHY__INTERNAL__V1__RECORD__INIT;
    record.kind_case = BOTHY__INTERNAL__V1__RECORD__KIND_AUDIT;
    record.audit = &audit;
    send_record(sender, &record);
}

static void store(void) { assert_ok(await_stored(edge), &failure); }

/* One page, as each entry's second and result; or the reason of the error. */
static const char *page(const char *caller) {
    struct call *call = call_billing(METHOD_AUDIT_LIST, caller, &request);
    const Bothy__V1__AuditServiceListResponse *response;
    buf_free(&listed);
    if (await(call, &response) == CALL_MESSAGE) {
        for (size_t i = 0; i < response->n_items; i++)
            buf_printf(&listed, "%ld%s ", strtol(response->items[i]->id, NULL, 10), response->items[i]->result);
        text_copy(next_token, response->next_page_token);
    } else {
        buf_printf(&listed, "%s", err_reason_name(failure.reason));
    }
    call_close(call, NULL);
    return buf_cstr(&listed);
}

static void a_tenant_lists_its_own_and_the_operator_all_in_order_of_time(void **state) {
    note(edge, "a", 3);
    note(edge, "ab", 2);
    note(edge, "", 4);
    note(edge, "a", 1);
    store();
    request.tenant = "ab";
    assert_string_equal(page("a"), "1 3 ");
    assert_string_equal(page(""), "1 2 3 4 ");
    Google__Protobuf__Timestamp start = timestamp_from_us(start_us + 2LL * US_PER_S),
                                end = timestamp_from_us(start_us + 4LL * US_PER_S);
    request.start_time = &start;
    request.end_time = &end;
    assert_string_equal(page(""), "2 3 ");
}

static void the_end_of_a_call_replaces_its_start_even_in_another_tenants_log(void **state) {
    item.result = "STARTED";
    note(edge, "a", 1);
    note(edge, "", 2);
    item.result = "OK";
    note(edge, "a", 1);
    note(edge, "a", 2);
    store();
    assert_string_equal(page(""), "1OK 2OK ");
    assert_string_equal(page("a"), "1OK 2OK ");
    assert_int_equal(ask_redis("HLEN", KEY_AUDIT_ITEMS), 2);
}

static void a_page_reads_a_bounded_number_and_the_last_has_no_token(void **state) {
    for (int i = 1; i <= 1004; i++) {
        item.principal = i > 1000 ? "ann" : "bo";
        note(edge, "a", i);
    }
    store();
    request.principal = "ann";
    request.page_size = 2;
    assert_string_equal(page("a"), "");
    request.page_token = next_token;
    assert_string_equal(page("a"), "1001 1002 ");
    assert_string_equal(page("a"), "1003 1004 ");
    assert_string_equal(next_token, "");
    request.page_token = "-";
    assert_string_equal(page("a"), "INVALID_ARGUMENT");
}

static void an_entry_is_pushed_out_only_by_its_like(void **state) {
    settings.audit_entries = 2;
    note(edge, "a", 1);
    note(edge, "b", 2);
    audit.audit_class = CLASS(WORK);
    item.by_operator = true;
    note(edge, "a", 3);
    item.by_operator = false;
    for (int i = 10; i < 20; i++) note(edge, "a", i);
    audit.audit_class = CLASS(REFUSAL);
    note(edge, "a", 20);
    item.token_id = "";
    for (int i = 21; i < 30; i++) note(edge, "a", i);
    store();
    assert_string_equal(page("a"), "1 3 18 19 20 29 ");
    assert_string_equal(page(""), "1 2 3 18 19 20 29 ");
}

static void old_entries_go_in_batches_and_leave_no_key(void **state) {
    for (int i = 0; i < 1200; i++) note(edge, "a", i);
    note(edge, "b", SECONDS_PER_DAY);
    store();
    settings.audit_retention_ms = (uint64_t)SECONDS_PER_HOUR * 1000;
    audit_expire(billing);
    for (int i = 0; i < 1000 && ask_redis("HLEN", KEY_AUDIT_ITEMS) > 1; i++) {
    }
    assert_string_equal(page(""), "86400 ");
    /* The format, the seal, the nodes, the edge's cursor, the entries, and the three indexes of the one that is left.
     */
    assert_int_equal(ask_redis("DBSIZE"), 8);
}

static void an_edge_and_a_node_of_one_name_have_their_own_cursors_and_kinds(void **state) {
    send_life(edge, 0, false);
    send_reading(edge, US_PER_S, 1, true);
    store();
    struct sender *node = sender_open("e1", "j1");
    assert_int_equal(node->sequence, 0);
    note(node, "a", 1);
    assert_ok(await_stored(node), &failure);
    assert_string_equal(page(""), "");
    assert_string_equal(export_all(), "");
}

static void an_entry_that_makes_no_sense_holds_up_no_other(void **state) {
    audit.item = NULL;
    note(edge, "a", 1);
    audit.item = &item;
    note(edge, "a", -2); /* Its id has a hyphen. */
    note(edge, "a", 3);
    store();
    assert_string_equal(page(""), "3 ");
}

static void an_entry_of_an_unknown_version_is_refused(void **state) {
    assert_null(audit_unpack(slice_str("\2"), &failure));
    assert_err(&failure, ERR_UNSUPPORTED_VERSION, "format 2");
    assert_null(audit_unpack(slice_str(""), &failure));
    assert_err(&failure, ERR_DATA_LOSS, "damaged");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_tenant_lists_its_own_and_the_operator_all_in_order_of_time),
        TEST(the_end_of_a_call_replaces_its_start_even_in_another_tenants_log),
        TEST(a_page_reads_a_bounded_number_and_the_last_has_no_token),
        TEST(an_entry_is_pushed_out_only_by_its_like),
        TEST(old_entries_go_in_batches_and_leave_no_key),
        TEST(an_edge_and_a_node_of_one_name_have_their_own_cursors_and_kinds),
        TEST(an_entry_that_makes_no_sense_holds_up_no_other),
        cmocka_unit_test(an_entry_of_an_unknown_version_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
