#include "tests/unit/scheduler/state/world.h"

typedef Bothy__V1__TokenServiceMintRequest MintRequest;
#define MINT_INIT BOTHY__V1__TOKEN_SERVICE_MINT_REQUEST__INIT

static const Token *add_key(const char *id, char *principal, uint64_t lifetime_ms) {
    Token draft = BOTHY__V1__TOKEN__INIT;
    draft.tenant = "acme";
    draft.principal = principal;
    const StoredToken *stored = access_add_token(&state, draft, id, "hash", now_us, lifetime_ms, &err);
    assert_non_null(stored);
    return stored->token;
}

static const Principal *add_principal(char *name, Bothy__V1__Role role) {
    Principal draft = BOTHY__V1__PRINCIPAL__INIT;
    draft.tenant = "acme";
    draft.name = name;
    draft.role = role;
    return access_add_principal(&state, draft, now_us, &err);
}

/* The header that an edge makes for that token, acting for acme. */
static CallHeader header_of(const char *id) {
    const Token *token = ((const StoredToken *)map_get(&state.token_ids, id))->token;
    CallHeader header = acme;
    header.token_id = token->id;
    header.by_operator = token->by_operator;
    header.scopes = access_scopes(&state, token);
    header.only_project = token->project;
    header.only_workspace_id = token->workspace_id;
    return header;
}

static const Token *mint(const char *parent, const char *id, MintRequest request) {
    CallHeader header = header_of(parent);
    const StoredToken *stored = access_mint(&state, &header, &request, id, "hash", now_us, &err);
    return stored ? stored->token : NULL;
}

static MintRequest with_method(char *const *method) {
    MintRequest request = MINT_INIT;
    request.n_methods = 1;
    request.methods = (char **)method;
    return request;
}

static MintRequest with_place(char *project, char *workspace) {
    MintRequest request = MINT_INIT;
    request.project = project;
    request.workspace = workspace;
    return request;
}

static void a_tokens_scopes_follow_its_principals_role(void **unused) {
    const Principal *principal = add_principal("ann@example.com", ROLE(FINANCE));
    assert_int_equal(access_scopes(&state, add_key("k", "ann@example.com", 0)),
                     SCOPE_SELF | SCOPE_USAGE | SCOPE_BILLING);
    map_clear(&state.changes[KIND_TOKEN], NULL);
    assert_non_null(access_set_role(&state, principal, ROLE(REVIEWER), &err));
    assert_int_equal(header_of("k").scopes, SCOPE_SELF | SCOPE_READ | SCOPE_PREVIEW | SCOPE_APPROVE);
    assert_int_equal(state.changes[KIND_TOKEN].count, 1);
    assert_int_equal(access_scopes(&state, add_key("a", "admin", 0)) & (SCOPE_MANAGE | SCOPE_OPERATE), SCOPE_MANAGE);
    assert_null(add_principal("nobody", ROLE(UNSPECIFIED)));
}

static void minting_never_widens_the_methods(void **unused) {
    add_key("k", "admin", 0);
    const Token *files = mint("k", "files", with_method(&(char *){ "FileService/*" }));
    assert_non_null(files);
    assert_true(files->n_methods >= 2);
    assert_int_equal(mint("files", "same", (MintRequest)MINT_INIT)->n_methods, files->n_methods);
    assert_int_equal(mint("files", "one", with_method(&(char *){ "/bothy.v1.FileService/Download" }))->n_methods, 1);
    assert_int_equal(mint("one", "still", with_method(&(char *){ "FileService/*" }))->n_methods, 1);
    char *wider[][2] = { { "files", "ProcessService/Run" },
                         { "one", "FileService/Upload" },
                         { "files", "preview" },
                         { "k", "TokenService/Create" },
                         { "k", "TenantService/Delete" } };
    for (size_t i = 0; i < COUNT_OF(wider); i++) {
        assert_null(mint(wider[i][0], "no", with_method(&wider[i][1])));
        assert_int_equal(err.reason, ERR_PERMISSION_DENIED);
    }
    char *unknown[] = { "FileService/Up", "PlacementService/Grant", "", "*", "/*" };
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        assert_null(mint("k", "no", with_method(&unknown[i])));
        assert_int_equal(err.reason, ERR_INVALID_ARGUMENT);
    }
}

