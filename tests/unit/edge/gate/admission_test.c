#include "tests/unit/edge/listings.h"
#include "tests/unit/unit.h"

#define ALL_SCOPES UINT32_MAX
#define NOW_US 5000000

/* Alice and Bob each have a workspace named web. Each claim has the one token that `hold` last gave it. */
static struct {
    struct catalog catalog;
    struct claim claim;
    struct moment moment;
    struct admission found;
    struct err err;
} it;

static int set_up(void **state) {
    memset(&it, 0, sizeof it);
    it.claim = (struct claim){
        .header_tenant = "", .has_message = true, .message_tenant = "", .workspace = "web", .route = ""
    };
    it.moment.wall_us = NOW_US;
    list_tenant(&it.catalog, "alice", false);
    list_tenant(&it.catalog, "bob", false);
    list_workspace(&it.catalog, ALICE_ID, "alice", "web", false);
    list_workspace(&it.catalog, BOB_ID, "bob", "web", false);
    return 0;
}

static int tear_down(void **state) {
    catalog_clear(&it.catalog);
    return 0;
}

static void hold(TokenListing token) {
    list_token(&it.catalog, "secret", token);
    it.claim.token_hash = admission_hash("secret");
}

static const char *decide(void) {
    return admission_decide(&it.catalog, &it.claim, it.moment, &it.found, &it.err) < 0 ? err_reason_name(it.err.reason)
                                                                                       : "OK";
}

static const char *call(enum method_id method) {
    it.claim.method = method_get(method);
    return decide();
}

static const char *visit(uint32_t port) {
    it.claim.method = NULL;
    it.claim.workspace = ALICE_ID;
    it.claim.port = port;
    return decide();
}

static void bearer_scheme_is_read_in_any_case(void **state) {
    assert_string_equal(admission_bearer("Bearer abc"), "abc");
    assert_string_equal(admission_bearer("bEARER   abc"), "abc");
    const char *none[] = { NULL, "", "Bearer", "Bearer ", "Bearerabc", "Basic abc" };
    for (size_t i = 0; i < COUNT_OF(none); i++) assert_null(admission_bearer(none[i]));
}

static void unknown_token_may_be_new_unless_it_was_known(void **state) {
    assert_string_equal(call(METHOD_TOKEN_IDENTIFY), "UNAUTHENTICATED");
    assert_false(it.found.unknown);
    it.claim.token_hash = admission_hash("other");
    assert_string_equal(call(METHOD_TOKEN_IDENTIFY), "UNAUTHENTICATED");
    assert_true(it.found.unknown);
    it.moment.token_was_known = true;
    assert_string_equal(call(METHOD_TOKEN_IDENTIFY), "TOKEN_REVOKED");
    assert_false(it.found.unknown);
    hold(token_of("deleted", ALL_SCOPES));
    assert_string_equal(call(METHOD_TOKEN_IDENTIFY), "TOKEN_REVOKED");
}

static void token_ends_at_its_expiry_and_is_still_named(void **state) {
    TokenListing token = token_of("alice", ALL_SCOPES);
    token.expire_time_us = NOW_US + 1;
    hold(token);
    assert_string_equal(call(METHOD_TOKEN_IDENTIFY), "OK");
    it.moment.wall_us++;
    assert_string_equal(call(METHOD_TOKEN_IDENTIFY), "TOKEN_EXPIRED");
    assert_non_null(it.found.token);
    assert_string_equal(visit(PRIVATE_PORT), "TOKEN_EXPIRED");
}

static void cut_off_edge_serves_only_public_routes(void **state) {
    hold(token_of("alice", ALL_SCOPES));
    it.moment.cut_off = true;
    assert_string_equal(call(METHOD_PROCESS_RUN), "UNAVAILABLE");
    assert_string_equal(visit(PRIVATE_PORT), "UNAVAILABLE");
    assert_string_equal(visit(PUBLIC_PORT), "OK");
}

static void each_method_takes_its_own_scope_and_internal_ones_none(void **state) {
    for (enum method_id id = 0; id < METHOD_COUNT; id++) {
        enum scope scope = method_get(id)->scope;
        hold(token_of("alice", ALL_SCOPES & ~(uint32_t)scope));
        assert_string_equal(call(id), "PERMISSION_DENIED");
        hold(token_of("alice", scope));
        assert_string_equal(call(id), scope == SCOPE_NONE ? "PERMISSION_DENIED" : "OK");
    }
}

