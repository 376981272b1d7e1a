/* The store holds what must outlive any machine: named objects, each written whole. It is a directory.
 * A name is a path of letters, digits and marks that we chose or checked. Threads: any. Every call blocks. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"
#include "common/base/map.h"

struct store;
struct store *store_open(const char *address, struct err *err); /* Makes it if it is missing. */
void store_close(struct store *store);                          /* Accepts NULL. */

enum store_mode { STORE_REPLACE, STORE_CREATE };
/* Durable once it has succeeded, and whole or absent after a crash. STORE_CREATE can fail with ERR_ALREADY_EXISTS. */
int store_put(struct store *store, const char *name, struct slice bytes, enum store_mode mode, struct err *err);
/* Appends up to `len` bytes from that offset. ERR_FILE_NOT_FOUND if there is no such object. */
int store_get(struct store *store, const char *name, uint64_t offset, size_t len, struct buf *out, struct err *err);
/* Adds the names of the objects and folders in that folder as keys. A missing folder has none. */
int store_list(struct store *store, const char *folder, struct map *names, struct err *err);
int store_remove(struct store *store, const char *name, struct err *err); /* A missing one is no error. */
