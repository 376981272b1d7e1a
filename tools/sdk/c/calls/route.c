/* RouteService and ShareService. */
#include "tools/sdk/c/calls/request.h"

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Route *from = message;
    *(struct bothy_route *)item = (struct bothy_route){
        .url = from->url,
        .name = from->name,
        .workspace = from->workspace,
        .workspace_id = from->workspace_id,
        .port = from->every_port ? BOTHY_EVERY_PORT : from->port,
        .environment = from->environment,
        .is_public = from->public_,
        .host_header = result_word(pool, &bothy__v1__host_header__descriptor, (int)from->host_header),
        .protocol = result_word(pool, &bothy__v1__app_protocol__descriptor, (int)from->protocol),
        .unconfirmed_edges = result_names(pool, response, "unconfirmed_edges"),
    };
}

static const struct result_type route_type = { sizeof(struct bothy_route), describe };

const struct bothy_route *bothy_route_create(struct bothy *client, const char *workspace, uint32_t port,
                                             const struct bothy_route_options *given, struct bothy_error *error) {
    struct bothy_route_options options;
    struct err err;
    Bothy__V1__RouteServiceCreateRequest request = BOTHY__V1__ROUTE_SERVICE_CREATE_REQUEST__INIT;
    if (options_read(&options, given, &err) < 0 ||
        request_set_word(&request, "host_header", options.host_header, &err) < 0 ||
        request_set_word(&request, "protocol", options.protocol, &err) < 0)
        return client_refuse(client, &err, error);
    request.workspace = (char *)workspace;
    request.every_port = port == BOTHY_EVERY_PORT;
    request.port = request.every_port ? 0 : port;
    request.public_ = options.is_public;
    request.name = (char *)options.name;
    return client_get(client, METHOD_ROUTE_CREATE, &request, &route_type, error);
}

const struct bothy_route_list *bothy_route_list(struct bothy *client, const char *workspace,
                                                struct bothy_error *error) {
    Bothy__V1__RouteServiceListRequest request = BOTHY__V1__ROUTE_SERVICE_LIST_REQUEST__INIT;
    request.workspace = (char *)workspace;
    return client_list(client, METHOD_ROUTE_LIST, &request, &route_type, error);
}

const struct bothy_revocation *bothy_route_delete(struct bothy *client, const char *workspace, uint32_t port,
                                                  struct bothy_error *error) {
    Bothy__V1__RouteServiceDeleteRequest request = BOTHY__V1__ROUTE_SERVICE_DELETE_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.every_port = port == BOTHY_EVERY_PORT;
    request.port = request.every_port ? 0 : port;
    return client_get(client, METHOD_ROUTE_DELETE, &request, &revocation_type, error);
}

const struct bothy_revocation *bothy_route_delete_name(struct bothy *client, const char *name, bool release,
                                                       struct bothy_error *error) {
    Bothy__V1__RouteServiceDeleteRequest request = BOTHY__V1__ROUTE_SERVICE_DELETE_REQUEST__INIT;
    request.name = (char *)name;
    request.release = release;
    return client_get(client, METHOD_ROUTE_DELETE, &request, &revocation_type, error);
}

static void describe_proof(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__RouteServiceGetProofResponse *from = response;
    *(struct bothy_proof *)item = (struct bothy_proof){ from->record_name, from->record_value };
}

const struct bothy_proof *bothy_route_get_proof(struct bothy *client, const char *domain, struct bothy_error *error) {
    static const struct result_type proof_type = { sizeof(struct bothy_proof), describe_proof };
    Bothy__V1__RouteServiceGetProofRequest request = BOTHY__V1__ROUTE_SERVICE_GET_PROOF_REQUEST__INIT;
    request.domain = (char *)domain;
    return client_get(client, METHOD_ROUTE_GET_PROOF, &request, &proof_type, error);
}

static void describe_share(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Share *from = message;
    *(struct bothy_share *)item = (struct bothy_share){
        .id = from->id,
        .url = from->url,
        .workspace_id = from->workspace_id,
        .principal = from->principal,
        .note = from->note,
        .create_time_us = result_time_us(from->create_time),
        .expire_time_us = result_time_us(from->expire_time),
    };
}

static const struct result_type share_type = { sizeof(struct bothy_share), describe_share };

const struct bothy_share *bothy_share_create(struct bothy *client, const char *workspace, uint32_t port,
                                             const struct bothy_share_options *given, struct bothy_error *error) {
    struct bothy_share_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__ShareServiceCreateRequest request = BOTHY__V1__SHARE_SERVICE_CREATE_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.port = port;
    request.route = (char *)options.route;
    request.lifetime = request_duration(&pool, options.lifetime_ms);
    request.path = (char *)options.path;
    request.note = (char *)options.note;
    return client_get(client, METHOD_SHARE_CREATE, &request, &share_type, error);
}

const struct bothy_share_list *bothy_share_list(struct bothy *client, const char *workspace,
                                                struct bothy_error *error) {
    Bothy__V1__ShareServiceListRequest request = BOTHY__V1__SHARE_SERVICE_LIST_REQUEST__INIT;
    request.workspace = (char *)workspace;
    return client_list(client, METHOD_SHARE_LIST, &request, &share_type, error);
}

const struct bothy_revocation *bothy_share_revoke(struct bothy *client, const char *share, struct bothy_error *error) {
    Bothy__V1__ShareServiceRevokeRequest request = BOTHY__V1__SHARE_SERVICE_REVOKE_REQUEST__INIT;
    request.share = (char *)share;
    return client_get(client, METHOD_SHARE_REVOKE, &request, &revocation_type, error);
}
