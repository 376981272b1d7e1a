#include "tests/unit/edge/listings.h"
#include "tests/unit/unit.h"

#define scoped_catalog scoped(catalog_clear) struct catalog

static void workspace_is_found_by_id_or_name_within_its_tenant_only(void **state) {
    scoped_catalog catalog = { 0 };
    list_workspace(&catalog, ALICE_ID, "alice", "web", false);
    list_workspace(&catalog, BOB_ID, "bob", "web", false);
    assert_string_equal(catalog_tenant_workspace(&catalog, "alice", "web")->id, ALICE_ID);
    assert_string_equal(catalog_tenant_workspace(&catalog, "bob", "web")->id, BOB_ID);
    assert_string_equal(catalog_tenant_workspace(&catalog, "alice", ALICE_ID)->id, ALICE_ID);
    assert_null(catalog_tenant_workspace(&catalog, "alice", BOB_ID));
    assert_null(catalog_tenant_workspace(&catalog, "", "alice/web"));
}

static void name_that_is_anothers_id_finds_ones_own(void **state) {
    scoped_catalog catalog = { 0 };
    list_workspace(&catalog, ALICE_ID, "alice", BOB_ID, false);
    list_workspace(&catalog, BOB_ID, "bob", "web", false);
    assert_string_equal(catalog_tenant_workspace(&catalog, "alice", BOB_ID)->id, ALICE_ID);
}

static void removal_by_id_frees_the_name_unless_a_successor_has_it(void **state) {
    scoped_catalog catalog = { 0 };
    list_workspace(&catalog, "old", "alice", "web", false);
    list_workspace(&catalog, "new", "alice", "web", false);
    list_workspace(&catalog, "old", "", "", true);
    assert_null(catalog_workspace(&catalog, "old"));
    assert_string_equal(catalog_tenant_workspace(&catalog, "alice", "web")->id, "new");
    list_workspace(&catalog, "new", "", "", true);
    assert_null(catalog_tenant_workspace(&catalog, "alice", "web"));
}

static void encode_sample(struct buf *out) {
    scoped_catalog catalog = { 0 };
    list_workspace(&catalog, ALICE_ID, "alice", "web", false);
    list_token(&catalog, "secret", token_of("alice", SCOPE_READ));
    list_tenant(&catalog, "alice", true);
    catalog_encode(&catalog, 1234567890123456, out);
}

static void saved_copy_reads_back(void **state) {
    scoped(buf_free) struct buf file = { 0 };
    encode_sample(&file);
    scoped_catalog catalog = { 0 };
    int64_t heard_us = 0;
    struct err err;
    assert_ok(catalog_decode(buf_slice(&file), &catalog, &heard_us, &err), &err);
    assert_int_equal(heard_us, 1234567890123456);
    assert_int_equal(catalog_token(&catalog, admission_hash("secret").text)->scopes, SCOPE_READ);
    assert_true(catalog_tenant(&catalog, "alice")->suspended);
    assert_true(catalog_port(catalog_tenant_workspace(&catalog, "alice", "web"), PUBLIC_PORT)->public_);
}

static void copy_cut_anywhere_gives_nothing(void **state) {
    scoped(buf_free) struct buf file = { 0 };
    encode_sample(&file);
    for (size_t len = 0; len < file.len; len++) {
        struct catalog catalog = { 0 };
        int64_t heard_us;
        struct err err;
        assert_int_equal(catalog_decode(slice_of(file.ptr, len), &catalog, &heard_us, &err), -1);
        assert_int_equal(catalog.tenants.count + catalog.tokens.count + catalog.workspaces.count, 0);
    }
}

/* A revocation and a tenant's resumption, as one batch. */
static void append_changes(struct buf *file) {
    scoped(buf_free) struct buf changes = { 0 };
    struct sha256_hex hash = admission_hash("secret");
    TokenListing token = BOTHY__INTERNAL__V1__TOKEN_LISTING__INIT;
    TenantListing tenant = BOTHY__INTERNAL__V1__TENANT_LISTING__INIT;
    Listing revoked = BOTHY__INTERNAL__V1__LISTING__INIT, resumed = revoked;
    token.hash = hash.text;
    revoked.item_case = BOTHY__INTERNAL__V1__LISTING__ITEM_TOKEN;
    revoked.token = &token;
    revoked.removed = true;
    tenant.name = "alice";
    resumed.item_case = BOTHY__INTERNAL__V1__LISTING__ITEM_TENANT;
    resumed.tenant = &tenant;
    catalog_note_change(&revoked, &changes);
    catalog_note_change(&resumed, &changes);
    catalog_encode_changes(buf_slice(&changes), 2, file);
}

static void assert_changed(struct slice file, bool changed, int64_t expected_heard_us) {
    scoped_catalog catalog = { 0 };
    int64_t heard_us;
    struct err err;
    assert_ok(catalog_decode(file, &catalog, &heard_us, &err), &err);
    assert_int_equal(heard_us, expected_heard_us);
    assert_int_equal(!catalog_token(&catalog, admission_hash("secret").text), changed);
    assert_int_equal(!catalog_tenant(&catalog, "alice")->suspended, changed);
}

static void appended_changes_count_whole_or_not_at_all(void **state) {
    scoped(buf_free) struct buf file = { 0 };
    encode_sample(&file);
    size_t first_len = file.len;
    append_changes(&file);
    assert_changed(buf_slice(&file), true, 2);
    for (size_t at = first_len; at < file.len; at++) {
        assert_changed(slice_of(file.ptr, at), false, 1234567890123456);
        file.ptr[at] ^= 1;
        assert_changed(buf_slice(&file), false, 1234567890123456);
        file.ptr[at] ^= 1;
    }
    catalog_encode_changes(slice_of(NULL, 0), 3, &file);
    buf_append(&file, slice_of((uint8_t[64]){ 0 }, 64)); /* As a power cut may leave. */
    assert_changed(buf_slice(&file), true, 3);
}

static void copy_of_a_later_version_is_refused(void **state) {
    scoped(buf_free) struct buf file = { 0 };
    encode_sample(&file);
    file.ptr[11] = 200;
    struct catalog catalog = { 0 };
    int64_t heard_us;
    struct err err;
    assert_int_equal(catalog_decode(buf_slice(&file), &catalog, &heard_us, &err), -1);
    assert_err(&err, ERR_UNSUPPORTED_VERSION, "version 200");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workspace_is_found_by_id_or_name_within_its_tenant_only),
        cmocka_unit_test(name_that_is_anothers_id_finds_ones_own),
        cmocka_unit_test(removal_by_id_frees_the_name_unless_a_successor_has_it),
        cmocka_unit_test(saved_copy_reads_back),
        cmocka_unit_test(copy_cut_anywhere_gives_nothing),
        cmocka_unit_test(appended_changes_count_whole_or_not_at_all),
        cmocka_unit_test(copy_of_a_later_version_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