static void refusal_names_the_role_that_would_do(void **state) {
    hold(token_of("alice", SCOPE_READ));
    call(METHOD_PROCESS_RUN);
    assert_err(&it.err, ERR_PERMISSION_DENIED, "developer or admin");
    call(METHOD_TOKEN_CREATE);
    assert_err(&it.err, ERR_PERMISSION_DENIED, "not a minted token");
    call(METHOD_TENANT_LIST);
    assert_err(&it.err, ERR_PERMISSION_DENIED, "BOTHY_ADMIN_TOKEN");
}

static void list_of_methods_limits_all_but_the_tokens_own_affairs(void **state) {
    TokenListing token = token_of("alice", ALL_SCOPES);
    token.methods = (char *[]){ "ProcessService/Run", "preview" };
    token.n_methods = 2;
    hold(token);
    assert_string_equal(call(METHOD_PROCESS_RUN), "OK");
    assert_string_equal(call(METHOD_SANDBOX_RUN), "PERMISSION_DENIED");
    assert_string_equal(call(METHOD_TOKEN_REVOKE), "OK");
    assert_string_equal(visit(PRIVATE_PORT), "OK");
    token.n_methods = 1;
    hold(token);
    assert_string_equal(visit(PRIVATE_PORT), "PERMISSION_DENIED");
}

static void limited_token_reaches_only_its_project_or_workspace(void **state) {
    TokenListing token = token_of("alice", ALL_SCOPES);
    token.project = "default";
    hold(token);
    assert_string_equal(call(METHOD_PROCESS_RUN), "OK");
    assert_string_equal(call(METHOD_SANDBOX_RUN), "OK");
    assert_string_equal(call(METHOD_PROJECT_CREATE), "PERMISSION_DENIED");
    token.workspace_id = ALICE_ID;
    hold(token);
    assert_string_equal(call(METHOD_PROCESS_RUN), "OK");
    assert_string_equal(call(METHOD_SANDBOX_RUN), "PERMISSION_DENIED");

    TokenListing elsewhere[] = { token, token };
    elsewhere[0].workspace_id = "another";
    elsewhere[1].workspace_id = "";
    elsewhere[1].project = "another";
    for (size_t i = 0; i < COUNT_OF(elsewhere); i++) {
        hold(elsewhere[i]);
        assert_string_equal(call(METHOD_PROCESS_RUN), "WORKSPACE_NOT_FOUND");
        assert_null(it.found.workspace);
        assert_string_equal(visit(PRIVATE_PORT), "ROUTE_NOT_FOUND");
    }
}

static void tenants_key_can_name_only_its_own(void **state) {
    hold(token_of("alice", ALL_SCOPES));
    const char **places[] = { &it.claim.header_tenant, &it.claim.message_tenant };
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        *places[i] = "bob";
        assert_string_equal(call(METHOD_USAGE_EXPORT), "TENANT_NOT_FOUND");
        assert_string_equal(it.found.tenant, "alice");
        *places[i] = "alice";
        assert_string_equal(call(METHOD_USAGE_EXPORT), "OK");
    }
    it.claim.workspace = BOB_ID;
    assert_string_equal(call(METHOD_PROCESS_RUN), "WORKSPACE_NOT_FOUND");
}

static void operator_acts_for_the_one_tenant_that_it_names(void **state) {
    hold(token_of("", ALL_SCOPES));
    assert_string_equal(call(METHOD_WORKSPACE_LIST), "OK");
    assert_null(it.found.tenant);
    call(METHOD_PROCESS_RUN);
    assert_err(&it.err, ERR_INVALID_ARGUMENT, "Bothy-Tenant");
    it.claim.has_message = false; /* Which may yet name one. */
    assert_string_equal(call(METHOD_TENANT_GET), "OK");
    it.claim.has_message = true;
    it.claim.message_tenant = "bob";
    assert_string_equal(call(METHOD_PROCESS_RUN), "OK");
    assert_string_equal(it.found.workspace->id, BOB_ID);
    it.claim.header_tenant = "alice";
    assert_string_equal(call(METHOD_PROCESS_RUN), "INVALID_ARGUMENT");
}

static void only_billing_hears_of_a_tenant_that_is_gone(void **state) {
    hold(token_of("", ALL_SCOPES));
    it.claim.header_tenant = "gone";
    assert_string_equal(call(METHOD_WORKSPACE_LIST), "TENANT_NOT_FOUND");
    assert_string_equal(call(METHOD_USAGE_EXPORT), "OK");
    assert_string_equal(admission_header(it.found.token, it.found.tenant).tenant, "gone");
    it.claim.header_tenant = "alice:*";
    assert_string_equal(call(METHOD_USAGE_EXPORT), "TENANT_NOT_FOUND");
}

