#include "scheduler/worker/read/files.h"

#include "common/base/text.h"
#include "proto/tree/path.h"
#include "proto/tree/tar.h"

#include "proto/wire/message.h"
#include <limits.h>

#define LINKS_MAX 40
#define COPY_BYTES (256 * KIB)
#define ENTRY_MEMORY_BYTES 300 /* With its place in a set or two. */

const struct entry files_directory = { FILE_TYPE(DIRECTORY), 0755, TAR_TIME_S, "" };

static bool is_directory(const struct entry *entry) { return entry && entry->type == FILE_TYPE(DIRECTORY); }

static char *prefix_of(const char *path) { return mem_printf("%s%s", path, *path ? "/" : ""); }

void files_remove(struct map *files, const char *path) {
    scoped(drop_mem) char *prefix = prefix_of(path);
    map_remove(files, path);
    MAP_FOREACH_PREFIX(each, files, prefix) map_remove(files, each->key);
}

int files_put(struct map *files, const char *path, const struct entry *entry, struct err *err) {
    if (!*path) return is_directory(entry) ? 0 : err_set(err, ERR_BAD_ARCHIVE, 0, "a file takes the root's place");
    const char *slash = strrchr(path, '/');
    scoped(drop_mem) char *parent = mem_copy(path, slash ? (size_t)(slash - path) : 0);
    const struct entry *above = slash ? map_get(files, parent) : &files_directory;
    if (!above && files_put(files, parent, &files_directory, err) < 0) return -1;
    if (above && !is_directory(above))
        return err_set(err, ERR_BAD_ARCHIVE, 0,
                       "%.200s lies beneath %.200s, which is no directory and could lead outside", path, parent);
    if (!is_directory(entry) && is_directory(map_get(files, path))) files_remove(files, path);
    map_put(files, path, (void *)entry);
    return 0;
}

int files_graft(struct map *out, const char *to, const struct map *files, const char *from, struct err *err) {
    scoped(drop_mem) char *prefix = prefix_of(from);
    MAP_FOREACH_PREFIX(each, files, prefix) {
        scoped(drop_mem) char *path = tree_path_join(to, each->key + strlen(prefix));
        if (files_put(out, path, each->value, err) < 0) return -1;
    }
    return 0;
}

int files_select(struct map *out, const struct map *files, const struct patterns *patterns, bool covered,
                 struct err *err) {
    MAP_FOREACH(each, files)
        if (patterns_cover(patterns, each->key) == covered && files_put(out, each->key, each->value, err) < 0)
            return -1;
    return 0;
}

const struct entry *files_resolve(const struct map *files, const char *path, char **ret_path) {
    scoped(drop_mem) char *left = mem_strdup(path), *done = mem_strdup("");
    const struct entry *entry = &files_directory;
    char *rest = left;
    for (int links = 0; entry && rest;) {
        const char *name = strsep(&rest, "/");
        if (text_equal(name, "..")) *(strrchr(done, '/') ?: done) = '\0';
        scoped(drop_mem) char *next = tree_path_join(done, text_equal(name, ".") || text_equal(name, "..") ? "" : name);
        entry = *next ? map_get(files, next) : &files_directory;
        bool is_link = entry && entry->type == FILE_TYPE(SYMLINK);
        if (is_link && ++links > LINKS_MAX) return NULL;
        if (is_link && entry->link_target[0] == '/') *done = '\0';
        if (is_link) rest = tree_path_join(entry->link_target, rest ?: "");
        free(is_link ? left : done);
        is_link ? (left = rest) : (done = take_ptr(&next));
    }
    if (entry && ret_path) *ret_path = take_ptr(&done);
    return entry;
}

int files_read(const struct map *files, const char *path, size_t bytes_max, struct buf *out, struct err *err) {
    const struct entry *entry = files_resolve(files, path, NULL);
    if (entry && entry->type == FILE_TYPE(REGULAR)) return content_read_all(&entry->content, path, bytes_max, out, err);
    return err_set(err, ERR_FILE_NOT_FOUND, 0, "the source has no file %.200s", path);
}

uint32_t entry_plain_mode(const struct entry *entry) {
    return entry->type == FILE_TYPE(SYMLINK) ? 0777 : is_directory(entry) || entry->mode & 0100 ? 0755 : 0644;
}

void files_hash(const struct map *files, bool is_plain, struct hasher *hasher) {
    scoped(buf_free) struct buf line = { 0 };
    MAP_FOREACH(each, files) {
        const struct entry *entry = each->value;
        buf_consume(&line, line.len);
        buf_printf(&line, "%d %o %s %zu:%s %zu:%s\n", entry->type, is_plain ? entry_plain_mode(entry) : entry->mode,
                   entry->content.digest, strlen(each->key), each->key, strlen(entry->link_target), entry->link_target);
        hasher_add(hasher, buf_slice(&line));
    }
}

