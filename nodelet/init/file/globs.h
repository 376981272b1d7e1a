/* The shell patterns of Search and Watch. No I/O.
 * One without a slash is for a name, and one with a slash for the whole path beneath the root, where a component "**"
 * stands for any number of directories. One that ends in a slash is for directories alone.
 * Owns: copies of the patterns. A zeroed struct has none. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct globs {
    struct glob_pattern *patterns;
    size_t count;
    bool ignore_case;
};

/* `texts` are API text. */
struct globs globs_parse(char *const *texts, size_t count, bool ignore_case);
/* Whether any of them fits. `beneath` is the kernel's bytes, and not empty. */
bool globs_match(const struct globs *globs, const char *beneath, bool directory);
void globs_free(struct globs *globs); /* Fits scoped(). */
