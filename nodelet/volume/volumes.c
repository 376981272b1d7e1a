/* One piece of work runs at a time, so two containers that start together make a new cache once. */
#include "nodelet/volume/volumes.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/map.h"
#include "common/base/mem.h"
#include "nodelet/container/volume.h"

/* A sandbox's caller has its answer before its container has ended, and may ask for the same volume at once. */
#define HANDOVER_MS 5000
#define MEASURE_MS 2000
#define CACHE_FULL_PERCENT 90

typedef Bothy__Internal__V1__Placement Placement;

struct volume {
    Bothy__V1__Volume *record;
    uint64_t subvolume_id, used_bytes;
    bool doomed;
    Placement billed; /* It borrows from the record. */
    struct meter_entry *span;
};

struct change {
    Placement *placement;
    struct container *container;
    disk_done_fn *done;
    void *ctx;
    uint64_t deadline_ms;
    size_t next; /* The attachments before this one have their volumes. */
    struct buf record;
    struct volume_disk disk;
    struct volume_mount *mounts;
    TAILQ_ENTRY(change) link;
};

struct volumes {
    struct runtime *runtime;
    struct meter *meter;
    struct map by_id;
    struct map holders; /* The placement of each container that has attachments, by its id. */
    TAILQ_HEAD(, change) waiting;
    struct change *changing;
    char *deleting;
    struct task step;
    struct timer *tick;
    volumes_changed_fn *changed;
    void *changed_ctx;
};

static void announce(const struct volumes *volumes, const char *id) {
    if (volumes->changed) volumes->changed(volumes->changed_ctx, id);
}

static void volume_free(void *value) {
    struct volume *volume = value;
    if (!volume) return;
    if (volume->span) meter_end(volume->span);
    message_free(volume->record);
    free(volume);
}

static bool read_size(void *volume, uint64_t *ret_bytes) {
    *ret_bytes = ((const struct volume *)volume)->used_bytes;
    return true;
}

static void begin_span(const struct volumes *volumes, struct volume *volume) {
    const Bothy__V1__Volume *record = volume->record;
    Placement *billed = &volume->billed;
    struct err unknown;
    bothy__internal__v1__placement__init(billed);
    billed->id = record->id;
    billed->name = record->name;
    billed->tenant = record->tenant;
    billed->project = record->project;
    billed->n_labels = record->n_labels;
    billed->labels = (void *)record->labels; /* Every map's entries have one layout. */
    (void)timestamp_to_us(record->create_time, "create_time", &billed->create_time_us, &unknown);
    struct meter_span span = { billed, LIFE_KIND(VOLUME), read_size, volume };
    volume->span = volumes->meter ? meter_begin_span(volumes->meter, &span) : NULL;
}

void volumes_meter(struct volumes *volumes, struct meter *meter) {
    volumes->meter = meter;
    MAP_FOREACH(entry, &volumes->by_id) begin_span(volumes, entry->value);
}

static void enter(struct volumes *volumes, const Bothy__V1__Volume *record, uint64_t subvolume_id) {
    struct volume *volume = mem_new(struct volume);
    *volume = (struct volume){ .record = message_clone(record), .subvolume_id = subvolume_id };
    struct err unknown;
    (void)volume_read_usage(volumes->runtime, subvolume_id, &volume->used_bytes, &unknown);
    volume_free(map_put(&volumes->by_id, record->id, volume));
    begin_span(volumes, volume);
    announce(volumes, record->id);
}

/* How some container has that volume, or NULL. `except` is a container's id. */
static const Attachment *find_use(const struct volumes *volumes, const char *id, const char *except) {
    MAP_FOREACH(entry, &volumes->holders) {
        const Placement *holder = entry->value;
        for (size_t i = 0; i < holder->n_attachments && !text_equal(holder->id, except); i++)
            if (text_equal(holder->attachments[i]->volume->id, id)) return holder->attachments[i];
    }
    return NULL;
}

/* The scheduler has judged this already, but may have lost what it knew. */
static int check_sharing(const struct volumes *volumes, const struct change *change, struct err *err) {
    for (size_t i = 0; change->container && i < change->placement->n_attachments; i++) {
        const Attachment *wanted = change->placement->attachments[i];
        const Attachment *other = find_use(volumes, wanted->volume->id, change->placement->id);
        if (other && !wanted->volume->cache && !(wanted->mount->read_only && other->mount->read_only))
            return err_set(err, ERR_VOLUME_IN_USE, 0,
                           "a volume has one writer or many readers, and another container has %s; detach it there",
                           wanted->volume->name);
    }
    return 0;
}

