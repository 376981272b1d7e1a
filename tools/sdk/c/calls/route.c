/* RouteService. */
#include "tools/sdk/c/core/client.h"

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Route *from = message;
    *(struct bothy_route *)item = (struct bothy_route){
        .url = from->url, .workspace_id = from->workspace_id, .port = from->port, .is_public = from->public_
    };
}

static const struct result_type route_type = { sizeof(struct bothy_route), describe };

const struct bothy_route *bothy_route_create(struct bothy *client, const char *workspace, uint32_t port,
                                             const struct bothy_route_options *given, struct bothy_error *error) {
    struct bothy_route_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__RouteServiceCreateRequest request = BOTHY__V1__ROUTE_SERVICE_CREATE_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.port = port;
    request.public_ = options.is_public;
    return client_get(client, METHOD_ROUTE_CREATE, &request, &route_type, error);
}

const struct bothy_route_list *bothy_route_list(struct bothy *client, const char *workspace,
                                                struct bothy_error *error) {
    Bothy__V1__RouteServiceListRequest request = BOTHY__V1__ROUTE_SERVICE_LIST_REQUEST__INIT;
    request.workspace = (char *)workspace;
    return client_list(client, METHOD_ROUTE_LIST, &request, &route_type, error);
}

int bothy_route_delete(struct bothy *client, const char *workspace, uint32_t port, struct bothy_error *error) {
    Bothy__V1__RouteServiceDeleteRequest request = BOTHY__V1__ROUTE_SERVICE_DELETE_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.port = port;
    return client_tell(client, METHOD_ROUTE_DELETE, &request, error);
}
