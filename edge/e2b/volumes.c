/* Volumes. Ours can be read only through a workspace, so one that no sandbox has gets a small workspace of its own. */
#include "edge/e2b/ask.h"
#include "edge/e2b/proof.h"

#define HOLDER_PREFIX "e2b-volume-"
#define HOLDER_PATH "/volume"
#define HOLDER_MEMORY_BYTES (64 * MIB)

typedef Bothy__V1__Volume Volume;
typedef Bothy__V1__VolumeServiceGetResponse Got;

static int release(struct ask *ask, const Volume *volume) {
    for (size_t i = 0; i < volume->n_users; i++)
        if (text_equal(text_after(volume->users[i]->workspace, HOLDER_PREFIX) ?: "", volume->id) &&
            TELL(ask, WORKSPACE_DELETE, "{ss}", "workspace", volume->users[i]->workspace_id) < 0 &&
            ask->err->reason != ERR_WORKSPACE_NOT_FOUND)
            return -1;
    return 0;
}

int volume_release(struct ask *ask, const char *volume) {
    scoped(drop_message) Got *got = ASK(ask, VOLUME_GET, "{ss}", "volume", volume);
    return got ? release(ask, got->volume) : -1;
}

json_t *volume_reach(struct ask *ask, const char *id) {
    scoped(drop_message) Got *got = ASK(ask, VOLUME_GET, "{ss}", "volume", id);
    if (!got) return NULL;
    const Volume *volume = got->volume;
    if (volume->n_users)
        return json_pack("{ss ss}", "workspace", volume->users[0]->workspace_id, "path", volume->users[0]->path);
    scoped(drop_message) Bothy__V1__WorkspaceServiceCreateResponse *made =
        ASK(ask, WORKSPACE_CREATE, "{ss+ ss s{sI sI} s[{ss ss}] s{ss ss}}", "name", HOLDER_PREFIX, volume->id,
            "project", volume->project, "resources", "memory_bytes", (json_int_t)HOLDER_MEMORY_BYTES, "disk_bytes",
            (json_int_t)HOLDER_MEMORY_BYTES, "mounts", "volume", volume->name, "path", HOLDER_PATH, "idle",
            "stop_after", "10s", "expire_after", "600s");
    return made ? json_pack("{ss ss}", "workspace", made->workspace->id, "path", HOLDER_PATH) : NULL;
}

static int reply_with(struct ask *ask, int status, const Volume *volume) {
    scoped(drop_mem) char *token = proof_for_volume(directory_lasting_key(errand_targets(ask->errand)->directory),
                                                    volume->id, errand_token_hash(ask->errand));
    return ask_reply(ask, status,
                     json_pack("{ss ss ss}", "volumeID", volume->id, "name", volume->name, "token", token));
}

static int create(struct ask *ask) {
    scoped(drop_message) Bothy__V1__VolumeServiceCreateResponse *made =
        ASK(ask, VOLUME_CREATE, "{ss}", "name", text_in(ask->body, "name"));
    if (made && !made->created)
        return REFUSE(ask, ALREADY_EXISTS, "there is already a volume \"%s\"; connect to it", made->volume->name);
    return made ? reply_with(ask, 201, made->volume) : -1;
}

static int get(struct ask *ask) {
    scoped(drop_message) Got *got = ASK(ask, VOLUME_GET, "{ss}", "volume", ask->words[0]);
    return got ? reply_with(ask, 200, got->volume) : -1;
}

static int add_listed(void *all, const void *item, struct err *err) {
    const Volume *volume = item;
    if (!volume->cache) json_array_append_new(all, json_pack("{ss ss}", "volumeID", volume->id, "name", volume->name));
    return 0;
}

static int list(struct ask *ask) {
    json_auto_t *all = json_array();
    if (ask_pages(ask, METHOD_VOLUME_LIST, json_pack("{ss}", "project", ask_project(ask)), "volumes", add_listed, all) <
        0)
        return -1;
    return ask_reply(ask, 200, json_incref(all));
}

static int destroy(struct ask *ask) {
    if (volume_release(ask, ask->words[0]) < 0 || TELL(ask, VOLUME_DELETE, "{ss}", "volume", ask->words[0]) < 0)
        return -1;
    return ask_reply(ask, 204, NULL);
}

const struct endpoint volume_endpoints[] = {
    { "POST", "/volumes", create },
    { "GET", "/volumes", list },
    { "GET", "/volumes/*", get },
    { "DELETE", "/volumes/*", destroy },
    { 0 },
};
