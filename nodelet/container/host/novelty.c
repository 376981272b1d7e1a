#include "nodelet/container/host/novelty.h"

#include "common/base/buf.h"
#include "common/base/mem.h"

#include <endian.h>
#include <errno.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <sys/ioctl.h>

#define SEARCH_BYTES (256 * KIB)
/* A leaf spends this on each item beside its content, and is merged with another only when under a third full. */
#define ITEM_HEADER_BYTES 25
#define LEAF_SLACK 3

/* How btrfs_file_extent_item begins, which the headers of Linux 6.1 leave out. An inline extent ends after `type`. */
struct extent_item {
    uint64_t generation, ram_bytes;
    uint8_t compression, encryption;
    uint16_t other_encoding;
    uint8_t type;
    uint64_t disk_start, disk_bytes;
} __attribute__((packed));
enum { EXTENT_INLINE = 0 };

struct tally {
    uint64_t generation, bytes;
    uint64_t last_start; /* An extent that has been written over in the middle is named by two items. */
};

static void count_item(struct tally *tally, uint32_t type, struct slice content) {
    tally->bytes += (ITEM_HEADER_BYTES + content.len) * LEAF_SLACK;
    struct extent_item extent;
    if (type != BTRFS_EXTENT_DATA_KEY || content.len < sizeof extent) return;
    memcpy(&extent, content.ptr, sizeof extent);
    if (extent.type == EXTENT_INLINE || le64toh(extent.generation) <= tally->generation) return;
    if (extent.disk_start != tally->last_start) tally->bytes += le64toh(extent.disk_bytes);
    tally->last_start = extent.disk_start;
}

/* Moves the start of the search past that item. False if no key follows it. */
static bool search_after(struct btrfs_ioctl_search_key *key, const struct btrfs_ioctl_search_header *last) {
    key->min_objectid = last->objectid;
    key->min_type = last->type;
    key->min_offset = last->offset + 1;
    if (key->min_offset != 0 || ++key->min_type <= UINT8_MAX) return true;
    key->min_type = 0;
    return ++key->min_objectid != 0;
}

int novelty_measure(int subvolume_fd, uint64_t generation, uint64_t *ret_bytes, struct err *err) {
    scoped(drop_mem) struct btrfs_ioctl_search_args_v2 *search = mem_alloc(1, sizeof *search + SEARCH_BYTES);
    /* The kernel skips every part of the tree that is no newer, and gives all the items of the other leaves. */
    search->key = (struct btrfs_ioctl_search_key){ .max_objectid = UINT64_MAX,
                                                   .max_type = UINT8_MAX,
                                                   .max_offset = UINT64_MAX,
                                                   .min_transid = generation + 1,
                                                   .max_transid = UINT64_MAX };
    struct tally tally = { .generation = generation };
    struct btrfs_ioctl_search_header header = { 0 };
    do {
        search->key.nr_items = UINT32_MAX;
        search->buf_size = SEARCH_BYTES;
        if (ioctl(subvolume_fd, BTRFS_IOC_TREE_SEARCH_V2, search) < 0)
            return err_set(err, ERR_INTERNAL, errno, "cannot measure a snapshot");
        struct slice rest = slice_of(search->buf, SEARCH_BYTES), part;
        for (uint32_t i = 0; i < search->key.nr_items && slice_take(&rest, sizeof header, &part); i++) {
            memcpy(&header, part.ptr, sizeof header);
            if (slice_take(&rest, header.len, &part)) count_item(&tally, header.type, part);
        }
    } while (search->key.nr_items > 0 && search_after(&search->key, &header));
    *ret_bytes = tally.bytes;
    return 0;
}
