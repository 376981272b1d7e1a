/* This node's volumes and caches: which exist, and which containers have them. A volume is mounted into a container
 * that has started, so a start and a later attachment are the same thing. Threads: the loop's only. */
#pragma once

#include "nodelet/container/container.h"
#include "nodelet/keep/ward.h"
#include "nodelet/meter/meter.h"
#include "proto/wire/message.h"

typedef Bothy__Internal__V1__Attachment Attachment;
typedef Bothy__Internal__V1__VolumeStatus VolumeStatus;

struct volumes;
struct volumes *volumes_open(struct loop *loop, struct runtime *runtime, struct keeper *keeper,
                             struct err *err); /* Blocks. */
void volumes_close(struct volumes *volumes);   /* After keeper_stop and runtime_close. Accepts NULL. */

/* From now on each volume is a span of that meter. NULL forgets the spans, for a meter that is about to be freed. */
void volumes_meter(struct volumes *volumes, struct meter *meter);

/* Gives a container the placement's attachments and no others; one more or one fewer is all or nothing. It makes those
 * that are missing, and fetches those that are in the store alone. Call it when a container has started, before any of
 * the tenant's code runs, and at a revision that changes them. With a NULL container, as for a workspace that is
 * stopped, it only makes them. Copies the placement. `done` runs from the loop; until then ask nothing more for that
 * id, and do not remove its container. */
void volumes_apply(struct volumes *volumes, const Bothy__Internal__V1__Placement *placement,
                   struct container *container, disk_done_fn *done, void *ctx);
/* For a container that an earlier nodelet left. */
void volumes_adopt(struct volumes *volumes, const Bothy__Internal__V1__Placement *placement);
/* When every process of that container has ended. Harmless if it had none. */
void volumes_release(struct volumes *volumes, const char *id);

/* The scheduler's orders, which may be repeated. Each leads to a `changed`. */
void volumes_delete(struct volumes *volumes, const char *id, bool salvages);
void volumes_keep(struct volumes *volumes, const Attachment *attachment);

struct ward *volumes_ward(const struct volumes *volumes, const char *id); /* NULL for a cache, or if there is none. */
/* It must not call back in. NULL stops it. */
typedef void volumes_changed_fn(void *ctx, const char *id);
void volumes_watch(struct volumes *volumes, volumes_changed_fn *changed, void *ctx);
const char *volumes_next(const struct volumes *volumes, const char *after); /* As workspaces_next. */
VolumeStatus volumes_status(const struct volumes *volumes, const char *id); /* Borrows, until the loop next turns. */
