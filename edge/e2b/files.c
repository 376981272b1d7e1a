/* The daemon's filesystem.Filesystem. */
#include "edge/e2b/ask.h"

#include <libgen.h>
#include <sys/param.h>

#define ENTRIES_MAX 20000
#define ENTRY_BYTES 1500 /* About what one takes as JSON. */
#define DEPTH_MAX 64

#define FILE_TYPE(name) BOTHY__V1__FILE_TYPE__FILE_TYPE_##name
#define FILE_EVENT(name) BOTHY__V1__FILE_EVENT_TYPE__FILE_EVENT_TYPE_##name
typedef Bothy__V1__FileInfo FileInfo;

char *daemon_path(const struct ask *ask, const char *path) {
    if (path[0] != '~' || (path[1] && path[1] != '/')) return mem_strdup(path);
    return text_equal(ask->user, "root") ? mem_printf("/root%s", path + 1)
                                         : mem_printf("/home/%s%s", ask->user[0] ? ask->user : "user", path + 1);
}

json_t *place_json(struct place place) {
    return json_pack("{ss ss ss}", "workspace", place.workspace, "path", place.path[0] ? place.path : ".", "user",
                     place.user);
}

FileInfo *file_stat(struct ask *ask, struct place place, bool follows_link) {
    json_t *request = place_json(place);
    json_object_set_new(request, "follow_link", json_boolean(follows_link));
    scoped(drop_message) Bothy__V1__FileServiceStatResponse *found =
        errand_ask(ask->errand, METHOD_FILE_STAT, request, ask->err);
    return found ? message_clone(found->info) : NULL;
}

/* ---- Listing ---- */

struct walk {
    struct ask *ask;
    struct place place;
    uint64_t depth;
    describe_fn *describe;
    const void *ctx;
    json_t *entries;
};

static int visit(void *ctx, const void *item, struct err *err);

static int descend(struct walk walk) {
    return ask_pages(walk.ask, METHOD_FILE_LIST, place_json(walk.place), "files", visit, &walk);
}

static int visit(void *ctx, const void *item, struct err *err) {
    struct walk walk = *(struct walk *)ctx;
    const FileInfo *info = item;
    if (json_array_size(walk.entries) == ENTRIES_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "there are over %d entries; list less deeply", ENTRIES_MAX);
    json_array_append_new(walk.entries, walk.describe(walk.ctx, info));
    if (errand_hold(walk.ask->errand, ENTRY_BYTES + 2 * strlen(info->path), err) < 0) return -1;
    if (info->type != FILE_TYPE(DIRECTORY) || --walk.depth == 0) return 0;
    walk.place.path = info->path;
    return descend(walk) < 0 && err->reason != ERR_FILE_ACCESS_DENIED && err->reason != ERR_FILE_NOT_FOUND ? -1 : 0;
}

json_t *file_walk(struct ask *ask, struct place place, uint64_t depth, describe_fn *describe, const void *ctx) {
    json_auto_t *entries = json_array();
    return descend((struct walk){ ask, place, MIN(MAX(depth, 1), DEPTH_MAX), describe, ctx, entries }) < 0
               ? NULL
               : json_incref(entries);
}

static json_t *describe(const void *unused, const FileInfo *info) {
    bool is_directory = info->type == FILE_TYPE(DIRECTORY), is_link = info->type == FILE_TYPE(SYMLINK);
    char permissions[] = "-rwxrwxrwx";
    for (unsigned bit = 0; bit < 9; bit++)
        if (!(info->mode >> bit & 1)) permissions[9 - bit] = '-';
    if (is_directory || is_link) permissions[0] = is_link ? 'L' : 'd';
    return json_pack("{ss ss ss sI si ss ss ss so ss*}", "name", info->name, "type",
                     is_directory ? "FILE_TYPE_DIRECTORY"
                     : is_link    ? "FILE_TYPE_SYMLINK"
                                  : "FILE_TYPE_FILE",
                     "path", info->path, "size", (json_int_t)info->size_bytes, "mode", (int)(info->mode & 0777),
                     "permissions", permissions, "owner", info->owner, "group", info->group, "modifiedTime",
                     time_json(info->modify_time), "symlinkTarget", is_link ? info->link_target : NULL);
}

/* ---- Unary ---- */

#define PLACE(ask, path) ((struct place){ (ask)->sandbox, (path), (ask)->user })

static char *path_in(const struct ask *ask, const char *field) { return daemon_path(ask, text_in(ask->body, field)); }
static int reply_with(struct ask *ask, const FileInfo *info) {
    return ask_reply(ask, 200, json_pack("{so}", "entry", describe(NULL, info)));
}

static int get(struct ask *ask) {
    scoped(drop_mem) char *path = path_in(ask, "path");
    scoped(drop_message) FileInfo *info = file_stat(ask, PLACE(ask, path), false);
    if (!info && ask->err->reason == ERR_NOT_A_DIRECTORY) ask->err->reason = ERR_FILE_NOT_FOUND;
    return info ? reply_with(ask, info) : -1;
}

static int list(struct ask *ask) {
    scoped(drop_mem) char *path = path_in(ask, "path");
    uint64_t depth = 1;
    json_t *entries = number_in(ask, ask->body, "depth", UINT32_MAX, &depth) < 0
                          ? NULL
                          : file_walk(ask, PLACE(ask, path), depth, describe, NULL);
    return entries ? ask_reply(ask, 200, json_pack("{so}", "entries", entries)) : -1;
}

