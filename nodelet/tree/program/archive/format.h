/* What an archive's entries mean, beyond tar. docs/archives.md describes the format. No I/O. */
#pragma once

#include "common/base/mem.h"
#include "nodelet/tree/job.h"

#define FORMAT_VERSION 1
#define FORMAT_MANIFEST "manifest.json" /* The first entry. */
#define FORMAT_MANIFEST_BYTES_MAX (64 * KIB)
#define FORMAT_ROOT "root" /* The directory that holds all the others. */
#define FORMAT_OPAQUE ".wh..wh..opq"

/* ERR_BAD_ARCHIVE, with a sentence that starts with "the archive ". Returns -1. */
#define format_refuse(err, ...) err_set(err, ERR_BAD_ARCHIVE, 0, "the archive " __VA_ARGS__)

void format_write_manifest(const struct tree_image *image, struct buf *out);
int format_read_manifest(struct slice text, struct tree_image *ret_image, struct err *err);

enum format_kind { FORMAT_FILE, FORMAT_WHITEOUT, FORMAT_OPAQUE_MARK };

/* The entry's name for a trail's text; for the opaque mark, its directory's. The caller frees it. */
char *format_entry_name(const char *path, enum format_kind kind);
/* The reverse, or NULL for a name that could lead outside the root or has no meaning. The caller frees it. */
char *format_entry_path(const char *name, enum format_kind *ret_kind, struct err *err);

enum format_xattr {
    FORMAT_XATTR_KEPT,      /* One that the container's root can set. */
    FORMAT_XATTR_FOREIGN,   /* It describes the machine, as a security label does. */
    FORMAT_XATTR_FORBIDDEN, /* It could steer the overlay. */
};
enum format_xattr format_judge_xattr(const char *name);
/* Undoes the %XX escapes that an attribute's name has in a pax header. The caller frees it. */
char *format_xattr_name(const char *escaped);
