/* SnapshotService, apart from Diff. */
#include "tools/sdk/c/calls/content.h"
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Snapshot *from = message;
    *(struct bothy_snapshot *)item = (struct bothy_snapshot){
        .id = from->id,
        .name = from->name,
        .workspace_id = from->workspace_id,
        .labels = result_pairs(pool, MESSAGE_PAIRS(from->labels), from->n_labels),
        .create_time_us = result_time_us(from->create_time),
        .expire_time_us = result_time_us(from->expire_time),
        .size_bytes = from->size_bytes,
        .keep = from->keep,
        .stored = from->stored,
    };
}

static const struct result_type snapshot_type = { sizeof(struct bothy_snapshot), describe };

/* For Create and Import. */
static int set_new(struct pool *pool, void *request, const char *workspace, const char *name,
                   const struct bothy_snapshot_options *given, struct err *err) {
    struct bothy_snapshot_options options;
    if (options_read(&options, given, err) < 0) return -1;
    MEMBER(request, "workspace", const char *) = workspace;
    MEMBER(request, "name", char *) = request_text(pool, name);
    MEMBER(request, "keep", protobuf_c_boolean) = options.keep;
    MEMBER(request, "replace", protobuf_c_boolean) = options.replace;
    if (member_field(request, "allow_other_image"))
        MEMBER(request, "allow_other_image", protobuf_c_boolean) = options.allow_other_image;
    else
        MEMBER(request, "store_later", protobuf_c_boolean) = options.store_later;
    return request_set_pairs(pool, request, "labels", options.labels, NULL, err);
}

const struct bothy_snapshot *bothy_snapshot_create(struct bothy *client, const char *workspace, const char *name,
                                                   const struct bothy_snapshot_options *options,
                                                   struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__SnapshotServiceCreateRequest request = BOTHY__V1__SNAPSHOT_SERVICE_CREATE_REQUEST__INIT;
    struct err err;
    if (set_new(&pool, &request, workspace, name, options, &err) < 0) return client_refuse(client, &err, error);
    return client_get(client, METHOD_SNAPSHOT_CREATE, &request, &snapshot_type, error);
}

const struct bothy_snapshot_list *bothy_snapshot_list(struct bothy *client, const char *workspace,
                                                      struct bothy_error *error) {
    Bothy__V1__SnapshotServiceListRequest request = BOTHY__V1__SNAPSHOT_SERVICE_LIST_REQUEST__INIT;
    request.workspace = (char *)workspace;
    return client_list(client, METHOD_SNAPSHOT_LIST, &request, &snapshot_type, error);
}

int bothy_snapshot_delete(struct bothy *client, const char *workspace, const char *snapshot,
                          struct bothy_error *error) {
    Bothy__V1__SnapshotServiceDeleteRequest request = BOTHY__V1__SNAPSHOT_SERVICE_DELETE_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.snapshot = (char *)snapshot;
    return client_tell(client, METHOD_SNAPSHOT_DELETE, &request, error);
}

int bothy_snapshot_restore(struct bothy *client, const char *workspace, const char *snapshot,
                           struct bothy_error *error) {
    Bothy__V1__SnapshotServiceRestoreRequest request = BOTHY__V1__SNAPSHOT_SERVICE_RESTORE_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.snapshot = (char *)snapshot;
    return client_tell(client, METHOD_SNAPSHOT_RESTORE, &request, error);
}

const struct bothy_copied *bothy_snapshot_export(struct bothy *client, const char *workspace, const char *snapshot,
                                                 const struct bothy_sink *sink, struct bothy_error *error) {
    Bothy__V1__SnapshotServiceExportRequest request = BOTHY__V1__SNAPSHOT_SERVICE_EXPORT_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.snapshot = (char *)snapshot;
    return content_download(client, METHOD_SNAPSHOT_EXPORT, &request, sink, error);
}

const struct bothy_snapshot *bothy_snapshot_import(struct bothy *client, const char *workspace, const char *name,
                                                   const struct bothy_snapshot_options *options,
                                                   const struct bothy_source *source, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__SnapshotServiceImportRequest request = BOTHY__V1__SNAPSHOT_SERVICE_IMPORT_REQUEST__INIT;
    struct err err;
    if (set_new(&pool, &request, workspace, name, options, &err) < 0) return client_refuse(client, &err, error);
    return result_item(content_send(client, METHOD_SNAPSHOT_IMPORT, &request, source, error), &snapshot_type);
}
