#include "nodelet/keep/layers.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "common/metric.h"
#include "nodelet/keep/porter.h"
#include "proto/tree/path.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define TURN_LOOK_MS 10

METRIC(unpacked, counter, "bothy_layers_unpacked_total", "Layers of projects' images that this node has fetched.")

struct tree_spec layers_spec(const char *path, uint64_t disk_bytes, struct err *err) {
    struct tree_spec spec = { .job = { .bare = true, .disk_bytes = disk_bytes } };
    if ((spec.disk_fds[0] = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)) < 0)
        err_set(err, ERR_IMAGE_NOT_FOUND, errno, "cannot open %s", path);
    return spec;
}

int layers_lock(int fd, int kind, struct err *err) {
    while (flock(fd, kind | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK) return err_set(err, ERR_INTERNAL, errno, "cannot lock the node's images");
        if (thread_sleep(TURN_LOOK_MS, err) < 0) return -1;
    }
    return 0;
}

/* One at a time, so that the modes do not depend on our umask. Nothing else writes there, so no link is met. */
static int make_workdir(const char *draft, const char *workdir, struct err *err) {
    scoped(drop_mem) char *bytes = text_to_os(workdir + strspn(workdir, "/")),
                          *clean = tree_path_clean(bytes, true, err);
    scoped(drop_fd) int fd = clean ? open(draft, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    for (char *end = clean; fd >= 0 && *end;) {
        end = strchrnul(end + 1, '/');
        scoped(drop_mem) char *part = mem_copy(clean, (size_t)(end - clean));
        if (mkdirat(fd, part, 0755) < 0 || fchmodat(fd, part, 0755, 0) < 0)
            return tree_path_fail(err, errno, "make the image's directory", workdir);
    }
    return !clean ? -1 : fd < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot open %s", draft) : 0;
}

static int unpack(struct courier *courier, const Layer *layer, const Look *look, const char *draft, struct err *err) {
    for (size_t i = 0; i < look->n_blobs; i++) {
        if (!text_equal(look->blobs[i]->name, layer->digest)) continue;
        struct tree_spec spec = layers_spec(draft, courier->images->layer_bytes_max, err);
        spec.job.is_oci = layer->format == BOTHY__INTERNAL__V1__LAYER_FORMAT__LAYER_FORMAT_OCI;
        metric_add(&unpacked, 1);
        return porter_unpack(courier, spec, look->blobs[i], err);
    }
    return err_set(err, ERR_DATA_LOSS, 0, "the store does not have it; pull or build the image again");
}

/* `layer` is NULL for that of the image's directory. A draft that is there once we have the lock is a crash's. */
static int fetch_layer(struct courier *courier, const Manifest *manifest, const Layer *layer, const Look *look,
                       struct err *err) {
    const char *dir = courier->images->cache_dir;
    scoped(drop_mem) char *path = layer ? cache_layer_path(dir, layer) : cache_workdir_path(dir, manifest);
    if (access(path, F_OK) == 0) return 0;
    scoped(drop_mem) char *draft = mem_printf("%s/work%s", dir, strrchr(path, '/')),
                          *lock = mem_printf("%s.lock", draft);
    scoped(drop_fd) int fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0) return err_set(err, ERR_INTERNAL, errno, "cannot make %s", lock);
    if (layers_lock(fd, LOCK_EX, err) < 0) return -1;
    if (access(path, F_OK) == 0) return 0;
    if (fs_remove_tree(draft, err) < 0 || fs_make_dirs(AT_FDCWD, draft, 0755, err) < 0) return -1;
    int rc = layer ? unpack(courier, layer, look, draft, err) : make_workdir(draft, manifest->config->workdir, err);
    if (rc == 0 && (syncfs(fd) < 0 || rename(draft, path) < 0))
        rc = err_set(err, ERR_INTERNAL, errno, "cannot add %s", path);
    if (rc < 0) (void)fs_remove_tree(draft, &(struct err){ 0 });
    return rc;
}

int layers_fetch(struct courier *courier, const Manifest *manifest, const Look *look, struct err *err) {
    const char *dir = courier->images->cache_dir;
    scoped(drop_fd) int fd = cache_open(dir, err);
    if (fd < 0 || layers_lock(fd, LOCK_SH, err) < 0 ||
        cache_write_manifest(dir, courier->subject.id, slice_of_bytes(look->manifest), err) < 0 ||
        fetch_layer(courier, manifest, NULL, look, err) < 0)
        return -1;
    for (size_t i = 0; i < manifest->n_layers; i++)
        if (fetch_layer(courier, manifest, manifest->layers[i], look, err) < 0)
            return err_wrap(err, "layer %zu of the image (%.19s)", i + 1, manifest->layers[i]->digest);
    return 0;
}
