/* The seals of proto/seal.h: put on what goes to a node, and checked on what a node lists. The state holds none. */
#pragma once

#include "common/crypto.h"
#include "scheduler/state/volume.h"

/* Room for the sealed copies, which borrow from the originals. */
struct sealing {
    Placement placement;
    Attachment attachments[MOUNTS_MAX], *list[MOUNTS_MAX];
    struct sha256 seals[MOUNTS_MAX + 1];
};

Placement *sealing_of_placement(struct sealing *room, const struct state *state, const Placement *placement);
Attachment *sealing_of_attachment(struct sealing *room, size_t index, const struct state *state, const char *node,
                                  const Attachment *attachment);

bool sealing_admits_placement(const struct state *state, const Placement *placement);
bool sealing_admits_volume(const struct state *state, const struct node *node, const VolumeStatus *status);
