#include "common/store/store.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/store/directory.h"
#include "common/store/s3.h"

#include <stdlib.h>

#define DIRECTORY_URL "file:"

struct store {
    struct s3 *s3; /* Or else: */
    int fd;
    store_guard_fn *may_write;
    void *ctx;
};

struct store *store_open(const struct store_settings *settings, struct err *err) {
    struct store store = { .fd = -1 };
    if (text_after(settings->address, S3_SCHEME))
        store.s3 = s3_open(settings, err);
    else if (strstr(settings->address, "://"))
        err_set(err, ERR_INVALID_ARGUMENT, 0, "`store` must be a directory, or like s3://BUCKET/PREFIX");
    else
        store.fd = directory_open(settings->address, err);
    return store.s3 || store.fd >= 0 ? mem_copy(&store, sizeof store) : NULL;
}

void store_close(struct store *store) {
    if (!store) return;
    s3_close(store->s3);
    drop_fd(&store->fd);
    free(store);
}

bool store_is_directory(const struct store *store) { return !store->s3; }

void store_set_guard(struct store *store, store_guard_fn *may_write, void *ctx) {
    store->may_write = may_write;
    store->ctx = ctx;
}

int store_put(struct store *store, const char *name, struct slice bytes, enum store_mode mode, struct err *err) {
    if (store->may_write && store->may_write(store->ctx, err) < 0) return -1;
    return store->s3 ? s3_put(store->s3, name, bytes, mode, err) : directory_put(store->fd, name, bytes, mode, err);
}

int store_get(struct store *store, const char *name, uint64_t offset, size_t len, struct buf *out, struct err *err) {
    return store->s3 ? s3_get(store->s3, name, offset, len, out, err)
                     : directory_get(store->fd, name, offset, len, out, err);
}

int store_remove(struct store *store, const char *name, struct err *err) {
    if (store->may_write && store->may_write(store->ctx, err) < 0) return -1;
    return store->s3 ? s3_remove(store->s3, name, err) : directory_remove(store->fd, name, err);
}

int store_scan(struct store *store, const char *folder, store_visit_fn *visit, void *ctx, struct err *err) {
    return store->s3 ? s3_scan(store->s3, folder, visit, ctx, err) : directory_scan(store->fd, folder, visit, ctx, err);
}

static int add_name(void *names, const struct store_entry *entry, struct err *err) {
    map_put(names, entry->name, names);
    return 0;
}

int store_list(struct store *store, const char *folder, struct map *names, struct err *err) {
    return store_scan(store, folder, add_name, names, err);
}

int store_check_create(struct store *store, const char *name, struct err *err) {
    if (store_put(store, name, slice_str(""), STORE_REPLACE, err) < 0) return -1;
    if (store_put(store, name, slice_str("replaced"), STORE_CREATE, err) < 0)
        return err->reason == ERR_ALREADY_EXISTS ? 0 : -1;
    return err_set(err, ERR_FAILED_PRECONDITION, 0,
                   "the store ignores `If-None-Match: *`, so it cannot keep two leaders apart; use one that has "
                   "conditional writes");
}

char *store_sign(const struct store *store, const char *name, bool writes) {
    return store->s3 ? s3_sign(store->s3, writes ? "PUT" : "GET", name) : mem_printf(DIRECTORY_URL "%s", name);
}

/* ---- Guests ---- */

struct store_guest {
    struct fetcher *fetcher;
    int fd;
};

struct store_guest *store_guest_new(const char *directory, struct err *err) {
    int fd = directory[0] ? directory_open(directory, err) : -1;
    if (directory[0] && fd < 0) return NULL;
    return mem_copy(&(struct store_guest){ fetcher_new(), fd }, sizeof(struct store_guest));
}

void store_guest_free(struct store_guest *guest) {
    if (!guest) return;
    fetcher_free(guest->fetcher);
    drop_fd(&guest->fd);
    free(guest);
}

static int check_directory(const struct store_guest *guest, struct err *err) {
    if (guest->fd >= 0) return 0;
    return err_set(err, ERR_FAILED_PRECONDITION, 0,
                   "the store is a directory, and this node has no `store`; give its path, or use a bucket");
}

int store_guest_put(struct store_guest *guest, const char *url, struct slice bytes, struct err *err) {
    const char *name = text_after(url, DIRECTORY_URL);
    if (!name) return s3_put_url(guest->fetcher, url, bytes, STORE_REPLACE, err);
    if (check_directory(guest, err) < 0 || directory_check_room(guest->fd, err) < 0) return -1;
    return directory_put(guest->fd, name, bytes, STORE_CREATE, err);
}

int store_guest_get(struct store_guest *guest, const char *url, uint64_t offset, size_t len, struct buf *out,
                    struct err *err) {
    const char *name = text_after(url, DIRECTORY_URL);
    if (!name) return s3_get_url(guest->fetcher, url, offset, len, out, err);
    return check_directory(guest, err) < 0 ? -1 : directory_get(guest->fd, name, offset, len, out, err);
}
