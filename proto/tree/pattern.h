/* Lists of paths as .dockerignore writes them. Each starts at the root, and covers what lies beneath a match. Within a
 * name there are *, ? and [a-z]; ** is any number of directories; a ! in front takes a match back. The last that
 * matches decides. Paths are relative and clean. Pure. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

#define PATTERNS_MAX 500
#define PATTERN_BYTES_MAX 512
#define PATTERN_FILE_BYTES_MAX 262144

struct pattern {
    char *text; /* Clean, and without its !. */
    bool negates;
};

/* A zeroed list is empty and ready. */
struct patterns {
    struct pattern *items;
    size_t count;
};

int patterns_add(struct patterns *patterns, const char *text, struct err *err);
/* One to a line, with # for comments. An error starts with "NAME:LINE: ". */
int patterns_read(struct patterns *patterns, const char *name, struct slice text, struct err *err);
void patterns_free(struct patterns *patterns); /* Fits scoped(). */

bool patterns_cover(const struct patterns *patterns, const char *path);
/* So a walk need not enter that directory. */
bool patterns_cover_all_of(const struct patterns *patterns, const char *directory);
bool pattern_covers(const char *clean_text, const char *path);
