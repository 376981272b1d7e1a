/* What a node has fetched of projects' images. All of it can be fetched again.
 *   manifests/HEX   a Manifest, packed. It is written before its layers, and keeps them
 *   layers/NAME/    each is whole, and its digest has been checked, so every image that names it shares it
 *   work/           what is being unpacked or removed
 * Whoever adds anything holds a shared lock on the directory, and a sweep an exclusive one. Every call blocks. */
#pragma once

#include "bothy/internal/v1/manifest.pb-c.h"
#include "common/base/map.h"
#include "proto/wire/message.h"

/* Unpacking stops with this much of the file system free, and sweeps hurry from twice that. */
#define CACHE_RESERVE_BYTES (2 * GIB)

typedef Bothy__Internal__V1__Manifest Manifest;
typedef Bothy__Internal__V1__Layer Layer;

/* For message_free. NULL unless the bytes have that digest, and are whole. */
Manifest *cache_unpack_manifest(const char *digest, struct slice packed, struct err *err);
Manifest *cache_read_manifest(const char *dir, const char *digest); /* Likewise, or if it is not there. */
int cache_write_manifest(const char *dir, const char *digest, struct slice packed, struct err *err);

/* The caller frees these. The second is a layer that holds nothing but the image's directory. */
char *cache_layer_path(const char *dir, const Layer *layer);
char *cache_workdir_path(const char *dir, const Manifest *manifest);

int cache_open(const char *dir, struct err *err); /* Makes it if need be. Returns a descriptor to lock. */
uint64_t cache_free_bytes(const char *dir);

/* Removes the manifests for which `is_spare` holds, and moves the layers that no other has into work/. Returns whether
 * that has anything in it. Nothing happens while something is being added. */
bool cache_sweep(const char *dir, bool (*is_spare)(void *ctx, const char *digest), void *ctx);
int cache_empty_trash(const char *dir, struct err *err);
