/* A volume's files, as root, through whichever workspace has it. */
#include "edge/e2b/ask.h"
#include "edge/e2b/url.h"

#include <inttypes.h>
#include <libgen.h>

#define OWNER_DEFAULT 1000 /* `user` */
#define KEPT UINT64_MAX
#define FILE_TYPE(name) BOTHY__V1__FILE_TYPE__FILE_TYPE_##name

struct spot {
    json_t *reached;
    char *path;
    size_t root_len;
    struct place place;
};

static void spot_free(struct spot *spot) {
    json_decref(spot->reached);
    free(spot->path);
}

static int find(struct ask *ask, struct spot *spot) {
    if (!(spot->reached = volume_reach(ask, ask->words[0]))) return -1;
    scoped(drop_mem) char *within = url_confine(text_in(ask->query, "path"));
    const char *root = text_in(spot->reached, "path");
    spot->path = mem_printf("%s%s", root, within[1] ? within : "");
    spot->root_len = strlen(root);
    spot->place = (struct place){ text_in(spot->reached, "workspace"), spot->path, "root" };
    return 0;
}

static json_t *describe(const void *ctx, const Bothy__V1__FileInfo *info) {
    const struct spot *spot = ctx;
    const char *type = info->type == FILE_TYPE(REGULAR)     ? "file"
                       : info->type == FILE_TYPE(DIRECTORY) ? "directory"
                       : info->type == FILE_TYPE(SYMLINK)   ? "symlink"
                                                            : "unknown";
    json_auto_t *time = time_json(info->modify_time);
    return json_pack("{ss ss ss sI si sI sI sO sO sO ss*}", "name", info->name, "type", type, "path",
                     strlen(info->path) > spot->root_len ? info->path + spot->root_len : "/", "size",
                     (json_int_t)info->size_bytes, "mode", (int)info->mode, "uid", (json_int_t)info->uid, "gid",
                     (json_int_t)info->gid, "atime", time, "mtime", time, "ctime", time, "target",
                     info->link_target[0] ? info->link_target : NULL);
}

static int reply_with(struct ask *ask, const struct spot *spot, int status) {
    scoped(drop_message) Bothy__V1__FileInfo *info = file_stat(ask, spot->place, false);
    return info ? ask_reply(ask, status, describe(spot, info)) : -1;
}

struct ownership {
    uint64_t uid, gid, mode;
};

static int read_ownership(struct ask *ask, const json_t *given, uint64_t owner, struct ownership *out) {
    *out = (struct ownership){ owner, owner, KEPT };
    return number_in(ask, given, "uid", UINT16_MAX, &out->uid) < 0 ||
                   number_in(ask, given, "gid", UINT16_MAX, &out->gid) < 0
               ? -1
               : number_in(ask, given, "mode", 07777, &out->mode);
}

static int change(struct ask *ask, const struct spot *spot, const char *program, json_t *value) {
    if (!value) return 0;
    scoped(drop_message) Bothy__V1__ProcessServiceRunResponse *ran =
        ASK(ask, PROCESS_RUN, "{ss ss s[sos] ss}", "workspace", spot->place.workspace, "user", "root", "argv", program,
            value, spot->path, "timeout", "30s");
    if (!ran || !ran->exit_code) return ran ? 0 : -1;
    return REFUSE(ask, FAILED_PRECONDITION, "%.*s", SLICE_ARG(slice_of_bytes(ran->stderr)));
}

static int set_ownership(struct ask *ask, const struct spot *spot, struct ownership wanted) {
    if (change(ask, spot, "chown", wanted.uid == KEPT ? NULL : json_sprintf("%" PRIu64, wanted.uid)) < 0 ||
        change(ask, spot, "chgrp", wanted.gid == KEPT ? NULL : json_sprintf("%" PRIu64, wanted.gid)) < 0)
        return -1;
    return change(ask, spot, "chmod", wanted.mode == KEPT ? NULL : json_sprintf("%05" PRIo64, wanted.mode));
}

static bool is_forced(const struct ask *ask) { return text_equal(text_in(ask->query, "force"), "true"); }

