#include "nodelet/init/slots.h"

#include <errno.h>
#include <sys/uio.h>
#include <zlib.h>

#define MAGIC "bothy-sp"
#define DURABLE_SLOT 2

/* In this machine's byte order: a spool never leaves its node. */
struct head {
    char magic[8];
    uint32_t version;
    uint32_t checksum; /* Of the rest of the head, and the content. */
    uint64_t sequence, content_bytes;
};

static off_t start_of(uint64_t slot) { return (off_t)(slot * (SPOOL_FRONT_BYTES / SLOTS_COUNT)); }

static uint32_t checksum_of(struct head head, struct slice content) {
    head.checksum = 0;
    uLong checksum = crc32_z(0, (const uint8_t *)&head, sizeof head);
    return (uint32_t)(content.len ? crc32_z(checksum, content.ptr, content.len) : checksum);
}

bool slots_read(struct slots *slots, struct buf *out) {
    scoped(buf_free) struct buf newest = { 0 };
    for (uint64_t slot = 0; slot < SLOTS_COUNT; slot++) {
        struct head head;
        if (pread(slots->fd, &head, sizeof head, start_of(slot)) != sizeof head ||
            memcmp(head.magic, MAGIC, sizeof head.magic) != 0 || head.version != SLOTS_FORMAT_VERSION ||
            head.sequence <= slots->sequence || head.content_bytes > SLOTS_CONTENT_BYTES_MAX)
            continue;
        scoped(buf_free) struct buf content = { 0 };
        if (pread(slots->fd, buf_reserve(&content, head.content_bytes + 1), head.content_bytes,
                  start_of(slot) + (off_t)sizeof head) != (ssize_t)head.content_bytes)
            continue;
        content.len = head.content_bytes;
        if (checksum_of(head, buf_slice(&content)) != head.checksum) continue;
        slots->sequence = head.sequence;
        buf_free(&newest);
        buf_append(&newest, buf_slice(&content));
    }
    buf_append(out, buf_slice(&newest));
    return slots->sequence > 0;
}

int slots_write(struct slots *slots, struct slice content, bool durably) {
    errno = EFBIG; /* For a short write too. */
    if (content.len > SLOTS_CONTENT_BYTES_MAX) return -1;
    struct head head = { .version = SLOTS_FORMAT_VERSION,
                         .sequence = slots->sequence + 1,
                         .content_bytes = content.len };
    memcpy(head.magic, MAGIC, sizeof head.magic);
    head.checksum = checksum_of(head, content);
    const struct iovec parts[] = { { &head, sizeof head }, { (void *)content.ptr, content.len } };
    off_t place = start_of(durably ? DURABLE_SLOT : head.sequence % DURABLE_SLOT);
    if (pwritev(slots->fd, parts, COUNT_OF(parts), place) != (ssize_t)(sizeof head + content.len)) return -1;
    slots->sequence = head.sequence;
    return durably ? fdatasync(slots->fd) : 0;
}
