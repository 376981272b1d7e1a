/* Mounts, from the caller's structs to the API's and back. What these make lives in the pool. Pure. */
#pragma once

#include "tools/sdk/c/core/client.h"

Bothy__V1__Mount *mount_request(struct pool *pool, const struct bothy_mount *mount, struct err *err);
int mounts_set(struct pool *pool, void *request, const struct bothy_mount *const *mounts,
               struct err *err); /* Or NULL. */
const struct bothy_mount *const *mounts_describe(struct pool *pool, Bothy__V1__Mount *const *mounts, size_t count);
