/* SnapshotService/Diff. */
#include "tools/sdk/c/calls/request.h"

struct differ {
    bothy_file_change_fn *on_change;
    void *context;
};

static void describe_version(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__FileVersion *from = message;
    *(struct bothy_file_version *)item = (struct bothy_file_version){
        .type = result_word(pool, &bothy__v1__file_type__descriptor, (int)from->type),
        .link_target = result_os_text(pool, from->link_target),
        .uid = from->uid,
        .gid = from->gid,
        .mode = from->mode,
        .size_bytes = from->size_bytes,
    };
}

static const struct result_type version_type = { sizeof(struct bothy_file_version), describe_version };

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__FileChange *from = message;
    *(struct bothy_file_change *)item = (struct bothy_file_change){
        .path = result_os_text(pool, from->path),
        .type = result_word(pool, &bothy__v1__file_change_type__descriptor, (int)from->type),
        .before = result_member(pool, from->before, &version_type),
        .after = result_member(pool, from->after, &version_type),
        .patch = result_bytes(pool, from->patch),
        .patch_size = from->patch.len,
        .no_patch_reason = from->no_patch_reason,
    };
}

const struct result_type file_change_type = { sizeof(struct bothy_file_change), describe };

static int deliver(void *ctx, const void *message, struct err *err) {
    const struct differ *differ = ctx;
    const Bothy__V1__SnapshotServiceDiffResponse *response = message;
    for (size_t i = 0; i < response->n_changes; i++) {
        const struct bothy_file_change *change = result_part(response->changes[i], &file_change_type);
        if (result_handed(change, differ->on_change(differ->context, change), err) < 0) return -1;
    }
    return 0;
}

int bothy_snapshot_diff(struct bothy *client, const char *workspace, const char *snapshot,
                        const struct bothy_diff_options *given, bothy_file_change_fn *on_change, void *context,
                        struct bothy_error *error) {
    struct bothy_diff_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_end(client, -1, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__SnapshotServiceDiffRequest request = BOTHY__V1__SNAPSHOT_SERVICE_DIFF_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.snapshot = (char *)snapshot;
    request.to_snapshot = (char *)options.to_snapshot;
    request.text = options.text;
    request_set_strings(&pool, &request, "paths", options.paths);
    return client_stream(client, METHOD_SNAPSHOT_DIFF, &request, deliver, &(struct differ){ on_change, context },
                         error);
}
