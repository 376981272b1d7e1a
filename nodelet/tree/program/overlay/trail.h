/* Where a walk has got to: an absolute path as the container sees it, within the bounds of proto/tree/path.h.
 * A zeroed trail is at the root. */
#pragma once

#include "proto/tree/path.h"

#include <stddef.h>

struct trail {
    size_t len, depth;
    char text[TREE_PATH_BYTES_MAX + 1]; /* "" for the root. */
};

static inline const char *trail_path(const struct trail *trail) { return trail->len ? trail->text : "/"; }
int trail_push(struct trail *trail, const char *name, struct err *err);
void trail_pop(struct trail *trail);
/* "cannot VERB PATH", with errno as the cause. Returns -1. */
int trail_fail(const struct trail *trail, const char *verb, struct err *err);
