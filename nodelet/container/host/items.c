#include "nodelet/container/host/items.h"

#include "common/base/mem.h"

#include <endian.h>
#include <errno.h>
#include <sys/ioctl.h>

#define SEARCH_BYTES (256 * KIB)

/* How btrfs_file_extent_item begins, which the headers of Linux 6.1 leave out. An inline extent ends after `type`. */
struct extent_item {
    uint64_t generation, ram_bytes;
    uint8_t compression, encryption;
    uint16_t other_encoding;
    uint8_t type;
    uint64_t disk_start, disk_bytes;
} __attribute__((packed));
enum { EXTENT_INLINE = 0 };

bool item_read_extent(uint32_t type, struct slice content, struct extent *ret_extent) {
    struct extent_item item;
    if (type != BTRFS_EXTENT_DATA_KEY || content.len < sizeof item) return false;
    memcpy(&item, content.ptr, sizeof item);
    *ret_extent = (struct extent){ le64toh(item.generation), le64toh(item.disk_start), le64toh(item.disk_bytes) };
    return item.type != EXTENT_INLINE;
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

int items_walk(int subvolume_fd, uint64_t min_generation, item_fn *visit, void *ctx, struct err *err) {
    scoped(drop_mem) struct btrfs_ioctl_search_args_v2 *search = mem_alloc(1, sizeof *search + SEARCH_BYTES);
    search->key = (struct btrfs_ioctl_search_key){ .max_objectid = UINT64_MAX,
                                                   .max_type = UINT8_MAX,
                                                   .max_offset = UINT64_MAX,
                                                   .min_transid = min_generation,
                                                   .max_transid = UINT64_MAX };
    struct btrfs_ioctl_search_header header = { 0 };
    do {
        search->key.nr_items = UINT32_MAX;
        search->buf_size = SEARCH_BYTES;
        if (ioctl(subvolume_fd, BTRFS_IOC_TREE_SEARCH_V2, search) < 0)
            return err_set(err, ERR_INTERNAL, errno, "cannot measure a disk or snapshot");
        struct slice rest = slice_of(search->buf, SEARCH_BYTES), part;
        for (uint32_t i = 0; i < search->key.nr_items && slice_take(&rest, sizeof header, &part); i++) {
            memcpy(&header, part.ptr, sizeof header);
            if (slice_take(&rest, header.len, &part) && !visit(ctx, &header, part))
                return err_set(err, ERR_CANCELED, 0, "the measuring was stopped");
        }
    } while (search->key.nr_items > 0 && search_after(&search->key, &header));
    return 0;
}
