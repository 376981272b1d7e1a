#include "nodelet/calls/path.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/tree/path.h"

int path_check(const char *what, const char *path, struct err *err) {
    scoped(drop_mem) char *bytes = text_to_os(path);
    if (strlen(bytes) <= TREE_PATH_BYTES_MAX) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s is over %d bytes long; use a shorter path", what,
                   TREE_PATH_BYTES_MAX);
}

char *path_from(const char *dir, const char *path) {
    return path[0] == '/' ? mem_strdup(path) : tree_path_join(dir, path);
}
