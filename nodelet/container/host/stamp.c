#include "nodelet/container/host/stamp.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"

#define FORMAT "1"
#define FILE_BYTES_MAX (2 * MIB)

void stamp_put(struct buf *file, const char *kind) { buf_printf(file, "%s " FORMAT "\n", kind); }

int stamp_take(struct buf *file, const char *kind, struct err *err) {
    const char *format = text_after(buf_cstr(file), kind);
    const char *end = format && *format == ' ' ? strchr(++format, '\n') : NULL;
    if (!end) return err_set(err, ERR_MALFORMED, 0, "it is damaged, or is no %s file", kind);
    if (!text_after(format, FORMAT "\n"))
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                       "it has format %.*s and this bothy reads only " FORMAT "; run the version that wrote it",
                       (int)(end - format), format);
    buf_consume(file, (size_t)(end + 1 - (const char *)file->ptr));
    return 0;
}

int stamp_read(int dir_fd, const char *path, const char *kind, struct buf *out, struct err *err) {
    if (fs_read(dir_fd, path, FILE_BYTES_MAX, out, err) < 0) return -1;
    return stamp_take(out, kind, err) < 0 ? err_wrap(err, "cannot use %s", path) : 0;
}

int stamp_write(int dir_fd, const char *path, const char *kind, struct slice content, struct err *err) {
    scoped(buf_free) struct buf file = { 0 };
    stamp_put(&file, kind);
    buf_append(&file, content);
    return fs_replace(dir_fd, path, buf_slice(&file), 0600, err);
}
