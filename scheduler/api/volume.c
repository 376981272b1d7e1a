#include "scheduler/state/volume.h"
#include "common/base/clock.h"
#include "proto/wire/caller.h"
#include "scheduler/api/api.h"
#include "scheduler/api/draft.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/tenancy.h"

#define USERS_LISTED_MAX 100

static Volume *describe(const struct state *state, const Volume *volume) {
    Bothy__V1__VolumeUser users[USERS_LISTED_MAX], *list[USERS_LISTED_MAX];
    Volume view = *volume;
    view.users = list;
    view.n_users = 0;
    struct key prefix = state_key(volume->id, "");
    MAP_FOREACH_PREFIX(entry, &state->volume_users, prefix.text) {
        const struct workspace *workspace = state_user_workspace(state, entry->key);
        if (!workspace) continue;
        if (view.n_users == USERS_LISTED_MAX) break;
        const Mount *mount = ((const Attachment *)entry->value)->mount;
        Bothy__V1__VolumeUser *user = list[view.n_users] = &users[view.n_users];
        bothy__v1__volume_user__init(user);
        user->workspace = workspace->stored->placement->name;
        user->workspace_id = workspace->stored->placement->id;
        user->path = mount->path;
        user->read_only = mount->read_only;
        view.n_users++;
    }
    const StoredVolume *stored = state_get(state, KIND_VOLUME, volume->id);
    const struct node *node = volume->cache ? NULL : map_get(&state->nodes, volume->node);
    const VolumeStatus *status = node ? map_get(&node->volume_statuses, volume->id) : NULL;
    struct storage_view storage;
    if (node)
        view.storage = api_describe_storage(&storage, status ? status->storage : NULL, stored->custody,
                                            volume->create_time ? timestamp_us(volume->create_time) : 0);
    return message_clone(&view);
}

static const StoredVolume *find(const struct state *state, const struct call *call, char *project, const char *name,
                                struct err *err) {
    if (spec_confine(&project, call_header(call), err) < 0) return NULL;
    return volume_find(state, call_header(call)->tenant, project[0] ? project : NULL, name, err);
}

static const StoredVolume *get_or_create(struct state *state, Volume draft, bool *ret_created, struct err *err) {
    const StoredVolume *existing = volume_find(state, draft.tenant, draft.project, draft.name, err);
    const char *difference = existing ? volume_difference(&draft, existing->volume) : NULL;
    *ret_created = !existing;
    if (difference)
        err_set(err, ERR_ALREADY_EXISTS, 0,
                "there is already a %s \"%s\", with a different %s; choose another name, or delete it",
                existing->volume->cache ? "cache" : "volume", draft.name, difference);
    if (existing) return difference ? NULL : existing;
    int64_t now_us = clock_wall_us();
    Google__Protobuf__Timestamp now = timestamp_from_us(now_us);
    draft.create_time = &now;
    if (volume_complete(&draft, err) < 0 || tenancy_admit_volumes(state, draft.tenant, 1, draft.size_bytes, err) < 0 ||
        !tenancy_ensure_project(state, draft.tenant, draft.project, now_us, err))
        return NULL;
    return volume_create(state, &draft);
}

void api_volume_create(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__VolumeServiceCreateRequest *request = message;
    char id[ID_CHARS + 1];
    crypto_random_word(id, ID_CHARS);
    Volume draft = BOTHY__V1__VOLUME__INIT;
    draft.id = id;
    draft.name = request->name;
    draft.tenant = call_header(call)->tenant;
    draft.project = request->project;
    draft.cache = request->cache;
    draft.size_bytes = request->size_bytes;
    draft.n_labels = request->n_labels;
    draft.labels = (void *)request->labels;
    struct err err;
    if (spec_confine(&draft.project, call_header(call), &err) < 0) return call_close(call, &err);
    if (!draft.project[0]) draft.project = "default";
    bool created;
    const StoredVolume *stored = get_or_create(&scheduler->state, draft, &created, &err);
    if (!stored) return call_close(call, &err);
    Bothy__V1__VolumeServiceCreateResponse response = BOTHY__V1__VOLUME_SERVICE_CREATE_RESPONSE__INIT;
    response.volume = describe(&scheduler->state, stored->volume);
    response.created = created;
    waiter_reply_when_saved(scheduler, call, &response);
    message_free(response.volume);
}

