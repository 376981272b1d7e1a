#include "tools/sdk/c/calls/path.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/tree/path.h"

char *path_tidy(const char *path) {
    scoped(drop_mem) char *clean = tree_path_clean(path, false, &(struct err){ 0 });
    /* One that is too long stays as it is, and is refused where it is used. */
    return mem_strdup(!clean ? path : clean[0] ? clean : ".");
}

static const char *last_component(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool path_names_directory(const char *path) {
    const char *last = last_component(path);
    return !last[0] || text_equal(last, ".") || text_equal(last, "..");
}

char *path_inside(const char *directory, const char *source) {
    scoped(drop_mem) char *tidy = path_tidy(source);
    scoped(drop_mem) char *joined =
        mem_printf("%s/%s", directory, path_names_directory(tidy) ? "" : last_component(tidy));
    return path_tidy(joined);
}

char *path_landing(const char *source, const char *destination) {
    if (!destination || !destination[0]) return path_inside(".", source);
    bool inside = path_names_directory(destination) && !path_names_directory(source);
    return inside ? path_inside(destination, source) : path_tidy(destination);
}
