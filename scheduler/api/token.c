#include "common/base/clock.h"
#include "common/crypto.h"
#include "scheduler/api/api.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/access.h"

Token api_describe_token(const struct state *state, const StoredToken *stored) {
    Token token = *stored->token;
    const Principal *principal = access_principal_of(state, &token);
    token.role = principal ? principal->role : ROLE(UNSPECIFIED);
    return token;
}

void api_token_create(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__TokenServiceCreateRequest *request = message;
    Token draft = BOTHY__V1__TOKEN__INIT;
    draft.tenant = call_header(call)->tenant;
    draft.name = request->name;
    draft.principal = request->principal[0] ? request->principal : draft.tenant[0] ? FIRST_ADMIN_NAME : OPERATOR_NAME;
    if (request->operator_key && draft.tenant[0])
        return call_refuse(call, ERR_PERMISSION_DENIED, "an operator's key is made by another, with no tenant named");
    if (!request->operator_key && !draft.tenant[0])
        return call_refuse(call, ERR_INVALID_ARGUMENT,
                           "name the tenant that the key is for, or ask for an operator's key");
    struct token_secret secret = crypto_new_token();
    uint64_t lifetime_ms = 0;
    struct err err;
    const StoredToken *stored;
    if (duration_to_ms(request->lifetime, "lifetime", &lifetime_ms, &err) < 0 ||
        !(stored = access_add_token(&scheduler->state, draft, secret.id, crypto_sha256_hex(slice_str(secret.text)).text,
                                    clock_wall_us(), lifetime_ms, &err)))
        return call_close(call, &err);
    Token token = api_describe_token(&scheduler->state, stored);
    Bothy__V1__TokenServiceCreateResponse response = BOTHY__V1__TOKEN_SERVICE_CREATE_RESPONSE__INIT;
    response.token = &token;
    response.secret = secret.text;
    waiter_reply_when_saved(scheduler, call, &response);
}

static const StoredToken *mint(struct scheduler *scheduler, const CallHeader *caller,
                               const Bothy__V1__TokenServiceMintRequest *request, struct token_secret *secret,
                               struct err *err) {
    const char *key = scheduler->lasting_key.text;
    *secret = crypto_new_token();
    if (request->lasting) *secret = crypto_derive_token(key, secret->id);
    const StoredToken *stored = access_mint(&scheduler->state, caller, request, secret->id,
                                            crypto_sha256_hex(slice_str(secret->text)).text, clock_wall_us(), err);
    if (stored && request->lasting) *secret = crypto_derive_token(key, stored->token->id);
    return stored;
}

void api_token_mint(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    struct token_secret secret;
    struct err err;
    const StoredToken *stored = mint(scheduler, call_header(call), request, &secret, &err);
    /* The sealing key has changed since it was made. It stays good for whoever has it, but cannot be given again. */
    if (stored && !text_equal(stored->hash, crypto_sha256_hex(slice_str(secret.text)).text)) {
        access_retire_lasting(&scheduler->state, stored);
        stored = mint(scheduler, call_header(call), request, &secret, &err);
    }
    if (!stored) return call_close(call, &err);
    Token token = api_describe_token(&scheduler->state, stored);
    Bothy__V1__TokenServiceMintResponse response = BOTHY__V1__TOKEN_SERVICE_MINT_RESPONSE__INIT;
    response.token = &token;
    response.secret = secret.text;
    waiter_reply_when_saved(scheduler, call, &response);
}

void api_token_identify(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    struct err err;
    const StoredToken *stored = access_callers_token(&scheduler->state, call_header(call), &err);
    if (!stored) return call_close(call, &err);
    Token token = api_describe_token(&scheduler->state, stored);
    Bothy__V1__TokenServiceIdentifyResponse response = BOTHY__V1__TOKEN_SERVICE_IDENTIFY_RESPONSE__INIT;
    response.token = &token;
    call_reply(call, &response);
}

struct short_text api_token_id_in(const char *text) {
    struct short_text id;
    text_copy_into(id.text, TOKEN_ID_CHARS + 1, text_after(text, "bothy_") ?: text);
    return id;
}

struct listing {
    const struct state *state;
    const Bothy__V1__TokenServiceListRequest *request;
};

static void *describe_if_wanted(const void *stored, const void *ctx) {
    const struct listing *listing = ctx;
    const char *principal = listing->request->principal;
    Token token = api_describe_token(listing->state, stored);
    bool wanted = text_after(token.id, api_token_id_in(listing->request->prefix).text) &&
                  (!principal[0] || text_equal(principal, token.principal));
    return wanted ? message_clone(&token) : NULL;
}

void api_token_list(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    /* The keys of the tokens' own table end in their hashes, which must not show in a page token. */
    struct map tokens = { 0 };
    struct key prefix = page_prefix(call);
    MAP_FOREACH_PREFIX(entry, &scheduler->state.tables[KIND_TOKEN], prefix.text)
        map_put(&tokens, ((const StoredToken *)entry->value)->token->id, entry->value);
    page_reply(call, request, &tokens, "", describe_if_wanted, &(struct listing){ &scheduler->state, request });
    map_clear(&tokens, NULL);
}

void api_token_revoke(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__TokenServiceRevokeRequest *request = message;
    struct short_text id = api_token_id_in(request->token);
    const StoredToken *stored = map_get(&scheduler->state.token_ids, id.text);
    if (!stored || !access_may_revoke(&scheduler->state, call_header(call), stored->token))
        return call_refuse(call, ERR_TOKEN_NOT_FOUND,
                           "there is no token \"%s\" that this one may revoke; `bothy token ls` lists them", id.text);
    if (text_equal(id.text, OPERATOR_NAME))
        return call_refuse(call, ERR_FAILED_PRECONDITION,
                           "that token is in the scheduler's configuration; change `operator_token_sha256` there");
    Bothy__V1__TokenServiceRevokeResponse response = BOTHY__V1__TOKEN_SERVICE_REVOKE_RESPONSE__INIT;
    scoped(drop_mem) char *tenant = mem_strdup(stored->token->tenant);
    response.tenant = tenant;
    response.revoked_count = access_revoke(&scheduler->state, stored);
    waiter_reply_when_saved(scheduler, call, &response);
}
