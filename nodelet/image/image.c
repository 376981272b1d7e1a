#include "nodelet/image/image.h"

#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/digest/digest.h"
#include "nodelet/image/cache.h"

#include <dirent.h>
#include <errno.h>
#include <jansson.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#define JSON_VERSION 1
#define NAME_FILE_BYTES_MAX 128
#define DIGEST_DIGITS 64

struct images {
    char *dir, *cache_dir;
    struct map by_digest, used;
};

struct images *images_new(const char *dir, const char *cache_dir) {
    struct images *images = mem_new(struct images);
    images->dir = realpath(dir, NULL) ?: mem_strdup(dir);
    images->cache_dir = mem_strdup(cache_dir);
    return images;
}

void image_free(void *value) {
    struct image *image = value;
    if (!image) return;
    for (size_t i = 0; i < image->layer_count; i++) free(image->layers[i]);
    free(image->layers);
    map_clear(&image->env, free);
    free(image->user);
    free(image->workdir);
    free(image);
}

void images_free(struct images *images) {
    if (!images) return;
    map_clear(&images->by_digest, image_free);
    map_drop(&images->used);
    free(images->dir);
    free(images->cache_dir);
    free(images);
}

static int read_layers(const char *dir, const json_t *layers, struct image *image, struct err *err) {
    if (json_array_size(layers) == 0) return err_set(err, ERR_FAILED_PRECONDITION, 0, "it lists no layers");
    image->layers = mem_alloc(json_array_size(layers), sizeof *image->layers);
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const char *hex = digest_digits(json_string_value(json_array_get(layers, i)));
        if (!hex) return err_set(err, ERR_FAILED_PRECONDITION, 0, "layer %zu is not a digest", i + 1);
        image->layers[image->layer_count++] = mem_printf("%s/layers/%s", dir, hex);
    }
    return 0;
}

static bool add_variable(struct image *image, const char *setting) {
    const char *equals = setting ? strchr(setting, '=') : NULL;
    if (!equals || equals == setting) return false;
    scoped(drop_mem) char *name = mem_copy(setting, (size_t)(equals - setting));
    free(map_put(&image->env, name, mem_strdup(equals + 1)));
    return true;
}

static int read_env(const json_t *env, struct image *image, struct err *err) {
    for (size_t i = 0; i < json_array_size(env); i++)
        if (!add_variable(image, json_string_value(json_array_get(env, i))))
            return err_set(err, ERR_FAILED_PRECONDITION, 0, "entry %zu of `env` is not NAME=VALUE", i + 1);
    return 0;
}

static int read_manifest(const char *dir, struct slice text, struct image *image, struct err *err) {
    json_error_t problem;
    json_auto_t *manifest = json_loadb((const char *)text.ptr, text.len, JSON_REJECT_DUPLICATES, &problem);
    if (!manifest) return err_set(err, ERR_FAILED_PRECONDITION, 0, "line %d: %s", problem.line, problem.text);
    json_int_t version = json_integer_value(json_object_get(manifest, "version"));
    if (version != JSON_VERSION)
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0, "it has version %lld, and this bothy reads version %d",
                       (long long)version, JSON_VERSION);
    json_t *layers, *env;
    const char *user, *workdir;
    if (json_unpack_ex(manifest, &problem, 0, "{s:o, s:o, s:s, s:s}", "layers", &layers, "env", &env, "user", &user,
                       "workdir", &workdir) < 0)
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "%s", problem.text);
    if (workdir[0] != '/') return err_set(err, ERR_FAILED_PRECONDITION, 0, "`workdir` is not an absolute path");
    image->user = mem_strdup(user);
    image->workdir = mem_strdup(workdir);
    return read_layers(dir, layers, image, err) < 0 ? -1 : read_env(env, image, err);
}

const char *images_dir(const struct images *images) { return images->dir; }

char *images_manifest_path(const struct images *images, const char *digest, struct err *err) {
    const char *hex = digest_digits(digest);
    if (!hex) err_set(err, ERR_IMAGE_NOT_FOUND, 0, "\"%s\" is not an image's digest, sha256:HEX", digest);
    return hex ? mem_printf("%s/manifests/%s.json", images->dir, hex) : NULL;
}

struct image *images_parse(const struct images *images, struct slice manifest, struct err *err) {
    struct image *image = mem_new(struct image);
    if (read_manifest(images->dir, manifest, image, err) == 0) return image;
    image_free(image);
    return NULL;
}

