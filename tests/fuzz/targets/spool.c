/* Init's spool, in which a tenant chooses the writes, the reads and the limits.
 * Input: steps of three bytes: a letter for the action, a stream, and an amount. */
#include "nodelet/init/spool.h"
#include "tests/fuzz/support/fuzz.h"

#include <sys/mman.h>
#include <sys/stat.h>

#define STREAMS 3
#define STEPS_MAX 32
#define BLOCKS_MAX 4
#define PERIOD 251 /* Prime, so that no two blocks of a stream look alike. */

/* What the stream holds from that offset on. */
static const uint8_t *expected(size_t stream, uint64_t offset) {
    static uint8_t pattern[(BLOCKS_MAX + 1) * SPOOL_BLOCK_BYTES];
    if (!pattern[1])
        for (size_t i = 0; i < sizeof pattern; i++) pattern[i] = i % PERIOD;
    return pattern + (offset + 7 * stream) % PERIOD;
}

static void require_intact(struct spool *spool, struct spool_stream *streams, uint64_t limit) {
    for (size_t i = 0; i < STREAMS; i++) {
        uint64_t kept = streams[i].end - streams[i].begin;
        require(streams[i].begin <= streams[i].end && kept <= limit);
        limit -= kept;
        scoped(buf_free) struct buf bytes = { 0 };
        require(spool_read(spool, &streams[i], streams[i].begin, streams[i].end, &bytes));
        require(slice_equal(buf_slice(&bytes), slice_of(expected(i, streams[i].begin), kept)));
    }
    struct stat status;
    require(fstat(spool->fd, &status) == 0 &&
            (size_t)status.st_size <= SPOOL_FRONT_BYTES + BLOCKS_MAX * SPOOL_BLOCK_BYTES);
}

void fuzz(struct slice input) {
    scoped(drop_fd) int fd = memfd_create("spool", MFD_CLOEXEC);
    struct spool spool = { .fd = fd };
    struct spool_stream streams[STREAMS] = { 0 };
    uint64_t limit = 0;
    struct slice step;
    for (int count = 0; count < STEPS_MAX && slice_take(&input, 3, &step); count++) {
        size_t number = step.ptr[1] % STREAMS, amount = step.ptr[2] * (step.ptr[0] == 'w' ? 1 : 256);
        struct spool_stream *stream = &streams[number];
        uint64_t end = stream->end;
        if (step.ptr[0] == 'l') {
            spool_set_limit(&spool, limit = step.ptr[2] % (BLOCKS_MAX + 1) * SPOOL_BLOCK_BYTES);
        } else if (step.ptr[0] == 'f') {
            spool_forget(&spool, stream);
        } else if (step.ptr[0] == 'p') {
            spool_pin(&spool, stream, step.ptr[2] % 2);
        } else if (step.ptr[0] == 'c') {
            stream->limit_bytes = amount;
        } else {
            spool_append(&spool, stream, slice_of(expected(number, end), amount));
            require(stream->end == end + amount && (!limit || !amount || stream->begin < stream->end));
        }
        require_intact(&spool, streams, limit);
    }
    for (size_t i = 0; i < STREAMS; i++) spool_forget(&spool, &streams[i]);
    spool_free(&spool);
}
