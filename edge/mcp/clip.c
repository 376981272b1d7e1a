#include "edge/mcp/clip.h"

#include "common/base/text.h"

#include <inttypes.h>
#include <sys/param.h>

void clip_add(struct clip *clip, uint64_t offset, struct slice bytes) {
    if (!clip->head.len) clip->start = clip->end = offset;
    bool follows = offset == clip->end;
    if (!follows) buf_consume(&clip->tail, clip->tail.len);
    clip->end = offset + bytes.len;
    struct slice first;
    (void)slice_take(
        &bytes, offset == clip->start + clip->head.len ? MIN(bytes.len, CLIP_HEAD_BYTES - clip->head.len) : 0, &first);
    buf_append(&clip->head, first);
    buf_append(&clip->tail, bytes);
    buf_consume(&clip->tail, clip->tail.len - MIN(clip->tail.len, CLIP_TAIL_BYTES));
}

void clip_write(const struct clip *clip, const char *how, struct buf *out) {
    uint64_t cut_at = clip->start + clip->head.len, cut_bytes = clip->end - clip->tail.len - cut_at;
    if (clip->start) buf_printf(out, "[The first %" PRIu64 " bytes are no longer kept.]\n", clip->start);
    buf_append(out, buf_slice(&clip->head));
    if (cut_bytes)
        buf_printf(out, "\n[%" PRIu64 " of %" PRIu64 " bytes are left out here. To read them: ", cut_bytes, clip->end);
    if (cut_bytes && how) buf_printf(out, "%s offset_bytes=%" PRIu64 "]\n", how, cut_at);
    if (cut_bytes && !how) buf_printf(out, "write them to a file, and use read_file]\n");
    buf_append(out, buf_slice(&clip->tail));
    if (out->len && out->ptr[out->len - 1] != '\n') buf_printf(out, "\n");
}

void clip_free(struct clip *clip) {
    buf_free(&clip->head);
    buf_free(&clip->tail);
}

/* Of "ESC [ 1 ; 31 m", or 0. */
static size_t colour_len(struct slice bytes) {
    size_t len = 2;
    if (bytes.len < 3 || bytes.ptr[0] != '\033' || bytes.ptr[1] != '[') return 0;
    while (len < bytes.len - 1 && bytes.ptr[len] >= '0' && bytes.ptr[len] <= ';') len++;
    return bytes.ptr[len] == 'm' ? len + 1 : 0;
}

void clip_mend(struct slice bytes, struct buf *out) {
    for (struct slice next; bytes.len;) {
        if (colour_len(bytes) && slice_take(&bytes, colour_len(bytes), &next)) continue;
        uint8_t first = bytes.ptr[0];
        size_t len = first < 0xC0 ? 1 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
        bool is_sound = first && len <= bytes.len && text_is_utf8(slice_of(bytes.ptr, len));
        (void)slice_take(&bytes, is_sound ? len : 1, &next);
        buf_append(out, is_sound ? next : slice_str("\xEF\xBF\xBD"));
    }
}
