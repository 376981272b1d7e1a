/* One piece of work runs at a time, so two containers that start together make a new cache once. */
#include "nodelet/volume/volumes.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/map.h"
#include "common/base/mem.h"
#include "nodelet/container/volume.h"
#include "nodelet/volume/volume.h"
#include <sys/param.h>

/* A sandbox's caller has its answer before its container has ended, and may ask for the same volume at once. */
#define HANDOVER_MS 5000
#define MEASURE_MS 2000
#define AFTER_SANDBOX_MS 5000
#define CACHE_FULL_PERCENT 90

typedef Bothy__Internal__V1__Placement Placement;

struct change {
    struct volumes *volumes;
    Placement *placement;
    struct container *container;
    disk_done_fn *done;
    void *ctx;
    uint64_t deadline_ms;
    size_t next;  /* The attachments before this one have their volumes. */
    bool is_away; /* It waits for the store, and keeps no other change waiting. */
    struct err failure;
    struct buf record;
    struct volume_disk disk;
    struct volume_mount *mounts;
    TAILQ_ENTRY(change) link;
};

struct volumes {
    struct volume_home home;
    struct map by_id;
    struct map holders; /* The placement of each container that has attachments, by its id. */
    struct map guests;  /* By id: those that it is to keep, until it has them. */
    TAILQ_HEAD(, change) waiting;
    struct change *changing;
    char *deleting;
    struct task step;
    struct timer *tick;
};

void volumes_meter(struct volumes *volumes, struct meter *meter) {
    volumes->home.meter = meter;
    MAP_FOREACH(entry, &volumes->by_id) volume_begin_span(entry->value);
}

static struct volume *enter(struct volumes *volumes, const Bothy__V1__Volume *record, uint64_t subvolume_id) {
    struct volume *volume = volume_new(&volumes->home, record, subvolume_id);
    volume_free(map_put(&volumes->by_id, record->id, volume));
    return volume;
}

struct ward *volumes_ward(const struct volumes *volumes, const char *id) {
    const struct volume *volume = map_get(&volumes->by_id, id);
    return volume ? volume->ward : NULL;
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
    const Attachment *wanted = change->placement->attachments[change->next];
    struct volume *volume = enter(volumes, wanted->volume, change->disk.subvolume_id);
    buf_append(&volume->seal, slice_of_bytes(wanted->seal));
    if (!volume->ward) volume_open(volume);
    change->next += !volume->ward;
    advance(volumes);
}

static void make(struct volumes *volumes, const Bothy__V1__Volume *record) {
    struct change *change = volumes->changing;
    buf_free(&change->record);
    message_pack(record, &change->record);
    change->disk = (struct volume_disk){ record->id, record->size_bytes, buf_slice(&change->record) };
    volume_make(volumes->home.runtime, &change->disk, on_made, volumes);
}

