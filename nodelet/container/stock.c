#include "common/base/clock.h"
#include "common/base/mem.h"
#include "common/crypto.h"
#include "nodelet/container/internal.h"

#include <sys/param.h>
#include <sys/stat.h>

#define SHAPES_MAX 64
#define IDLE_AFTER_MS 10000
#define MAKING_MAX 2 /* With the starts that somebody waits for. */
/* Making one takes the loop for a millisecond, which a short command should not have to wait for. */
#define REFILL_AFTER_MS 20

struct blank {
    struct shape *shape;
    struct container *container;
    TAILQ_ENTRY(blank) link;
};

struct shape {
    struct stock *stock;
    struct sha256_hex key;
    struct container_spec *spec;
    uint64_t used_ms;
    size_t wanted, count;
    TAILQ_HEAD(, blank) blanks; /* The oldest first. */
    TAILQ_ENTRY(shape) link;
};

struct stock {
    struct runtime *runtime;
    uint64_t most, lifetime_ms;
    size_t count, shape_count;
    TAILQ_HEAD(shapes, shape) shapes; /* The last used first. */
    struct timer *refill, *expiry;
    bool refill_is_due;
};

/* A layer that has been removed and fetched again has its old path, and is another directory. */
static struct sha256_hex key_of(const struct container_spec *spec) {
    const struct container_limits *limits = &spec->limits;
    scoped(buf_free) struct buf text = { 0 };
    buf_printf(&text, "%s %u %u %ju %ju %ju %d %s", spec->tenant, limits->cpu_millicores, limits->pids,
               (uintmax_t)limits->memory_bytes, (uintmax_t)limits->shm_bytes, (uintmax_t)limits->disk_bytes,
               spec->links_certificates, spec->authority ? spec->authority->pem : "");
    for (size_t i = 0; i < spec->layer_count; i++) {
        struct stat layer = { 0 };
        (void)stat(spec->layers[i], &layer);
        buf_printf(&text, "\n%s %ju %jd %ld", spec->layers[i], (uintmax_t)layer.st_ino, (intmax_t)layer.st_ctim.tv_sec,
                   layer.st_ctim.tv_nsec);
    }
    return crypto_sha256_hex(buf_slice(&text));
}

static struct container *give_up(struct blank *blank) {
    struct container *container = blank->container;
    TAILQ_REMOVE(&blank->shape->blanks, blank, link);
    blank->shape->count--;
    blank->shape->stock->count--;
    free(blank);
    return container;
}

static void discard(struct blank *blank) { container_remove(give_up(blank), NULL, NULL); }

static void forget(struct shape *shape) {
    for (struct blank *blank = TAILQ_FIRST(&shape->blanks), *next; blank; blank = next) {
        next = TAILQ_NEXT(blank, link);
        discard(blank);
    }
    TAILQ_REMOVE(&shape->stock->shapes, shape, link);
    shape->stock->shape_count--;
    spec_free(shape->spec);
    free(shape);
}

static void refill_in(struct stock *stock, uint64_t ms) {
    if (!stock->refill_is_due || !ms) timer_start(stock->refill, ms);
    stock->refill_is_due = true;
}

/* What has failed once would fail again, so no more is made until more is asked for. */
static void on_lost(void *ctx) {
    struct blank *blank = ctx;
    blank->shape->wanted = 0;
    discard(blank);
}

static void on_started(void *ctx, const struct err *err) {
    struct stock *stock = ((struct blank *)ctx)->shape->stock;
    if (err) on_lost(ctx);
    refill_in(stock, 0);
}

static void make_blank(struct shape *shape) {
    static const struct container_events events = { on_started, on_lost };
    char name[ID_CHARS + 1];
    crypto_random_word(name, ID_CHARS);
    struct container_spec spec = *shape->spec;
    spec.id = spec.hostname = name;
    struct blank *blank = mem_new(struct blank);
    blank->shape = shape;
    blank->container = container_start_blank(shape->stock->runtime, &spec, &events, blank);
    TAILQ_INSERT_TAIL(&shape->blanks, blank, link);
    shape->count++;
    shape->stock->count++;
}

