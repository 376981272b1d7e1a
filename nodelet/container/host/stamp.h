/* Every file that the runtime keeps starts with a line that gives its kind and format: "bothy-disk 1". */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

void stamp_put(struct buf *file, const char *kind);
/* Consumes that line. ERR_UNSUPPORTED_VERSION for another format of this kind, ERR_MALFORMED for anything else. */
int stamp_take(struct buf *file, const char *kind, struct err *err);

/* Reads a file, and leaves what follows the line. ERR_FILE_NOT_FOUND if it is missing. */
int stamp_read(int dir_fd, const char *path, const char *kind, struct buf *out, struct err *err);
/* Replaces a file, durably. */
int stamp_write(int dir_fd, const char *path, const char *kind, struct slice content, struct err *err);
