/* TokenService. */
#include "tools/sdk/c/calls/token.h"

#include "tools/sdk/c/calls/request.h"

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Token *from = message;
    *(struct bothy_token *)item = (struct bothy_token){
        .id = from->id,
        .tenant = from->tenant,
        .name = from->name,
        .secret = message_get_string(response, "secret"),
        .prefix = from->prefix,
        .principal = from->principal,
        .role = result_word(pool, &bothy__v1__role__descriptor, (int)from->role),
        .create_time_us = result_time_us(from->create_time),
        .expire_time_us = result_time_us(from->expire_time),
        .by_operator = from->by_operator,
        .parent_id = from->parent_id,
        .methods = result_strings(pool, from->methods, from->n_methods),
        .project = from->project,
        .workspace_id = from->workspace_id,
        .route = from->route,
        .task = from->task,
        .review = from->review,
    };
}

const struct result_type token_type = { sizeof(struct bothy_token), describe };

const struct bothy_token *bothy_token_create(struct bothy *client, const struct bothy_token_options *given,
                                             struct bothy_error *error) {
    struct bothy_token_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__TokenServiceCreateRequest request = BOTHY__V1__TOKEN_SERVICE_CREATE_REQUEST__INIT;
    request.tenant = (char *)options.tenant;
    request.name = (char *)options.name;
    request.principal = (char *)options.principal;
    request.lifetime = request_duration(&pool, options.lifetime_ms);
    request.operator_key = options.operator_key;
    return client_get(client, METHOD_TOKEN_CREATE, &request, &token_type, error);
}

const struct bothy_token *bothy_token_mint(struct bothy *client, const struct bothy_mint_options *given,
                                           struct bothy_error *error) {
    struct bothy_mint_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    if ((options.methods && !options.methods[0]) || (options.project && !options.project[0]) ||
        (options.workspace && !options.workspace[0])) {
        err_set(&err, ERR_INVALID_ARGUMENT, 0, "a limit of the token is empty; fill it in, or leave it NULL for none");
        return client_refuse(client, &err, error);
    }
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__TokenServiceMintRequest request = BOTHY__V1__TOKEN_SERVICE_MINT_REQUEST__INIT;
    request.name = (char *)options.name;
    request.lifetime = request_duration(&pool, options.lifetime_ms);
    request_set_strings(&pool, &request, "methods", options.methods);
    request.project = (char *)options.project;
    request.workspace = (char *)options.workspace;
    request.lasting = options.lasting;
    return client_get(client, METHOD_TOKEN_MINT, &request, &token_type, error);
}

const struct bothy_token *bothy_token_identify(struct bothy *client, struct bothy_error *error) {
    Bothy__V1__TokenServiceIdentifyRequest request = BOTHY__V1__TOKEN_SERVICE_IDENTIFY_REQUEST__INIT;
    return client_get(client, METHOD_TOKEN_IDENTIFY, &request, &token_type, error);
}

const struct bothy_token_list *bothy_token_list(struct bothy *client, const struct bothy_token_filter *given,
                                                struct bothy_error *error) {
    struct bothy_token_filter filter;
    struct err err;
    if (options_read(&filter, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__TokenServiceListRequest request = BOTHY__V1__TOKEN_SERVICE_LIST_REQUEST__INIT;
    request.principal = (char *)filter.principal;
    request.prefix = (char *)filter.prefix;
    return client_list(client, METHOD_TOKEN_LIST, &request, &token_type, error);
}

const struct bothy_revocation *bothy_token_revoke(struct bothy *client, const char *token, struct bothy_error *error) {
    Bothy__V1__TokenServiceRevokeRequest request = BOTHY__V1__TOKEN_SERVICE_REVOKE_REQUEST__INIT;
    request.token = (char *)token;
    return client_get(client, METHOD_TOKEN_REVOKE, &request, &revocation_type, error);
}