void api_volume_get(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__VolumeServiceGetRequest *request = message;
    struct err err;
    const StoredVolume *stored = find(&scheduler->state, call, request->project, request->volume, &err);
    if (!stored) return call_close(call, &err);
    Bothy__V1__VolumeServiceGetResponse response = BOTHY__V1__VOLUME_SERVICE_GET_RESPONSE__INIT;
    response.volume = describe(&scheduler->state, stored->volume);
    call_reply(call, &response);
    message_free(response.volume);
}

struct listing {
    const struct state *state;
    const CallHeader *caller;
    const char *project;
};

static void *describe_if_wanted(const void *stored, const void *ctx) {
    const struct listing *listing = ctx;
    const Volume *volume = ((const StoredVolume *)stored)->volume;
    bool wanted = caller_reaches(listing->caller, volume->tenant, volume->project, "") &&
                  (!listing->project[0] || text_equal(listing->project, volume->project));
    return wanted ? describe(listing->state, volume) : NULL;
}

void api_volume_list(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__VolumeServiceListRequest *request = message;
    page_reply(call, request, &scheduler->state.volume_names, page_prefix(call).text, describe_if_wanted,
               &(struct listing){ &scheduler->state, call_header(call), request->project });
}

void api_volume_delete(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    struct state *state = &scheduler->state;
    const Bothy__V1__VolumeServiceDeleteRequest *request = message;
    struct err err;
    const StoredVolume *stored = find(state, call, request->project, request->volume, &err);
    if (!stored || volume_check_unused(state, stored->volume, &err) < 0) return call_close(call, &err);
    volume_delete(state, stored);
    Bothy__V1__VolumeServiceDeleteResponse response = BOTHY__V1__VOLUME_SERVICE_DELETE_RESPONSE__INIT;
    waiter_reply_when_saved(scheduler, call, &response);
}

void api_volume_attach(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    struct state *state = &scheduler->state;
    const Bothy__V1__VolumeServiceAttachRequest *request = message;
    struct workspace *workspace = api_find_revisable(scheduler, call, request->workspace);
    if (!workspace) return;
    if (!request->mount) return call_refuse(call, ERR_INVALID_ARGUMENT, "`mount` is missing; give a volume and a path");
    scoped(drop_mem) struct draft *draft = draft_new(&scheduler->state, call);
    Placement *revised = &draft->placement;
    *revised = *workspace->stored->placement;
    if (mounting_has(revised, request->mount))
        return call_reply(call,
                          &(Bothy__V1__VolumeServiceAttachResponse)BOTHY__V1__VOLUME_SERVICE_ATTACH_RESPONSE__INIT);
    for (size_t i = 0; i < revised->n_attachments; i++) mounting_keep(&draft->mounting, revised->attachments[i]);
    struct err err;
    if (draft_add_mount(draft, state, request->mount, &err) < 0 ||
        tenancy_admit_volumes(state, revised->tenant, draft->mounting.new_count, VOLUME_SIZE_DEFAULT_BYTES, &err) < 0)
        return call_close(call, &err);
    mounting_commit(&draft->mounting, state, revised);
    api_revise(scheduler, call, workspace, *revised);
}

void api_volume_detach(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__VolumeServiceDetachRequest *request = message;
    struct workspace *workspace = api_find_revisable(scheduler, call, request->workspace);
    if (!workspace) return;
    Placement revised = *workspace->stored->placement;
    Attachment *kept[MOUNTS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < revised.n_attachments; i++) {
        const Volume *volume = revised.attachments[i]->volume;
        if (!text_equal(request->volume, volume->name) && !text_equal(request->volume, volume->id))
            kept[count++] = revised.attachments[i];
    }
    if (count == revised.n_attachments)
        return call_refuse(call, ERR_VOLUME_NOT_FOUND,
                           "the workspace %s has no volume \"%.80s\"; `bothy get` shows its own", revised.name,
                           request->volume);
    revised.n_attachments = count;
    revised.attachments = kept;
    api_revise(scheduler, call, workspace, revised);
}