static bool is_spent_cache(struct volumes *volumes, struct volume *volume) {
    struct err unknown;
    return volume->record->cache && !find_use(volumes, volume->record->id, "") &&
           volume_read_usage(volumes->home.runtime, volume->subvolume_id, &volume->used_bytes, &unknown) == 0 &&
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

static bool is_new_here(const Receipt *receipt, const Attachment *wanted) {
    return receipt->generation < wanted->generation || (!receipt->generation && !receipt->seal.len && wanted->seal.len);
}

static int bring(void *ctx, struct trip *trip, struct err *err) {
    const struct change *change = ctx;
    const Attachment *wanted = change->placement->attachments[change->next];
    if (is_new_here(trip->receipt, wanted) && trip_arrive(trip, wanted->seal, err) < 0) return -1;
    return change->container ? trip_fetch(trip, err) : 0;
}

static void on_brought(void *ctx, const struct err *err) {
    struct change *change = ctx;
    if (err) change->failure = *err;
    change->is_away = false;
    change->next = 0; /* Anything may have happened meanwhile. */
    task_schedule(&change->volumes->step);
}

static void send_away(struct volumes *volumes, struct volume *volume, const Attachment *wanted) {
    struct change *change = take_ptr(&volumes->changing);
    change->is_away = true;
    TAILQ_INSERT_HEAD(&volumes->waiting, change, link);
    volume_set_generation(volume, MAX(wanted->generation, ward_receipt(volume->ward)->generation));
    ward_submit(volume->ward, bring, on_brought, change);
    task_schedule(&volumes->step);
}

static void advance(struct volumes *volumes) {
    struct change *change = volumes->changing;
    struct err err;
    for (; change->next < change->placement->n_attachments; change->next++) {
        const Attachment *wanted = change->placement->attachments[change->next];
        struct volume *volume = map_get(&volumes->by_id, wanted->volume->id);
        if (!volume && !wanted->fresh && !wanted->volume->cache && !wanted->generation) {
            err_set(&err, ERR_DATA_LOSS, 0,
                    "the node no longer has the volume %s; restore its pool, or delete the volume",
                    wanted->volume->name);
            return finish_change(volumes, &err);
        }
        if (!volume || (change->container && is_spent_cache(volumes, volume))) return make(volumes, wanted->volume);
        if (!volume->ward) continue;
        if (ward_check(volume->ward, &err) < 0) return finish_change(volumes, &err);
        if (is_new_here(ward_receipt(volume->ward), wanted) || (change->container && ward_is_absent(volume->ward)))
            return send_away(volumes, volume, wanted);
        volume_open(volume);
    }
    change->container ? mount_all(volumes, change) : finish_change(volumes, NULL);
}

static bool begin_change(struct volumes *volumes) {
    struct change *change;
    TAILQ_FOREACH(change, &volumes->waiting, link) {
        struct err err = change->failure;
        bool blocked = err.reason || check_sharing(volumes, change, &err) < 0;
        if (change->is_away || (blocked && !change->failure.reason && clock_monotonic_ms() < change->deadline_ms))
            continue;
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
    *change = (struct change){ .volumes = volumes,
                               .placement = message_clone(placement),
                               .container = container,
                               .done = done,
                               .ctx = ctx,
                               .deadline_ms = clock_monotonic_ms() + HANDOVER_MS };
    TAILQ_INSERT_TAIL(&volumes->waiting, change, link);
    task_schedule(&volumes->step);
}

/* A volume that a workspace lets go of is stored at once; sandboxes come and go too often for that. */
static void follow_use(struct volumes *volumes, const Placement *holder) {
    for (size_t i = 0; i < holder->n_attachments; i++) {
        const char *id = holder->attachments[i]->volume->id;
        struct ward *ward = volumes_ward(volumes, id);
        const Attachment *use = find_use(volumes, id, "");
        if (!ward) continue;
        ward_set_in_use(ward, use && !use->mount->read_only);
        if (!use && !ward_is_stored(ward)) ward_touch_soon(ward, holder->sandbox ? AFTER_SANDBOX_MS : WARD_SOON_MS);
        volume_announce(&volumes->home, id);
    }
}

void volumes_adopt(struct volumes *volumes, const Placement *placement) {
    volumes_release(volumes, placement->id);
    if (placement->n_attachments) map_put(&volumes->holders, placement->id, message_clone(placement));
    follow_use(volumes, placement);
}

void volumes_release(struct volumes *volumes, const char *id) {
    scoped(drop_message) Placement *holder = map_remove(&volumes->holders, id);
    if (!holder) return;
    follow_use(volumes, holder);
    task_schedule(&volumes->step);
}

/* ---- Volumes that come with no container ---- */

struct guest {
    struct volumes *volumes;
    Placement *placement;
    bool is_coming;
};

static void guest_free(void *guest) {
    message_free(((struct guest *)guest)->placement);
    free(guest);
}

static void on_kept(void *ctx, const struct err *err) {
    struct guest *guest = ctx;
    guest->is_coming = false;
    if (err) log_warn("cannot take on the volume %s: %s", guest->placement->id, err->text);
    if (!err || err->reason == ERR_PERMISSION_DENIED || err->reason == ERR_WORKSPACE_NOT_FOUND)
        guest_free(map_remove(&guest->volumes->guests, guest->placement->id));
}

static void invite(struct guest *guest) {
    if (!guest->is_coming) volumes_apply(guest->volumes, guest->placement, NULL, on_kept, guest);
    guest->is_coming = true;
}

void volumes_keep(struct volumes *volumes, const Attachment *attachment) {
    if (!attachment->volume || map_get(&volumes->guests, attachment->volume->id)) return;
    Placement placement = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    placement.id = attachment->volume->id;
    placement.n_attachments = 1;
    placement.attachments = (Attachment **)&attachment;
    struct guest *guest = mem_copy(&(struct guest){ volumes, message_clone(&placement) }, sizeof *guest);
    map_put(&volumes->guests, placement.id, guest);
    invite(guest);
}

/* ---- Deleting ---- */

static void on_deleted(void *ctx, const struct err *err) {
    struct volumes *volumes = ctx;
    scoped(drop_mem) char *id = take_ptr(&volumes->deleting);
    if (err) return log_warn("cannot delete the volume %s yet: %s", id, err->text); /* The next tick tries again. */
    volume_free(map_remove(&volumes->by_id, id));
    volume_announce(&volumes->home, id);
    task_schedule(&volumes->step);
}

static void on_salvaged(void *ctx, const struct err *err) {
    struct volume *volume = ctx;
    err ? log_warn("cannot let the volume %s go yet: %s", volume->record->id, err->text)
        : (void)(volume->salvages = false);
}

static void begin_deletion(struct volumes *volumes) {
    MAP_FOREACH(entry, &volumes->by_id) {
        struct volume *volume = entry->value;
        if (!volume->doomed || find_use(volumes, entry->key, "") || (volume->ward && !ward_is_idle(volume->ward)))
            continue;
        if (volume->salvages) {
            ward_submit(volume->ward, ward_salvage, on_salvaged, volume); /* The next tick goes on. */
            continue;
        }
        volumes->deleting = mem_strdup(entry->key);
        return volume_delete(volumes->home.runtime, entry->key, on_deleted, volumes);
    }
}

void volumes_delete(struct volumes *volumes, const char *id, bool salvages) {
    struct volume *volume = map_get(&volumes->by_id, id);
    if (!volume) return volume_announce(&volumes->home, id);
    volume->salvages = salvages && volume->ward && (volume->salvages || !volume->doomed);
    volume->doomed = true;
    if (volume->ward) ward_end(volume->ward);
    task_schedule(&volumes->step);
}

/* ---- The set ---- */

static void step(void *ctx) {
    struct volumes *volumes = ctx;
    if (!volumes->changing && !volumes->deleting && !begin_change(volumes)) begin_deletion(volumes);
}

static void on_tick(void *ctx) {
    struct volumes *volumes = ctx;
    MAP_FOREACH(entry, &volumes->by_id) volume_measure(entry->value);
    MAP_FOREACH(entry, &volumes->guests) invite(entry->value);
    step(volumes);
}

static int on_found(void *volumes, const struct volume_disk *disk, struct err *err) {
    scoped(drop_message) Bothy__V1__Volume *record = message_unpack(&bothy__v1__volume__descriptor, disk->record, err);
    if (record && text_equal(record->id, disk->id))
        volume_open(enter(volumes, record, disk->subvolume_id));
    else
        log_warn("the record of the volume %s is damaged, so it is kept and not used", disk->id);
    return 0;
}

struct volumes *volumes_open(struct loop *loop, struct runtime *runtime, struct keeper *keeper, struct err *err) {
    struct volumes *volumes = mem_new(struct volumes);
    volumes->home = (struct volume_home){ runtime, keeper };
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
    map_clear(&volumes->guests, guest_free);
    map_clear(&volumes->holders, message_free);
    map_clear(&volumes->by_id, volume_free);
    free(volumes);
}

void volumes_watch(struct volumes *volumes, volumes_changed_fn *changed, void *ctx) {
    volumes->home.changed = changed;
    volumes->home.changed_ctx = ctx;
}

const char *volumes_next(const struct volumes *volumes, const char *after) {
    const struct map_entry *entry = map_next(&volumes->by_id, "", after);
    return entry ? entry->key : NULL;
}

VolumeStatus volumes_status(const struct volumes *volumes, const char *id) {
    struct volume *volume = map_get(&volumes->by_id, id);
    if (volume) return volume_status(volume, find_use(volumes, id, ""));
    VolumeStatus status = BOTHY__INTERNAL__V1__VOLUME_STATUS__INIT;
    status.id = (char *)id;
    return status;
}
