/* The paths that a diff was asked for. No I/O: a link in one is not followed. A zeroed focus is empty. */
#pragma once

#include "common/base/err.h"
#include "common/base/map.h"

/* Where a relative path starts. */
#define FOCUS_HOME "/workspace"

struct focus {
    struct map paths; /* As a trail spells them. */
};

enum focus_place { FOCUS_OUTSIDE, FOCUS_ON_THE_WAY, FOCUS_INSIDE };

/* `path` is as the API spells it. */
int focus_add(struct focus *focus, const char *path, struct err *err);
/* For a trail's text whose parent is not inside. */
enum focus_place focus_place(const struct focus *focus, const char *path);
void focus_free(struct focus *focus);
