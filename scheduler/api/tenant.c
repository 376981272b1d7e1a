#include "common/base/clock.h"
#include "common/crypto.h"
#include "scheduler/api/api.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/access.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/tenancy.h"

/* The caller frees it. */
static Tenant *describe(const struct state *state, const Tenant *tenant) {
    Bothy__V1__Quota used = tenancy_used(state, tenant->name);
    Tenant view = *tenant;
    view.used = &used;
    return message_clone(&view);
}

/* A caller who missed the first answer needs the secret again, and we store none. So this key's secret is derived
 * from the scheduler's own key, which Redis does not hold. */
static const StoredToken *ensure_first_key(struct scheduler *scheduler, const Tenant *tenant,
                                           struct token_secret *ret_secret, struct err *err) {
    static const char name[] = "made with the tenant";
    struct key prefix = state_key(tenant->name, "");
    MAP_FOREACH_PREFIX(entry, &scheduler->state.tables[KIND_TOKEN], prefix.text) {
        const StoredToken *stored = entry->value;
        if (!text_equal(stored->token->name, name)) continue;
        *ret_secret = crypto_derive_token(scheduler->keys.secret_hex, stored->token->id);
        if (text_equal(crypto_sha256_hex(slice_str(ret_secret->text)).text, stored->hash)) return stored;
    }
    *ret_secret = crypto_derive_token(scheduler->keys.secret_hex, crypto_new_token().id);
    Token draft = BOTHY__V1__TOKEN__INIT;
    draft.tenant = tenant->name;
    draft.name = (char *)name;
    draft.principal = FIRST_ADMIN_NAME;
    return access_add_token(&scheduler->state, draft, ret_secret->id,
                            crypto_sha256_hex(slice_str(ret_secret->text)).text, clock_wall_us(), 0, err);
}

void api_tenant_create(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__TenantServiceCreateRequest *request = message;
    if (request->create_key && !(call_header(call)->scopes & SCOPE_MANAGE))
        return call_refuse(call, ERR_PERMISSION_DENIED,
                           "a minted token cannot make an API key; use the key that it came from");
    char spare_name[ID_CHARS + 1];
    crypto_random_word(spare_name, ID_CHARS);
    bool created;
    struct err err;
    struct token_secret secret;
    const StoredToken *key = NULL;
    const Tenant *tenant = tenancy_create(&scheduler->state, request, spare_name, clock_wall_us(), &created, &err);
    if (!tenant || (request->create_key && !(key = ensure_first_key(scheduler, tenant, &secret, &err))))
        return call_close(call, &err);
    Bothy__V1__TenantServiceCreateResponse response = BOTHY__V1__TENANT_SERVICE_CREATE_RESPONSE__INIT;
    Token token;
    if (key) {
        token = api_describe_token(&scheduler->state, key);
        response.token = &token;
        response.secret = secret.text;
    }
    response.created = created;
    response.tenant = describe(&scheduler->state, tenant);
    waiter_reply_when_saved(scheduler, call, &response);
    message_free(response.tenant);
}

/* The dispatcher has made sure that it exists. */
static const Tenant *named_tenant(const struct scheduler *scheduler, const struct call *call) {
    return state_get(&scheduler->state, KIND_TENANT, call_header(call)->tenant);
}

void api_tenant_get(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    Bothy__V1__TenantServiceGetResponse response = BOTHY__V1__TENANT_SERVICE_GET_RESPONSE__INIT;
    response.tenant = describe(&scheduler->state, named_tenant(scheduler, call));
    call_reply(call, &response);
    message_free(response.tenant);
}

struct listing {
    const struct state *state;
    const char *external_id;
};

static void *describe_if_wanted(const void *value, const void *ctx) {
    const Tenant *tenant = value;
    const struct listing *listing = ctx;
    bool wanted = tenant->state != TENANT_STATE(DELETED) &&
                  (!listing->external_id[0] || text_equal(listing->external_id, tenant->external_id));
    return wanted ? describe(listing->state, tenant) : NULL;
}

void api_tenant_list(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__TenantServiceListRequest *request = message;
    page_reply(call, request, &scheduler->state.tables[KIND_TENANT], "", describe_if_wanted,
               &(struct listing){ &scheduler->state, request->external_id });
}

void api_tenant_update(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__TenantServiceUpdateRequest *request = message;
    if (!request->quota) return call_refuse(call, ERR_INVALID_ARGUMENT, "there is nothing to change; give a `quota`");
    Bothy__V1__TenantServiceUpdateResponse response = BOTHY__V1__TENANT_SERVICE_UPDATE_RESPONSE__INIT;
    response.tenant = describe(&scheduler->state,
                               tenancy_set_quota(&scheduler->state, named_tenant(scheduler, call), request->quota));
    waiter_reply_when_saved(scheduler, call, &response);
    message_free(response.tenant);
}

void api_tenant_suspend(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__TenantServiceSuspendRequest *request = message;
    struct err err;
    if (name_check_text("`message`", request->message, &err) < 0) return call_close(call, &err);
    Bothy__V1__TenantServiceSuspendResponse response = BOTHY__V1__TENANT_SERVICE_SUSPEND_RESPONSE__INIT;
    response.tenant = describe(&scheduler->state, tenancy_suspend(&scheduler->state, named_tenant(scheduler, call),
                                                                  request->message, request->over_budget));
    waiter_reply_when_saved(scheduler, call, &response);
    message_free(response.tenant);
}

void api_tenant_resume(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    Bothy__V1__TenantServiceResumeResponse response = BOTHY__V1__TENANT_SERVICE_RESUME_RESPONSE__INIT;
    response.tenant = describe(&scheduler->state, tenancy_resume(&scheduler->state, named_tenant(scheduler, call)));
    waiter_reply_when_settled(scheduler, call, &response);
    message_free(response.tenant);
}

void api_tenant_delete(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    tenancy_delete(&scheduler->state, named_tenant(scheduler, call));
    Bothy__V1__TenantServiceDeleteResponse response = BOTHY__V1__TENANT_SERVICE_DELETE_RESPONSE__INIT;
    waiter_reply_when_saved(scheduler, call, &response);
}
