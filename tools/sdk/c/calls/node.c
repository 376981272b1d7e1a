/* NodeService. */
#include "tools/sdk/c/core/client.h"

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    static const Bothy__V1__Resources none = BOTHY__V1__RESOURCES__INIT;
    const Bothy__V1__Node *from = message;
    const Bothy__V1__Resources *capacity = from->capacity ?: &none, *reserved = from->reserved ?: &none;
    *(struct bothy_node *)item = (struct bothy_node){
        .name = from->name,
        .state = result_word(pool, &bothy__v1__node_state__descriptor, (int)from->state),
        .cpu_millicores = capacity->cpu_millicores,
        .cpu_reserved_millicores = reserved->cpu_millicores,
        .memory_bytes = capacity->memory_bytes,
        .memory_reserved_bytes = reserved->memory_bytes,
        .workspace_count = from->workspace_count,
        .sandbox_count = from->sandbox_count,
        .images = result_strings(pool, from->images, from->n_images),
    };
}

static const struct result_type node_type = { sizeof(struct bothy_node), describe };

const struct bothy_node_list *bothy_node_list(struct bothy *client, struct bothy_error *error) {
    Bothy__V1__NodeServiceListRequest request = BOTHY__V1__NODE_SERVICE_LIST_REQUEST__INIT;
    return client_list(client, METHOD_NODE_LIST, &request, &node_type, error);
}
