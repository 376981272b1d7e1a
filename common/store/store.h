/* The store holds what must outlive any machine: named objects, each written whole. It is a directory or an S3 bucket.
 * A name is a path of letters, digits and marks that we chose or checked. Threads: any. Every call but store_sign
 * blocks, and one that fails with ERR_UNAVAILABLE may or may not have taken effect. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"
#include "common/base/map.h"

struct store_settings {
    char *address; /* A directory, or "s3://BUCKET[/PREFIX]". */
    char *endpoint, *region, *credentials_file;
};

/* Rows of a config table, for a struct store_settings at that offset. */
#define STORE_KEY(name, at, member, fallback) \
    { name, CONFIG_STRING, (at) + offsetof(struct store_settings, member), fallback }
#define STORE_KEYS(at) \
    STORE_KEY("store", at, address, NULL), STORE_KEY("s3_endpoint", at, endpoint, ""), \
        STORE_KEY("s3_region", at, region, "us-east-1"), STORE_KEY("s3_credentials_file", at, credentials_file, "")

struct store;
/* Makes a directory that is missing. It does not yet reach a bucket. */
struct store *store_open(const struct store_settings *settings, struct err *err);
void store_close(struct store *store); /* Accepts NULL. */
bool store_is_directory(const struct store *store);

/* From now on nothing is written or removed unless `may_write` succeeds. */
typedef int store_guard_fn(void *ctx, struct err *err);
void store_set_guard(struct store *store, store_guard_fn *may_write, void *ctx);

enum store_mode { STORE_REPLACE, STORE_CREATE };

/* Durable once it has succeeded, and whole or absent after a crash. STORE_CREATE can fail with ERR_ALREADY_EXISTS. */
int store_put(struct store *store, const char *name, struct slice bytes, enum store_mode mode, struct err *err);
/* Appends up to `len` bytes from that offset. ERR_FILE_NOT_FOUND if there is no such object. */
int store_get(struct store *store, const char *name, uint64_t offset, size_t len, struct buf *out, struct err *err);
int store_remove(struct store *store, const char *name, struct err *err); /* A missing one is no error. */

struct store_entry {
    const char *name; /* Within its folder. */
    bool is_folder;
    uint64_t bytes;
    int64_t written_us;
};

/* The objects and folders in that folder, in no order. `visit` may remove its entry. A missing folder has none. */
typedef int store_visit_fn(void *ctx, const struct store_entry *entry, struct err *err);
int store_scan(struct store *store, const char *folder, store_visit_fn *visit, void *ctx, struct err *err);
int store_list(struct store *store, const char *folder, struct map *names, struct err *err); /* As keys. */

/* That STORE_CREATE refuses to replace the object `name`, which exists. Fencing rests on that. */
int store_check_create(struct store *store, const char *name, struct err *err);

/* ---- For a program that holds no credentials ---- */

#define STORE_SIGNED_S 900

/* A URL that lets its holder read, or else write, that one object. The caller frees it. */
char *store_sign(const struct store *store, const char *name, bool writes);

/* `directory` is the store's path, or "" where it is a bucket. */
struct store_guest;
struct store_guest *store_guest_new(const char *directory, struct err *err);
void store_guest_free(struct store_guest *guest); /* Accepts NULL. */
int store_guest_put(struct store_guest *guest, const char *url, struct slice bytes, struct err *err);
int store_guest_get(struct store_guest *guest, const char *url, uint64_t offset, size_t len, struct buf *out,
                    struct err *err);