/* ---- Changing a container's attachments ---- */

static void change_free(struct change *change) {
    for (size_t i = 0; change->mounts && i < change->placement->n_attachments; i++)
        free((void *)change->mounts[i].path);
    free(change->mounts);
    buf_free(&change->record);
    message_free(change->placement);
    free(change);
}

static void finish_change(void *ctx, const struct err *err) {
    struct volumes *volumes = ctx;
    struct change *change = take_ptr(&volumes->changing);
    if (!err && change->container) volumes_adopt(volumes, change->placement);
    task_schedule(&volumes->step);
    change->done(change->ctx, err);
    change_free(change);
}

static void advance(struct volumes *volumes);

static void on_made(void *ctx, const struct err *err) {
    struct volumes *volumes = ctx;
    struct change *change = volumes->changing;
    if (err) return finish_change(volumes, err);
    enter(volumes, change->placement->attachments[change->next++]->volume, change->disk.subvolume_id);
    advance(volumes);
}

static void make(struct volumes *volumes, const Bothy__V1__Volume *record) {
    struct change *change = volumes->changing;
    buf_free(&change->record);
    message_pack(record, &change->record);
    change->disk = (struct volume_disk){ record->id, record->size_bytes, buf_slice(&change->record) };
    volume_make(volumes->runtime, &change->disk, on_made, volumes);
}

static bool is_spent_cache(struct volumes *volumes, struct volume *volume) {
    struct err unknown;
    return volume->record->cache && !find_use(volumes, volume->record->id, "") &&
           volume_read_usage(volumes->runtime, volume->subvolume_id, &volume->used_bytes, &unknown) == 0 &&
           volume->used_bytes >= volume->record->size_bytes / 100 * CACHE_FULL_PERCENT;
}

static void mount_all(struct volumes *volumes, struct change *change) {
    size_t count = change->placement->n_attachments;
    change->mounts = mem_alloc(count + 1, sizeof *change->mounts);
    for (size_t i = 0; i < count; i++) {
        const Attachment *each = change->placement->attachments[i];
        const struct volume *volume = map_get(&volumes->by_id, each->volume->id);
        change->mounts[i] = (struct volume_mount){ each->volume->id, volume->subvolume_id,
                                                   text_to_os(each->mount->path), each->mount->read_only };
    }
    volume_set_mounts(change->container, change->mounts, count, finish_change, volumes);
}

static void advance(struct volumes *volumes) {
    struct change *change = volumes->changing;
    for (; change->next < change->placement->n_attachments; change->next++) {
        const Attachment *wanted = change->placement->attachments[change->next];
        struct volume *volume = map_get(&volumes->by_id, wanted->volume->id);
        if (volume && !(change->container && is_spent_cache(volumes, volume))) continue;
        if (wanted->fresh || wanted->volume->cache) return make(volumes, wanted->volume);
        struct err err;
        err_set(&err, ERR_DATA_LOSS, 0, "the node no longer has the volume %s; restore its pool, or delete the volume",
                wanted->volume->name);
        return finish_change(volumes, &err);
    }
    change->container ? mount_all(volumes, change) : finish_change(volumes, NULL);
}

static bool begin_change(struct volumes *volumes) {
    struct change *change;
    TAILQ_FOREACH(change, &volumes->waiting, link) {
        struct err err;
        bool blocked = check_sharing(volumes, change, &err) < 0;
        if (blocked && clock_monotonic_ms() < change->deadline_ms) continue;
        TAILQ_REMOVE(&volumes->waiting, change, link);
        volumes->changing = change;
        blocked ? finish_change(volumes, &err) : advance(volumes);
        return true;
    }
    return false;
}

void volumes_apply(struct volumes *volumes, const Placement *placement, struct container *container, disk_done_fn *done,
                   void *ctx) {
    struct change *change = mem_new(struct change);
    *change = (struct change){ .placement = message_clone(placement),
                               .container = container,
                               .done = done,
                               .ctx = ctx,
                               .deadline_ms = clock_monotonic_ms() + HANDOVER_MS };
    TAILQ_INSERT_TAIL(&volumes->waiting, change, link);
    task_schedule(&volumes->step);
}

