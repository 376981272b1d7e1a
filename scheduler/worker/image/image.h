/* Finding and adding a project's images. What these give lasts as long as the job. For the job's first thread. */
#pragma once

#include "proto/wire/reference.h"
#include "scheduler/worker/api.h"

typedef Bothy__Internal__V1__Manifest Manifest;
typedef Bothy__Internal__V1__Layer Layer;
#define LAYER_FORMAT(name) BOTHY__INTERNAL__V1__LAYER_FORMAT__LAYER_FORMAT_##name

struct image {
    const char *digest;
    const Manifest *manifest;
};

/* By name or digest. One that the project lacks is pulled, as a step of its own, and keeps that name. */
int image_obtain(struct job *job, const char *name, const char *platform, struct image *ret_image, struct err *err);
int image_of_workspace(struct job *job, const char *workspace, struct image *ret_image, struct err *err);

Layer *image_new_layer(struct job *job, Bothy__Internal__V1__LayerFormat format, const char *digest,
                       uint64_t size_bytes);
/* Stores the workspace's snapshot, or with "" its disk. */
Layer *image_capture_layer(struct job *job, const char *workspace, const char *snapshot, struct err *err);

/* As in bothy.v1.Image. */
struct naming {
    const char *name, *origin, *origin_digest;
};
int image_add(struct job *job, const Manifest *manifest, struct image *ret_image, struct err *err);
/* The same, and it gets the name once a node has shown that it can be unpacked. */
int image_publish(struct job *job, const Manifest *manifest, struct naming naming, struct image *ret_image,
                  struct err *err);
/* It is what the build has made. If it says what to run and where that listens, the build can be released. */
void image_set_result(struct job *job, const struct image *image);
