#include "common/journal/segment.h"

#include "common/base/text.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <openssl/sha.h>
#include <stdio.h>

#define PREFIX "v1-"
#define SUFFIX ".journal"

struct __attribute__((packed)) head {
    uint64_t checksum, sequence;
    uint32_t len;
};
_Static_assert(sizeof(struct head) == SEGMENT_HEAD_BYTES, "the head is stored as it is");

struct segment_name segment_name(const char *journal_id, uint64_t first_sequence) {
    struct segment_name name;
    (void)snprintf(name.text, sizeof name.text, PREFIX "%s-%020" PRIu64 SUFFIX, journal_id, first_sequence);
    return name;
}

int segment_parse_name(const char *name, char ret_id[ID_CHARS + 1], uint64_t *ret_first_sequence, struct err *err) {
    const char *suffix = strrchr(name, '.'), *id = text_after(name, PREFIX), *number = strrchr(name, '-');
    if (!suffix || !text_equal(suffix, SUFFIX)) return 0;
    if (id && number) {
        text_copy_into(ret_id, ID_CHARS + 1, id);
        *ret_first_sequence = strtoull(number + 1, NULL, 10);
        if (*ret_first_sequence > 0 && text_equal(name, segment_name(ret_id, *ret_first_sequence).text)) return 1;
    }
    return err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                   "%s is in a format that this version of bothy cannot read; run the version that wrote it", name);
}

static uint64_t checksum(const uint8_t *encoded, size_t len) {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    uint64_t sum;
    SHA256(encoded + sizeof sum, len - sizeof sum, digest);
    memcpy(&sum, digest, sizeof sum);
    return sum;
}

void segment_encode(struct journal_record record, struct buf *out) {
    struct head head = { .sequence = htobe64(record.sequence), .len = htobe32((uint32_t)record.bytes.len) };
    buf_consume(out, out->len);
    buf_append(out, slice_of(&head, sizeof head));
    buf_append(out, record.bytes);
    uint64_t sum = checksum(out->ptr, out->len);
    memcpy(out->ptr, &sum, sizeof sum);
}

/* A sector that cannot be read is damage like any other; trying it again would hold up every later record. */
static int read_exactly(int fd, void *out, size_t len, size_t offset) {
    ssize_t n = pread(fd, out, len, (off_t)offset);
    return n < 0 && errno != EIO ? -1 : n == (ssize_t)len;
}

int segment_read(int fd, size_t offset, struct buf *scratch, struct journal_record *ret_record) {
    struct head head;
    int found = read_exactly(fd, &head, sizeof head, offset);
    if (found <= 0) return found;
    size_t len = be32toh(head.len);
    if (len > JOURNAL_RECORD_BYTES_MAX) return 0;
    buf_consume(scratch, scratch->len);
    uint8_t *encoded = buf_reserve(scratch, sizeof head + len);
    if ((found = read_exactly(fd, encoded, sizeof head + len, offset)) <= 0) return found;
    if (checksum(encoded, sizeof head + len) != head.checksum) return 0;
    *ret_record = (struct journal_record){ be64toh(head.sequence), slice_of(encoded + sizeof head, len) };
    return 1;
}
