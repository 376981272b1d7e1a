#include "common/base/text.h"
#include "edge/audit/entry.h"
#include "proto/json.h"
#include "tests/unit/unit.h"

#define TOKEN "bothy_abcdefghij12_ssssssssssssssssssssssssssssssssssssssss"

static Bothy__Internal__V1__TokenListing token;
static struct audit_call call;
static struct entry entry;
static struct buf text;

static int set_up(void **state) {
    bothy__internal__v1__token_listing__init(&token);
    token.id = "t1";
    token.tenant = "acme";
    token.principal = "ann";
    call = (struct audit_call){ .token = &token, .address = "192.0.2.1" };
    return 0;
}

static int tear_down(void **state) {
    buf_free(&text);
    return 0;
}

static void *parse(const ProtobufCMessageDescriptor *descriptor, const char *json) {
    struct err err;
    scoped(buf_free) struct buf packed = { 0 };
    assert_ok(json_to_protobuf(descriptor, slice_str(json), &packed, &err), &err);
    return message_unpack(descriptor, buf_slice(&packed), &err);
}

/* The target as it is stored: "key=value " for each part. */
static const char *packed_target(void) {
    scoped(buf_free) struct buf packed = { 0 };
    struct err err;
    entry_pack(&entry, &packed);
    scoped(drop_message) Bothy__Internal__V1__Record *record =
        message_unpack(&bothy__internal__v1__record__descriptor, buf_slice(&packed), &err);
    assert_non_null(record);
    const Bothy__V1__AuditItem *item = record->audit->item;
    buf_free(&text);
    for (size_t i = 0; i < item->n_target; i++)
        buf_printf(&text, "%s=%s ", item->target[i]->key, item->target[i]->value);
    return buf_cstr(&text);
}

static const char *target_of(enum method_id id, const char *request_json, const char *response_json) {
    call.method = method_get(id);
    scoped(drop_message) void *request = parse(method_request(call.method), request_json);
    scoped(drop_message) void *response = parse(method_response(call.method), response_json);
    call.request = request;
    entry = entry_begin(&call, 1);
    call.request = NULL;
    entry_take_response(&entry, response);
    return packed_target();
}

static void the_target_is_what_was_named_and_what_was_made(void **state) {
    assert_string_equal(target_of(METHOD_WORKSPACE_CREATE, "{\"env\":{\"K\":\"v\"}}",
                                  "{\"workspace\":{\"id\":\"w1\",\"name\":\"web\",\"tenant\":\"acme\"}}"),
                        "workspace=web workspace_id=w1 ");
    assert_string_equal(target_of(METHOD_ROUTE_CREATE, "{\"workspace\":\"web\",\"port\":80,\"public\":true}", "{}"),
                        "port=80 public=true workspace=web ");
    assert_string_equal(target_of(METHOD_PRINCIPAL_UPDATE, "{\"name\":\"bo\",\"role\":\"ROLE_ADMIN\"}", "{}"),
                        "principal=bo role=admin ");
    assert_string_equal(target_of(METHOD_TOKEN_CREATE, "{\"name\":\"label\"}",
                                  "{\"token\":{\"id\":\"t2\",\"name\":\"label\"},\"secret\":\"hush\"}"),
                        "token_id=t2 ");
    assert_string_equal(target_of(METHOD_SECRET_SET, "{\"name\":\"key\",\"value\":\"hush\"}", "{}"), "secret=key ");
    assert_string_equal(target_of(METHOD_SANDBOX_RUN, "{\"argv\":[\"/bin/sh\",\"hush\"]}", "{\"sandboxId\":\"s1\"}"),
                        "program=sh sandbox_id=s1 ");
}

static void a_command_line_in_the_place_of_a_program_gives_only_its_first_word(void **state) {
    assert_string_equal(target_of(METHOD_PROCESS_RUN, "{\"argv\":[\"/bin/curl -u a/hush\"]}", "{}"), "program=curl ");
    assert_string_equal(target_of(METHOD_PROCESS_RUN, "{\"argv\":[\"KEY=a/hush\"]}", "{}"), "program=KEY ");
}

static void of_a_token_only_the_id_is_kept_wherever_it_is_pasted(void **state) {
    const char *forms[] = { "{\"token\":\"" TOKEN "\"}", "{\"token\":\"bothy_abcdefghij12\"}",
                            "{\"token\":\"abcdefghij12\"}" };
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        assert_string_equal(target_of(METHOD_TOKEN_REVOKE, forms[i], "{}"), "token_id=abcdefghij12 ");
    assert_string_equal(target_of(METHOD_TOKEN_REVOKE, "{\"token\":\"abcdefghij12-password\"}", "{}"), "");
    assert_string_equal(target_of(METHOD_WORKSPACE_DELETE, "{\"workspace\":\"bothy_ " TOKEN "\"}", "{}"),
                        "workspace=bothy_ bothy_abcdefghij12 ");
}

static void long_or_unprintable_text_is_cut_and_stays_valid(void **state) {
    scoped(drop_mem) char *request = mem_printf("{\"name\":\"\\n%061d\\u00e9 and more\"}", 0);
    scoped(drop_mem) char *expected = mem_printf("project=?%061d? ", 0);
    assert_string_equal(target_of(METHOD_PROJECT_CREATE, request, "{}"), expected);
}

static void a_token_writes_only_in_its_own_tenants_log(void **state) {
    call.tenant = "other";
    assert_string_equal(target_of(METHOD_TENANT_DELETE, "{\"tenant\":\"other\"}", "{}"), "tenant=other ");
    assert_string_equal(entry.texts[ENTRY_TENANT], "acme");
}

static void another_tenants_route_does_not_give_away_its_workspace(void **state) {
    Bothy__Internal__V1__WorkspaceListing workspace = BOTHY__INTERNAL__V1__WORKSPACE_LISTING__INIT;
    workspace.tenant = "other";
    workspace.name = "web";
    call = (struct audit_call){ .token = &token, .tenant = "other", .workspace = &workspace, .port = 80 };
    entry = entry_begin(&call, 1);
    assert_string_equal(packed_target(), "port=80 ");
    call.token = NULL;
    entry = entry_begin(&call, 1);
    assert_string_equal(packed_target(), "port=80 workspace=web ");
    assert_string_equal(entry.texts[ENTRY_METHOD], "preview");
}

static void a_new_tenant_owns_the_entry_of_its_making(void **state) {
    token.tenant = "";
    token.by_operator = true;
    assert_string_equal(target_of(METHOD_TENANT_CREATE, "{}", "{\"tenant\":{\"name\":\"new\"}}"), "tenant=new ");
    assert_string_equal(entry.texts[ENTRY_TENANT], "new");
    assert_true(entry.by_operator);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_target_is_what_was_named_and_what_was_made),
        TEST(a_command_line_in_the_place_of_a_program_gives_only_its_first_word),
        TEST(of_a_token_only_the_id_is_kept_wherever_it_is_pasted),
        TEST(long_or_unprintable_text_is_cut_and_stays_valid),
        TEST(a_token_writes_only_in_its_own_tenants_log),
        TEST(another_tenants_route_does_not_give_away_its_workspace),
        TEST(a_new_tenant_owns_the_entry_of_its_making),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
