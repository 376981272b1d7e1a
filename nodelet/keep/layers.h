/* A project's image, from its blobs into the node's cache. Every call blocks, on a courier's thread. */
#pragma once

#include "nodelet/image/cache.h"
#include "nodelet/keep/courier.h"
#include "nodelet/tree/launch.h"

/* The courier's subject is the image. A layer that another thread is fetching is waited for. */
int layers_fetch(struct courier *courier, const Manifest *manifest, const Look *look, struct err *err);

/* For bothy-tree to work on that directory. After a failure its mount is -1. */
struct tree_spec layers_spec(const char *path, uint64_t disk_bytes, struct err *err);
int layers_lock(int fd, int kind, struct err *err); /* flock, until the thread is cancelled. */
