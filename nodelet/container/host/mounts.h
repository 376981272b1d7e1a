/* Mounts by descriptor. A detached mount is in no mount table, and goes when its last descriptor closes. */
#pragma once

#include "common/base/err.h"

#include <stdint.h>
#include <sys/mount.h>

/* Returns a detached mount. `options` is "key=value,flag"; `attributes` are MOUNT_ATTR_*. */
int mounts_new(const char *type, const char *options, unsigned attributes, struct err *err);
/* Returns a detached, read-only copy of the mounts at and beneath the path; "" is dir_fd itself. */
int mounts_read_only_view(int dir_fd, const char *path, struct err *err);
/* Does not follow the path's last part if that is a link. */
int mounts_attach(int mount_fd, const char *path, struct err *err);
/* The same for one that has never been attached, with its owners shifted as that namespace's ids are. */
int mounts_attach_mapped(int mount_fd, int user_ns_fd, uint64_t attributes, const char *place, struct err *err);
/* Makes the working directory the root, and detaches the old one. */
int mounts_pivot(struct err *err);
/* mounts_new, then mounts_attach. */
int mounts_add(const char *type, const char *options, unsigned attributes, const char *path, struct err *err);
/* Changes one option of the file system whose root that is. */
int mounts_change(int root_fd, const char *key, const char *value, struct err *err);
/* Says why a file system of that type would not mount, and returns -1. */
int mounts_explain(const char *type, int errnum, struct err *err);
