/* VolumeService. */
#include "tools/sdk/c/calls/mount.h"
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/calls/scheduling.h"
#include "tools/sdk/c/core/member.h"

static void describe_user(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__VolumeUser *from = message;
    *(struct bothy_volume_user *)item = (struct bothy_volume_user){ from->workspace, from->workspace_id,
                                                                    result_os_text(pool, from->path), from->read_only };
}

static const struct result_type user_type = { sizeof(struct bothy_volume_user), describe_user };

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Volume *from = message;
    *(struct bothy_volume *)item = (struct bothy_volume){
        .id = from->id,
        .name = from->name,
        .tenant = from->tenant,
        .project = from->project,
        .node = from->node,
        .labels = result_pairs(pool, MESSAGE_PAIRS(from->labels), from->n_labels),
        .users = result_members(pool, from, "users", &user_type),
        .size_bytes = from->size_bytes,
        .used_bytes = from->used_bytes,
        .create_time_us = result_time_us(from->create_time),
        .cache = from->cache,
        .storage = result_member(pool, from->storage, &storage_type),
        .created = member_flag(response, "created"),
    };
}

static const struct result_type volume_type = { sizeof(struct bothy_volume), describe };

/* If this fails, the public function has ended. */
static int set_project(struct bothy *client, void *request, const struct bothy_volume_filter *given,
                       struct bothy_error *error) {
    struct bothy_volume_filter filter;
    struct err err;
    if (options_read(&filter, given, &err) < 0) return client_end(client, -1, &err, error);
    MEMBER(request, "project", const char *) = filter.project;
    return 0;
}

const struct bothy_volume *bothy_volume_create(struct bothy *client, const char *name,
                                               const struct bothy_volume_options *given, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__VolumeServiceCreateRequest request = BOTHY__V1__VOLUME_SERVICE_CREATE_REQUEST__INIT;
    struct bothy_volume_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0 ||
        request_set_pairs(&pool, &request, "labels", options.labels, NULL, &err) < 0)
        return client_refuse(client, &err, error);
    request.name = request_text(&pool, name);
    request.project = request_text(&pool, options.project);
    request.size_bytes = options.size_bytes;
    request.cache = options.cache;
    return client_get(client, METHOD_VOLUME_CREATE, &request, &volume_type, error);
}

const struct bothy_volume *bothy_volume_get(struct bothy *client, const char *volume,
                                            const struct bothy_volume_filter *filter, struct bothy_error *error) {
    Bothy__V1__VolumeServiceGetRequest request = BOTHY__V1__VOLUME_SERVICE_GET_REQUEST__INIT;
    request.volume = (char *)volume;
    if (set_project(client, &request, filter, error) < 0) return NULL;
    return client_get(client, METHOD_VOLUME_GET, &request, &volume_type, error);
}

const struct bothy_volume_list *bothy_volume_list(struct bothy *client, const struct bothy_volume_filter *filter,
                                                  struct bothy_error *error) {
    Bothy__V1__VolumeServiceListRequest request = BOTHY__V1__VOLUME_SERVICE_LIST_REQUEST__INIT;
    if (set_project(client, &request, filter, error) < 0) return NULL;
    return client_list(client, METHOD_VOLUME_LIST, &request, &volume_type, error);
}

int bothy_volume_attach(struct bothy *client, const char *workspace, const struct bothy_mount *mount,
                        struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__VolumeServiceAttachRequest request = BOTHY__V1__VOLUME_SERVICE_ATTACH_REQUEST__INIT;
    struct err err;
    request.workspace = (char *)workspace;
    if (!(request.mount = mount_request(&pool, mount, &err))) return client_end(client, -1, &err, error);
    return client_tell(client, METHOD_VOLUME_ATTACH, &request, error);
}

int bothy_volume_detach(struct bothy *client, const char *workspace, const char *volume, struct bothy_error *error) {
    Bothy__V1__VolumeServiceDetachRequest request = BOTHY__V1__VOLUME_SERVICE_DETACH_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.volume = (char *)volume;
    return client_tell(client, METHOD_VOLUME_DETACH, &request, error);
}

int bothy_volume_delete(struct bothy *client, const char *volume, const struct bothy_volume_filter *filter,
                        struct bothy_error *error) {
    Bothy__V1__VolumeServiceDeleteRequest request = BOTHY__V1__VOLUME_SERVICE_DELETE_REQUEST__INIT;
    request.volume = (char *)volume;
    if (set_project(client, &request, filter, error) < 0) return -1;
    return client_tell(client, METHOD_VOLUME_DELETE, &request, error);
}
