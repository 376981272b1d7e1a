/* A ward is a disk or a volume in the keeper's care: it knows what the store has of it, and keeps that up to date.
 * Threads: the loop's only. Each callback runs from the loop. */
#pragma once

#include "bothy/v1/types.pb-c.h"
#include "nodelet/keep/keeper.h"
#include "nodelet/keep/trip.h"

#include <sys/queue.h>

/* After a change that matters, so that those that come together share a commit. */
#define WARD_SOON_MS 250

struct ward_owner {
    /* Returns the draft of a shipment, for message_free. Its snapshots must last until `unload`. */
    Head *(*load)(void *ctx);
    void (*unload)(void *ctx);  /* May be NULL. */
    void (*changed)(void *ctx); /* What ward_storage says, or whether it is absent. */
};

struct ward;
/* Reads its receipt. `owner` is borrowed. */
struct ward *ward_new(struct keeper *keeper, Bothy__Internal__V1__SubjectKind kind, const char *id,
                      const struct ward_owner *owner, void *ctx);
void ward_free(struct ward *ward); /* It must be idle. Accepts NULL. */
bool ward_is_idle(const struct ward *ward);

void ward_set_terms(struct ward *ward, const struct terms *terms);
void ward_begin(struct ward *ward); /* It exists, and is to be stored from now on. Harmless when repeated. */
/* It is being deleted: nothing more is stored, and what is under way is called off. Likewise. */
void ward_end(struct ward *ward);
void ward_call_off(struct ward *ward); /* Only the trip that is under way. */

void ward_set_in_use(struct ward *ward, bool is_in_use);     /* A process may write to it. */
void ward_touch(struct ward *ward);                          /* It has changed, and is stored by the next round, */
void ward_touch_soon(struct ward *ward, uint64_t within_ms); /* or that soon. */

const Receipt *ward_receipt(const struct ward *ward); /* Until the loop next turns. */
/* ERR_DATA_LOSS if that could not be read. Its subvolume may then be a stand-in, and must not be used. */
int ward_check(const struct ward *ward, struct err *err);
bool ward_is_absent(const struct ward *ward); /* Its files are in the store alone. */
bool ward_is_stored(const struct ward *ward); /* The store has it all, and nothing can write to it. */

/* Of several wards, whichever is furthest behind. Start with a zeroed one. It borrows from the wards. */
struct storage_report {
    Bothy__V1__Storage storage;
    Google__Protobuf__Timestamp time;
    Google__Protobuf__Duration behind;
    int64_t time_us;
};
Bothy__V1__Storage *ward_report(const struct ward *ward, struct storage_report *report);

/* Embed it. `done` runs once the store has all that was written before ward_save, or has failed to take it. */
struct ward_wait {
    disk_done_fn *done;
    void *ctx;
    LIST_ENTRY(ward_wait) link;
};
void ward_save(struct ward *ward, struct ward_wait *wait);
void ward_wait_cancel(struct ward_wait *wait); /* Harmless if it is not waiting, or is zeroed. */

/* Runs `run` on another thread, in turn with the ward's other trips, and then `done`. */
typedef int trip_fn(void *ctx, struct trip *trip, struct err *err);
void ward_submit(struct ward *ward, trip_fn *run, disk_done_fn *done, void *ctx);
/* A trip_fn for a generation that has been replaced: what the store lacks of its files is kept as recovered. */
int ward_salvage(void *ctx, struct trip *trip, struct err *err);
