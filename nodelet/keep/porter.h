/* Runs bothy-tree for a courier, on its thread, and carries that program's packs to and from the store. */
#pragma once

#include "nodelet/keep/courier.h"
#include "nodelet/tree/launch.h"

/* What is past this is forgotten, and so read and sent again. It is enough for two million files, or 250 GiB. */
#define PORTER_MEMO_BYTES_MAX (256 * MIB)

/* Each takes the spec's only mount, and appends the tree's memo to `memo`. */
int porter_store(struct courier *courier, struct tree_spec spec, const struct slice known_memos[2],
                 struct chunk *ret_tree, struct buf *memo, struct err *err);
int porter_fetch(struct courier *courier, struct tree_spec spec, ProtobufCBinaryData tree, struct buf *memo,
                 struct err *err);
/* A layer, into the cache. It succeeds only if the blob has its digest: otherwise ERR_DATA_LOSS. */
int porter_unpack(struct courier *courier, struct tree_spec spec, const Bothy__Internal__V1__StoredBlob *blob,
                  struct err *err);
