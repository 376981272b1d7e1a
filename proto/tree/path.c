#include "proto/tree/path.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <errno.h>

/* An error is one line of limited length, and its cause comes after the path. */
#define SHOWN_BYTES_MAX 300

static bool ends_in_slash(const char *path) { return *path && path[strlen(path) - 1] == '/'; }

char *tree_path_join(const char *head, const char *tail) {
    return mem_printf("%s%s%s", head, *head && *tail && !ends_in_slash(head) ? "/" : "", tail);
}

const char *tree_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool tree_path_wants_directory(const char *path) {
    return !*tree_path_name(path) || text_equal(tree_path_name(path), ".");
}

const char *tree_path_beneath(const char *root, const char *path) {
    const char *rest = text_after(path, root);
    if (!rest || !*rest || !*root || ends_in_slash(root)) return rest;
    return *rest == '/' ? rest + 1 : NULL;
}

char *tree_path_clean(const char *path, bool confined, struct err *err) {
    scoped(drop_mem) char *clean = mem_alloc(strlen(path) + 1, 1);
    size_t len = 0, depth = 0;
    bool escapes = *path == '/';
    if (*path == '/') clean[len++] = '/';
    for (const char *name = path; *(name += strspn(name, "/"));) {
        size_t name_len = strcspn(name, "/");
        escapes |= name_len == 2 && name[0] == '.' && name[1] == '.';
        if (name_len != 1 || name[0] != '.') {
            if (depth++) clean[len++] = '/';
            memcpy(clean + len, name, name_len);
            len += name_len;
        }
        name += name_len;
    }
    if (confined && escapes)
        err_set(
            err, ERR_INVALID_ARGUMENT, 0,
            "refusing %.*s, which could lead outside the destination; a tree's paths are relative and have no \"..\"",
            SHOWN_BYTES_MAX, path);
    else if (depth > TREE_DEPTH_MAX || len > TREE_PATH_BYTES_MAX)
        err_set(err, ERR_TOO_BIG, 0, "the path %.*s... is over %d levels or %d bytes; shorten it", SHOWN_BYTES_MAX,
                path, TREE_DEPTH_MAX, TREE_PATH_BYTES_MAX);
    else
        return take_ptr(&clean);
    return NULL;
}

static enum err_reason reason_for(int errnum) {
    switch (errnum) {
    case ENOENT: return ERR_FILE_NOT_FOUND;
    case ENOTDIR: return ERR_NOT_A_DIRECTORY;
    case EISDIR: return ERR_IS_A_DIRECTORY;
    case EEXIST: return ERR_FILE_EXISTS;
    case ENOTEMPTY: return ERR_DIRECTORY_NOT_EMPTY;
    case ECANCELED: return ERR_CANCELED;
    case EACCES:
    case EPERM:
    case EROFS: return ERR_FILE_ACCESS_DENIED;
    case ENOSPC:
    case EDQUOT: return ERR_DISK_FULL;
    case ENAMETOOLONG: return ERR_INVALID_ARGUMENT;
    case EFBIG: return ERR_TOO_BIG;
    case ENOMEM: return ERR_OUT_OF_MEMORY;
    case EMFILE:
    case ENFILE: return ERR_RESOURCE_EXHAUSTED;
    default: return ERR_FAILED_PRECONDITION;
    }
}

/* For two of them the C library's words would leave a reader guessing. */
static const char *cause_of(int errnum) {
    return errnum == ENXIO   ? "it is a socket, pipe or device"
           : errnum == EBUSY ? "something is mounted there, such as a volume"
                             : strerror(errnum);
}

void tree_path_fill_err(struct err *err, int errnum, const char *verb, const char *path) {
    enum err_reason reason = reason_for(errnum);
    size_t len = strlen(path), cut = len > SHOWN_BYTES_MAX ? len - SHOWN_BYTES_MAX : 0;
    err_fill(err, reason, 0, "cannot %s %s%s: %s%s", verb, cut ? "..." : "", path + cut, cause_of(errnum),
             reason == ERR_DISK_FULL ? "; remove some files, or use a larger disk" : "");
}