/* Those that it makes are the default owner's, where that may make them. */
static int make_parents(struct ask *ask, const struct spot *spot, bool must_exist) {
    scoped(drop_mem) char *copy = mem_strdup(spot->path);
    struct place parent = { spot->place.workspace, dirname(copy), must_exist ? "root" : "1000:1000" };
    int rc = errand_tell(ask->errand, must_exist ? METHOD_FILE_STAT : METHOD_FILE_MAKE_DIRECTORY, place_json(parent),
                         ask->err);
    return rc < 0 && ask->err->reason != ERR_FILE_ACCESS_DENIED ? -1 : 0;
}

static int write_file(struct ask *ask) {
    scoped(spot_free) struct spot spot = { 0 };
    struct ownership wanted;
    if (read_ownership(ask, ask->query, OWNER_DEFAULT, &wanted) < 0 || find(ask, &spot) < 0 ||
        make_parents(ask, &spot, false) < 0)
        return -1;
    json_t *request = place_json(spot.place);
    json_object_set_new(request, "exclusive", json_boolean(!is_forced(ask)));
    scoped(drop_message) void *written = transfer_body(ask, METHOD_FILE_WRITE, request);
    return !written || set_ownership(ask, &spot, wanted) < 0 ? -1 : reply_with(ask, &spot, 201);
}

static int make_directory(struct ask *ask) {
    scoped(spot_free) struct spot spot = { 0 };
    struct ownership wanted;
    if (read_ownership(ask, ask->query, OWNER_DEFAULT, &wanted) < 0 || find(ask, &spot) < 0 ||
        make_parents(ask, &spot, !is_forced(ask)) < 0)
        return -1;
    scoped(drop_message) Bothy__V1__FileServiceMakeDirectoryResponse *made =
        errand_ask(ask->errand, METHOD_FILE_MAKE_DIRECTORY, place_json(spot.place), ask->err);
    if (made && !made->created && !is_forced(ask)) return REFUSE(ask, FILE_EXISTS, "that directory is there already");
    return !made || (made->created && set_ownership(ask, &spot, wanted) < 0) ? -1 : reply_with(ask, &spot, 201);
}

static int update(struct ask *ask) {
    scoped(spot_free) struct spot spot = { 0 };
    struct ownership wanted;
    if (read_ownership(ask, ask->body, KEPT, &wanted) < 0 || find(ask, &spot) < 0 ||
        errand_tell(ask->errand, METHOD_FILE_STAT, place_json(spot.place), ask->err) < 0 ||
        set_ownership(ask, &spot, wanted) < 0)
        return -1;
    return reply_with(ask, &spot, 200);
}

static int read_file(struct ask *ask) {
    scoped(spot_free) struct spot spot = { 0 };
    return find(ask, &spot) < 0 ? -1 : transfer_download(ask, spot.place);
}

static int get(struct ask *ask) {
    scoped(spot_free) struct spot spot = { 0 };
    return find(ask, &spot) < 0 ? -1 : reply_with(ask, &spot, 200);
}

static int list(struct ask *ask) {
    scoped(spot_free) struct spot spot = { 0 };
    uint64_t depth = 1;
    if (number_in(ask, ask->query, "depth", UINT32_MAX, &depth) < 0 || find(ask, &spot) < 0) return -1;
    json_t *entries = file_walk(ask, spot.place, depth, describe, &spot);
    return entries ? ask_reply(ask, 200, entries) : -1;
}

static int remove_path(struct ask *ask) {
    scoped(spot_free) struct spot spot = { 0 };
    if (find(ask, &spot) < 0) return -1;
    if (!spot.path[spot.root_len])
        return REFUSE(ask, INVALID_ARGUMENT, "a volume's root cannot be removed; destroy the volume");
    json_t *request = place_json(spot.place);
    json_object_set_new(request, "recursive", json_true());
    return errand_tell(ask->errand, METHOD_FILE_REMOVE, request, ask->err) < 0 ? -1 : ask_reply(ask, 204, NULL);
}

const struct endpoint content_endpoints[] = {
    { "GET", "/volumecontent/*/file", read_file },
    { "PUT", "/volumecontent/*/file", write_file, RAW },
    { "GET", "/volumecontent/*/dir", list },
    { "POST", "/volumecontent/*/dir", make_directory },
    { "GET", "/volumecontent/*/path", get },
    { "PATCH", "/volumecontent/*/path", update },
    { "DELETE", "/volumecontent/*/path", remove_path },
    { 0 },
};
