#include "nodelet/calls/inputs.h"

#include "common/base/text.h"
#include "nodelet/calls/path.h"
#include "proto/tree/path.h"

static char directory_root, other_root; /* The map's values. */

static bool is_covered(const struct inputs *inputs, const char *path) {
    scoped(drop_mem) char *parent = mem_strdup(path);
    for (char *slash; (slash = strrchr(parent, '/'));) {
        *slash = '\0';
        if (map_get(&inputs->roots, parent) == &directory_root) return true;
    }
    return false;
}

static int add(struct inputs *inputs, const char *path, const File *file, struct err *err) {
    if (!file->path[0] || text_equal(path, "/"))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "an input's path is empty or /; say where it goes");
    if (inputs->are_writable || is_covered(inputs, path)) return 0;
    /* A mount would cover what the link points to, and leave the link free to be replaced. */
    if (file->type == BOTHY__V1__FILE_TYPE__FILE_TYPE_SYMLINK)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "the input %.200s is a link, which cannot be read-only by itself; send its directory first",
                       path);
    map_put(&inputs->roots, path,
            file->type == BOTHY__V1__FILE_TYPE__FILE_TYPE_DIRECTORY ? &directory_root : &other_root);
    if (inputs->roots.count <= INPUT_ROOTS_MAX) return 0;
    return err_set(err, ERR_TOO_BIG, 0, "there are over %d separate inputs; send a directory first, and them inside it",
                   INPUT_ROOTS_MAX);
}

char *inputs_resolve(const char *cwd, const char *path, struct err *err) {
    scoped(drop_mem) char *joined = path_from(cwd, path);
    if (path_check("an input's path", joined, err) < 0) return NULL;
    /* Where ".." leads depends on links, so the text could not tell which root covers it. */
    scoped(drop_mem) char *clean = tree_path_clean(joined + strspn(joined, "/"), true, err);
    if (!clean && err->reason == ERR_INVALID_ARGUMENT)
        err_set(err, ERR_INVALID_ARGUMENT, 0, "the input %.200s is reached through \"..\"; give its full path", joined);
    return clean ? mem_printf("/%s", clean) : NULL;
}

char *inputs_place(struct inputs *inputs, const char *cwd, const File *file, struct err *err) {
    bool continues = inputs->inside_file;
    inputs->inside_file = file->more;
    if (continues) return mem_strdup("");
    scoped(drop_mem) char *path = inputs_resolve(cwd, file->path, err);
    return !path || add(inputs, path, file, err) < 0 ? NULL : take_ptr(&path);
}

void inputs_free(struct inputs *inputs) { map_clear(&inputs->roots, NULL); }