static void operators_key_counts_as_the_tenants_only_for_work_on_nodes(void **state) {
    hold(token_of("", ALL_SCOPES));
    it.claim.header_tenant = "alice";
    assert_string_equal(call(METHOD_TENANT_SUSPEND), "OK");
    assert_null(it.found.payer);
    assert_string_equal(call(METHOD_SANDBOX_RUN), "OK");
    assert_string_equal(it.found.payer->name, "alice");
}

static void suspension_stops_all_but_the_operators_calls(void **state) {
    list_tenant(&it.catalog, "alice", true);
    assert_string_equal(visit(PUBLIC_PORT), "TENANT_SUSPENDED");
    TokenListing token = token_of("alice", ALL_SCOPES);
    hold(token);
    assert_string_equal(call(METHOD_TOKEN_IDENTIFY), "TENANT_SUSPENDED");
    token.by_operator = true;
    hold(token);
    assert_string_equal(call(METHOD_WORKSPACE_GET), "OK");
    assert_string_equal(visit(PRIVATE_PORT), "TENANT_SUSPENDED");
    hold(token_of("bob", ALL_SCOPES));
    assert_string_equal(visit(PRIVATE_PORT), "ROUTE_NOT_FOUND");
}

static void private_route_admits_its_tenant_and_the_operator(void **state) {
    char *tenants[] = { "alice", "" };
    for (size_t i = 0; i < COUNT_OF(tenants); i++) {
        hold(token_of(tenants[i], SCOPE_PREVIEW));
        assert_string_equal(visit(PRIVATE_PORT), "OK");
        assert_string_equal(it.found.payer->name, "alice");
        assert_false(it.found.public);
        assert_string_equal(visit(22), "ROUTE_NOT_FOUND");
        hold(token_of(tenants[i], SCOPE_READ));
        assert_string_equal(visit(PRIVATE_PORT), "PERMISSION_DENIED");
    }
}

static void assert_private_route_looks_like_none(const char *reason) {
    assert_string_equal(visit(22), reason);
    bool waits = it.found.unknown;
    assert_string_equal(visit(PRIVATE_PORT), reason);
    assert_int_equal(it.found.unknown, waits);
    assert_string_equal(visit(PUBLIC_PORT), "OK");
}

static void outsiders_cannot_tell_a_private_route_from_none(void **state) {
    assert_private_route_looks_like_none("UNAUTHENTICATED");
    hold(token_of("bob", SCOPE_PREVIEW));
    assert_private_route_looks_like_none("ROUTE_NOT_FOUND");
    hold(token_of("bob", SCOPE_READ));
    assert_private_route_looks_like_none("PERMISSION_DENIED");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void share_link_opens_one_route_and_nothing_else(void **state) {
    list_name(&it.catalog, "shop");
    TokenListing link = token_of("alice", ALL_SCOPES);
    link.route = "3000-" ALICE_ID;
    hold(link);
    assert_string_equal(call(METHOD_WORKSPACE_GET), "PERMISSION_DENIED");
    assert_string_equal(call(METHOD_TOKEN_CREATE), "PERMISSION_DENIED");
    assert_string_equal(visit(PRIVATE_PORT), "OK");
    it.claim.route = "shop"; /* The same port, by another host. */
    assert_string_equal(visit(0), "ROUTE_NOT_FOUND");
    link.route = "shop";
    hold(link);
    assert_string_equal(visit(0), "OK");
    it.claim.route = "";
    assert_string_equal(visit(PRIVATE_PORT), "ROUTE_NOT_FOUND");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(bearer_scheme_is_read_in_any_case),
        TEST(unknown_token_may_be_new_unless_it_was_known),
        TEST(token_ends_at_its_expiry_and_is_still_named),
        TEST(cut_off_edge_serves_only_public_routes),
        TEST(each_method_takes_its_own_scope_and_internal_ones_none),
        TEST(refusal_names_the_role_that_would_do),
        TEST(list_of_methods_limits_all_but_the_tokens_own_affairs),
        TEST(limited_token_reaches_only_its_project_or_workspace),
        TEST(tenants_key_can_name_only_its_own),
        TEST(operator_acts_for_the_one_tenant_that_it_names),
        TEST(only_billing_hears_of_a_tenant_that_is_gone),
        TEST(operators_key_counts_as_the_tenants_only_for_work_on_nodes),
        TEST(suspension_stops_all_but_the_operators_calls),
        TEST(private_route_admits_its_tenant_and_the_operator),
        TEST(outsiders_cannot_tell_a_private_route_from_none),
        TEST(share_link_opens_one_route_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
