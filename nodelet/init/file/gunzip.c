#include "nodelet/init/file/gunzip.h"

#include "common/base/mem.h"

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

struct gunzip {
    z_stream stream;
    bool between_members;
    uint8_t out[128 * KIB];
};

struct gunzip *gunzip_new(void) {
    struct gunzip *gunzip = mem_new(struct gunzip);
    if (inflateInit2(&gunzip->stream, GZIP_WINDOW_BITS) != Z_OK) abort();
    return gunzip;
}

int gunzip_next(struct gunzip *gunzip, struct slice *in, struct slice *ret_out, struct err *err) {
    z_stream *stream = &gunzip->stream;
    stream->next_out = gunzip->out;
    stream->avail_out = sizeof gunzip->out;
    do {
        struct slice used;
        if (gunzip->between_members) {
            /* BSD's tar pads what it writes to a pipe. */
            while (in->len > 0 && in->ptr[0] == 0) (void)slice_take(in, 1, &used);
            if (in->len == 0) break;
            (void)inflateReset(stream);
        }
        stream->next_in = in->ptr;
        stream->avail_in = (uInt)in->len;
        int rc = inflate(stream, Z_NO_FLUSH);
        (void)slice_take(in, in->len - stream->avail_in, &used);
        if (rc != Z_OK && rc != Z_STREAM_END && rc != Z_BUF_ERROR)
            return err_set(err, ERR_BAD_ARCHIVE, 0, "the archive's gzip data is damaged: %s",
                           stream->msg ? stream->msg : zError(rc));
        gunzip->between_members = rc == Z_STREAM_END;
    } while (in->len > 0 && stream->avail_out == sizeof gunzip->out);
    *ret_out = slice_of(gunzip->out, sizeof gunzip->out - stream->avail_out);
    return 0;
}

int gunzip_finish(const struct gunzip *gunzip, struct err *err) {
    return gunzip->between_members ? 0 : err_set(err, ERR_BAD_ARCHIVE, 0, "the archive's gzip data is cut short");
}

void gunzip_free(struct gunzip *gunzip) {
    if (gunzip) (void)inflateEnd(&gunzip->stream);
    free(gunzip);
}
