#include "nodelet/keep/images.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/crypto.h"
#include "nodelet/image/image.h"
#include "nodelet/keep/layers.h"
#include "nodelet/keep/porter.h"
#include "nodelet/tree/job.h"
#include "nodelet/tree/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include <stdio.h>
#include <sys/file.h>

#define LAYER_DISK_BYTES (IMAGE_LAYER_BYTES_MAX / TREE_EXPANSION_MAX)

typedef int image_fn(struct courier *courier, struct images *images, const char *digest, struct err *err);

static int store(struct courier *courier, struct images *images, const char *digest, struct err *err) {
    const struct image *image = images_get(images, digest, err);
    scoped(drop_mem) char *path = image ? images_manifest_path(images, digest, err) : NULL;
    scoped(buf_free) struct buf manifest = { 0 };
    if (!path || fs_read(AT_FDCWD, path, IMAGE_MANIFEST_BYTES_MAX, &manifest, err) < 0) return -1;
    scoped(drop_message) Look *look = courier_look(courier, err);
    if (!look || look->commit) return look ? 0 : -1;
    scoped(drop_mem) struct chunk *trees = mem_alloc(image->layer_count, sizeof *trees);
    scoped(drop_mem) ProtobufCBinaryData *places = mem_alloc(image->layer_count, sizeof *places);
    for (size_t i = 0; i < image->layer_count; i++) {
        scoped(buf_free) struct buf memo = { 0 };
        if (porter_store(courier, layers_spec(image->layers[i], LAYER_DISK_BYTES, err), (struct slice[2]){ 0 },
                         &trees[i], &memo, err) < 0)
            return -1;
        places[i] = bytes_of_slice(chunk_slice(&trees[i]));
    }
    Head head = BOTHY__INTERNAL__V1__HEAD__INIT;
    head.version = TREE_FORMAT;
    head.n_trees = image->layer_count;
    head.trees = places;
    head.note = bytes_of_slice(buf_slice(&manifest));
    scoped(drop_message) Commit *commit = courier_commit(courier, look, &head, clock_wall_us(), 0, err);
    if (commit) log_info("the image %s is in the store", digest);
    return commit ? 0 : -1;
}

/* The directory's lock keeps out other nodelets that share it, so a draft that is there is a crash's. */
static int fetch_layer(struct courier *courier, int dir_fd, const char *layer, ProtobufCBinaryData tree,
                       struct err *err) {
    if (access(layer, F_OK) == 0) return 0;
    scoped(drop_mem) char *draft = mem_printf("%s.part", layer);
    scoped(buf_free) struct buf memo = { 0 };
    if (fs_remove_tree(draft, err) < 0 || fs_make_dirs(AT_FDCWD, draft, 0755, err) < 0) return -1;
    int rc = porter_fetch(courier, layers_spec(draft, LAYER_DISK_BYTES, err), tree, &memo, err);
    if (rc == 0 && (syncfs(dir_fd) < 0 || rename(draft, layer) < 0))
        rc = err_set(err, ERR_INTERNAL, errno, "cannot add %s", layer);
    if (rc < 0) (void)fs_remove_tree(draft, &(struct err){ 0 });
    return rc;
}

static int lock_directory(const char *dir, struct err *err) {
    scoped(drop_mem) char *manifests = mem_printf("%s/manifests", dir);
    if (fs_make_dirs(AT_FDCWD, manifests, 0700, err) < 0) return -1;
    scoped(drop_fd) int fd = open(manifests, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return err_set(err, ERR_INTERNAL, errno, "cannot open %s", manifests);
    return layers_lock(fd, LOCK_EX, err) < 0 ? -1 : take_fd(&fd);
}

static int unpack(struct courier *courier, struct images *images, const char *digest, const Head *head,
                  struct err *err) {
    struct slice manifest = slice_of_bytes(head->note);
    if (!text_equal(crypto_sha256_hex(manifest).text, text_after(digest, "sha256:") ?: ""))
        return err_set(err, ERR_DATA_LOSS, 0, "the store holds another image in the place of %s", digest);
    scoped(drop_mem) char *path = images_manifest_path(images, digest, err);
    scoped(drop_fd) int dir_fd = path ? lock_directory(images_dir(images), err) : -1;
    struct image *image = dir_fd < 0 ? NULL : images_parse(images, manifest, err);
    int rc = image ? 0 : -1;
    for (size_t i = 0; rc == 0 && i < MIN(image->layer_count, head->n_trees); i++)
        rc = fetch_layer(courier, dir_fd, image->layers[i], head->trees[i], err);
    image_free(image);
    return rc < 0 || fs_replace(AT_FDCWD, path, manifest, 0644, err) < 0 || !images_get(images, digest, err) ? -1 : 0;
}

static int fetch_projects(struct courier *courier, const char *digest, const Look *look, struct err *err) {
    struct slice packed = slice_of_bytes(look->manifest);
    scoped(drop_message) Manifest *manifest = cache_unpack_manifest(digest, packed, err);
    struct image_name base = { 0 };
    if (!manifest) return -1;
    text_copy(base.digest, manifest->base_digest);
    if (base.digest[0] && image_fetch(courier, &base, err) < 0) return -1;
    return layers_fetch(courier, manifest, look, err);
}

static int fetch(struct courier *courier, struct images *images, const char *digest, struct err *err) {
    struct err missing;
    if (images_get(images, digest, &missing)) return 0;
    if (missing.reason != ERR_IMAGE_NOT_FOUND) return *err = missing, -1;
    scoped(drop_message) Look *look = courier_look(courier, err);
    if (look && look->manifest.len) return fetch_projects(courier, digest, look, err);
    if (!look && courier->scheduler) return err_wrap(err, "cannot fetch its image");
    if (!look || !look->commit) return *err = missing, -1;
    scoped(drop_message) Head *head = courier_read_head(courier, look->commit->head, err);
    return !head || unpack(courier, images, digest, head, err) < 0 ? err_wrap(err, "cannot fetch its image") : 0;
}

static int about_image(struct courier *courier, const struct image_name *name, image_fn *run, struct err *err) {
    Subject own = courier->subject;
    struct images *images = images_new(courier->images->dir, courier->images->cache_dir);
    courier->subject.kind = SUBJECT_KIND(IMAGE);
    courier->subject.id = (char *)name->digest;
    courier->subject.tenant = (char *)name->tenant;
    courier->subject.project = (char *)name->project;
    courier->subject.generation = 0;
    int rc = run(courier, images, name->digest, err);
    courier->subject = own;
    images_free(images);
    return rc;
}

int image_store(struct courier *courier, const struct image_name *name, struct err *err) {
    return about_image(courier, name, store, err);
}

int image_fetch(struct courier *courier, const struct image_name *name, struct err *err) {
    return about_image(courier, name, fetch, err);
}
