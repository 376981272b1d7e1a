#include "nodelet/container/host/novelty.h"

#include "nodelet/container/host/items.h"

/* A leaf is merged with another only when under a third full. */
#define LEAF_SLACK 3

struct tally {
    uint64_t generation, bytes;
    uint64_t last_start; /* An extent that has been written over in the middle is named by two items. */
};

static bool count_item(void *ctx, const struct btrfs_ioctl_search_header *header, struct slice content) {
    struct tally *tally = ctx;
    tally->bytes += (ITEM_HEADER_BYTES + content.len) * LEAF_SLACK;
    struct extent extent;
    if (!item_read_extent(header->type, content, &extent) || extent.generation <= tally->generation) return true;
    if (extent.start != tally->last_start) tally->bytes += extent.bytes;
    tally->last_start = extent.start;
    return true;
}

int novelty_measure(int subvolume_fd, uint64_t generation, uint64_t *ret_bytes, struct err *err) {
    struct tally tally = { .generation = generation };
    if (items_walk(subvolume_fd, generation + 1, count_item, &tally, err) < 0) return -1;
    *ret_bytes = tally.bytes;
    return 0;
}