int files_write_tar(const struct map *files, struct spool *spool, struct err *err) {
    scoped(buf_free) struct buf bytes = { 0 };
    MAP_FOREACH(each, files) {
        const struct entry *entry = each->value;
        uint64_t size_bytes = entry->content.size_bytes;
        tar_append_header(&bytes, &(struct tar_header){ each->key, entry->link_target, entry->type,
                                                        entry_plain_mode(entry), TAR_TIME_S, size_bytes });
        for (uint64_t done = 0; done < size_bytes || bytes.len >= COPY_BYTES; done += COPY_BYTES) {
            if (done < size_bytes && content_read(&entry->content, done, COPY_BYTES, &bytes, err) < 0) return -1;
            if (bytes.len < COPY_BYTES) continue;
            if (spool_write(spool, buf_slice(&bytes), err) < 0) return -1;
            buf_consume(&bytes, bytes.len);
        }
        tar_append_padding(&bytes, size_bytes);
    }
    tar_append_end(&bytes);
    return spool_write(spool, buf_slice(&bytes), err);
}

/* ---- Filling ---- */

static char *confine(const char *path, struct err *err) {
    scoped(drop_mem) char *clean = tree_path_clean(path, true, err);
    size_t depth = 0, longest = 0;
    for (const char *name = clean; name && *name; depth++) {
        size_t len = strcspn(name, "/");
        longest = len > longest ? len : longest;
        name += len + (name[len] == '/');
    }
    if (clean && depth <= TREE_DEPTH_MAX && longest <= NAME_MAX && strlen(clean) <= TREE_PATH_BYTES_MAX)
        return take_ptr(&clean);
    err_set(err, ERR_BAD_ARCHIVE, 0, "\"%.300s\" %s; remove it", path,
            clean ? "is too long a path" : "leads outside the root");
    return NULL;
}

static int place(struct filler *filler, const char *path, const struct entry *entry, struct err *err) {
    scoped(drop_mem) char *clean = confine(path, err);
    size_t before = filler->files->count;
    if (!clean || files_put(filler->files, clean, entry, err) < 0) return -1;
    size_t count = filler->files->count > before ? filler->files->count - before : 1;
    return stash_charge(filler->spool.stash,
                        count * (ENTRY_MEMORY_BYTES + 2 * strlen(clean)) + strlen(entry->link_target), err);
}

int filler_begin(struct filler *filler, const char *path, struct entry entry, struct err *err) {
    struct stash *stash = filler->spool.stash;
    bool is_link = entry.type == FILE_TYPE(SYMLINK);
    if (is_link && (!entry.link_target || !entry.link_target[0] || strlen(entry.link_target) > TREE_PATH_BYTES_MAX))
        return err_set(err, ERR_BAD_ARCHIVE, 0, "the link %.300s has no possible target; remove it", path);
    entry.link_target = is_link ? stash_keep(stash, mem_strdup(entry.link_target)) : "";
    struct entry *kept = stash_keep(stash, mem_copy(&entry, sizeof entry));
    filler->open = entry.type == FILE_TYPE(REGULAR) ? kept : NULL;
    return place(filler, path, kept, err);
}

int filler_link(struct filler *filler, const char *path, const char *earlier_path, struct err *err) {
    scoped(drop_mem) char *clean = confine(earlier_path, err);
    const struct entry *entry = clean ? map_get(filler->files, clean) : NULL;
    if (entry && !is_directory(entry)) return place(filler, path, entry, err);
    return err_set(err, ERR_BAD_ARCHIVE, 0, "%.200s is a link to %.200s, which is no earlier file; remove it", path,
                   earlier_path);
}

void filler_end(struct filler *filler) {
    if (filler->open) take_ptr(&filler->open)->content = spool_finish(&filler->spool);
}

static char *beneath(const char *prefix, const char *text) {
    scoped(drop_mem) char *bytes = text_to_os(text + strspn(text, "/"));
    return tree_path_join(prefix, bytes);
}

int filler_add(struct filler *filler, const char *prefix, const Bothy__V1__File *file, struct err *err) {
    if (!filler->open) {
        scoped(drop_mem) char *path = beneath(prefix, file->path), *earlier = beneath(prefix, file->link_target),
                              *target = text_to_os(file->link_target);
        if (file->type == FILE_TYPE(HARD_LINK)) return filler_link(filler, path, earlier, err);
        if (file->type > FILE_TYPE(HARD_LINK)) return 0;
        struct entry entry = { file->type ?: FILE_TYPE(REGULAR), file->mode,
                               file->modify_time ? file->modify_time->seconds : TAR_TIME_S, target };
        if (filler_begin(filler, path, entry, err) < 0) return -1;
    }
    if (filler->open && spool_write(&filler->spool, slice_of_bytes(file->content), err) < 0) return -1;
    if (!file->more) filler_end(filler);
    return 0;
}

void filler_close(struct filler *filler) { spool_close(&filler->spool); }
