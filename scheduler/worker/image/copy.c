/* COPY and ADD. */
#include "common/base/text.h"
#include "proto/tree/path.h"
#include "scheduler/worker/image/stage.h"
#include "scheduler/worker/read/untar.h"

#include <fnmatch.h>

struct copy {
    struct stage *stage, *from;
    const struct instruction *instruction;
    struct texts sources;    /* Clean and relative. */
    const char *destination; /* Absolute. */
    bool is_into_directory;
    const char *owner;
    long mode; /* -1 to leave them. */
    /* What goes into the destination, and how many things were named. */
    struct map picked;
    size_t count;
    bool has_directory;
};

static bool has_wildcard(const char *path) { return strpbrk(path, "*?["); }

/* ---- Picking ---- */

static int unpack(struct copy *copy, const struct content *archive, const char *path, struct err *err) {
    scoped(filler_close) struct filler filler = { &copy->picked, { copy->stage->bakery->job->stash } };
    return untar(archive, &filler, err) < 0 ? err_wrap(err, "%.200s", path) : 0;
}

static int pick_one(struct copy *copy, const struct map *files, const char *path, struct err *err) {
    scoped(drop_mem) char *real = NULL;
    const struct entry *entry = files_resolve(files, path, &real) ?: map_get(files, path);
    if (!entry)
        return err_set(err, ERR_FILE_NOT_FOUND, 0,
                       copy->from ? "that stage has no %.200s"
                                  : "the context has no %.200s, or .dockerignore leaves it out",
                       path);
    copy->count++;
    bool is_archive =
        copy->instruction->verb == VERB_ADD && entry->type == FILE_TYPE(REGULAR) && untar_recognises(&entry->content);
    copy->has_directory |= is_archive || entry->type == FILE_TYPE(DIRECTORY);
    if (is_archive) return unpack(copy, &entry->content, path, err);
    if (entry->type == FILE_TYPE(DIRECTORY)) return files_graft(&copy->picked, "", files, real, err);
    return files_put(&copy->picked, tree_path_name(path), entry, err);
}

static int pick(struct copy *copy, const struct map *files, struct err *err) {
    map_drop(&copy->picked);
    copy->count = 0;
    for (size_t i = 0; i < copy->sources.count; i++) {
        const char *source = copy->sources.items[i];
        if (!has_wildcard(source) && pick_one(copy, files, source, err) < 0) return -1;
        if (!has_wildcard(source)) continue;
        MAP_FOREACH(each, files)
            if (fnmatch(source, each->key, FNM_PATHNAME) == 0 && pick_one(copy, files, each->key, err) < 0) return -1;
    }
    return copy->count ? 0 : err_set(err, ERR_FILE_NOT_FOUND, 0, "nothing matches %.200s", copy->sources.items[0]);
}

/* ---- From another stage ---- */

/* The kernel's three are left out, and a link is not followed. */
static int download_root(struct job *job, const char *id, const char *pattern, struct map *files, struct err *err) {
    Bothy__V1__FileServiceListRequest request = BOTHY__V1__FILE_SERVICE_LIST_REQUEST__INIT;
    request.workspace = (char *)id;
    request.path = "/";
    request.user = "0";
    do {
        const Bothy__V1__FileServiceListResponse *page = api_call(job, METHOD_FILE_LIST, &request, err);
        if (!page) return -1;
        for (size_t i = 0; i < page->n_files; i++) {
            const Bothy__V1__FileInfo *info = page->files[i];
            scoped(drop_mem) char *name = text_to_os(info->name), *target = text_to_os(info->link_target);
            scoped(filler_close) struct filler filler = { files, { job->stash } };
            if (text_equal(name, "proc") || text_equal(name, "sys") || text_equal(name, "dev") ||
                info->type == FILE_TYPE(OTHER) || (*pattern && fnmatch(pattern, name, 0) != 0))
                continue;
            if (info->type == FILE_TYPE(SYMLINK)
                    ? filler_begin(&filler, name, (struct entry){ info->type, 0777, TAR_TIME_S, target }, err)
                    : workspace_download(job, id, name, files, err))
                return -1;
        }
        request.page_token = page->next_page_token;
    } while (request.page_token[0]);
    return 0;
}

static int download_source(struct job *job, const char *id, const char *source, struct map *files, struct err *err) {
    scoped(drop_mem) char *fixed = mem_copy(source, strcspn(source, "*?[")),
                          *first = mem_copy(source, strcspn(source, "/"));
    if (has_wildcard(source)) *(strrchr(fixed, '/') ?: fixed) = '\0';
    int rc = *fixed ? workspace_download(job, id, fixed, files, err) : download_root(job, id, first, files, err);
    return rc < 0 && err->reason != ERR_FILE_NOT_FOUND ? -1 : 0;
}