/* Takes it from the shape that was used longest ago. Between two that are in use it moves only to even them out. */
static bool make_room(struct stock *stock, const struct shape *needy) {
    if (stock->count < stock->most) return true;
    struct shape *shape;
    TAILQ_FOREACH_REVERSE(shape, &stock->shapes, shapes, link) {
        bool is_idle = shape->used_ms + IDLE_AFTER_MS < needy->used_ms;
        if (shape->count <= (is_idle ? 0 : needy->count + 1)) continue;
        shape->wanted = shape->count - 1;
        discard(TAILQ_FIRST(&shape->blanks));
        return true;
    }
    return false;
}

/* One in each turn of the loop. */
static void refill(void *ctx) {
    struct stock *stock = ctx;
    stock->refill_is_due = false;
    struct shape *shape;
    TAILQ_FOREACH(shape, &stock->shapes, link) {
        if (shape->count >= shape->wanted || stock->runtime->crowding.reason) continue;
        if (stock->runtime->starting >= MAKING_MAX) return refill_in(stock, REFILL_AFTER_MS);
        if (!make_room(stock, shape)) continue;
        make_blank(shape);
        return refill_in(stock, 0);
    }
}

static void expire(void *ctx) {
    struct stock *stock = ctx;
    uint64_t now_ms = clock_monotonic_ms();
    for (struct shape *oldest; (oldest = TAILQ_LAST(&stock->shapes, shapes)); forget(oldest))
        if (now_ms - oldest->used_ms < stock->lifetime_ms)
            return timer_start(stock->expiry, oldest->used_ms + stock->lifetime_ms - now_ms);
}

static struct shape *find(const struct stock *stock, const struct sha256_hex *key) {
    struct shape *shape;
    TAILQ_FOREACH(shape, &stock->shapes, link)
        if (text_equal(shape->key.text, key->text)) return shape;
    return NULL;
}

static void remember(struct stock *stock, const struct sha256_hex *key, const struct container_spec *spec) {
    if (stock->shape_count == SHAPES_MAX) forget(TAILQ_LAST(&stock->shapes, shapes));
    struct shape *shape = mem_new(struct shape);
    *shape = (struct shape){ stock, *key, spec_copy(spec), clock_monotonic_ms() };
    TAILQ_INIT(&shape->blanks);
    TAILQ_INSERT_HEAD(&stock->shapes, shape, link);
    if (!stock->shape_count++) timer_start(stock->expiry, stock->lifetime_ms);
}

/* One that runs, or else one that the spawner has. */
static struct blank *best_of(const struct shape *shape) {
    struct blank *blank, *coming = NULL;
    TAILQ_FOREACH(blank, &shape->blanks, link) {
        if (blank->container->phase == PHASE_RUNNING) return blank;
        if (!coming && blank->container->phase == PHASE_STARTING && blank->container->life.registered) coming = blank;
    }
    return coming;
}

struct container *stock_take(struct stock *stock, const struct container_spec *spec) {
    if (!stock->most || strlen(spec->id) != ID_CHARS || !text_equal(spec->hostname, spec->id)) return NULL;
    struct sha256_hex key = key_of(spec);
    struct shape *shape = find(stock, &key);
    if (!shape) return remember(stock, &key, spec), NULL;
    shape->used_ms = clock_monotonic_ms();
    TAILQ_REMOVE(&stock->shapes, shape, link);
    TAILQ_INSERT_HEAD(&stock->shapes, shape, link);
    struct blank *blank = best_of(shape);
    if (!blank || blank->container->phase != PHASE_RUNNING) shape->wanted = MIN(shape->wanted + 1, stock->most);
    refill_in(stock, REFILL_AFTER_MS);
    return blank ? give_up(blank) : NULL;
}

void stock_hurry(struct stock *stock) {
    if (stock->refill_is_due) refill_in(stock, 0);
}

struct stock *stock_new(struct runtime *runtime, uint64_t most, uint64_t lifetime_ms) {
    struct stock *stock = mem_new(struct stock);
    *stock = (struct stock){ runtime, most, lifetime_ms, .refill = timer_new(runtime->loop, refill, stock),
                             .expiry = timer_new(runtime->loop, expire, stock) };
    TAILQ_INIT(&stock->shapes);
    return stock;
}

void stock_free(struct stock *stock) {
    if (!stock) return;
    for (struct shape *shape = TAILQ_FIRST(&stock->shapes), *next; shape; shape = next) {
        next = TAILQ_NEXT(shape, link);
        forget(shape);
    }
    timer_free(stock->refill);
    timer_free(stock->expiry);
    free(stock);
}
