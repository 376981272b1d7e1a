/* Tree walk: visits a file or a directory and whatever directories beneath it the caller enters, in the order that the
 * kernel lists them. It follows no link beneath the root, whatever changes while it walks.
 * Owns: one descriptor for each level that it is in. Borrows: dir_fd, until it is freed. Its calls block. */
#pragma once

#include "common/base/err.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

/* Valid until the next step. */
struct tree_step {
    int dir_fd;
    const char *name;    /* From dir_fd. The root's is its whole path. */
    const char *beneath; /* The path from the root, whose own is "". */
    size_t depth;        /* The root's is 0. */
    mode_t type;         /* S_IFDIR, S_IFREG and so on, as it was when its directory was listed. */
    bool follow;         /* It is the root, and a link there is to be followed. */
    bool leaving;        /* A directory that was entered, once more, after all that it holds. */
};

struct tree_walk;

struct tree_walk *tree_walk_new(int dir_fd, const char *path, bool follow_root);
/* 1 with the next step, of which the first is the root, 0 at the end, or -1. */
int tree_walk_next(struct tree_walk *walk, struct tree_step *ret_step, struct err *err);
/* Makes what the present step's directory holds come next. Returns its descriptor, which is borrowed until it is left,
 * or -1 with errno set. */
int tree_walk_enter(struct tree_walk *walk);
/* "cannot VERB PATH: cause" for the present step. Returns -1. */
void tree_walk_fill_err(struct tree_walk *walk, int errnum, const char *verb, struct err *err);
#define tree_walk_fail(...) (tree_walk_fill_err(__VA_ARGS__), err_failed())
void drop_walk(struct tree_walk **walk); /* For scoped(). Accepts NULL. */

/* Opens a regular file to read, and gives its status. Opening anything else could block, or wake whoever waits at a
 * pipe. Returns -1 with errno set: EISDIR, ELOOP for a link, or ENXIO for a socket, a pipe or a device. */
int tree_open_regular(int dir_fd, const char *name, bool follow, struct stat *ret_status);
/* What a symbolic link points to, which the caller frees, or NULL with errno set. */
char *tree_read_link(int dir_fd, const char *name);
