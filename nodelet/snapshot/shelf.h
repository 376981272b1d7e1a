/* What the files of this folder share, and nothing outside it may include.
 * A shelf is all that the node knows of one workspace's snapshots. Whatever changes them is an errand, and a shelf runs
 * one errand at a time, so that none has to reckon with another: not even with the deletion of the workspace. */
#pragma once

#include "common/base/map.h"
#include "common/crypto.h"
#include "nodelet/snapshot/snapshots.h"
#include "nodelet/snapshot/store.h"

struct surveyor {
    struct map members;              /* "family id/creation/id": struct shelf, of those that have a placement. */
    struct map due;                  /* Families, by id. */
    char last[CONTAINER_ID_MAX + 1]; /* They take turns. */
    struct survey *running;
    struct timer *next, *round; /* NULL while nobody watches. */
    uint64_t not_before_ms;
    snapshots_surveyed_fn *surveyed;
    void *ctx;
};

struct snapshots {
    struct surveyor surveyor;
    struct loop *loop;
    struct runtime *runtime;
    struct keeper *keeper;
    snapshots_stored_fn *stored;
    void *stored_ctx;
    struct map shelves; /* By workspace id. */
};

/* A subvolume in the shelf's folder. It is destroyed when its last reference goes; being listed counts as one. */
struct item {
    struct shelf *shelf;
    char id[ID_CHARS + 1];
    SnapshotRecord *record; /* NULL if it is only lent to a call. */
    size_t references;
    bool listed;
    bool is_cached;         /* It is absent, and a copy has been fetched. Only errands use this. */
    bool is_unheard;        /* Its maker was told that it could not be stored, so it may be made again. */
    bool is_loaded;         /* It is on its way to the store, which has a reference. */
    uint64_t charged_bytes; /* At the last survey. */
    /* What it holds beyond the snapshot with that number. Only an errand's `work` uses these. */
    uint64_t added_bytes, base_number;
    TAILQ_ENTRY(item) link;
};

struct shelf {
    struct snapshots *set;
    char id[CONTAINER_ID_MAX + 1];
    bool deleted; /* Or being deleted. */
    bool is_cleared;

    /* From the placement. `tenant` is "" until there has been one. */
    char tenant[CONTAINER_ID_MAX + 1];
    Bothy__Internal__V1__Origin *origin; /* NULL unless it is a fork. */
    uint64_t disk_bytes;
    struct retention retention;

    struct holdings {
        char family_id[CONTAINER_ID_MAX + 1], key[3 * (CONTAINER_ID_MAX + 1)]; /* "" unless it is a member. */
        bool surveyed;
        uint64_t disk_bytes, shared_bytes, snapshot_bytes;
        uint64_t signature; /* Of its family's subvolumes and their changes, at that survey. */
    } holdings;

    struct ward *ward;
    struct buf note;
    uint64_t revision;     /* The placement's, whose recovered snapshots are listed. */
    struct timer *uncache; /* NULL until it is needed. */

    TAILQ_HEAD(, item) items; /* Listed or not. Those that are listed are oldest first. */
    uint64_t last_number;
    size_t view_count, pin_count;
    struct map batches;            /* Of forks from this workspace, by id. */
    struct timer *prune;           /* NULL until it is needed. */
    STAILQ_HEAD(, errand) errands; /* The first is under way. */
};

/* Embed it first in a struct from mem_new, which is freed after `end`. */
struct errand {
    const struct errand_kind *kind;
    struct shelf *shelf;
    struct err refusal; /* Set beforehand or by `begin`, it keeps `work` from running. */
    /* Set by `begin`: what `work` reads, which is first fetched if it is absent. */
    struct item *source;
    bool reads_disk;
    bool stays; /* It does not `travel` after all. */
    STAILQ_ENTRY(errand) link;
};

struct errand_kind {
    /* On the loop, when its turn has come, unless shelf_check refuses it. Optional. */
    int (*begin)(struct errand *errand, struct err *err);
    /* On another thread. It may use only what `begin` has put in the errand, the shelf's id, and items' records. */
    int (*work)(struct errand *errand, const struct pool *pool, struct err *err);
    /* Before `work`, on its thread, for one that needs the store. Either may be NULL. */
    int (*travel)(struct errand *errand, struct trip *trip, struct err *err);
    /* On the loop, once, and never from inside shelf_submit. */
    void (*end)(struct errand *errand, const struct err *err);
    bool needs_no_workspace;
};

