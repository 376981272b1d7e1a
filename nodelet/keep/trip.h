/* A trip is one piece of work between a disk or volume and the store. A subject has one at a time, so its receipt is
 * the trip's to change. Every call blocks, on the trip's own thread.
 *
 * A subject whose files are in the store alone has an empty stand-in for its subvolume. Its receipt is written before
 * the two are swapped and knows both, so a crash at any moment leaves it true. */
#pragma once

#include "nodelet/keep/images.h"
#include "nodelet/tree/job.h"

typedef Bothy__Internal__V1__Receipt Receipt;

/* What a subject is, apart from its files. */
struct terms {
    uint64_t generation, limit_bytes;
    struct image_name image; /* Of a workspace, as is the next. */
    char hostname[65];
};

struct trip {
    struct courier courier;
    struct terms terms;
    struct pool_path path;
    Receipt *receipt;  /* Its own. */
    bool is_unsure;    /* The store may have a later head than the receipt. */
    int64_t stored_us; /* After trip_ship: it has all that was written before this. */
};

/* receipt.c */

/* A missing one is blank. The result is for message_free, or NULL. */
Receipt *receipt_read(const struct pool *pool, const char *id, struct err *err);
int receipt_write(struct trip *trip, const Receipt *receipt, struct err *err); /* It becomes the trip's. */
bool receipt_shows_absent(const Receipt *receipt, const struct pool *pool, const char *path);
/* The memo of that tree, if that is the one that was kept. A memo only saves work, so these do not fail. */
void receipt_read_memo(const struct trip *trip, ProtobufCBinaryData tree, struct buf *out);
void receipt_write_memo(const struct trip *trip, ProtobufCBinaryData tree, struct slice memo);
void receipt_share_memo(const struct pool *pool, const char *origin_id, const char *fork_id);

/* ship.c */

struct shipment {
    /* The head to be, without trees; a snapshot that has none is in the pool. */
    const Head *draft;
    uint64_t asked_us;  /* By the monotonic clock. What was written before this must be in it. */
    bool is_at_rest;    /* Otherwise a new charge alone is not worth a commit. */
    bool is_salvage;    /* Of a generation that has been replaced. */
    struct err refusal; /* Why nothing may be sent, if there is anything. */
};
int trip_ship(struct trip *trip, const struct shipment *shipment, struct err *err);

/* homing.c */

/* For a subject that has come from another node: its empty subvolume becomes the stand-in for its last head, if it has
 * one. `seal` is kept in the receipt. */
int trip_arrive(struct trip *trip, ProtobufCBinaryData seal, struct err *err);
bool trip_is_absent(const struct trip *trip);
int trip_fetch(struct trip *trip, struct err *err); /* Nothing happens unless it is absent. */
int trip_fetch_snapshot(struct trip *trip, ProtobufCBinaryData tree, const char *path, struct err *err);
/* The reverse of trip_fetch, for one that no container has. ERR_ABORTED if the store lacks some of it. */
int trip_evict(struct trip *trip, uint64_t charged_bytes, struct err *err);
