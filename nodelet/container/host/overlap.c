#include "nodelet/container/host/overlap.h"

#include "common/base/mem.h"
#include "nodelet/container/host/items.h"

#include <sys/param.h>

#define TABLE_SIZE_MIN 1024
#define MIXER 0x9e3779b97f4a7c15

struct sighting {
    uint64_t thing;
    uint32_t first, last; /* Subvolumes, from 1. 0 in an empty slot. */
};

enum verdict { OWN, SHARED, REPEATED };

struct walk {
    struct overlap *overlap;
    uint64_t data_bytes[REPEATED + 1], item_bytes[REPEATED + 1];
    enum verdict inode; /* Its other items follow it. */
};

static uint64_t mix(uint64_t value) {
    value *= MIXER;
    return value ^ value >> 32;
}

static struct sighting *slot_of(const struct overlap *overlap, uint64_t thing) {
    size_t at = mix(mix(thing)) % overlap->size;
    while (overlap->table[at].first && overlap->table[at].thing != thing) at = (at + 1) % overlap->size;
    return &overlap->table[at];
}

static void grow(struct overlap *overlap) {
    scoped(drop_mem) struct sighting *old = overlap->table;
    size_t old_size = overlap->size;
    overlap->size = MAX(2 * old_size, TABLE_SIZE_MIN);
    overlap->table = mem_alloc(overlap->size, sizeof *old);
    for (size_t i = 0; i < old_size; i++)
        if (old[i].first) *slot_of(overlap, old[i].thing) = old[i];
}

static enum verdict sight(struct overlap *overlap, uint64_t thing) {
    bool is_full = overlap->count == OVERLAP_THINGS_MAX;
    if (!is_full && 2 * overlap->count >= overlap->size) grow(overlap);
    struct sighting *slot = slot_of(overlap, thing);
    uint32_t now = overlap->subvolume_count;
    if (slot->last == now) return REPEATED;
    if (slot->first) slot->last = now;
    if (slot->first || is_full) return slot->first || now > 1 ? SHARED : OWN;
    *slot = (struct sighting){ thing, now, now };
    overlap->count++;
    return OWN;
}

/* An inode's item has its times, which any change moves. Odd, so that it is no extent's place. */
static uint64_t name_inode(uint64_t number, struct slice content) {
    for (struct slice word; slice_take(&content, sizeof number, &word);) {
        uint64_t value;
        memcpy(&value, word.ptr, sizeof value);
        number = mix(number ^ value);
    }
    return number | 1;
}

static bool count_item(void *ctx, const struct btrfs_ioctl_search_header *header, struct slice content) {
    struct walk *walk = ctx;
    struct extent extent;
    if (header->type == BTRFS_INODE_ITEM_KEY) walk->inode = sight(walk->overlap, name_inode(header->objectid, content));
    if (item_read_extent(header->type, content, &extent) && extent.start)
        walk->data_bytes[sight(walk->overlap, extent.start)] += extent.bytes;
    walk->item_bytes[walk->inode] += ITEM_HEADER_BYTES + content.len;
    return !walk->overlap->cancelled || !*walk->overlap->cancelled;
}

int overlap_add(struct overlap *overlap, int subvolume_fd, uint64_t size_bytes, uint64_t *ret_shared_bytes,
                struct err *err) {
    struct walk walk = { .overlap = overlap };
    overlap->subvolume_count++;
    if (items_walk(subvolume_fd, 0, count_item, &walk, err) < 0) return -1;
    uint64_t data_bytes = walk.data_bytes[OWN] + walk.data_bytes[SHARED];
    unsigned __int128 metadata_bytes = size_bytes - MIN(data_bytes, size_bytes);
    uint64_t item_bytes = MAX(walk.item_bytes[OWN] + walk.item_bytes[SHARED], 1);
    *ret_shared_bytes = walk.data_bytes[SHARED] + (uint64_t)(metadata_bytes * walk.item_bytes[SHARED] / item_bytes);
    return 0;
}

void overlap_free(struct overlap *overlap) { free(take_ptr(&overlap->table)); }