/* shelf.c */

struct shelf *shelf_get(struct snapshots *set, const char *id); /* Makes it if need be. */
void shelf_free(void *shelf);
void shelf_forget_if_unused(struct shelf *shelf);
void shelf_submit(struct shelf *shelf, struct errand *errand, const struct errand_kind *kind);
/* ERR_WORKSPACE_NOT_FOUND if it is being deleted, or has no placement. */
int shelf_check(const struct shelf *shelf, struct err *err);
/* A listed item, by name or id. */
struct item *shelf_find(const struct shelf *shelf, const char *snapshot, struct err *err);
/* Returns the path of the workspace's disk through `ret_path`. Blocks. */
int shelf_find_disk(const struct shelf *shelf, const struct pool *pool, struct pool_path *ret_path, struct err *err);

struct item *item_new(struct shelf *shelf, const char *id); /* Unlisted, with one reference. NULL is a new id. */
struct item *item_hold(struct item *item);
void item_release(struct item *item); /* Accepts NULL. */
void item_list(struct item *item);    /* Takes over the caller's reference. */
void item_unlist(struct item *item);
struct pool_path item_path(const struct item *item);
static inline bool item_is_absent(const struct item *item) { return item->record && item->record->tree.len; }
/* Makes it a nameless snapshot of the disk as it is now. Blocks. */
int item_take_moment(const struct item *item, const struct pool *pool, struct err *err);

/* census.c */

/* The listed items at one moment, oldest first, with retention's verdict on each. */
struct census {
    size_t count;
    struct item **items;
    const SnapshotRecord **records;
    bool *doomed;
    int64_t next_doom_us;
};
/* `newcomer`, unless it is NULL, is counted as the last. */
struct census census_take(const struct shelf *shelf, struct item *newcomer);
void census_free(struct census *census); /* Fits scoped(). */
size_t census_count_survivors(const struct census *census);
/* What the survivors hold together: a figure that is no higher than `enough_bytes` may be far too high. Blocks. */
int census_measure(const struct census *census, const struct pool *pool, uint64_t enough_bytes, uint64_t *ret_bytes,
                   struct err *err);
/* The two halves of deleting the doomed. The first blocks, and spares any whose record will not go. */
int census_forget_doomed(struct census *census, const struct pool *pool, struct err *err);
void census_unlist_doomed(const struct census *census);

/* catalog.c */

Snapshot *item_describe(const struct item *item); /* For message_free. */

/* cargo.c */

extern const struct ward_owner cargo_owner; /* Of a shelf. */
bool item_is_stored(const struct item *item);

/* absence.c */

int absence_fetch(struct errand *errand, struct trip *trip, struct err *err); /* What it reads. */
void absence_plan_uncaching(struct shelf *shelf, const struct item *newest);
void absence_take_recovered(struct shelf *shelf, const Bothy__Internal__V1__Placement *placement);

/* prune.c */

/* Sets the timer for when retention next has something to delete. */
void prune_schedule(struct shelf *shelf);

/* survey.c */

void survey_enrol(struct shelf *shelf, const Bothy__Internal__V1__Placement *placement); /* Harmless when repeated. */
void survey_withdraw(struct shelf *shelf);                                               /* Likewise. */
void survey_ask(struct shelf *shelf);

/* take.c */

/* A checked request, and the item that is to be its snapshot. */
struct order {
    struct item *item;
    bool replace;
};
int order_place(struct shelf *shelf, const struct snapshot_request *request, struct order *ret_order, struct err *err);
/* Whether the shelf has room for it, and its name is free. */
int order_check(struct order order, struct err *err);
/* Of `draft`, or of the disk if that is NULL. Takes over both references. */
void order_fill(struct order order, struct item *draft, snapshot_made_fn *made, void *ctx);

/* fork.c */

/* For a workspace that is being deleted: the batches that fork it, and its own, which is made whole or not at all. */
void batches_end(struct shelf *shelf);
void batch_free(void *batch); /* Only its memory. */