void volumes_adopt(struct volumes *volumes, const Placement *placement) {
    volumes_release(volumes, placement->id);
    if (placement->n_attachments) map_put(&volumes->holders, placement->id, message_clone(placement));
}

void volumes_release(struct volumes *volumes, const char *id) {
    scoped(drop_message) Placement *holder = map_remove(&volumes->holders, id);
    if (holder) task_schedule(&volumes->step);
}

/* ---- Deleting ---- */

static void on_deleted(void *ctx, const struct err *err) {
    struct volumes *volumes = ctx;
    scoped(drop_mem) char *id = take_ptr(&volumes->deleting);
    if (err) return log_warn("cannot delete the volume %s yet: %s", id, err->text); /* The next tick tries again. */
    volume_free(map_remove(&volumes->by_id, id));
    announce(volumes, id);
    task_schedule(&volumes->step);
}

static void begin_deletion(struct volumes *volumes) {
    MAP_FOREACH(entry, &volumes->by_id) {
        if (!((const struct volume *)entry->value)->doomed || find_use(volumes, entry->key, "")) continue;
        volumes->deleting = mem_strdup(entry->key);
        return volume_delete(volumes->runtime, entry->key, on_deleted, volumes);
    }
}

void volumes_delete(struct volumes *volumes, const char *id) {
    struct volume *volume = map_get(&volumes->by_id, id);
    if (!volume) return announce(volumes, id);
    volume->doomed = true;
    task_schedule(&volumes->step);
}

/* ---- The set ---- */

static void step(void *ctx) {
    struct volumes *volumes = ctx;
    if (!volumes->changing && !volumes->deleting && !begin_change(volumes)) begin_deletion(volumes);
}

static void on_tick(void *ctx) {
    struct volumes *volumes = ctx;
    MAP_FOREACH(entry, &volumes->by_id) {
        struct volume *volume = entry->value;
        uint64_t before_bytes = volume->used_bytes;
        struct err unknown;
        (void)volume_read_usage(volumes->runtime, volume->subvolume_id, &volume->used_bytes, &unknown);
        if (volume->used_bytes != before_bytes) announce(volumes, entry->key);
    }
    step(volumes);
}

static int on_found(void *volumes, const struct volume_disk *disk, struct err *err) {
    scoped(drop_message) Bothy__V1__Volume *record = message_unpack(&bothy__v1__volume__descriptor, disk->record, err);
    if (record && text_equal(record->id, disk->id))
        enter(volumes, record, disk->subvolume_id);
    else
        log_warn("the record of the volume %s is damaged, so it is kept and not used", disk->id);
    return 0;
}

struct volumes *volumes_open(struct loop *loop, struct runtime *runtime, struct err *err) {
    struct volumes *volumes = mem_new(struct volumes);
    volumes->runtime = runtime;
    TAILQ_INIT(&volumes->waiting);
    volumes->step = (struct task){ .loop = loop, .run = step, .ctx = volumes };
    volumes->tick = timer_new(loop, on_tick, volumes);
    timer_repeat(volumes->tick, MEASURE_MS);
    if (volume_list(runtime, on_found, volumes, err) == 0) return volumes;
    volumes_close(volumes);
    return NULL;
}

void volumes_close(struct volumes *volumes) {
    if (!volumes) return;
    for (struct change *change = TAILQ_FIRST(&volumes->waiting), *next; change; change = next) {
        next = TAILQ_NEXT(change, link);
        change_free(change);
    }
    task_cancel(&volumes->step);
    timer_free(volumes->tick);
    map_clear(&volumes->holders, message_free);
    map_clear(&volumes->by_id, volume_free);
    free(volumes);
}

void volumes_watch(struct volumes *volumes, volumes_changed_fn *changed, void *ctx) {
    volumes->changed = changed;
    volumes->changed_ctx = ctx;
}

const char *volumes_next(const struct volumes *volumes, const char *after) {
    const struct map_entry *entry = map_next(&volumes->by_id, "", after);
    return entry ? entry->key : NULL;
}

VolumeStatus volumes_status(const struct volumes *volumes, const char *id) {
    const struct volume *volume = map_get(&volumes->by_id, id);
    VolumeStatus status = BOTHY__INTERNAL__V1__VOLUME_STATUS__INIT;
    status.id = (char *)id;
    status.volume = volume ? volume->record : NULL;
    status.used_bytes = volume ? volume->used_bytes : 0;
    return status;
}
