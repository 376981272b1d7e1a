/* Reads the items of a subvolume's tree, in order of key. It blocks, on any thread. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>

/* A leaf spends this on each item beside its content. */
#define ITEM_HEADER_BYTES 25

struct extent {
    uint64_t generation, start, bytes; /* The last two are its place on the device. */
};
/* False unless the item names an extent of a file's data. A small file's data is in the item itself. */
bool item_read_extent(uint32_t type, struct slice content, struct extent *ret_extent);

/* Returns false to stop. */
typedef bool item_fn(void *ctx, const struct btrfs_ioctl_search_header *header, struct slice content);
/* The kernel skips every part of the tree that is older than that transaction, and gives all the items of the rest. */
int items_walk(int subvolume_fd, uint64_t min_generation, item_fn *visit, void *ctx, struct err *err);