static int make_directory(struct ask *ask) {
    scoped(drop_mem) char *path = path_in(ask, "path");
    scoped(drop_message) Bothy__V1__FileServiceMakeDirectoryResponse *made =
        errand_ask(ask->errand, METHOD_FILE_MAKE_DIRECTORY, place_json(PLACE(ask, path)), ask->err);
    /* The SDK would take a file that is in the way for the directory. */
    if (!made && ask->err->reason == ERR_FILE_EXISTS) ask->err->reason = ERR_INVALID_ARGUMENT;
    if (made && !made->created) return REFUSE(ask, FILE_EXISTS, "directory already exists: %s", made->info->path);
    return made ? reply_with(ask, made->info) : -1;
}

static int move(struct ask *ask) {
    scoped(drop_mem) char *source = path_in(ask, "source"), *destination = path_in(ask, "destination"),
                          *parent = mem_strdup(destination);
    json_auto_t *request = place_json(PLACE(ask, source));
    if (errand_tell(ask->errand, METHOD_FILE_STAT, json_incref(request), ask->err) < 0 ||
        errand_tell(ask->errand, METHOD_FILE_MAKE_DIRECTORY, place_json(PLACE(ask, dirname(parent))), ask->err) < 0)
        return -1;
    scoped(drop_message) Bothy__V1__FileServiceMoveResponse *moved =
        ASK(ask, FILE_MOVE, "{ss ss ss ss}", "workspace", ask->sandbox, "user", ask->user, "path", source,
            "destination", destination);
    return moved ? reply_with(ask, moved->info) : -1;
}

static int remove_path(struct ask *ask) {
    scoped(drop_mem) char *path = path_in(ask, "path");
    if (TELL(ask, FILE_REMOVE, "{ss ss ss sb sb}", "workspace", ask->sandbox, "user", ask->user, "path", path,
             "recursive", true, "missing_ok", true) < 0)
        return -1;
    return ask_reply(ask, 200, json_object());
}

/* ---- Watching ---- */

struct watching {
    struct ask *ask;
    const char *root;
};

static int send_event(const struct watching *watching, const char *type, const char *path, bool exists) {
    struct ask *ask = watching->ask;
    const char *name = text_after(path, watching->root) ?: strrchr(path, '/') ?: path;
    bool wants_entry = exists && json_is_true(json_object_get(ask->body, "includeEntry"));
    scoped(drop_message) FileInfo *info =
        wants_entry ? file_stat(ask, PLACE(ask, path), false) : NULL; /* It may have gone again. */
    return ask_send(ask, json_pack("{s{ss ss+ so*}}", "filesystem", "name", name + (name[0] == '/'), "type",
                                   "EVENT_TYPE_", type, "entry", info ? describe(NULL, info) : NULL));
}

static int send_change(const struct watching *watching, const Bothy__V1__FileEvent *event) {
    switch (event->type) {
    case FILE_EVENT(CREATED):
        /* One that a call wrote appears whole, where E2B's is made and then written. */
        if (send_event(watching, "CREATE", event->path, true) < 0) return -1;
        return event->directory ? 0 : send_event(watching, "WRITE", event->path, true);
    case FILE_EVENT(MODIFIED): return send_event(watching, "WRITE", event->path, true);
    case FILE_EVENT(REMOVED): return send_event(watching, "REMOVE", event->path, false);
    case FILE_EVENT(ATTRIBUTES_CHANGED): return send_event(watching, "CHMOD", event->path, true);
    case FILE_EVENT(MOVED):
        return send_event(watching, "RENAME", event->old_path, false) < 0
                   ? -1
                   : send_event(watching, "CREATE", event->path, true);
    default:
        return REFUSE(watching->ask, DATA_LOSS,
                      "changes came faster than they were read, and some are lost; watch again");
    }
}

static int take_events(void *ctx, const void *message, struct err *err) {
    const struct watching *watching = ctx;
    const Bothy__V1__FileServiceWatchResponse *response = message;
    if (!errand_has_begun(watching->ask->errand) && ask_send(watching->ask, json_pack("{s{}}", "start")) < 0) return -1;
    ask_keep_alive(watching->ask, "{\"keepalive\":{}}");
    for (size_t i = 0; i < response->n_events; i++)
        if (send_change(watching, response->events[i]) < 0) return -1;
    return 0;
}

static int watch(struct ask *ask) {
    scoped(drop_mem) char *path = path_in(ask, "path");
    scoped(drop_message) FileInfo *root = file_stat(ask, PLACE(ask, path), true);
    if (!root) return -1;
    if (root->type != FILE_TYPE(DIRECTORY)) return REFUSE(ask, INVALID_ARGUMENT, "%s is not a directory", root->path);
    if (daemon_timeout_ms(ask)) errand_set_deadline(ask->errand, daemon_timeout_ms(ask));
    json_t *request = place_json(PLACE(ask, root->path));
    json_object_set_new(request, "recursive", json_boolean(json_is_true(json_object_get(ask->body, "recursive"))));
    return errand_call(ask->errand, METHOD_FILE_WATCH, request, take_events, &(struct watching){ ask, root->path },
                       ask->err);
}

const struct endpoint file_endpoints[] = {
    { "POST", "/filesystem.Filesystem/Stat", get, UNARY },
    { "POST", "/filesystem.Filesystem/ListDir", list, UNARY },
    { "POST", "/filesystem.Filesystem/MakeDir", make_directory, UNARY },
    { "POST", "/filesystem.Filesystem/Move", move, UNARY },
    { "POST", "/filesystem.Filesystem/Remove", remove_path, UNARY },
    { "POST", "/filesystem.Filesystem/WatchDir", watch, STREAMED },
    { 0 },
};
