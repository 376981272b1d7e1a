#include "nodelet/volume/volume.h"

#include "nodelet/container/host/subvolume.h"
#include "nodelet/container/volume.h"
#include "nodelet/container/work.h"

#include <stdlib.h>

void volume_announce(const struct volume_home *home, const char *id) {
    if (home->changed) home->changed(home->changed_ctx, id);
}

void volume_measure(struct volume *volume) {
    uint64_t before_bytes = volume->used_bytes;
    if (volume->ward && ward_is_absent(volume->ward))
        volume->used_bytes = ward_receipt(volume->ward)->head->charged_bytes;
    else
        (void)volume_read_usage(volume->home->runtime, volume->subvolume_id, &volume->used_bytes, &(struct err){ 0 });
    if (volume->used_bytes != before_bytes && volume->is_open) volume_announce(volume->home, volume->record->id);
}

static Head *load(void *ctx) {
    struct volume *volume = ctx;
    Head head = BOTHY__INTERNAL__V1__HEAD__INIT;
    volume_measure(volume);
    head.charged_bytes = volume->used_bytes;
    return message_clone(&head);
}

/* A fetch gives it another subvolume. */
static void on_stored(void *ctx) {
    struct volume *volume = ctx;
    struct subvolume_facts facts;
    if (subvolume_describe(work_pool(volume->home->runtime)->root_fd, pool_path(POOL_VOLUMES, volume->record->id).text,
                           &facts, &(struct err){ 0 }) == 0)
        volume->subvolume_id = facts.id;
    if (volume->is_open) volume_announce(volume->home, volume->record->id);
}

struct volume *volume_new(const struct volume_home *home, const Bothy__V1__Volume *record, uint64_t subvolume_id) {
    static const struct ward_owner owner = { .load = load, .changed = on_stored };
    struct volume *volume = mem_new(struct volume);
    *volume = (struct volume){ .home = home, .record = message_clone(record), .subvolume_id = subvolume_id };
    if (!record->cache) volume->ward = ward_new(home->keeper, SUBJECT_KIND(VOLUME), record->id, &owner, volume);
    return volume;
}

void volume_free(void *value) {
    struct volume *volume = value;
    if (!volume) return;
    if (volume->span) meter_end(volume->span);
    ward_free(volume->ward);
    message_free(volume->record);
    buf_free(&volume->seal);
    free(volume);
}

static bool read_size(void *volume, uint64_t *ret_bytes) {
    *ret_bytes = ((const struct volume *)volume)->used_bytes;
    return true;
}

void volume_begin_span(struct volume *volume) {
    const Bothy__V1__Volume *record = volume->record;
    Bothy__Internal__V1__Placement *billed = &volume->billed;
    bothy__internal__v1__placement__init(billed);
    billed->id = record->id;
    billed->name = record->name;
    billed->tenant = record->tenant;
    billed->project = record->project;
    billed->generation = volume->ward ? ward_receipt(volume->ward)->generation : 0;
    if (volume->ward) {
        buf_free(&volume->seal);
        buf_append(&volume->seal, slice_of_bytes(ward_receipt(volume->ward)->seal));
    }
    billed->seal = bytes_of_slice(buf_slice(&volume->seal));
    billed->n_labels = record->n_labels;
    billed->labels = (void *)record->labels; /* Every map's entries have one layout. */
    (void)timestamp_to_us(record->create_time, "create_time", &billed->create_time_us, &(struct err){ 0 });
    struct meter_span span = { billed, LIFE_KIND(VOLUME), read_size, volume };
    volume->span = volume->home->meter && volume->is_open ? meter_begin_span(volume->home->meter, &span) : NULL;
}

void volume_set_generation(struct volume *volume, uint64_t generation) {
    ward_set_terms(volume->ward, &(struct terms){ generation, volume->record->size_bytes });
}

void volume_open(struct volume *volume) {
    if (volume->is_open && (!volume->ward || volume->billed.generation == ward_receipt(volume->ward)->generation))
        return;
    volume_measure(volume);
    volume->is_open = true;
    if (volume->ward) volume_set_generation(volume, ward_receipt(volume->ward)->generation);
    if (volume->ward) ward_begin(volume->ward);
    if (volume->span) meter_end(volume->span);
    volume_begin_span(volume);
    volume_announce(volume->home, volume->record->id);
}

VolumeStatus volume_status(struct volume *volume, bool is_mounted) {
    VolumeStatus status = BOTHY__INTERNAL__V1__VOLUME_STATUS__INIT;
    status.id = volume->record->id;
    status.volume = volume->record;
    status.used_bytes = volume->used_bytes;
    if (!volume->ward) return status;
    const Receipt *receipt = ward_receipt(volume->ward);
    volume->report = (struct storage_report){ 0 };
    status.generation = receipt->generation;
    status.seal = receipt->seal;
    status.commit = receipt->commit;
    status.storage = ward_report(volume->ward, &volume->report);
    status.handed_over = !is_mounted && ward_is_stored(volume->ward);
    return status;
}
