#include "nodelet/tree/program/diff/content.h"

#include "common/base/mem.h"

#include <errno.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#define CHUNK_BYTES (128 * KIB)
#define EXTENTS_AT_ONCE 64
/* btrfs keeps a file up to this size beside its inode, where it has no blocks and is read at no cost. */
#define INLINE_BYTES_MAX 2048

union extents {
    struct fiemap map;
    char room[sizeof(struct fiemap) + EXTENTS_AT_ONCE * sizeof(struct fiemap_extent)];
};

static bool map_extents(int fd, uint64_t from, union extents *out) {
    out->map = (struct fiemap){ .fm_start = from, .fm_length = ~from, .fm_extent_count = EXTENTS_AT_ONCE };
    return ioctl(fd, FS_IOC_FIEMAP, out) == 0;
}

/* Any other flag means that the address does not tell the bytes: they are compressed, inline or not yet placed. */
static bool same_extent(const struct fiemap_extent *a, const struct fiemap_extent *b) {
    const uint32_t harmless = FIEMAP_EXTENT_LAST | FIEMAP_EXTENT_SHARED;
    return a->fe_logical == b->fe_logical && a->fe_physical == b->fe_physical && a->fe_length == b->fe_length &&
           (a->fe_flags & ~harmless) == (b->fe_flags & ~harmless) &&
           !(a->fe_flags & ~(harmless | FIEMAP_EXTENT_UNWRITTEN));
}

/* Times would be cheaper to compare, but a write can leave them as they were: one within the same tick of the clock, or
 * one that was under way when the snapshot was taken. */
static bool share_blocks(int a_fd, int b_fd) {
    static union extents a, b;
    for (uint64_t from = 0;;) {
        if (!map_extents(a_fd, from, &a) || !map_extents(b_fd, from, &b)) return false;
        uint32_t count = a.map.fm_mapped_extents;
        if (count != b.map.fm_mapped_extents) return false;
        for (uint32_t i = 0; i < count; i++)
            if (!same_extent(&a.map.fm_extents[i], &b.map.fm_extents[i])) return false;
        if (count < EXTENTS_AT_ONCE) return true;
        from = a.map.fm_extents[count - 1].fe_logical + a.map.fm_extents[count - 1].fe_length;
    }
}

static int read_exactly(int fd, uint8_t *out, size_t size, off_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, out + done, size - done, offset + (off_t)done);
        if (got == 0) errno = EIO;
        if (got <= 0) return -1;
        done += (size_t)got;
    }
    return 0;
}

static off_t next_data(int fd, off_t from, off_t size) {
    off_t found = lseek(fd, from, SEEK_DATA);
    return found >= 0 ? found : errno == ENXIO ? size : from;
}

int content_equal(int a_fd, int b_fd, off_t size, bool one_file_system) {
    static uint8_t a[CHUNK_BYTES], b[CHUNK_BYTES];
    if (one_file_system && size > INLINE_BYTES_MAX && share_blocks(a_fd, b_fd)) return 1;
    for (off_t at = 0; at < size;) {
        size_t len = (size_t)MIN(size - at, (off_t)CHUNK_BYTES);
        if (read_exactly(a_fd, a, len, at) < 0 || read_exactly(b_fd, b, len, at) < 0) return -1;
        if (memcmp(a, b, len) != 0) return 0;
        if ((at += (off_t)len) == size) break;
        off_t in_a = next_data(a_fd, at, size), in_b = next_data(b_fd, at, size);
        at = MIN(in_a, in_b);
    }
    return 1;
}

int content_read(int fd, size_t size, struct buf *out) {
    if (read_exactly(fd, buf_reserve(out, size + 1), size, 0) < 0) return -1;
    out->len += size;
    return 0;
}