static int pick_from_stage(struct copy *copy, struct err *err) {
    struct job *job = copy->stage->bakery->job;
    scoped(map_drop) struct map files = { 0 };
    const char *id = stage_open_workspace(copy->from, err);
    if (!id) return -1;
    for (size_t i = 0; i < copy->sources.count; i++)
        if (download_source(job, id, copy->sources.items[i], &files, err) < 0) return -1;
    return workspace_tell(job, METHOD_WORKSPACE_DELETE, id, err) < 0 ? -1 : pick(copy, &files, err);
}

/* ---- Writing ---- */

static int is_directory(struct job *job, const char *workspace, const char *path, struct err *err) {
    Bothy__V1__FileServiceStatRequest request = BOTHY__V1__FILE_SERVICE_STAT_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.path = (char *)path;
    request.user = "0";
    request.follow_link = true;
    const Bothy__V1__FileServiceStatResponse *response = api_call(job, METHOD_FILE_STAT, &request, err);
    return response ? response->info->type == FILE_TYPE(DIRECTORY) : err->reason == ERR_FILE_NOT_FOUND ? 0 : -1;
}

static void set_modes(struct copy *copy) {
    MAP_FOREACH(each, &copy->picked) {
        struct entry *entry = each->value =
            stash_keep(copy->stage->bakery->job->stash, mem_copy(each->value, sizeof *entry));
        if (entry->type != FILE_TYPE(SYMLINK)) entry->mode = (uint32_t)copy->mode;
    }
}

static int write_files(void *ctx, const char *workspace, size_t step_index, Step *step, struct err *err) {
    struct copy *copy = ctx;
    struct job *job = copy->stage->bakery->job;
    if (copy->from && pick_from_stage(copy, err) < 0) return -1;
    if (copy->mode >= 0) set_modes(copy);
    int is_into = copy->is_into_directory || copy->has_directory || copy->count > 1
                      ? 1
                      : is_directory(job, workspace, copy->destination, err);
    if (is_into < 0) return -1;
    scoped(drop_mem) char *root = text_to_os(copy->destination);
    scoped(map_drop) struct map renamed = { 0 };
    if (!is_into) {
        char *slash = strrchr(root, '/');
        map_put(&renamed, slash + 1, map_last(&copy->picked)->value);
        slash[slash == root] = '\0';
    }
    return workspace_upload(job, workspace, (struct file_feed){ is_into ? &copy->picked : &renamed, root }, copy->owner,
                            err);
}

static int read_words(struct copy *copy, struct err *err) {
    struct stage *stage = copy->stage;
    struct pool *pool = &stage->bakery->pool;
    const struct instruction *instruction = copy->instruction;
    for (size_t i = 0; i < instruction->words.count; i++) {
        const char *word = stage_expand(stage, instruction->words.items[i], err);
        if (!word) return -1;
        if (i + 1 == instruction->words.count) {
            copy->is_into_directory = !*word || tree_path_wants_directory(word);
            copy->destination = oci_join_path(pool, stage->config.workdir, word);
            break;
        }
        if (!copy->from && (text_equal(word, "..") || text_after(word, "../")))
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "%.200s is outside the context", word);
        texts_add(pool, &copy->sources, pool_keep(pool, text_to_os(oci_join_path(pool, "/", word) + 1)));
    }
    const char *mode = stage_expand(stage, instruction->chmod, err);
    if (!mode || !(copy->owner = stage_expand(stage, instruction->chown, err))) return -1;
    /* A number alone is the group's too. */
    if (!copy->owner[strspn(copy->owner, "0123456789")])
        copy->owner = *copy->owner ? pool_keep(pool, mem_printf("%s:%s", copy->owner, copy->owner)) : "0:0";
    copy->mode = *mode ? strtol(mode, NULL, 8) : -1;
    if (!mode[strspn(mode, "01234567")] && copy->mode <= 07777) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "--chmod takes an octal number, like 755");
}

int stage_copy(struct stage *stage, const struct instruction *instruction, struct stage *from, struct err *err) {
    struct copy copy = { stage, from, instruction };
    int rc = read_words(&copy, err) < 0 ? -1 : from ? 0 : pick(&copy, &stage->bakery->context, err);
    if (rc == 0) {
        struct change change = { instruction, .make = write_files, .ctx = &copy };
        scoped(drop_mem) char *manner =
            mem_printf("COPY %s %ld %d %d %d %s", copy.owner, copy.mode, copy.is_into_directory, copy.has_directory,
                       copy.count > 1, from ? "stage" : "context");
        change_depend(&change, manner);
        change_depend(&change, copy.destination);
        for (size_t i = 0; from && i < copy.sources.count; i++) change_depend(&change, copy.sources.items[i]);
        from ? stage_hash(from, &change.inputs) : files_hash(&copy.picked, false, &change.inputs);
        change_depend(&change, "");
        rc = stage_change(stage, &change, err);
    }
    map_drop(&copy.picked);
    return rc;
}
