/* ProjectService. */
#include "tools/sdk/c/core/client.h"
#include "tools/sdk/c/core/member.h"

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Project *from = message;
    *(struct bothy_project *)item = (struct bothy_project){
        .name = from->name,
        .tenant = from->tenant,
        .create_time_us = result_time_us(from->create_time),
        .created = member_flag(response, "created"),
    };
}

static const struct result_type project_type = { sizeof(struct bothy_project), describe };

const struct bothy_project *bothy_project_create(struct bothy *client, const char *name, struct bothy_error *error) {
    Bothy__V1__ProjectServiceCreateRequest request = BOTHY__V1__PROJECT_SERVICE_CREATE_REQUEST__INIT;
    request.name = (char *)name;
    return client_get(client, METHOD_PROJECT_CREATE, &request, &project_type, error);
}

const struct bothy_project_list *bothy_project_list(struct bothy *client, struct bothy_error *error) {
    Bothy__V1__ProjectServiceListRequest request = BOTHY__V1__PROJECT_SERVICE_LIST_REQUEST__INIT;
    return client_list(client, METHOD_PROJECT_LIST, &request, &project_type, error);
}

int bothy_project_delete(struct bothy *client, const char *name, struct bothy_error *error) {
    Bothy__V1__ProjectServiceDeleteRequest request = BOTHY__V1__PROJECT_SERVICE_DELETE_REQUEST__INIT;
    request.project = (char *)name;
    return client_tell(client, METHOD_PROJECT_DELETE, &request, error);
}