static void minting_never_widens_the_place(void **unused) {
    attach("n1", 100, 100 * GIB);
    create("a", 1, GIB);
    create("b", 1, GIB);
    tenancy_ensure_project(&state, "acme", "other", now_us, &err);
    add_key("k", "admin", 0);
    assert_non_null(mint("k", "in-a", with_place("", "a")));
    assert_non_null(mint("k", "in-other", with_place("other", "")));
    assert_string_equal(mint("in-a", "same", with_place("default", ""))->workspace_id, "a");
    assert_null(mint("in-a", "no", with_place("", "b")));
    assert_null(mint("in-a", "no", with_place("other", "")));
    assert_null(mint("in-other", "no", with_place("", "a")));
    assert_null(mint("k", "no", with_place("missing", "")));
    assert_ok(tenancy_delete_project(&state, "acme", "other", &err), &err);
    assert_null(map_get(&state.token_ids, "in-other"));
    assert_int_equal(tenancy_delete_project(&state, "acme", "default", &err), -1);
}

static void a_minted_token_ends_no_later_than_its_parent(void **unused) {
    add_key("short", "admin", 60000);
    add_key("long", "admin", 0);
    assert_int_equal(mint("short", "a", (MintRequest)MINT_INIT)->expire_time->seconds, 1000 + 60);
    assert_int_equal(mint("long", "b", (MintRequest)MINT_INIT)->expire_time->seconds, 1000 + 900);
    access_forget_expired(&state, now_us + (int64_t)(900 + 3600) * US_PER_S);
    assert_null(map_get(&state.token_ids, "a"));
    assert_non_null(map_get(&state.token_ids, "b"));
    assert_non_null(map_get(&state.token_ids, "short"));
}

static void revoking_goes_down_the_chain_and_never_up(void **unused) {
    add_principal("bot", ROLE(DEVELOPER));
    const Token *key = add_key("k", "bot", 0);
    mint("k", "child", (MintRequest)MINT_INIT);
    const Token *sibling = mint("k", "sibling", (MintRequest)MINT_INIT);
    const Token *grandchild = mint("child", "grandchild", (MintRequest)MINT_INIT);
    CallHeader child = header_of("child");
    assert_true(access_may_revoke(&state, &child, grandchild));
    assert_false(access_may_revoke(&state, &child, sibling));
    assert_false(access_may_revoke(&state, &child, key));
    assert_int_equal(access_revoke(&state, map_get(&state.token_ids, "child")), 2);
    assert_ok(access_remove_principal(&state, access_find_principal(&state, "acme", "bot", &err), &err), &err);
    assert_int_equal(state.tables[KIND_TOKEN].count + state.children.count + state.token_ids.count, 0);
}

static void a_new_operator_token_ends_all_that_was_minted_from_the_old(void **unused) {
    access_install_operator(&state, "old", now_us);
    const Token *for_acme = mint(OPERATOR_NAME, "for-acme", (MintRequest)MINT_INIT);
    assert_non_null(for_acme);
    assert_true(for_acme->by_operator);
    assert_int_equal(access_scopes(&state, for_acme) & (SCOPE_EXEC | SCOPE_OPERATE | SCOPE_MANAGE), SCOPE_EXEC);
    access_install_operator(&state, "old", now_us);
    assert_int_equal(state.token_ids.count, 2);
    access_install_operator(&state, "new", now_us);
    assert_int_equal(state.token_ids.count, 1);
    assert_true(header_of(OPERATOR_NAME).scopes & SCOPE_OPERATE);
}

static void minting_leaves_room_for_keys_and_expired_tokens_make_way(void **unused) {
    add_key("key", "admin", 0);
    for (int i = 1; i < TOKENS_MAX - TOKENS_KEPT_FOR_KEYS; i++) {
        scoped(drop_mem) char *id = mem_printf("%d", i);
        assert_non_null(mint("key", id, (MintRequest)MINT_INIT));
    }
    assert_null(mint("key", "more", (MintRequest)MINT_INIT));
    assert_err(&err, ERR_RESOURCE_EXHAUSTED, "kept for API keys");
    add_key("second", "admin", 0);
    now_us += 16LL * 60 * US_PER_S;
    assert_non_null(mint("key", "more", (MintRequest)MINT_INIT));
    assert_int_equal(state.token_ids.count, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test(minting_leaves_room_for_keys_and_expired_tokens_make_way),
        test(a_tokens_scopes_follow_its_principals_role),
        test(minting_never_widens_the_methods),
        test(minting_never_widens_the_place),
        test(a_minted_token_ends_no_later_than_its_parent),
        test(revoking_goes_down_the_chain_and_never_up),
        test(a_new_operator_token_ends_all_that_was_minted_from_the_old),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
