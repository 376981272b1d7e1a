/* UploadTar's unpacking: nothing may land outside, and it must not matter how the stream is cut.
 * Input: an archive, plain or gzipped. The checksums of a plain one's headers are put right, or few changes would get
 * past them. */
#include "nodelet/init/file/untar.h"

#include "tests/fuzz/support/box.h"
#include "tests/fuzz/support/fuzz.h"

#include <stdio.h>

enum { BLOCK_BYTES = 512, CHECKSUM_AT = 148, CHECKSUM_BYTES = 8, MAGIC_AT = 257 };

static void mend_checksums(uint8_t *archive, size_t len) {
    for (uint8_t *block = archive; len >= BLOCK_BYTES; block += BLOCK_BYTES, len -= BLOCK_BYTES) {
        if (memcmp(block + MAGIC_AT, "ustar", 5) != 0) continue;
        memset(block + CHECKSUM_AT, ' ', CHECKSUM_BYTES);
        unsigned sum = 0;
        for (size_t i = 0; i < BLOCK_BYTES; i++) sum += block[i];
        (void)snprintf((char *)block + CHECKSUM_AT, CHECKSUM_BYTES, "%06o", sum);
    }
}

struct stream {
    struct slice rest;
    bool whole;
};

static int next_piece(void *ctx, struct slice *ret_bytes, struct err *err) {
    struct stream *stream = ctx;
    if (stream->rest.len == 0) return 0;
    *ret_bytes = take_piece(&stream->rest, stream->whole);
    return 1;
}

/* Zero for a failure. */
static struct tree_totals unpack(struct slice archive, bool whole) {
    struct tree_writer_options options = { .placement = TREE_INSIDE, .destination = "home/to", .flush.durable = whole };
    struct tree_writer *writer = tree_writer_new(box_open(true), &options);
    struct err err;
    int rc = untar(next_piece, &(struct stream){ archive, whole }, writer, &err);
    if (rc == 0) rc = tree_writer_finish(writer, &err);
    struct tree_totals totals = succeeded(rc, &err) ? tree_writer_totals(writer) : (struct tree_totals){ 0 };
    tree_writer_free(writer);
    box_check();
    return totals;
}

void fuzz(struct slice input) {
    scoped(drop_mem) uint8_t *archive = mem_copy(input.ptr, input.len);
    mend_checksums(archive, input.len);
    struct tree_totals at_once = unpack(slice_of(archive, input.len), true);
    struct tree_totals in_pieces = unpack(slice_of(archive, input.len), false);
    require(at_once.file_count == in_pieces.file_count && at_once.content_bytes == in_pieces.content_bytes);
}
