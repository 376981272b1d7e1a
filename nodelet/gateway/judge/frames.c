#include "nodelet/gateway/judge/frames.h"

#include <nghttp2/nghttp2.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define FRAME_HEAD_BYTES 9
#define PRIORITY_BYTES 5
#define TABLE_BYTES_MAX (64 * KIB) /* The most that servers commonly offer. Their settings are not read. */

struct frame_reader {
    nghttp2_hd_inflater *inflater;
    const char *preface;                                 /* What is still to come of it. */
    uint8_t head[FRAME_HEAD_BYTES + 1 + PRIORITY_BYTES]; /* With what HEADERS has before its block. */
    size_t head_bytes;
    size_t block_bytes, skipped_bytes; /* Still to come of this frame, in that order. */
    bool ends_block;
};

struct frame_reader *frame_reader_new(void) {
    struct frame_reader *reader = mem_new(struct frame_reader);
    reader->preface = &NGHTTP2_CLIENT_MAGIC[strlen(HTTP2_PREFACE_START)];
    if (nghttp2_hd_inflate_new(&reader->inflater) != 0 ||
        nghttp2_hd_inflate_change_table_size(reader->inflater, TABLE_BYTES_MAX) != 0)
        abort(); /* No memory. */
    return reader;
}

void frame_reader_free(struct frame_reader *reader) {
    if (reader) nghttp2_hd_inflate_del(reader->inflater);
    free(reader);
}

static bool is_named(const nghttp2_nv *field, const char *name) {
    return field->namelen == strlen(name) && strncasecmp((const char *)field->name, name, field->namelen) == 0;
}

static bool read_block(const struct inspector *inspector, struct slice piece) {
    struct frame_reader *reader = inspector->frames;
    reader->block_bytes -= piece.len;
    for (int flags = NGHTTP2_HD_INFLATE_EMIT; flags == NGHTTP2_HD_INFLATE_EMIT;) {
        nghttp2_nv field;
        struct slice used;
        ssize_t len = nghttp2_hd_inflate_hd2(reader->inflater, &field, &flags, piece.ptr, piece.len,
                                             reader->ends_block && reader->block_bytes == 0);
        if (len < 0) return false;
        slice_take(&piece, (size_t)len, &used);
        if (flags & NGHTTP2_HD_INFLATE_EMIT && (is_named(&field, ":authority") || is_named(&field, "host")) &&
            !inspector->accepts(inspector->ctx, host_of_authority(slice_of(field.value, field.valuelen)).text))
            return false;
        if (flags & NGHTTP2_HD_INFLATE_FINAL) nghttp2_hd_inflate_end_headers(reader->inflater);
    }
    return true;
}

static bool read_head_byte(const struct inspector *inspector, const uint8_t *byte) {
    struct frame_reader *reader = inspector->frames;
    const uint8_t *head = reader->head;
    reader->head[reader->head_bytes++] = *byte;
    if (reader->head_bytes < FRAME_HEAD_BYTES) return true;
    size_t len = (size_t)head[0] << 16 | (size_t)head[1] << 8 | head[2];
    uint8_t type = head[3], flags = head[4];
    bool is_padded = type == NGHTTP2_HEADERS && flags & NGHTTP2_FLAG_PADDED;
    size_t before = is_padded + (type == NGHTTP2_HEADERS && flags & NGHTTP2_FLAG_PRIORITY ? PRIORITY_BYTES : 0U);
    if (reader->head_bytes < FRAME_HEAD_BYTES + before) return true;
    reader->head_bytes = 0;
    size_t padding = is_padded ? head[FRAME_HEAD_BYTES] : 0;
    if (type == NGHTTP2_PUSH_PROMISE || len < before + padding) return false;
    bool has_block = type == NGHTTP2_HEADERS || type == NGHTTP2_CONTINUATION;
    reader->block_bytes = has_block ? len - before - padding : 0;
    reader->skipped_bytes = has_block ? padding : len;
    reader->ends_block = flags & NGHTTP2_FLAG_END_HEADERS;
    return !has_block || reader->block_bytes > 0 || read_block(inspector, slice_of(byte, 0));
}

bool frames_read(const struct inspector *inspector, struct slice bytes) {
    struct frame_reader *reader = inspector->frames;
    for (struct slice piece; bytes.len > 0;) {
        slice_take(&bytes, MIN(bytes.len, reader->block_bytes ?: reader->skipped_bytes ?: 1), &piece);
        if (*reader->preface) {
            if (*piece.ptr != (uint8_t)*reader->preface++) return false;
        } else if (reader->block_bytes) {
            if (!read_block(inspector, piece)) return false;
        } else if (reader->skipped_bytes) {
            reader->skipped_bytes -= piece.len;
        } else if (!read_head_byte(inspector, piece.ptr)) {
            return false;
        }
    }
    return true;
}
