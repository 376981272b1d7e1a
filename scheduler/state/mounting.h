/* The attachments that a workspace or sandbox is to have: what a Mount may ask for, and who may share a volume. */
#pragma once

#include "common/crypto.h"
#include "scheduler/state/state.h"

#define MOUNT_PATH_BYTES_MAX 1024

typedef Bothy__V1__Mount Mount;

/* Start with a zeroed one. It borrows from what it is given and from the state, and must not be moved. */
struct mounting {
    size_t count;
    Attachment *list[MOUNTS_MAX]; /* In order of path. */
    const struct node *required;  /* Where its volumes are, if they are anywhere. */
    const struct node *preferred; /* Where one of its caches is. */
    uint32_t new_count;           /* The caches that are yet to be made. */

    Google__Protobuf__Timestamp now; /* Set it first, for those caches. */
    struct mounting_item {
        Attachment attachment;
        Mount mount;
        Volume volume;
        char id[ID_CHARS + 1], path[MOUNT_PATH_BYTES_MAX + 1];
    } items[MOUNTS_MAX];
};

/* Adds one that the holder, or a fork's origin, has already. */
void mounting_keep(struct mounting *mounting, Attachment *attachment);
/* Adds one for a completed draft or a placement. `spare_id` is for a cache that is new. It changes no state. */
int mounting_add(struct mounting *mounting, const struct state *state, const Placement *holder, const Mount *mount,
                 const char *spare_id, struct err *err);
/* Gives them to the holder, which has its node; makes the new caches, and ties the volumes to that node. */
void mounting_commit(struct mounting *mounting, struct state *state, Placement *holder);

/* Whether the placement has this very mount. */
bool mounting_has(const Placement *placement, const Mount *mount);
