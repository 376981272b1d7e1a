/* One volume or cache that this node has: its size, its bill and its place in the store. For volumes.c. */
#pragma once

#include "nodelet/volume/volumes.h"

/* What the volumes of a node share. */
struct volume_home {
    struct runtime *runtime;
    struct keeper *keeper;
    struct meter *meter;
    volumes_changed_fn *changed;
    void *changed_ctx;
};

struct volume {
    const struct volume_home *home;
    Bothy__V1__Volume *record;
    uint64_t subvolume_id, used_bytes;
    struct ward *ward; /* NULL for a cache. */
    struct storage_report report;
    bool is_open;
    bool doomed, salvages;
    Bothy__Internal__V1__Placement billed; /* It borrows from the record. */
    struct buf seal; /* The scheduler's. A cache has it only from when it is made until the nodelet ends. */
    struct meter_entry *span;
};

struct volume *volume_new(const struct volume_home *home, const Bothy__V1__Volume *record, uint64_t subvolume_id);
void volume_free(void *volume); /* Accepts NULL. */
void volume_announce(const struct volume_home *home, const char *id);
void volume_set_generation(struct volume *volume, uint64_t generation); /* For the trips that follow. */
/* Its receipt is that of its generation, so it is billed, stored and reported from now on. Harmless when repeated. */
void volume_open(struct volume *volume);
void volume_begin_span(struct volume *volume); /* In place of one that has gone with its meter. */
void volume_measure(struct volume *volume);
VolumeStatus volume_status(struct volume *volume, bool is_mounted);
