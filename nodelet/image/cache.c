#include "nodelet/image/cache.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "common/digest/digest.h"
#include "nodelet/image/image.h"
#include "proto/wire/reference.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#define TRASH "trash-"

Manifest *cache_unpack_manifest(const char *digest, struct slice packed, struct err *err) {
    scoped(drop_message) Manifest *manifest = message_unpack(&bothy__internal__v1__manifest__descriptor, packed, err);
    bool is_whole = manifest && manifest->config && text_equal(digest_of(packed).text, digest);
    for (size_t i = 0; is_whole && i < manifest->n_layers; i++) is_whole = digest_digits(manifest->layers[i]->digest);
    if (is_whole && manifest->version == MANIFEST_VERSION) return take_ptr(&manifest);
    if (is_whole)
        err_set(err, ERR_UNSUPPORTED_VERSION, 0, "the image has format %u; upgrade this node", manifest->version);
    else
        err_set(err, ERR_DATA_LOSS, 0, "the manifest of %s is damaged", digest);
    return NULL;
}

static char *manifest_path(const char *dir, const char *digest) {
    return mem_printf("%s/manifests/%s", dir, digest_digits(digest) ?: "none");
}

Manifest *cache_read_manifest(const char *dir, const char *digest) {
    scoped(drop_mem) char *path = manifest_path(dir, digest);
    scoped(buf_free) struct buf packed = { 0 };
    struct err err;
    if (fs_read(AT_FDCWD, path, IMAGE_MANIFEST_BYTES_MAX, &packed, &err) < 0) return NULL;
    return cache_unpack_manifest(digest, buf_slice(&packed), &err);
}

int cache_write_manifest(const char *dir, const char *digest, struct slice packed, struct err *err) {
    scoped(drop_message) Manifest *present = cache_read_manifest(dir, digest);
    scoped(drop_mem) char *path = manifest_path(dir, digest);
    return present ? 0 : fs_replace(AT_FDCWD, path, packed, 0600, err);
}

char *cache_layer_path(const char *dir, const Layer *layer) {
    return mem_printf("%s/layers/%d-%s", dir, layer->format, digest_digits(layer->digest));
}

char *cache_workdir_path(const char *dir, const Manifest *manifest) {
    return mem_printf("%s/layers/0-%s", dir, crypto_sha256_hex(slice_str(manifest->config->workdir)).text);
}

int cache_open(const char *dir, struct err *err) {
    if (fs_make_dirs(AT_FDCWD, dir, 0700, err) < 0) return -1;
    scoped(drop_fd) int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return err_set(err, ERR_INTERNAL, errno, "cannot open %s", dir);
    static const char *const parts[] = { "manifests", "layers", "work" };
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (fs_make_dirs(fd, parts[i], 0700, err) < 0) return -1;
    return take_fd(&fd);
}

uint64_t cache_free_bytes(const char *dir) {
    struct statvfs status;
    if (statvfs(dir, &status) < 0) return UINT64_MAX;
    /* A file system with a fixed number of inodes can run out of those first. */
    uint64_t bytes = status.f_bavail * status.f_frsize, by_inodes = status.f_favail * 16 * KIB;
    return status.f_files && by_inodes < bytes ? by_inodes : bytes;
}

/* Each entry's path, by its name. */
static void list(const char *dir, const char *part, struct map *paths) {
    scoped(drop_mem) char *path = mem_printf("%s/%s", dir, part);
    DIR *entries = opendir(path);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (entry->d_name[0] != '.') map_put(paths, entry->d_name, mem_printf("%s/%s", path, entry->d_name));
    if (entries) (void)closedir(entries);
}

static void drop_paths(struct map *paths) { map_clear(paths, free); }

static void spare_layers(const char *dir, const char *digest, struct map *unneeded) {
    scoped(drop_message) Manifest *manifest = cache_read_manifest(dir, digest);
    for (size_t i = 0; manifest && i <= manifest->n_layers; i++) {
        scoped(drop_mem) char *path =
            i < manifest->n_layers ? cache_layer_path(dir, manifest->layers[i]) : cache_workdir_path(dir, manifest);
        free(map_remove(unneeded, strrchr(path, '/') + 1));
    }
}

static void discard(const char *dir, const struct map *paths) {
    MAP_FOREACH(entry, paths) {
        char word[ID_CHARS + 1];
        crypto_random_word(word, ID_CHARS);
        scoped(drop_mem) char *trash = mem_printf("%s/work/" TRASH "%s", dir, word);
        if (!text_after(entry->key, TRASH)) (void)rename(entry->value, trash);
    }
}

bool cache_sweep(const char *dir, bool (*is_spare)(void *ctx, const char *digest), void *ctx) {
    scoped(drop_fd) int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0) return false;
    scoped(drop_paths) struct map manifests = { 0 }, kept = { 0 }, layers = { 0 }, work = { 0 };
    list(dir, "manifests", &manifests);
    MAP_FOREACH(entry, &manifests) {
        char *digest = mem_printf("sha256:%s", entry->key);
        is_spare(ctx, digest) && unlink(entry->value) == 0 ? free(digest) : (void)map_put(&kept, digest, digest);
    }
    if (kept.count < manifests.count || !kept.count) list(dir, "layers", &layers);
    MAP_FOREACH(entry, &kept)
        if (layers.count) spare_layers(dir, entry->key, &layers);
    list(dir, "work", &work);
    discard(dir, &layers);
    discard(dir, &work);
    return layers.count || work.count;
}

int cache_empty_trash(const char *dir, struct err *err) {
    scoped(drop_paths) struct map work = { 0 };
    list(dir, "work", &work);
    MAP_FOREACH_PREFIX(entry, &work, TRASH)
        if (fs_remove_tree(entry->value, err) < 0) return -1;
    return 0;
}
