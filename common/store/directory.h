/* The store as a directory. Each call is as in store.h. Root may use one that belongs to another user: no link is
 * followed, and what is made gets the directory's owner. */
#pragma once

#include "common/store/store.h"

/* Redis and the journals usually share its file system, so tenants' trees leave this much of it free. */
#define DIRECTORY_RESERVE_BYTES (512 * MIB)

int directory_open(const char *path, struct err *err); /* Returns the descriptor that the others take. */
int directory_check_room(int root_fd, struct err *err);
int directory_put(int root_fd, const char *name, struct slice bytes, enum store_mode mode, struct err *err);
int directory_get(int root_fd, const char *name, uint64_t offset, size_t len, struct buf *out, struct err *err);
int directory_remove(int root_fd, const char *name, struct err *err);
int directory_scan(int root_fd, const char *folder, store_visit_fn *visit, void *ctx, struct err *err);
