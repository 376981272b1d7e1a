/* TenantService. */
#include "tools/sdk/c/calls/token.h"
#include "tools/sdk/c/core/client.h"
#include "tools/sdk/c/core/member.h"

/* The API's struct and ours have the same members, so this serves both directions. */
#define COPY_QUOTA(to, from) \
    do { \
        (to)->workspaces = (from)->workspaces; \
        (to)->sandboxes = (from)->sandboxes; \
        (to)->cpu_millicores = (from)->cpu_millicores; \
        (to)->memory_bytes = (from)->memory_bytes; \
        (to)->disk_bytes = (from)->disk_bytes; \
        (to)->creates_per_second = (from)->creates_per_second; \
        (to)->requests_per_second = (from)->requests_per_second; \
    } while (0)

/* Its size stays 0: an older program's copy of it is shorter than ours, and must not claim otherwise. */
static const struct bothy_quota *describe_quota(struct pool *pool, const Bothy__V1__Quota *from) {
    struct bothy_quota *quota = pool_alloc(pool, 1, sizeof *quota);
    if (from) COPY_QUOTA(quota, from);
    return quota;
}

static int read_quota(const struct bothy_quota *given, Bothy__V1__Quota *out, struct err *err) {
    struct bothy_quota quota;
    if (options_read(&quota, given, err) < 0) return -1;
    bothy__v1__quota__init(out);
    COPY_QUOTA(out, &quota);
    return 0;
}

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Tenant *from = message;
    const Bothy__V1__Token *token = message_get_message(response, "token");
    struct bothy_token *key = token ? pool_alloc(pool, 1, sizeof *key) : NULL;
    if (key) token_type.describe(pool, token, response, key);
    *(struct bothy_tenant *)item = (struct bothy_tenant){
        .name = from->name,
        .external_id = from->external_id,
        .state = result_word(pool, &bothy__v1__tenant_state__descriptor, (int)from->state),
        .state_message = from->state_message,
        .over_budget = from->over_budget,
        .quota = describe_quota(pool, from->quota),
        .used = describe_quota(pool, from->used),
        .create_time_us = result_time_us(from->create_time),
        .created = member_flag(response, "created"),
        .key = key,
        .unconfirmed_edges = result_names(pool, response, "unconfirmed_edges"),
    };
}

static const struct result_type tenant_type = { sizeof(struct bothy_tenant), describe };

const struct bothy_tenant *bothy_tenant_create(struct bothy *client, const struct bothy_tenant_options *given,
                                               struct bothy_error *error) {
    struct bothy_tenant_options options;
    Bothy__V1__Quota quota;
    struct err err;
    if (options_read(&options, given, &err) < 0 || read_quota(options.quota, &quota, &err) < 0)
        return client_refuse(client, &err, error);
    Bothy__V1__TenantServiceCreateRequest request = BOTHY__V1__TENANT_SERVICE_CREATE_REQUEST__INIT;
    request.name = (char *)options.name;
    request.external_id = (char *)options.external_id;
    request.quota = options.quota ? &quota : NULL;
    request.create_key = options.create_key;
    const struct bothy_tenant *tenant = client_get(client, METHOD_TENANT_CREATE, &request, &tenant_type, error);
    if (!tenant || tenant->key || !options.create_key) return tenant;
    bothy_free(tenant);
    err_set(&err, ERR_MALFORMED, 0, "the cluster answered with no key; check that BOTHY_URL names a bothy cluster");
    return client_refuse(client, &err, error);
}

const struct bothy_tenant *bothy_tenant_get(struct bothy *client, const char *tenant, struct bothy_error *error) {
    Bothy__V1__TenantServiceGetRequest request = BOTHY__V1__TENANT_SERVICE_GET_REQUEST__INIT;
    request.tenant = (char *)tenant;
    return client_get(client, METHOD_TENANT_GET, &request, &tenant_type, error);
}

const struct bothy_tenant_list *bothy_tenant_list(struct bothy *client, const struct bothy_tenant_filter *given,
                                                  struct bothy_error *error) {
    struct bothy_tenant_filter filter;
    struct err err;
    if (options_read(&filter, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__TenantServiceListRequest request = BOTHY__V1__TENANT_SERVICE_LIST_REQUEST__INIT;
    request.external_id = (char *)filter.external_id;
    return client_list(client, METHOD_TENANT_LIST, &request, &tenant_type, error);
}

const struct bothy_tenant *bothy_tenant_update(struct bothy *client, const char *tenant,
                                               const struct bothy_quota *given, struct bothy_error *error) {
    Bothy__V1__Quota quota;
    struct err err;
    if (read_quota(given, &quota, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__TenantServiceUpdateRequest request = BOTHY__V1__TENANT_SERVICE_UPDATE_REQUEST__INIT;
    request.tenant = (char *)tenant;
    request.quota = given ? &quota : NULL;
    return client_get(client, METHOD_TENANT_UPDATE, &request, &tenant_type, error);
}

const struct bothy_tenant *bothy_tenant_suspend(struct bothy *client, const char *tenant,
                                                const struct bothy_suspension *given, struct bothy_error *error) {
    struct bothy_suspension options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__TenantServiceSuspendRequest request = BOTHY__V1__TENANT_SERVICE_SUSPEND_REQUEST__INIT;
    request.tenant = (char *)tenant;
    request.message = (char *)options.message;
    request.over_budget = options.over_budget;
    return client_get(client, METHOD_TENANT_SUSPEND, &request, &tenant_type, error);
}

const struct bothy_tenant *bothy_tenant_resume(struct bothy *client, const char *tenant, struct bothy_error *error) {
    Bothy__V1__TenantServiceResumeRequest request = BOTHY__V1__TENANT_SERVICE_RESUME_REQUEST__INIT;
    request.tenant = (char *)tenant;
    return client_get(client, METHOD_TENANT_RESUME, &request, &tenant_type, error);
}

const struct bothy_revocation *bothy_tenant_delete(struct bothy *client, const char *tenant,
                                                   struct bothy_error *error) {
    Bothy__V1__TenantServiceDeleteRequest request = BOTHY__V1__TENANT_SERVICE_DELETE_REQUEST__INIT;
    request.tenant = (char *)tenant;
    return client_get(client, METHOD_TENANT_DELETE, &request, &revocation_type, error);
}
