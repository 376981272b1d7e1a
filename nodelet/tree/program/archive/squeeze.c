#include "nodelet/tree/program/archive/squeeze.h"

#include "common/base/text.h"
#include "nodelet/tree/program/archive/format.h"

#include <zstd.h>
#include <zstd_errors.h>

#define CHUNK_BYTES (128 * KIB)

struct squeezer {
    ZSTD_CCtx *context;
    struct sink sink;
    ZSTD_outBuffer out;
    uint8_t chunk[CHUNK_BYTES];
};

struct squeezer *squeezer_new(struct sink sink) {
    struct squeezer *squeezer = mem_new(struct squeezer);
    if (!(squeezer->context = ZSTD_createCCtx())) abort();
    (void)ZSTD_CCtx_setParameter(squeezer->context, ZSTD_c_checksumFlag, 1);
    squeezer->sink = sink;
    squeezer->out = (ZSTD_outBuffer){ squeezer->chunk, CHUNK_BYTES, 0 };
    return squeezer;
}

static int squeeze(struct squeezer *squeezer, struct slice bytes, ZSTD_EndDirective directive, struct err *err) {
    ZSTD_inBuffer in = { bytes.ptr, bytes.len, 0 };
    for (bool over = false; !over;) {
        size_t left = ZSTD_compressStream2(squeezer->context, &squeezer->out, &in, directive);
        if (ZSTD_isError(left)) return err_set(err, ERR_INTERNAL, 0, "cannot compress: %s", ZSTD_getErrorName(left));
        over = directive == ZSTD_e_end ? left == 0 : in.pos == in.size;
        if (squeezer->out.pos < CHUNK_BYTES && directive != ZSTD_e_end) continue;
        if (squeezer->sink.write(squeezer->sink.ctx, slice_of(squeezer->chunk, squeezer->out.pos), err) < 0) return -1;
        squeezer->out.pos = 0;
    }
    return 0;
}

int squeezer_write(struct squeezer *squeezer, struct slice bytes, struct err *err) {
    return squeeze(squeezer, bytes, ZSTD_e_continue, err);
}

int squeezer_finish(struct squeezer *squeezer, struct err *err) {
    return squeeze(squeezer, slice_of(NULL, 0), ZSTD_e_end, err);
}

void squeezer_free(struct squeezer *squeezer) {
    (void)ZSTD_freeCCtx(squeezer->context);
    free(squeezer);
}

struct expander {
    ZSTD_DCtx *context;
    struct source source;
    ZSTD_inBuffer in;
    uint64_t total_bytes, bytes_max;
    bool begun, inside_frame;
    bool holds_output; /* The last chunk was full, so more may come without more input. */
    uint8_t chunk[CHUNK_BYTES];
};

struct expander *expander_new(struct source source, uint64_t bytes_max) {
    struct expander *expander = mem_new(struct expander);
    if (!(expander->context = ZSTD_createDCtx())) abort();
    (void)ZSTD_DCtx_setParameter(expander->context, ZSTD_d_windowLogMax, SQUEEZE_WINDOW_LOG_MAX);
    expander->source = source;
    expander->bytes_max = bytes_max;
    return expander;
}

static int explain(const struct expander *expander, size_t code, struct err *err) {
    if (ZSTD_getErrorCode(code) == ZSTD_error_prefix_unknown && expander->total_bytes == 0)
        return format_refuse(err, "is not compressed with zstd; import a .tar.zst file that bothy exported");
    if (ZSTD_getErrorCode(code) == ZSTD_error_frameParameter_windowTooLarge)
        return format_refuse(err, "needs a window of over %s to expand; compress it without --long",
                             text_size((uint64_t)1 << SQUEEZE_WINDOW_LOG_MAX).text);
    return format_refuse(err, "is corrupt (%s); copy or export it again", ZSTD_getErrorName(code));
}

static int fetch(struct expander *expander, struct err *err) {
    struct slice bytes = { 0 };
    int got = 1;
    while (got > 0 && bytes.len == 0) got = expander->source.read(expander->source.ctx, &bytes, err);
    if (got == 0 && !expander->begun) return format_refuse(err, "is empty; send a file that bothy exported");
    if (got == 0 && expander->inside_frame) return format_refuse(err, "is cut short; copy or export it again");
    expander->in = (ZSTD_inBuffer){ bytes.ptr, got > 0 ? bytes.len : 0, 0 };
    expander->begun = true;
    return got;
}

int expander_read(struct expander *expander, struct slice *ret_bytes, struct err *err) {
    ZSTD_outBuffer out = { expander->chunk, CHUNK_BYTES, 0 };
    while (out.pos == 0) {
        int got = expander->in.pos < expander->in.size || expander->holds_output ? 1 : fetch(expander, err);
        if (got <= 0) return got;
        size_t wanted = ZSTD_decompressStream(expander->context, &out, &expander->in);
        if (ZSTD_isError(wanted)) return explain(expander, wanted, err);
        expander->inside_frame = wanted != 0;
        expander->holds_output = expander->inside_frame && out.pos == out.size;
    }
    if ((expander->total_bytes += out.pos) > expander->bytes_max)
        return err_set(err, ERR_TOO_BIG, 0, "the archive expands to over %s; use a workspace with a larger disk",
                       text_size(expander->bytes_max).text);
    *ret_bytes = slice_of(expander->chunk, out.pos);
    return 1;
}

void expander_free(struct expander *expander) {
    (void)ZSTD_freeDCtx(expander->context);
    free(expander);
}
