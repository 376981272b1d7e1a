#include "nodelet/tree/program/overlay/trail.h"

#include <errno.h>
#include <string.h>

int trail_push(struct trail *trail, const char *name, struct err *err) {
    size_t len = strlen(name);
    if (trail->depth == TREE_DEPTH_MAX || len + 1 > TREE_PATH_BYTES_MAX - trail->len)
        return err_set(err, ERR_TOO_BIG, 0, "a path in %.300s... is over %d levels or %d bytes; move or remove it",
                       trail->text, TREE_DEPTH_MAX, TREE_PATH_BYTES_MAX);
    trail->text[trail->len] = '/';
    memcpy(trail->text + trail->len + 1, name, len + 1);
    trail->len += len + 1;
    trail->depth++;
    return 0;
}

void trail_pop(struct trail *trail) {
    while (trail->text[--trail->len] != '/') continue;
    trail->text[trail->len] = '\0';
    trail->depth--;
}

int trail_fail(const struct trail *trail, const char *verb, struct err *err) {
    return tree_path_fail(err, errno, verb, trail_path(trail));
}
