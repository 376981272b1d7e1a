#include "proto/tree/tar.h"

#include <sys/param.h>

#define BLOCK_BYTES 512

struct block {
    char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8], type, link[100], magic[8];
    char rest[247];
};
_Static_assert(sizeof(struct block) == BLOCK_BYTES, "a header is one block");

static const char zeros[2 * BLOCK_BYTES];

/* In octal with a NUL; or if that does not fit, in binary after a first byte of 0x80. */
static void set_number(char *field, size_t size, uint64_t number) {
    bool fits = number >> (3 * (size - 1)) == 0;
    for (size_t at = size - fits; at-- > 0; number >>= fits ? 3 : 8)
        field[at] = (char)(fits ? '0' + (number & 7) : at ? number & 0xff : 0x80);
}

static void append_block(struct buf *out, const struct tar_header *header, char type) {
    struct block block = { .type = type, .magic = "ustar  " };
    memcpy(block.name, header->path, MIN(strlen(header->path), sizeof block.name));
    memcpy(block.link, header->link_target, MIN(strlen(header->link_target), sizeof block.link));
    set_number(block.mode, sizeof block.mode, header->mode & 07777);
    set_number(block.uid, sizeof block.uid, 0);
    set_number(block.gid, sizeof block.gid, 0);
    set_number(block.size, sizeof block.size, header->size_bytes);
    set_number(block.time, sizeof block.time, (uint64_t)MAX(header->time_s, 0));
    memset(block.checksum, ' ', sizeof block.checksum);
    uint64_t sum = 0;
    for (size_t i = 0; i < sizeof block; i++) sum += ((const uint8_t *)&block)[i];
    block.checksum[6] = '\0';
    set_number(block.checksum, 7, sum);
    buf_append(out, slice_of(&block, sizeof block));
}

static void append_if_long(struct buf *out, const char *name, char type) {
    size_t size = strlen(name) + 1;
    if (size <= sizeof((struct block){ 0 }.name)) return;
    append_block(out, &(struct tar_header){ "././@LongLink", "", .size_bytes = size }, type);
    buf_append(out, slice_of(name, size));
    tar_append_padding(out, size);
}

void tar_append_header(struct buf *out, const struct tar_header *header) {
    static const char types[] = { [FILE_TYPE(REGULAR)] = '0',
                                  [FILE_TYPE(HARD_LINK)] = '1',
                                  [FILE_TYPE(SYMLINK)] = '2',
                                  [FILE_TYPE(DIRECTORY)] = '5' };
    append_if_long(out, header->link_target, 'K');
    append_if_long(out, header->path, 'L');
    append_block(out, header, types[header->type]);
}

void tar_append_padding(struct buf *out, uint64_t size_bytes) {
    buf_append(out, slice_of(zeros, -size_bytes % BLOCK_BYTES));
}

void tar_append_end(struct buf *out) { buf_append(out, slice_of(zeros, sizeof zeros)); }
