/* NodeService. */
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/client.h"
#include "tools/sdk/c/core/member.h"
#include "tools/sdk/c/core/options.h"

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
        .labels = result_pairs(pool, MESSAGE_PAIRS(from->labels), from->n_labels),
        .tenant = from->tenant,
        .refusal = from->refusal,
        .public_key = from->public_key,
        .version = from->version,
        .volume_count = from->volume_count,
        .cordoned = from->cordoned,
        .draining = from->draining,
        .drained = from->drained,
    };
}

static const struct result_type node_type = { sizeof(struct bothy_node), describe };

const struct bothy_node_list *bothy_node_list(struct bothy *client, struct bothy_error *error) {
    Bothy__V1__NodeServiceListRequest request = BOTHY__V1__NODE_SERVICE_LIST_REQUEST__INIT;
    return client_list(client, METHOD_NODE_LIST, &request, &node_type, error);
}

static const struct bothy_node *ask_about(struct bothy *client, enum method_id method, const char *node,
                                          struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    void *request = request_message(&pool, method_request(method_get(method)));
    MEMBER(request, "node", char *) = request_text(&pool, node);
    return client_get(client, method, request, &node_type, error);
}

const struct bothy_node *bothy_node_get(struct bothy *client, const char *node, struct bothy_error *error) {
    return ask_about(client, METHOD_NODE_GET, node, error);
}

const struct bothy_node *bothy_node_cordon(struct bothy *client, const char *node, struct bothy_error *error) {
    return ask_about(client, METHOD_NODE_CORDON, node, error);
}

const struct bothy_node *bothy_node_uncordon(struct bothy *client, const char *node, struct bothy_error *error) {
    return ask_about(client, METHOD_NODE_UNCORDON, node, error);
}

const struct bothy_node *bothy_node_drain(struct bothy *client, const char *node, struct bothy_error *error) {
    return ask_about(client, METHOD_NODE_DRAIN, node, error);
}

const struct bothy_node *bothy_node_rotate_key(struct bothy *client, const char *node, struct bothy_error *error) {
    return ask_about(client, METHOD_NODE_ROTATE_KEY, node, error);
}

const struct bothy_node *bothy_node_revoke(struct bothy *client, const char *node, struct bothy_error *error) {
    return ask_about(client, METHOD_NODE_REVOKE, node, error);
}

static int set_options(struct pool *pool, void *request, const char *node, const struct bothy_node_options *given,
                       struct bothy_node_options *ret_options, struct err *err) {
    if (options_read(ret_options, given, err) < 0) return -1;
    MEMBER(request, "node", char *) = request_text(pool, node);
    MEMBER(request, "dedicate_to", char *) = request_text(pool, ret_options->dedicate_to);
    return request_set_pairs(pool, request, "labels", ret_options->labels, NULL, err);
}

const struct bothy_node *bothy_node_update(struct bothy *client, const char *node,
                                           const struct bothy_node_options *given, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__NodeServiceUpdateRequest request = BOTHY__V1__NODE_SERVICE_UPDATE_REQUEST__INIT;
    struct bothy_node_options options;
    struct err err;
    if (set_options(&pool, &request, node, given, &options, &err) < 0) return client_refuse(client, &err, error);
    request_set_strings(&pool, &request, "remove_labels", options.remove_labels);
    request.open_to_all = options.open_to_all;
    return client_get(client, METHOD_NODE_UPDATE, &request, &node_type, error);
}

static void describe_invitation(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__NodeServiceInviteResponse *from = message;
    *(struct bothy_invitation *)item = (struct bothy_invitation){ from->secret, result_time_us(from->expire_time) };
}

const struct bothy_invitation *bothy_node_invite(struct bothy *client, const char *node,
                                                 const struct bothy_node_options *given, struct bothy_error *error) {
    static const struct result_type type = { sizeof(struct bothy_invitation), describe_invitation };
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__NodeServiceInviteRequest request = BOTHY__V1__NODE_SERVICE_INVITE_REQUEST__INIT;
    struct bothy_node_options options;
    struct err err;
    if (set_options(&pool, &request, node, given, &options, &err) < 0) return client_refuse(client, &err, error);
    request.lifetime = request_duration(&pool, options.lifetime_ms);
    return client_get(client, METHOD_NODE_INVITE, &request, &type, error);
}

static void describe_membership(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__NodeServiceJoinResponse *from = message;
    *(struct bothy_membership *)item =
        (struct bothy_membership){ from->name, from->scheduler_key, from->billing_key,
                                   result_strings(pool, from->scheduler_addresses, from->n_scheduler_addresses),
                                   result_strings(pool, from->billing_addresses, from->n_billing_addresses) };
}

const struct bothy_membership *bothy_node_join(struct bothy *client, const char *public_key,
                                               struct bothy_error *error) {
    static const struct result_type type = { sizeof(struct bothy_membership), describe_membership };
    Bothy__V1__NodeServiceJoinRequest request = BOTHY__V1__NODE_SERVICE_JOIN_REQUEST__INIT;
    request.public_key = (char *)public_key;
    return client_get(client, METHOD_NODE_JOIN, &request, &type, error);
}

int bothy_node_delete(struct bothy *client, const char *node, struct bothy_error *error) {
    Bothy__V1__NodeServiceDeleteRequest request = BOTHY__V1__NODE_SERVICE_DELETE_REQUEST__INIT;
    request.node = (char *)node;
    return client_tell(client, METHOD_NODE_DELETE, &request, error);
}
