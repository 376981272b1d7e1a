#include "scheduler/sealing.h"

#include "proto/seal.h"

static struct slice key_of(const struct state *state) {
    const StoredCluster *cluster = state_get(state, KIND_CLUSTER, CLUSTER_KEY);
    return cluster ? slice_of_bytes(cluster->seal_key) : slice_str("");
}

static struct sealed of_placement(const Placement *placement) {
    return (struct sealed){ placement->id, placement->tenant, placement->project, placement->node,
                            placement->generation };
}

static struct sealed of_volume(const Volume *volume, const char *node, uint64_t generation) {
    return (struct sealed){ volume->id, volume->tenant, volume->project, node, volume->cache ? 0 : generation };
}

Attachment *sealing_of_attachment(struct sealing *room, size_t index, const struct state *state, const char *node,
                                  const Attachment *attachment) {
    room->seals[index] = seal_make(key_of(state), of_volume(attachment->volume, node, attachment->generation));
    room->attachments[index] = *attachment;
    room->attachments[index].seal = (ProtobufCBinaryData){ SHA256_BYTES, room->seals[index].bytes };
    return &room->attachments[index];
}

Placement *sealing_of_placement(struct sealing *room, const struct state *state, const Placement *placement) {
    for (size_t i = 0; i < placement->n_attachments; i++)
        room->list[i] = sealing_of_attachment(room, i, state, placement->node, placement->attachments[i]);
    room->seals[MOUNTS_MAX] = seal_make(key_of(state), of_placement(placement));
    room->placement = *placement;
    room->placement.attachments = room->list;
    room->placement.seal = (ProtobufCBinaryData){ SHA256_BYTES, room->seals[MOUNTS_MAX].bytes };
    return &room->placement;
}

bool sealing_admits_placement(const struct state *state, const Placement *placement) {
    for (size_t i = 0; i < placement->n_attachments; i++) {
        const Attachment *each = placement->attachments[i];
        if (!each->volume ||
            !seal_is_valid(key_of(state), of_volume(each->volume, placement->node, each->generation), each->seal))
            return false;
    }
    return seal_is_valid(key_of(state), of_placement(placement), placement->seal);
}

/* A cache is never taken in on a node's word, and what the state has on that node needs no proof. */
bool sealing_admits_volume(const struct state *state, const struct node *node, const VolumeStatus *status) {
    const StoredVolume *own = map_get(&node->volumes, status->id);
    return !status->volume || status->volume->cache || (own && own->generation == status->generation) ||
           seal_is_valid(key_of(state), of_volume(status->volume, node->name, status->generation), status->seal);
}
