/* What the store has of each workspace, volume and image, and who may add to that. */
#pragma once

#include "scheduler/state/state.h"

#define IMAGES_OWNER "_images" /* In place of a tenant, none of which can have this name. */

typedef Bothy__Internal__V1__Subject Subject;
#define SUBJECT_KIND(name) BOTHY__INTERNAL__V1__SUBJECT_KIND__SUBJECT_KIND_##name

/* A workspace or a volume. It borrows from the state, until that one next changes. */
struct subject {
    const char *id, *tenant;
    const struct node *node; /* NULL for a volume that has never been mounted. */
    uint64_t generation;
    Custody custody;
    bool deleting;
    struct workspace *workspace; /* Or else: */
    const StoredVolume *volume;
};

bool custody_find(const struct state *state, const char *id, struct subject *ret_subject);

/* What a node may know of that subject, and whose packs those are. Both borrow from the state. */
struct sight {
    Bothy__Internal__V1__TreeServiceLookResponse look;
    const char *owner;
    bool may_write;
};
int custody_look(const struct state *state, const struct node *node, const Subject *subject, struct sight *ret_sight,
                 struct err *err);
/* `spare_id` is for what is recovered. A commit that is repeated succeeds again. */
int custody_commit(struct state *state, const struct node *node,
                   const Bothy__Internal__V1__TreeServiceCommitRequest *request, const char *spare_id, struct err *err);
/* From a node's opening list. It is news only to a state that was restored from a backup. */
void custody_catch_up(struct state *state, const char *id, const Commit *commit);

/* Returns the custody with that former added. Its array is for free(). */
Custody custody_with_former(const Custody *custody, Former *former);
void custody_add_former(struct state *state, const char *id, const struct node *node, uint64_t generation);
/* That node has no copy any more. If that was the last of one that is deleted, its record goes. */
void custody_release(struct state *state, const char *id, const struct node *node);
