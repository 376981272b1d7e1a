/* PrincipalService. */
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Principal *from = message;
    *(struct bothy_principal *)item = (struct bothy_principal){
        .name = from->name,
        .kind = result_word(pool, &bothy__v1__principal_kind__descriptor, (int)from->kind),
        .role = result_word(pool, &bothy__v1__role__descriptor, (int)from->role),
        .tenant = from->tenant,
        .create_time_us = result_time_us(from->create_time),
        .created = member_flag(response, "created"),
        .unconfirmed_edges = result_names(pool, response, "unconfirmed_edges"),
    };
}

static const struct result_type principal_type = { sizeof(struct bothy_principal), describe };

const struct bothy_principal *bothy_principal_create(struct bothy *client, const char *name,
                                                     const struct bothy_principal_options *given,
                                                     struct bothy_error *error) {
    Bothy__V1__PrincipalServiceCreateRequest request = BOTHY__V1__PRINCIPAL_SERVICE_CREATE_REQUEST__INIT;
    struct bothy_principal_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0 || request_set_word(&request, "role", options.role, &err) < 0 ||
        request_set_word(&request, "kind", options.kind, &err) < 0)
        return client_refuse(client, &err, error);
    request.name = (char *)name;
    return client_get(client, METHOD_PRINCIPAL_CREATE, &request, &principal_type, error);
}

const struct bothy_principal_list *bothy_principal_list(struct bothy *client, struct bothy_error *error) {
    Bothy__V1__PrincipalServiceListRequest request = BOTHY__V1__PRINCIPAL_SERVICE_LIST_REQUEST__INIT;
    return client_list(client, METHOD_PRINCIPAL_LIST, &request, &principal_type, error);
}

const struct bothy_principal *bothy_principal_update(struct bothy *client, const char *name,
                                                     const struct bothy_principal_options *given,
                                                     struct bothy_error *error) {
    Bothy__V1__PrincipalServiceUpdateRequest request = BOTHY__V1__PRINCIPAL_SERVICE_UPDATE_REQUEST__INIT;
    struct bothy_principal_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0 || request_set_word(&request, "role", options.role, &err) < 0)
        return client_refuse(client, &err, error);
    if (is_set(options.kind)) {
        err_set(&err, ERR_INVALID_ARGUMENT, 0, "a principal's kind cannot change; leave it NULL");
        return client_refuse(client, &err, error);
    }
    request.name = (char *)name;
    return client_get(client, METHOD_PRINCIPAL_UPDATE, &request, &principal_type, error);
}

const struct bothy_revocation *bothy_principal_delete(struct bothy *client, const char *name,
                                                      struct bothy_error *error) {
    Bothy__V1__PrincipalServiceDeleteRequest request = BOTHY__V1__PRINCIPAL_SERVICE_DELETE_REQUEST__INIT;
    request.name = (char *)name;
    return client_get(client, METHOD_PRINCIPAL_DELETE, &request, &revocation_type, error);
}
