/* The keeper runs this node's work with the store, each piece on a thread. ward.h is its view of one disk or volume.
 * Threads: the loop's only. Each `done` runs once, from the loop. */
#pragma once

#include "nodelet/container/disk.h"
#include "nodelet/image/image.h"
#include "nodelet/keep/trip.h"
#include "proto/bus/bus.h"

/* Pieces at once: of what nobody waits for, and of all. */
#define KEEPER_ROUTINE_MAX 2
#define KEEPER_RUNNING_MAX 16

struct keeper_options {
    struct bus_client *scheduler; /* Borrowed. If it is NULL, nothing reaches the store. */
    const char *store_dir;        /* "" where the store is a bucket. */
    struct image_settings images; /* Its strings are borrowed. */
    uint64_t round_ms;            /* How often what may have changed is stored. */
};

struct keeper;
struct keeper *keeper_open(struct loop *loop, struct runtime *runtime, const struct keeper_options *options,
                           struct err *err); /* Blocks. */
/* Calls off all work, now and later, and turns the loop until it has ended. Accepts NULL. */
void keeper_stop(struct keeper *keeper);
void keeper_close(struct keeper *keeper); /* After its wards have been freed. Accepts NULL. */

void keeper_store_image(struct keeper *keeper, const char *digest, disk_done_fn *done, void *ctx);
/* All who wait for one image share one fetch. */
void keeper_fetch_image(struct keeper *keeper, const struct image_name *image, bool is_awaited, disk_done_fn *done,
                        void *ctx);
/* Removes the projects' images that have not been in `in_use`, a map by digest, nor been got, for that long. */
void keeper_sweep_images(struct keeper *keeper, struct images *images, const struct map *in_use, uint64_t idle_ms);
