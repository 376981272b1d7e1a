/* ClusterService. */
#include "bothy/v1/cluster.pb-c.h"
#include "tools/sdk/c/calls/content.h"
#include "tools/sdk/c/core/client.h"

static void describe_wait(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Wait *from = message;
    *(struct bothy_wait *)item = (struct bothy_wait){
        .kind = result_word(pool, &bothy__v1__wait_kind__descriptor, (int)from->kind),
        .tenant = from->tenant,
        .name = from->name,
        .node = from->node,
        .message = from->message,
        .node_reasons = result_pairs(pool, MESSAGE_PAIRS(from->node_reasons), from->n_node_reasons),
        .cpu_millicores = from->resources ? from->resources->cpu_millicores : 0,
        .memory_bytes = from->resources ? from->resources->memory_bytes : 0,
        .position = from->position,
        .deadline_time_us = result_time_us(from->deadline_time),
    };
}

const struct bothy_explanation *bothy_cluster_explain(struct bothy *client, const char *name,
                                                      struct bothy_error *error) {
    static const struct result_type type = { sizeof(struct bothy_wait), describe_wait };
    Bothy__V1__ClusterServiceExplainRequest request = BOTHY__V1__CLUSTER_SERVICE_EXPLAIN_REQUEST__INIT;
    request.name = (char *)name;
    Bothy__V1__ClusterServiceExplainResponse *response = client_ask(client, METHOD_CLUSTER_EXPLAIN, &request, error);
    if (!response) return NULL;
    struct bothy_explanation *explanation = result_new(sizeof *explanation, response);
    *explanation = (struct bothy_explanation){ result_members(result_pool(explanation), response, "waits", &type),
                                               response->total_count };
    return explanation;
}

const struct bothy_copied *bothy_cluster_backup(struct bothy *client, const struct bothy_sink *sink,
                                                struct bothy_error *error) {
    Bothy__V1__ClusterServiceBackupRequest request = BOTHY__V1__CLUSTER_SERVICE_BACKUP_REQUEST__INIT;
    return content_download(client, METHOD_CLUSTER_BACKUP, &request, sink, error);
}

static void describe_restoration(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__ClusterServiceRestoreResponse *from = message;
    *(struct bothy_restoration *)item =
        (struct bothy_restoration){ from->restored_count, from->kept_count, result_time_us(from->backup_time) };
}

const struct bothy_restoration *bothy_cluster_restore(struct bothy *client, const struct bothy_source *source,
                                                      struct bothy_error *error) {
    static const struct result_type type = { sizeof(struct bothy_restoration), describe_restoration };
    Bothy__V1__ClusterServiceRestoreRequest request = BOTHY__V1__CLUSTER_SERVICE_RESTORE_REQUEST__INIT;
    return result_item(content_send(client, METHOD_CLUSTER_RESTORE, &request, source, error), &type);
}

static void describe_collection(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__ClusterServiceCollectResponse *from = message;
    *(struct bothy_collection *)item =
        (struct bothy_collection){ from->removed_count, from->removed_bytes, from->needed_bytes, from->spared_bytes };
}

const struct bothy_collection *bothy_cluster_collect(struct bothy *client, bool dry_run, struct bothy_error *error) {
    static const struct result_type type = { sizeof(struct bothy_collection), describe_collection };
    Bothy__V1__ClusterServiceCollectRequest request = BOTHY__V1__CLUSTER_SERVICE_COLLECT_REQUEST__INIT;
    request.dry_run = dry_run;
    return client_get(client, METHOD_CLUSTER_COLLECT, &request, &type, error);
}
