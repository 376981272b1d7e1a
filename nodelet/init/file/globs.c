#include "nodelet/init/file/globs.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/tree/path.h"

#include <fnmatch.h>

/* Components, each ended by a NUL, and after the last an empty one. */
struct glob_pattern {
    char *components;
    bool for_path, for_directories;
};

static char *split(const char *path) {
    char *components = mem_alloc(strlen(path) + 2, 1), *out = components;
    for (size_t len; *(path += strspn(path, "/")); path += len) {
        len = strcspn(path, "/");
        if (len != 1 || *path != '.') out = (char *)mempcpy(out, path, len) + 1;
    }
    return components;
}

static const char *next(const char *component) { return component + strlen(component) + 1; }

struct globs globs_parse(char *const *texts, size_t count, bool ignore_case) {
    struct globs globs = { mem_alloc(count + 1, sizeof *globs.patterns), count, ignore_case };
    for (size_t i = 0; i < count; i++) {
        scoped(drop_mem) char *text = text_to_os(texts[i]);
        const char *slash = strchr(text, '/');
        globs.patterns[i] = (struct glob_pattern){ .components = split(text),
                                                   .for_path = slash && slash[strspn(slash, "/")],
                                                   .for_directories = slash && !*tree_path_name(text) };
    }
    return globs;
}

/* Only the last "**" is ever tried again further on, which is enough, and keeps the work to the product of the two. */
static bool match_components(const char *pattern, const char *name, int flags) {
    const char *after_stars = NULL, *resume = NULL;
    while (*name) {
        if (text_equal(pattern, "**")) {
            after_stars = pattern = next(pattern);
            resume = name;
        } else if (*pattern && fnmatch(pattern, name, flags) == 0) {
            pattern = next(pattern);
            name = next(name);
        } else if (after_stars) {
            pattern = after_stars;
            name = resume = next(resume);
        } else {
            return false;
        }
    }
    while (text_equal(pattern, "**")) pattern = next(pattern);
    return !*pattern;
}

bool globs_match(const struct globs *globs, const char *beneath, bool directory) {
    int flags = globs->ignore_case ? FNM_CASEFOLD : 0;
    scoped(drop_mem) char *components = NULL;
    for (size_t i = 0; i < globs->count; i++) {
        const struct glob_pattern *pattern = &globs->patterns[i];
        if (pattern->for_directories && !directory) continue;
        if (pattern->for_path && !components) components = split(beneath);
        if (pattern->for_path ? match_components(pattern->components, components, flags)
                              : fnmatch(pattern->components, tree_path_name(beneath), flags) == 0)
            return true;
    }
    return false;
}

void globs_free(struct globs *globs) {
    while (globs->count > 0) free(globs->patterns[--globs->count].components);
    free(take_ptr(&globs->patterns));
}
