#include "edge/mcp/edit.h"

#include "common/base/mem.h"
#include "common/base/text.h"

static const uint8_t *find(struct slice file, const uint8_t *from, const char *text) {
    return file.len ? memmem(from, (size_t)(file.ptr + file.len - from), text, strlen(text)) : NULL;
}

static char *with_crlf(const char *text) {
    scoped(buf_free) struct buf out = { 0 };
    for (const char *at = text; *at; at++)
        buf_append(&out, *at == '\n' && (at == text || at[-1] != '\r') ? slice_str("\r\n") : slice_of(at, 1));
    return mem_strdup(buf_cstr(&out));
}

int edit_replace(struct slice file, const char *old, const char *fresh, bool everywhere, struct buf *out,
                 struct err *err) {
    if (!*old) return err_set(err, ERR_INVALID_ARGUMENT, 0, "old_text is empty; write_files makes a whole file");
    scoped(drop_mem) char *old_crlf = with_crlf(old), *fresh_crlf = with_crlf(fresh);
    const uint8_t *first_end = find(file, file.ptr, "\n");
    bool is_crlf = first_end && first_end > file.ptr && first_end[-1] == '\r';
    if (is_crlf && find(file, file.ptr, old_crlf)) old = old_crlf, fresh = fresh_crlf;
    const uint8_t *done = file.ptr, *at = find(file, done, old);
    if (!at)
        return err_set(err, ERR_FAILED_PRECONDITION, 0,
                       "the file does not hold old_text; read it again, and copy the text with its exact spaces");
    if (!everywhere && find(file, at + 1, old))
        return err_set(err, ERR_FAILED_PRECONDITION, 0,
                       "the file holds old_text more than once; add the lines around it, or set replace_all");
    int count = 0;
    for (; at && out->len <= EDIT_BYTES_MAX; done = at + strlen(old), at = find(file, done, old), count++) {
        buf_append(out, slice_of(done, (size_t)(at - done)));
        buf_append(out, slice_str(fresh));
    }
    buf_append(out, slice_of(done, (size_t)(file.ptr + file.len - done)));
    return out->len <= EDIT_BYTES_MAX ? count
                                      : err_set(err, ERR_TOO_BIG, 0, "the file would be over %s; change it with exec",
                                                text_size(EDIT_BYTES_MAX).text);
}
