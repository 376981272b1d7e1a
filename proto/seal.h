/* What keeps a node to its own: the scheduler's seal on each placement, the ids under which it may write packs, and the
 * checksums on what it reads back. */
#pragma once

#include "common/crypto.h"
#include "proto/tree/chunk.h"
#include "proto/wire/message.h"

struct sealed {
    const char *id, *tenant, *project, *node;
    uint64_t generation;
};

/* No node has the key, so none can make up a workspace, to be given its project's secrets or to bill its tenant. */
struct sha256 seal_make(struct slice key, struct sealed what);
bool seal_is_valid(struct slice key, struct sealed what, ProtobufCBinaryData seal);

/* The half of a pack's id that one generation of one subject always has; the other half is zeros. The scheduler signs a
 * write only under the writer's own, so nobody can replace another's pack. */
struct pack_id seal_pack_id(const char *subject_id, uint64_t generation);

int seal_check_chunk(const struct chunk *chunk, struct slice bytes, struct err *err); /* ERR_DATA_LOSS */
/* A manifest or a head, for message_free, from the bytes that lie where the chunk says. */
void *seal_open_chunk(const struct chunk *chunk, struct slice bytes, const ProtobufCMessageDescriptor *descriptor,
                      struct err *err);
