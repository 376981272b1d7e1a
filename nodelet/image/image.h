/* A node's images. The cluster's are in a directory that several nodelets may share:
 *   names/NAME           "sha256:HEX\n", the digest of a manifest
 *   manifests/HEX.json   {"version":1,"layers":["sha256:HEX",...],"env":["K=V",...],"user":"U","workdir":"/W"}
 *   layers/HEX/          a root file system; a manifest lists the lowest first
 * Projects' are in this node's cache: see cache.h.
 * Owns: every image that it has read, since a digest never changes its meaning. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"
#include "common/base/map.h"
#include "common/base/mem.h"

struct image {
    char **layers; /* Directories, the lowest first. */
    size_t layer_count;
    struct map env; /* Name to value. */
    char *user;
    char *workdir;           /* Absolute. */
    bool links_certificates; /* The way to /etc/ssl/certs leads through a symbolic link. */
};

struct images;
struct images *images_new(const char *dir, const char *cache_dir);
void images_free(struct images *images); /* Accepts NULL. */

/* Valid as long as `images`, unless it is forgotten. Touches the disk only the first time. */
const struct image *images_get(struct images *images, const char *digest, struct err *err);
/* Puts each name's digest, which the caller frees, into the map. A name whose image is unusable is logged instead. */
void images_list(struct images *images, struct map *out);
/* Likewise each of the cluster's images that is whole, by its digest. They are borrowed. */
void images_list_digests(struct images *images, struct map *out);

bool images_take_use(struct images *images, const char *digest); /* Whether it was got since this was last asked. */
void images_forget(struct images *images, const char *digest);

/* For adding one of the cluster's: its layers first, and then its manifest, which is the text that has that digest. */
const char *images_dir(const struct images *images);
char *images_manifest_path(const struct images *images, const char *digest, struct err *err); /* For free(), or NULL. */
/* Fills `layers`, which may be missing. The result is for image_free, or NULL. */
struct image *images_parse(const struct images *images, struct slice manifest, struct err *err);
void image_free(void *image); /* Accepts NULL. */
#define IMAGE_MANIFEST_BYTES_MAX (256 * KIB)
