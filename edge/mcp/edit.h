/* Replacing exact text in a file. Pure. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

#define EDIT_BYTES_MAX (4 * MIB)

/* Appends the file as it then is, and returns how often `old` was replaced; or -1, unless that is once or `everywhere`
 * is set. In a file whose lines end with CRLF, so do those of both texts. */
int edit_replace(struct slice file, const char *old, const char *fresh, bool everywhere, struct buf *out,
                 struct err *err);
