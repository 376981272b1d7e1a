/* The keeper's work for images. */
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "nodelet/image/cache.h"
#include "nodelet/keep/internal.h"

#include <sys/param.h>

#define CROWDED_IDLE_MS 60000

struct waiter {
    disk_done_fn *done;
    void *ctx;
};

struct image_voyage {
    struct voyage voyage;
    int (*move)(struct courier *courier, const struct image_name *name, struct err *err);
    char *key;          /* Of a fetch. */
    struct buf waiters; /* An array of them. */
};

static int move_image(void *ctx, struct trip *trip, struct err *err) {
    return ((struct image_voyage *)ctx)->move(&trip->courier, &trip->terms.image, err);
}

static void on_image_moved(void *ctx, const struct err *err) {
    struct image_voyage *image = ctx;
    if (image->key) map_remove(&image->voyage.keeper->image_fetches, image->key);
    const struct waiter *waiters = (const struct waiter *)image->waiters.ptr;
    for (size_t i = 0; i < image->waiters.len / sizeof *waiters; i++) waiters[i].done(waiters[i].ctx, err);
    buf_free(&image->waiters);
    free(image->key);
}

static struct image_voyage *submit(struct keeper *keeper, const struct image_name *name, bool is_awaited) {
    struct image_voyage *image = mem_new(struct image_voyage);
    image->voyage = (struct voyage){ .is_awaited = is_awaited, .run = move_image, .end = on_image_moved, .ctx = image };
    image->voyage.trip.terms.image = *name;
    voyage_submit(keeper, &image->voyage);
    return image;
}

static void await(struct image_voyage *image, disk_done_fn *done, void *ctx) {
    buf_append(&image->waiters, slice_of(&(struct waiter){ done, ctx }, sizeof(struct waiter)));
}

void keeper_store_image(struct keeper *keeper, const char *digest, disk_done_fn *done, void *ctx) {
    struct image_name name = { 0 };
    text_copy(name.digest, digest);
    struct image_voyage *image = submit(keeper, &name, false);
    image->move = image_store;
    await(image, done, ctx);
}

void keeper_fetch_image(struct keeper *keeper, const struct image_name *name, bool is_awaited, disk_done_fn *done,
                        void *ctx) {
    scoped(drop_mem) char *key = mem_printf("%s/%s/%s", name->tenant, name->project, name->digest);
    struct image_voyage *image = map_get(&keeper->image_fetches, key);
    if (!image) {
        map_put(&keeper->image_fetches, key, image = submit(keeper, name, is_awaited));
        image->move = image_fetch;
        image->key = take_ptr(&key);
    }
    await(image, done, ctx);
}

struct sweep {
    struct keeper *keeper;
    struct images *images;
    const struct map *in_use;
    uint64_t now_ms, idle_ms;
};

static bool is_spare(void *ctx, const char *digest) {
    const struct sweep *sweep = ctx;
    struct map *uses = &sweep->keeper->image_uses;
    const uint64_t *used_ms = map_get(uses, digest);
    if (images_take_use(sweep->images, digest) || !used_ms || map_get(sweep->in_use, digest)) {
        free(map_put(uses, digest, mem_copy(&sweep->now_ms, sizeof sweep->now_ms)));
        return false;
    }
    if (sweep->now_ms - *used_ms < sweep->idle_ms) return false;
    free(map_remove(uses, digest));
    images_forget(sweep->images, digest);
    return true;
}

static int empty_trash(void *keeper, struct trip *trip, struct err *err) {
    return cache_empty_trash(trip->courier.images->cache_dir, err);
}

static void on_emptied(void *ctx, const struct err *err) {
    struct keeper *keeper = ctx;
    keeper->is_emptying_trash = false;
    if (err && !keeper->is_stopped) log_warn("cannot remove unused layers: %s", err->text);
}

void keeper_sweep_images(struct keeper *keeper, struct images *images, const struct map *in_use, uint64_t idle_ms) {
    const char *dir = keeper->images.cache_dir;
    if (cache_free_bytes(dir) < 2 * CACHE_RESERVE_BYTES) idle_ms = MIN(idle_ms, CROWDED_IDLE_MS);
    struct sweep sweep = { keeper, images, in_use, clock_monotonic_ms(), idle_ms };
    if (keeper->is_emptying_trash || !(keeper->is_emptying_trash = cache_sweep(dir, is_spare, &sweep))) return;
    struct voyage *voyage = mem_new(struct voyage);
    *voyage = (struct voyage){ .run = empty_trash, .end = on_emptied, .ctx = keeper };
    voyage_submit(keeper, voyage);
}