static int check_layers(struct image *image, struct err *err) {
    for (size_t i = 0; i < image->layer_count; i++) {
        scoped(drop_fd) int layer_fd = open(image->layers[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (layer_fd < 0) return err_set(err, ERR_IMAGE_NOT_FOUND, errno, "cannot find its layer %s", image->layers[i]);
        struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
        scoped(drop_fd) int fd = (int)syscall(SYS_openat2, layer_fd, "etc/ssl/certs", &how, sizeof how);
        if (fd >= 0 || errno == ELOOP) image->links_certificates = fd < 0;
    }
    return 0;
}

static struct image *load_clusters(const struct images *images, const char *digest, struct err *err) {
    scoped(drop_mem) char *path = images_manifest_path(images, digest, err);
    scoped(buf_free) struct buf text = { 0 };
    if (!path || fs_read(AT_FDCWD, path, IMAGE_MANIFEST_BYTES_MAX, &text, err) < 0) {
        if (err->reason == ERR_FILE_NOT_FOUND)
            err_set(err, ERR_IMAGE_NOT_FOUND, 0, "the node has no image %s; put it back in %s", digest, images->dir);
        return NULL;
    }
    struct image *image = images_parse(images, buf_slice(&text), err);
    if (image && check_layers(image, err) == 0) return image;
    image_free(image);
    err_set(err, err->reason, 0, "cannot use the image %s: %s; build it again", path, err->text);
    return NULL;
}

/* Its directory is the lowest layer of all, so it is there whatever the image has. */
static struct image *load_projects(const struct images *images, const Manifest *manifest, struct err *err) {
    struct image *image =
        manifest->base_digest[0] ? load_clusters(images, manifest->base_digest, err) : mem_new(struct image);
    if (!image) return NULL;
    struct image base = *image;
    const Bothy__V1__ImageConfig *config = manifest->config;
    *image = (struct image){ .layers = mem_alloc(1 + base.layer_count + manifest->n_layers, sizeof *image->layers),
                             .user = mem_strdup(config->user),
                             .workdir = mem_strdup(config->workdir) };
    image->layers[image->layer_count++] = cache_workdir_path(images->cache_dir, manifest);
    for (size_t i = 0; i < base.layer_count; i++) image->layers[image->layer_count++] = take_ptr(&base.layers[i]);
    image_free(mem_copy(&base, sizeof base));
    for (size_t i = 0; i < manifest->n_layers; i++)
        image->layers[image->layer_count++] = cache_layer_path(images->cache_dir, manifest->layers[i]);
    for (size_t i = 0; i < config->n_env; i++) (void)add_variable(image, config->env[i]);
    if (check_layers(image, err) == 0) return image;
    image_free(image);
    return NULL;
}

const struct image *images_get(struct images *images, const char *digest, struct err *err) {
    struct image *image = map_get(&images->by_digest, digest);
    if (!image) {
        scoped(drop_message) Manifest *manifest = cache_read_manifest(images->cache_dir, digest);
        if (!(image = manifest ? load_projects(images, manifest, err) : load_clusters(images, digest, err)))
            return NULL;
        map_put(&images->by_digest, digest, image);
    }
    map_put(&images->used, digest, images);
    return image;
}

bool images_take_use(struct images *images, const char *digest) { return map_remove(&images->used, digest); }

void images_forget(struct images *images, const char *digest) { image_free(map_remove(&images->by_digest, digest)); }

void images_list_digests(struct images *images, struct map *out) {
    scoped(drop_mem) char *path = mem_printf("%s/manifests", images->dir);
    DIR *manifests = opendir(path);
    for (const struct dirent *entry; manifests && (entry = readdir(manifests));) {
        scoped(drop_mem) char *digest = mem_printf("sha256:%.*s", DIGEST_DIGITS, entry->d_name);
        const struct image *image = images_get(images, digest, &(struct err){ 0 });
        if (image) map_put(out, digest, (void *)image);
    }
    if (manifests) (void)closedir(manifests);
}

static int add_name(struct images *images, int names_fd, const char *name, struct map *out, struct err *err) {
    scoped(buf_free) struct buf text = { 0 };
    if (!text_is_utf8(slice_str(name))) return err_set(err, ERR_MALFORMED, 0, "its name is not UTF-8; rename it");
    if (fs_read(names_fd, name, NAME_FILE_BYTES_MAX, &text, err) < 0) return -1;
    const char *line = buf_cstr(&text);
    scoped(drop_mem) char *digest = mem_copy(line, strcspn(line, "\n"));
    if (!images_get(images, digest, err)) return -1;
    free(map_put(out, name, take_ptr(&digest)));
    return 0;
}

void images_list(struct images *images, struct map *out) {
    scoped(drop_mem) char *path = mem_printf("%s/names", images->dir);
    DIR *names = opendir(path);
    if (!names) {
        if (errno != ENOENT) log_warn("this node offers no images: cannot open %s: %s", path, strerror(errno));
        return;
    }
    for (const struct dirent *entry; (entry = readdir(names));) {
        struct err err;
        if (entry->d_name[0] != '.' && add_name(images, dirfd(names), entry->d_name, out, &err) < 0)
            log_warn("the image \"%s\" is not offered: %s", entry->d_name, err.text);
    }
    (void)closedir(names);
}
