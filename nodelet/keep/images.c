#include "nodelet/keep/images.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/crypto.h"
#include "nodelet/image/image.h"
#include "nodelet/keep/porter.h"
#include "nodelet/tree/job.h"
#include "nodelet/tree/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>

#define TURN_LOOK_MS 50

typedef int image_fn(struct courier *courier, struct images *images, const char *digest, struct err *err);

static struct tree_spec spec_of(const char *layer, struct err *err) {
    struct tree_spec spec = { .job = { .bare = true, .disk_bytes = IMAGE_LAYER_BYTES_MAX / TREE_EXPANSION_MAX } };
    if ((spec.disk_fds[0] = open_tree(AT_FDCWD, layer, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)) < 0)
        err_set(err, ERR_IMAGE_NOT_FOUND, errno, "cannot open %s", layer);
    return spec;
}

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
        if (porter_store(courier, spec_of(image->layers[i], err), (struct slice[2]){ 0 }, &trees[i], &memo, err) < 0)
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
    int rc = porter_fetch(courier, spec_of(draft, err), tree, &memo, err);
    if (rc == 0 && (syncfs(dir_fd) < 0 || rename(draft, layer) < 0))
        rc = err_set(err, ERR_INTERNAL, errno, "cannot add %s", layer);
    if (rc < 0) (void)fs_remove_tree(draft, &(struct err){ 0 });
    return rc;
}

static int lock_directory(const char *dir, struct err *err) {
    scoped(drop_mem) char *manifests = mem_printf("%s/manifests", dir);
    if (fs_make_dirs(AT_FDCWD, manifests, 0700, err) < 0) return -1;
    scoped(drop_fd) int fd = open(manifests, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK) return err_set(err, ERR_INTERNAL, errno, "cannot lock %s", manifests);
        if (thread_sleep(TURN_LOOK_MS, err) < 0) return -1;
    }
    return take_fd(&fd);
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

static int fetch(struct courier *courier, struct images *images, const char *digest, struct err *err) {
    struct err missing;
    if (images_get(images, digest, &missing)) return 0;
    scoped(drop_message) Look *look = missing.reason == ERR_IMAGE_NOT_FOUND ? courier_look(courier, err) : NULL;
    if (!look || !look->commit) return err_set(err, missing.reason, 0, "%s", missing.text);
    scoped(drop_message) Head *head = courier_read_head(courier, look->commit->head, err);
    return !head || unpack(courier, images, digest, head, err) < 0 ? err_wrap(err, "cannot fetch its image") : 0;
}

static int about_image(struct courier *courier, const char *digest, image_fn *run, struct err *err) {
    Subject own = courier->subject;
    struct images *images = images_new(courier->image_dir);
    courier->subject.kind = SUBJECT_KIND(IMAGE);
    courier->subject.id = (char *)digest;
    courier->subject.generation = 0;
    int rc = run(courier, images, digest, err);
    courier->subject = own;
    images_free(images);
    return rc;
}

int image_store(struct courier *courier, const char *digest, struct err *err) {
    return about_image(courier, digest, store, err);
}

int image_fetch(struct courier *courier, const char *digest, struct err *err) {
    return about_image(courier, digest, fetch, err);
}
