#include "nodelet/tree/program/diff/focus.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "nodelet/tree/program/overlay/trail.h"

int focus_add(struct focus *focus, const char *path, struct err *err) {
    if (!*path) return err_set(err, ERR_INVALID_ARGUMENT, 0, "one of `paths` is empty; give \".\" for " FOCUS_HOME);
    scoped(drop_mem) char *bytes = text_to_os(path), *whole = tree_path_join(*bytes == '/' ? "" : FOCUS_HOME, bytes);
    struct trail trail = { 0 };
    char *rest = whole;
    for (const char *name; (name = strsep(&rest, "/"));) {
        if (text_equal(name, "..")) {
            if (trail.depth > 0) trail_pop(&trail);
        } else if (*name && !text_equal(name, ".") && trail_push(&trail, name, err) < 0) {
            return err_set(err, ERR_INVALID_ARGUMENT, 0,
                           "one of `paths` is over %d levels or %d bytes; use a shorter one", TREE_DEPTH_MAX,
                           TREE_PATH_BYTES_MAX);
        }
    }
    map_put(&focus->paths, trail.text, focus);
    return 0;
}

enum focus_place focus_place(const struct focus *focus, const char *path) {
    if (map_get(&focus->paths, path)) return FOCUS_INSIDE;
    scoped(drop_mem) char *beneath = mem_printf("%s/", path);
    return map_next(&focus->paths, beneath, NULL) ? FOCUS_ON_THE_WAY : FOCUS_OUTSIDE;
}

void focus_free(struct focus *focus) { map_clear(&focus->paths, NULL); }
